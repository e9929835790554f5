"""What a release stored must open in every later one. Never write the files of a released format again.

`python -m tests.model.test_stored` adds the files of a new format.
"""

import inspect
import io
import json
import re
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

import autoimb
from autoimb.learners import LEARNERS
from autoimb.metrics import Metric
from autoimb.model import codec, pickles
from autoimb.search.recipe import Recipe
from autoimb.search.rerun import Shipped
from autoimb.validation.leakage import SplitLeakage
from autoimb.version import MODEL_FORMAT, STORAGE_FORMAT
from tests.conftest import fit_quietly, quick

STORED = Path(__file__).parents[1] / "stored"
#: Between them, every form of model, calibration and decision rule.
MODELS = {
    "lightgbm": {"metric": "cost:fp=5,fn=x10"},
    "xgboost": {"metric": "precision@recall=0.5"},
    "catboost": {"calibration": "isotonic"},
    "extra_trees": {},
    "kernel": {"drop": []},
    "spline": {},
    "majority_chunks": {},
    "easy_ensemble": {"metric": "recall@fpr=0.2"},
    "mlp": {"metric": "log_loss"},
    "hist_gradient_boosting": {},
    "majority_subclasses": {"metric": "f1_macro"},
}


def rows(start=0, n_rows=120):
    """Every kind of column, made by arithmetic alone so that no library's release can change it."""
    at = np.arange(start, start + n_rows)
    X = pd.DataFrame(
        {
            "x10": (at * 37 % 101) ** 2 / 8,
            "x2": np.where(at % 13 == 0, np.nan, at * 17 % 29),
            "B": np.array(["Web", "shop", "Phone", None])[at * 7 % 11 % 4],
            "a": [f"town {n * 5 % 19}" for n in at],
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(at * 41 % 97 * 7, "h"),
            "wait": pd.to_timedelta(at * 3 % 23, "min"),
            "note": [f"parcel {n % 17} came {'late' if n % 5 else 'torn'} on day {n % 7}" for n in at],
        }
    )
    return X, np.where(X["x10"] + 300 * (X["B"] == "Web") + 200 * (at % 5 == 0) > 1000, "yes", "no")


def odd_rows(start=0, n_rows=120):
    """The same, with a sentinel, a remark among numbers, a list and a second date."""
    X, y = rows(start, n_rows)
    at = np.arange(start, start + n_rows)
    return X.assign(
        reading=np.where(at % 9 == 0, -3.4e38, at * 11 % 47),
        dose=[str(n * 3 % 31) if n % 15 else "pending" for n in at],
        pair=[[n % 7, n * 3 % 11] for n in at],
        due=X["day"] + pd.to_timedelta(at % 6, "D"),
    ), y


def search(path, n_trials):
    X, y = rows()
    return fit_quietly(quick(n_trials=n_trials, storage=path, drop="note"), X, y)


