import errno
import hashlib
import io
import json
import os
import pickle
import pickletools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import autoimb
from autoimb import AutoImbWarning, InputError, Learner
from autoimb.learners import LEARNERS
from autoimb.version import MODEL_FORMAT
from tests.conftest import fit_quietly, mixed_table, quick

MARK = b"\nautoimb-model "
BOOSTERS = {"lightgbm", "xgboost", "catboost"}

#: Files in users' hands name these. Add to the list freely; a name that leaves it must still unpickle.
OUR_CLASSES = {
    "calibration": "Calibrator",
    "pipeline.card": "ModelCard SplitLeakage Member",
    "pipeline.drift": "DataProfile",
    "encoding.encoder": "CategoryEncoder Encoder NumberEncoder SparseEncoder",
    "decision.estimate": "Estimate",
    "decision.evidence": "OutOfFoldSummary",
    "columns.labels": "Labels",
    "metrics.constrained": (
        "PrecisionAtRecall RecallAtAlerts RecallAtFPR RecallAtPrecision SpecificityAtRecall"
    ),
    "metrics.cost": "Cost",
    "metrics.counted": "BalancedAccuracy F1 F1Macro F2 FBeta GMean Kappa MCC",
    "metrics.scored": "AveragePrecision Brier LogLoss RocAuc",
    "metrics.scorer": "Scorer",
    "models.base": "Mean Opaque Projected Regrouped",
    "models.boosters": "CatBoostBooster LightGBMBooster XGBoostBooster",
    "models.network": "RBFBasis Network SplineBasis",
    "models.trees": "Trees",
    "decision.operating_point": "OperatingPoint",
    "pipeline.fitted": "FittedPipeline",
    "decision.rules": "DecisionWeights LeastCost Threshold",
    "sample": "Predictions",
    "columns.schema": "Column Schema",
    "pipeline.steps": "Blending Calibration Decision Encoding",
}
PINNED = {(f"autoimb.{module}", name) for module, names in OUR_CLASSES.items() for name in names.split()}
NUMPY_ARRAYS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
}
METRICS = (
    "f2 fbeta=0.5 f1_macro average_precision roc_auc balanced_accuracy mcc g_mean kappa log_loss brier "
    "recall@precision=0.5 precision@recall=0.8 recall@fpr=0.1 recall@alerts=0.1 specificity@recall=0.9 "
    "cost:fp=1,fn=amount"
)

PREDICT_ELSEWHERE = """
import json, sys
import joblib, pandas as pd
import autoimb

rows, answers = pd.read_pickle(sys.argv[1]), []
for path in sys.argv[2:]:
    proba = [load(path).predict_proba(rows).tolist() for load in (joblib.load, autoimb.load)]
    answers.append({"proba": proba, "modules": sorted({name.split(".")[0] for name in sys.modules})})
print(json.dumps(answers))
"""


def fit(learner, X, y, **options):
    options = {"n_trials": 1, "cv": 2, "learners": [learner], **options}
    return fit_quietly(quick(**options), X, y).pipeline_


@pytest.fixture(scope="module")
def pipelines():
    X, y = mixed_table(300)
    found = {name: fit(name, X, y) for name in LEARNERS}
    return found | {"smote": fit("linear", X, y, resamplers=["smote"])}


@pytest.fixture
def path(pipelines, tmp_path):
    return pipelines["linear"].export(tmp_path / "model.joblib")


def rewrite(path, pickled=None, versions=None, **changes):
    """Make the file one that another release or machine could have written."""
    old, _, line = path.read_bytes().rpartition(MARK)
    pickled, record = pickled or old, json.loads(line)
    record["versions"] |= versions or {}
    record |= {"sha256": hashlib.sha256(pickled).hexdigest(), **changes}
    path.write_bytes(pickled + MARK + json.dumps(record).encode())


def classes_named(pipeline):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps(pipeline, protocol=4))).load()
    return named


def predict_elsewhere(pipelines, rows, folder):
    rows.to_pickle(folder / "rows.pkl")
    paths = [pipeline.export(folder / f"{at}.joblib") for at, pipeline in enumerate(pipelines)]
    command = [sys.executable, "-W", "error", "-c", PREDICT_ELSEWHERE, folder / "rows.pkl", *paths]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    for pipeline, answer in zip(pipelines, answers, strict=True):
        for proba in answer["proba"]:
            np.testing.assert_array_equal(proba, pipeline.predict_proba(rows))
    return [set(answer["modules"]) for answer in answers]


