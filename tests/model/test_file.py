import decimal
import errno
import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import autoimb
from autoimb import AutoImbWarning, FittedPipeline, InputError, Learner
from autoimb.learners import LEARNERS
from autoimb.metrics import Metric
from autoimb.model import codec
from autoimb.version import MODEL_FORMAT
from tests.conftest import fit_quietly, mixed_table, quick

ROOT = Path(__file__).parents[2]
MARK = b"\nautoimb-model "
BOOSTERS = {"lightgbm", "xgboost", "catboost"}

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


def test_a_new_process_predicts_alike_and_imports_no_booster_and_nothing_that_searches(
    pipelines, table, tmp_path
):
    assert pipelines["smote"].members_[0].params["resampler"] == "smote"
    modules = predict_elsewhere(list(pipelines.values()), table[0][:50], tmp_path)[-1]
    assert not modules & {"optuna", "imblearn", "matplotlib", "onnx", "dask", *BOOSTERS}
    assert not any(BOOSTERS & pipeline.card.versions.keys() for pipeline in pipelines.values())


def test_a_pickle_names_one_function_and_holds_the_whole_model(pipelines, table):
    X, y = mixed_table(300, n_classes=3)
    X["note"] = [f"call {n} about the order {n % 7} again" for n in range(len(X))]
    linear = pipelines["linear"]
    adjusted = [linear.with_decision(name) for name in METRICS.split()]
    scored = linear.with_decision(lambda model, X, y: np.mean(model.predict(X) == y))
    own = [pipeline for name, pipeline in pipelines.items() if name != "hist_gradient_boosting"]
    for pipeline in [*own, *adjusted, scored, linear.with_prevalence(0.01), fit("linear", X, y)]:
        assert classes_named(pipeline) == {("autoimb", "_restore_model")}
        twin = pickle.loads(pickle.dumps(pipeline))
        assert pickle.dumps(twin) == pickle.dumps(pipeline)
        assert (twin.card, twin.model.metric) == (pipeline.card, pipeline.model.metric)
        np.testing.assert_array_equal(twin.predict(X), pipeline.predict(X))
        assert twin.summary() == pipeline.summary()


FIT_ELSEWHERE = """
import sys
from tests.conftest import fit_quietly, mixed_table, quick

X, y = mixed_table(300)
X["note"] = [f"call {n} about the order {n % 7} again" for n in range(len(X))]
learners = ["lightgbm", "xgboost", "catboost", "extra_trees", "kernel", "hist_gradient_boosting"]
for at, names in enumerate([learners[:-1], learners[-1:]]):
    fit_quietly(quick(n_trials=len(names), cv=2, learners=names), X, y).export(f"{sys.argv[1]}{at}.joblib")
"""


def test_the_same_fit_gives_the_same_bytes_in_any_process(tmp_path):
    for seed in "12":
        command = [sys.executable, "-c", FIT_ELSEWHERE, tmp_path / seed]
        subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed})
    for at in "01":
        assert (tmp_path / f"1{at}.joblib").read_bytes() == (tmp_path / f"2{at}.joblib").read_bytes()


def stored_numbers(pipeline):
    """Every array in the file as raw bytes, and every number outside one; and its JSON."""
    arrays, numbers = dict(np.load(io.BytesIO(codec.encode(pipeline.model)[0]))), []
    text = arrays.pop("json").tobytes()
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    return b"".join(array.tobytes() for array in [*arrays.values(), np.array(numbers)]), text


@pytest.mark.parametrize(
    "learner", ["linear", "kernel", "spline", "mlp", "balanced_random_forest", "lightgbm"]
)
def test_the_file_holds_no_training_row(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 12))).add_prefix("x")
    y = X["x0"] + rng.normal(size=len(X)) > 1.8
    X["customer"] = [f"person-{n if n % 2 else n % 20}-name" for n in range(len(X))]
    pipeline = fit(learner, X, y, categorical=["customer"])
    stored, content = stored_numbers(pipeline)
    raw, encoded = X.iloc[:, :12].to_numpy(), pipeline["encoding"].transform(X)[:, :12]
    forms = [raw, raw.astype(np.float32), encoded, encoded.astype(np.float64)]
    if learner == "kernel":
        forms.append(encoded * pipeline.model.ensemble.predictors[0].basis.stretch[:12])
    # Single values are there, such as quantiles. Most of the cells of any one row are not.
    for form in forms:
        assert max(sum(cell.tobytes() in stored for cell in row) for row in form) <= 4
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
    gone = b"\x80\x04cautoimb\n_restore_model\nC\x00cgone_module\nModel\n\x86R."
    rewrite(path, pickled=gone, versions=versions)
    with pytest.raises(InputError, match=said):
        autoimb.load(path, trusted=True)


def test_an_export_records_the_versions_that_wrote_it(pipelines, tmp_path):
    pipeline = pipelines["lightgbm"]
    card = replace(pipeline.card, versions=pipeline.card.versions | {"numpy": "1.0.0"})
    old = FittedPipeline.from_model(replace(pipeline.model, card=card))
    assert autoimb.load(old.export(tmp_path / "new.joblib")).card == pipeline.card
    assert old.card.versions["numpy"] == "1.0.0"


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
    "place", [b"\x80", b"_restore_model", b"float64", b'"format', b'"sha256', b'"versions']
)
def test_a_changed_byte_is_called_damage(path, place):
    content = bytearray(path.read_bytes())
    content[content.index(place) + len(place) - 1] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged.*export it again"):
        autoimb.load(path)