@pytest.mark.filterwarnings("ignore::autoimb.AutoImbWarning")
@pytest.mark.parametrize("load", [autoimb.load, joblib.load], ids=["autoimb", "joblib"])
@pytest.mark.parametrize(
    "path", sorted(STORED.glob("model-*/*.joblib")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_answers_as_it_did(path, load, tmp_path):
    then = json.loads(path.with_suffix(".json").read_text())
    if then.get("scikit-learn", sklearn.__version__).split(".")[:2] != sklearn.__version__.split(".")[:2]:
        pytest.skip("It holds scikit-learn's own objects, which need the same release.")
    model = load(path)
    assert isinstance(model, autoimb.FittedPipeline)
    assert_as_then(model, then)
    assert_as_then(autoimb.load(model.export(tmp_path / "again.joblib")), then)


@pytest.mark.filterwarnings("ignore::autoimb.AutoImbWarning")
@pytest.mark.parametrize("name", ["joblib", "pickle"])
def test_the_model_is_recovered_from_a_whole_estimator_of_format_1(name):
    folder = STORED / "estimator-1"
    assert_as_then(autoimb.load(folder / f"estimator.{name}"), json.loads((folder / "then.json").read_text()))


@pytest.mark.filterwarnings("ignore")
def test_a_users_own_learner_in_format_1_needs_trust():
    folder = STORED / "own-learner-1"
    with pytest.raises(autoimb.InputError, match=r"LogisticRegression.*trusted=True"):
        autoimb.load(folder / "model.joblib")
    assert_as_then(
        autoimb.load(folder / "model.joblib", trusted=True), json.loads((folder / "then.json").read_text())
    )


@pytest.mark.filterwarnings("ignore::autoimb.AutoImbWarning")
def test_a_model_of_format_1_whose_cost_column_is_no_feature_opens():
    model = autoimb.load(STORED / "dropped-cost-1" / "model.joblib")
    rng = np.random.default_rng(1)
    drift = model.drift({"a": rng.normal(size=2000), "amount": 10.0 * rng.integers(1, 9, 2000)})
    assert drift.expected_alert_rate == pytest.approx(drift.alert_rate, rel=0.2)


def test_only_the_modules_of_format_1_are_made_up():
    with pytest.raises(ModuleNotFoundError):
        import_module("autoimb.pipeline.other")


def assert_as_then(model, then):
    X = new_rows(model)
    np.testing.assert_allclose(model.predict_proba(X), then["probabilities"], atol=1e-6)
    assert model.predict(X).tolist() == then["predictions"]
    assert model.with_decision("f2").estimate_.value == pytest.approx(then["f2"], abs=0.05)
    assert f"{then['estimate']:.3g}" in model.summary()
    assert model.model.history_plan or not model.drift(odd_rows()[0]).moved
    if "reasons" in then:
        np.testing.assert_allclose(model.explain(X[:1]).values.iloc[0], then["reasons"], atol=0.05)


def new_rows(model):
    X, y = odd_rows()
    new = odd_rows(500, 12)[0]
    return model.history(X, y).features(new) if model.model.history_plan else new


def test_a_stored_search_resumes(tmp_path):
    copy = shutil.copytree(STORED / "search-2", tmp_path / "copy")
    board = search(copy / "search.log", n_trials=4).leaderboard_.sort_values("trial")
    assert board["trial"].tolist() == [0, 1, 2, 3]
    assert board["seconds"].tolist()[:3] == json.loads((copy / "seconds.json").read_text())


def gapped_search(path, n_trials):
    X, y = rows()
    model = quick(n_trials=n_trials, storage=path, drop="note", gap=40)
    return fit_quietly(model, X, y, timestamps=np.arange(len(y)))


@pytest.mark.parametrize(("name", "resume"), [("search-1", search), ("gapped-search-1", gapped_search)])
def test_a_search_of_format_1_keeps_its_trials_and_has_its_recipes_run_again(name, resume, tmp_path):
    path = shutil.copytree(STORED / name, tmp_path / "copy") / "search.log"
    then = optuna.load_study(
        study_name="autoimb", storage=JournalStorage(JournalFileBackend(str(path)))
    ).trials
    best_first = sorted(then, key=lambda trial: trial.user_attrs["result"]["loss"])

    model = resume(path, n_trials=4)
    for old, kept in zip(then, model.study_.trials, strict=False):
        assert (kept.value, kept.params | old.params) == (old.value, kept.params)
    board = model.leaderboard_.sort_values("trial")
    assert board["learner"].tolist()[:3] == [trial.params["learner"] for trial in best_first]
    kernel = board.query("learner == 'kernel'")["settings"].iloc[0]
    assert (kernel["refinements"], kernel["whiten"]) == (0, False)
    assert "kept as 'search.log.old'" in model.summary()
    assert path.with_suffix(".log.old").read_bytes() == (STORED / name / "search.log").read_bytes()
    again = resume(path, n_trials=5).leaderboard_.sort_values("trial")
    assert again["seconds"].tolist()[:4] == board["seconds"].tolist()


def test_a_search_of_format_1_on_a_sample_resumes_where_all_the_rows_are_now_kept(tmp_path):
    path = shutil.copytree(STORED / "subsampled-search-1", tmp_path / "copy") / "search.log"
    X = np.random.default_rng(0).normal(size=(9_000, 100))
    model = fit_quietly(quick(n_trials=2, learners=["linear"], storage=path), X, X[:, 0] + X[:, 1] > 2.5)
    assert not np.isnan(model.oof_proba_).any()
    assert "format_1" in model.study_.trials[0].user_attrs


def test_a_search_of_format_1_is_refused_for_other_folds(tmp_path):
    copy = shutil.copytree(STORED / "gapped-search-1", tmp_path / "copy")
    with pytest.raises(autoimb.InputError, match="made for other folds"):
        search(copy / "search.log", n_trials=4)
    assert not (copy / "search.log.old").exists()


def test_the_present_formats_are_stored():
    assert {path.stem for path in STORED.glob(f"model-{MODEL_FORMAT}/*.joblib")} == {*MODELS, *PARTS}
    assert (STORED / f"search-{STORAGE_FORMAT}").is_dir()


def test_the_stored_models_hold_every_part_of_the_format():
    held = set()
    for path in STORED.glob(f"model-{MODEL_FORMAT}/*.joblib"):
        archive = pickles.build(pickles.parse(path.read_bytes()).args[0])
        held |= set(re.findall(r'"\$":"(\w+)"', np.load(io.BytesIO(archive))["json"].tobytes().decode()))
    assert {name for name, kind in codec.TYPES.items() if not issubclass(kind, Metric)} <= held


def test_no_name_of_the_format_is_lost_and_a_new_field_has_a_default():
    for name, stored in json.loads((STORED / f"model-{MODEL_FORMAT}" / "format.json").read_text()).items():
        inspect.signature(codec.TYPES[name]).bind(**dict.fromkeys(stored))


def answers_of(model):
    new = new_rows(model)
    return {
        "reasons": model.explain(new[:1]).values.iloc[0].tolist(),
        "probabilities": model.predict_proba(new).tolist(),
        "predictions": model.predict(new).tolist(),
        "estimate": model.estimate_.value,
        "f2": model.with_decision("f2").estimate_.value,
    }


def store_models(folder):
    folder.mkdir()
    X, y = rows()
    for learner, options in MODELS.items():
        labels = np.where(X["x2"] > 24, "maybe", y) if options.get("metric") == "f1_macro" else y
        model = fit_quietly(quick(**{"drop": "note", **options}, n_trials=1, learners=[learner]), X, labels)
        then = answers_of(model.pipeline_)
        if learner == "hist_gradient_boosting":
            then["scikit-learn"] = sklearn.__version__
        model.export(folder / f"{learner}.joblib").with_suffix(".json").write_text(json.dumps(then))
    for name, make in PARTS.items():
        model = make().pipeline_
        model.export(folder / f"{name}.joblib").with_suffix(".json").write_text(json.dumps(answers_of(model)))
    names = {name: list(inspect.signature(kind).parameters) for name, kind in codec.TYPES.items()}
    (folder / "format.json").write_text(json.dumps(names))


def with_choices(model, derived=(), history=None, timestamps=None, whiten=False):
    """Two members, of which one reads no derived column. So few rows would not make a search choose these."""
    X, y = odd_rows()
    recipes = [Recipe(LEARNERS["linear"], stage=1.5, derived=True), Recipe(LEARNERS["lightgbm"], stage=25)]
    if whiten:
        recipes[0] = Recipe(LEARNERS["kernel"], {"centres": 20, "whiten": True}, stage=7.0)
    model._fit(
        X, y, None, None, timestamps, None, Shipped(recipes, [0.6, 0.4], derived, history, [], list(X))
    )
    return model


def derived_model():
    derived = [("x10", operator, "x2") for operator in "/-*+"] + [("x10", "/", "x10", "B"), ("B", "a")]
    model = with_choices(quick("cost:fp=5,tp=5,fn=x10@alerts=0.3"), derived).with_prevalence(0.1)
    plain = model.pipeline_.model
    card = replace(plain.card, split_leakage=SplitLeakage("day", "timestamps", "f1", 0.4, 0.8, 0.5))
    model.pipeline_ = autoimb.FittedPipeline.from_model(replace(plain, card=card))
    return model


def families_model():
    return with_choices(quick(), [("x10", "&", "x2", "reading")])


def history_model():
    options = {"entities": ["a"], "gap": "1D", "drop": "note"}
    every_candidate = fit_quietly(quick(**options), *odd_rows(), timestamps="day").record_.table.history
    return with_choices(quick(**options), history=every_candidate, timestamps="day")


def monotone_model():
    X, y = odd_rows()
    model = quick(n_trials=1, learners=["xgboost"], monotone={"x10": 1})
    return fit_quietly(model, X, y, np.arange(120) % 3 + 0.5, np.arange(120) // 2).with_threshold(0.3)


def whitened_model():
    return with_choices(quick(), whiten=True)


#: What format 2 added.
PARTS = {
    "derived": derived_model,
    "families": families_model,
    "history": history_model,
    "monotone": monotone_model,
    "whitened": whitened_model,
}


def store_search(folder):
    folder.mkdir()
    board = search(folder / "search.log", n_trials=3).leaderboard_.sort_values("trial")
    (folder / "seconds.json").write_text(json.dumps(board["seconds"].tolist()))


if __name__ == "__main__":
    for name, store in [(f"model-{MODEL_FORMAT}", store_models), (f"search-{STORAGE_FORMAT}", store_search)]:
        if not (STORED / name).exists():
            store(STORED / name)