def test_a_new_process_predicts_alike_and_imports_only_what_each_model_needs(pipelines, table, tmp_path):
    def boosters(pipeline):
        return BOOSTERS & pipeline.card.versions.keys()

    assert pipelines["smote"].members_[0].params["resampler"] == "smote"
    assert [boosters(pipelines[name]) for name in ("catboost", "rusboost")] == [{"catboost"}, set()]
    ordered, needed = sorted(pipelines.values(), key=lambda pipeline: sorted(boosters(pipeline))), set()
    for pipeline, modules in zip(ordered, predict_elsewhere(ordered, table[0][:50], tmp_path), strict=True):
        needed |= boosters(pipeline)
        assert modules & {"optuna", "imblearn", "onnx", "dask", *BOOSTERS} == needed


def test_a_pickle_names_only_pinned_classes(pipelines):
    X, y = mixed_table(300, n_classes=3)
    X["note"] = [f"call {n} about the order {n % 7} again" for n in range(len(X))]
    linear = pipelines["linear"]
    adjusted = [linear.with_decision(name) for name in METRICS.split()]
    scored = linear.with_decision(lambda model, X, y: np.mean(model.predict(X) == y))
    own = [pipeline for name, pipeline in pipelines.items() if name != "hist_gradient_boosting"]
    everything = [*own, *adjusted, scored, linear.with_prevalence(0.01), fit("linear", X, y)]
    assert set().union(*map(classes_named, everything)) - PINNED - NUMPY_ARRAYS == set()
    foreign = classes_named(pipelines["hist_gradient_boosting"]) - PINNED
    assert {module.split(".")[0] for module, _ in foreign} <= {"numpy", "sklearn", "_loss"}  # In 1.8.


def test_every_pinned_class_is_still_where_files_look_for_it():
    finder = pickle.Unpickler(io.BytesIO())
    assert all(isinstance(finder.find_class(*pinned), type) for pinned in PINNED)


def stored_numbers(pipeline):
    """Every array in the pickle as raw bytes, and every number outside one."""
    values = [value for _, value, _ in pickletools.genops(pickle.dumps(pipeline, protocol=4))]
    return b"".join(
        np.float64(v).tobytes() if isinstance(v, float) else v for v in values if isinstance(v, float | bytes)
    )


@pytest.mark.parametrize(
    "learner", ["linear", "kernel", "spline", "mlp", "balanced_random_forest", "lightgbm"]
)
def test_the_file_holds_no_training_row(learner, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 12))).add_prefix("x")
    y = X["x0"] + rng.normal(size=len(X)) > 1.8
    X["customer"] = [f"person-{n if n % 2 else n % 20}-name" for n in range(len(X))]
    pipeline = fit(learner, X, y, categorical=["customer"])
    stored = stored_numbers(pipeline)
    raw, encoded = X.iloc[:, :12].to_numpy(), pipeline["encoding"].transform(X)[:, :12]
    forms = [raw, raw.astype(np.float32), encoded, encoded.astype(np.float64)]
    if learner == "kernel":
        forms.append(encoded * pipeline["model"].models[0].basis.stretch[:12])
    # Single values are there, such as quantiles. Most of the cells of any one row are not.
    for form in forms:
        assert max(sum(cell.tobytes() in stored for cell in row) for row in form) <= 4
    content = pipeline.export(tmp_path / "model.joblib").read_bytes()
    assert b"person-2-name" in content
    assert b"person-101-name" not in content


@pytest.mark.parametrize("learner", ["linear", "kernel"])
def test_the_size_does_not_grow_with_the_rows(learner, tmp_path):
    small, large = (
        fit(learner, *mixed_table(n_rows, share=0.25)).export(tmp_path / "model.joblib").stat().st_size
        for n_rows in (2_500, 10_000)
    )
    assert large < 1.1 * small


def test_every_form_of_rows_gets_the_same_answer(path, table):
    model, X = autoimb.load(path), table[0][:40]
    expected, records = model.predict_proba(X), X.to_dict("records")
    for rows in (X.to_numpy(), X.to_dict("list"), records, X[X.columns[::-1]].assign(extra=1)):
        np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=1e-12)
    np.testing.assert_allclose([model.predict_proba(row)[0] for row in records], expected, rtol=1e-12)


@pytest.mark.parametrize("learner", ["kernel", "extra_trees", "hist_gradient_boosting", *sorted(BOOSTERS)])
def test_many_threads_predict_at_once_from_a_fresh_load(learner, pipelines, table, tmp_path):
    batches = [table[0][at : at + 1 + at % 50] for at in range(0, 640, 20)]
    model = autoimb.load(pipelines[learner].export(tmp_path / "model.joblib"))
    with ThreadPoolExecutor(8) as pool:
        for batch, proba in zip(batches, pool.map(model.predict_proba, batches), strict=True):
            np.testing.assert_array_equal(proba, pipelines[learner].predict_proba(batch))