def test_other_files_are_no_model_and_are_not_unpickled(path, pipelines):
    others = [GaussianNB(), [pipelines["linear"]], {"autoimb.pipeline": "a dict of settings"}]
    for content in [b"a,b\n1,2\n", b"x,y\n1,2\n", bytes(500), *map(pickle.dumps, others)]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"is not an autoimb model\. Pass a \.joblib file"):
            autoimb.load(path)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "none.joblib", tmp_path):
        with pytest.raises(InputError, match=r"Cannot read the model.*Check the path"):
            autoimb.load(path)


DUMPS = {
    "joblib": joblib.dump,
    "zlib": lambda value, path: joblib.dump(value, path, compress=3),
    "gzip": lambda value, path: joblib.dump(value, path, compress="gzip"),
    "xz": lambda value, path: joblib.dump(value, path, compress="xz"),
    "protocol 2": lambda value, path: path.write_bytes(pickle.dumps(value, 2)),
    "protocol 5": lambda value, path: path.write_bytes(pickle.dumps(value, 5)),
}


@pytest.mark.parametrize("dump", DUMPS)
def test_what_joblib_or_pickle_wrote_loads_without_trust(dump, pipelines, fitted, table, path):
    for dumped in (pipelines["tree"], pipelines["hist_gradient_boosting"], fitted):
        DUMPS[dump](dumped, path)
        np.testing.assert_array_equal(
            autoimb.load(path).predict_proba(table[0]), dumped.predict_proba(table[0])
        )


def test_histogram_boosting_of_several_classes_loads_without_trust_and_exports_again(path):
    X, y = mixed_table(300, n_classes=3)
    pipeline = fit("hist_gradient_boosting", X, y)
    again = autoimb.load(autoimb.load(pipeline.export(path)).export(path))
    np.testing.assert_array_equal(again.predict_proba(X), pipeline.predict_proba(X))


@pytest.mark.parametrize(
    "labels",
    [
        [decimal.Decimal(1), decimal.Decimal(2)],
        [pd.Interval(0, 1), pd.Interval(1, 9)],
        [pd.Timestamp("2024-01-01"), pd.Timestamp("2025-01-01")],
        [pd.Timestamp("2024-01-01").date(), pd.Timestamp("2025-01-01").date()],
        [b"no", b"yes"],
        [False, True],
        [2**70, 2**71],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_of_any_usual_type_come_back_without_trust(labels, path):
    X, y = mixed_table(300)
    pipeline = fit("linear", X, [labels[int(label == "fraud")] for label in y])
    assert autoimb.load(pipeline.export(path)).predict(X).tolist() == pipeline.predict(X).tolist()
    assert set(pipeline.predict(X)) == set(labels)


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


class Reduced:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_no_code_runs_from_a_file_wherever_it_hides(pipelines, path, tmp_path):
    touch, (restore, (archive, _)) = Touch(tmp_path / "touched"), pipelines["linear"].__reduce__()
    boosted = pickle.loads(pickle.dumps(pipelines["hist_gradient_boosting"]))
    boosted.model.ensemble.estimators[0].hidden = np.array([touch], dtype=object)
    for hiding in (touch, Reduced(restore, (archive, [touch])), Reduced(restore, (touch, [])), boosted):
        for dump in DUMPS.values():
            dump(hiding, path)
            with pytest.raises(InputError, match=r"not an autoimb model|mkdir.*trusted=True \(--trusted\)"):
                autoimb.load(path)
    assert not touch.path.exists()
    autoimb.load(path, trusted=True)
    assert touch.path.exists()


def test_the_rest_of_a_pickled_estimator_is_never_built(fitted, table, path, tmp_path):
    whole = pickle.loads(pickle.dumps(fitted))
    whole.study_ = Touch(tmp_path / "touched")
    joblib.dump(whole, path)
    np.testing.assert_array_equal(autoimb.load(path).predict(table[0]), fitted.predict(table[0]))
    assert not whole.study_.path.exists()


@pytest.mark.parametrize("learner", ["extra_trees", "catboost", "kernel", "spline"])
def test_arrays_that_were_tampered_with_give_an_error_or_an_answer_but_never_a_crash(
    learner, pipelines, path
):
    restore, (archive, _) = pipelines[learner].__reduce__()
    n_refused = 0
    for name, array in np.load(io.BytesIO(archive)).items():
        for value in (0, np.iinfo(array.dtype).max) if array.dtype.kind in "iu" else ():
            changed = io.BytesIO()
            np.savez(changed, **{**np.load(io.BytesIO(archive)), name: np.full_like(array, value)})
            path.write_bytes(pickle.dumps(Reduced(restore, (changed.getvalue(), []))))
            try:
                autoimb.load(path)
            except InputError:
                n_refused += 1
    assert n_refused >= 3


class Agreement(Metric):
    name = "agreement"

    def measure(self, predictions, decisions, weights):
        return weights @ (decisions == predictions.y) / weights.sum(axis=1)


@pytest.mark.parametrize("own", ["learner", "metric"])
def test_a_users_own_objects_need_trust(own, path):
    X, y = mixed_table(300)
    pipeline = (
        fit(Learner("own", GaussianNB()), X, y)
        if own == "learner"
        else fit("linear", X, y, metric=Agreement())
    )
    pipeline.export(path)
    with pytest.raises(InputError, match=r"(GaussianNB|Agreement).*trusted=True \(--trusted\)"):
        autoimb.load(path)
    for loaded in (autoimb.load(path, trusted=True), joblib.load(path)):
        assert loaded.score(X, y) == pipeline.score(X, y)


def test_a_users_own_learner_adds_its_library_to_the_requirements(pipelines):
    own = Learner("own", make_pipeline(lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1)))
    added = set(fit(own, *mixed_table(300)).card.requirements) - set(pipelines["lightgbm"].card.requirements)
    assert added == {f"lightgbm=={lightgbm.__version__}"}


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