def test_other_versions_are_named_in_a_warning(path):
    rewrite(path, versions={"numpy": "1.9.3"})
    with pytest.warns(AutoImbWarning, match=r"numpy 1\.9\.3 \(here: 2.*pip install numpy==1\.9\.3$"):
        autoimb.load(path)


@pytest.mark.filterwarnings("error")
def test_patch_releases_and_other_releases_of_autoimb_load_silently(path, pipelines):
    major, minor, *_ = np.__version__.split(".")
    rewrite(path, versions={"numpy": f"{major}.{minor}.99", "autoimb": "0.0.1", "python": "3.1.0"})
    assert autoimb.load(path).threshold_ == pipelines["linear"].threshold_


@pytest.mark.parametrize(
    ("versions", "said"),
    [
        ({"scikit-learn": "0.24.2"}, "pip install scikit-learn==0.24.2"),
        ({"autoimb": "7.1.0"}, "pip install autoimb==7.1.0"),
        ({"gone-booster": "2.0"}, r"gone-booster 2.0 \(here: not installed\)"),
        ({}, "of your own must be importable"),
    ],
)
def test_what_to_install_is_named_where_unpickling_fails(path, versions, said):
    rewrite(path, pickled=b"\x80\x04cgone_module\nModel\n.", versions=versions)
    with pytest.raises(InputError, match=said):
        autoimb.load(path)


def test_an_export_records_the_versions_that_wrote_it(pipelines, tmp_path):
    old = pickle.loads(pickle.dumps(pipelines["lightgbm"]))
    old.card = replace(old.card, versions=old.card.versions | {"lightgbm": "3.0.0"})
    assert autoimb.load(old.export(tmp_path / "new.joblib")).card == pipelines["lightgbm"].card
    assert old.card.versions["lightgbm"] == "3.0.0"


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, pickled=b"anything", format=MODEL_FORMAT + 1, versions={"autoimb": "9.0.0"}, sha256=None)
    with pytest.raises(InputError, match=r"Upgrade to autoimb 9\.0\.0"):
        autoimb.load(path)


def test_a_file_cut_anywhere_is_called_truncated(path):
    content = path.read_bytes()
    end = content.rindex(MARK)
    for size in [
        *range(70),
        *range(70, end, end // 40),
        end - 1,
        *range(end + len(MARK), len(content) - 1, 9),
    ]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"truncated.*export it again"):
            autoimb.load(path)


@pytest.mark.parametrize(
    "place", [b"\x80", b"autoimb.pipeline", b"weights", b'"format', b'"sha256', b'"versions']
)
def test_a_changed_byte_is_called_damage(path, place):
    content = bytearray(path.read_bytes())
    content[content.index(place) + len(place) - 1] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged.*export it again"):
        autoimb.load(path)


def test_other_files_are_no_model_and_are_not_unpickled(path, pipelines):
    others = [GaussianNB(), [pipelines["linear"]], {"autoimb.pipeline": "a dict of settings"}]
    for content in [b"a,b\n1,2\n", bytes(500), *map(pickle.dumps, others)]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"is not an autoimb model\. Pass a \.joblib file"):
            autoimb.load(path)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "none.joblib", tmp_path):
        with pytest.raises(InputError, match=r"Cannot read the model.*Check the path"):
            autoimb.load(path)


def test_a_pipeline_dumped_with_joblib_loads(pipelines, table, path):
    joblib.dump(pipelines["tree"], path)
    np.testing.assert_array_equal(autoimb.load(path).predict(table[0]), pipelines["tree"].predict(table[0]))


def test_a_full_disk_leaves_the_old_model_whole(path, pipelines, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="Free some space"):
        pipelines["tree"].export(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


def test_a_learner_that_cannot_be_pickled_is_named_and_leaves_the_old_model_whole(path):
    class Local(GaussianNB):
        pass

    before, pipeline = path.read_bytes(), fit(Learner("local", Local()), *mixed_table(300))
    with pytest.raises(InputError, match=r"Local.*top level of a module"):
        pipeline.export(path)
    assert path.read_bytes() == before


def test_an_unknown_suffix_is_refused(pipelines, tmp_path):
    with pytest.raises(InputError, match=r"\.joblib or \.onnx"):
        pipelines["linear"].export(tmp_path / "model.pkl")
