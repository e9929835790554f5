"""A loaded model beside threads, forks and other libraries."""

import copy
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import autoimb
from autoimb import InputError
from autoimb.scoring.ensemble import Ensemble
from tests.conftest import fit_quietly, mixed_table, quick

FORKED = """
import multiprocessing, os, sys

os.environ["OMP_NUM_THREADS"] = "2"
import pandas as pd
import autoimb

X = pd.read_pickle(sys.argv[1])
models = [autoimb.load(path) for path in sys.argv[2:]]
expected = [model.predict_proba(X).tolist() for model in models]

def in_child(at):
    return [each.predict_proba(X).tolist() for each in (models[at], autoimb.load(sys.argv[2 + at]))]

with multiprocessing.get_context("fork").Pool(1) as pool:
    for at, model in enumerate(models):
        assert pool.apply_async(in_child, [at]).get(60) == [expected[at]] * 2
        assert pool.apply_async(model.predict_proba, [X]).get(60).tolist() == expected[at]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It needs fork.")
def test_a_forked_child_predicts_after_its_parent_has(tmp_path):
    from tests.model.test_stored import STORED, rows

    X, y = rows()
    paths = [
        fit_quietly(quick(n_trials=1, cv=2, learners=[name]), X, y).export(tmp_path / f"{name}.joblib")
        for name in ("xgboost", "lightgbm", "hist_gradient_boosting")
    ]
    paths += [STORED / "model-1" / f"{name}.joblib" for name in ("xgboost", "catboost")]
    rows(0, 6000)[0].to_pickle(tmp_path / "rows.pkl")
    done = subprocess.run([sys.executable, "-c", FORKED, tmp_path / "rows.pkl", *paths], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture
def threads_used(monkeypatch):
    """Gives the number of threads that scored a big batch."""
    X, proba, seen = mixed_table(30_000)[0], Ensemble.proba, set()

    def watched(self, block):
        seen.add(threading.current_thread())
        threading.Event().wait(0.02)  # So that no thread can take every block.
        return proba(self, block)

    def count(model):
        seen.clear()
        model.predict(X)
        return len(seen)

    monkeypatch.setattr(Ensemble, "proba", watched)
    return count


def test_n_jobs_limits_prediction_and_can_be_changed_afterwards(table, threads_used, tmp_path):
    model = quick(n_trials=1, n_jobs=1).fit(*table)
    loaded = autoimb.load(model.export(tmp_path / "model.joblib"))
    assert threads_used(model) == threads_used(loaded) == 1
    loaded.n_jobs = 3
    assert threads_used(loaded) == threads_used(model.set_params(n_jobs=3)) == 3
    with pytest.raises(InputError, match="n_jobs must be"):
        loaded.n_jobs = 0


def test_a_batch_on_threads_gives_each_row_the_answer_that_it_gets_alone(fitted):
    X = mixed_table(10_000, seed=3)[0]
    whole = copy.copy(fitted).set_params(n_jobs=4).predict_proba(X)
    alone = [fitted.predict_proba(row)[0] for row in X[::97].to_dict("records")]
    np.testing.assert_allclose(whole[::97], alone, rtol=1e-12)


def test_the_first_bad_column_is_named_on_any_number_of_threads(fitted):
    X = mixed_table(10_000)[0].astype({"age": object, "amount": object})
    X.loc[9000, "age"], X.loc[5, "amount"] = "old", "much"
    for n_jobs in (1, 4):
        with pytest.raises(InputError, match=r"'age'.* 'old'"):
            copy.copy(fitted).set_params(n_jobs=n_jobs).predict(X)


def test_a_dict_does_not_pass_through_pandas(monkeypatch):
    X, y = mixed_table(300)
    X["note"] = [f"call {n} about the order {n % 7} again" for n in range(len(X))]
    X["waited"] = pd.to_timedelta(X["age"], "h")
    X["born"] = (X["opened"] - pd.Timedelta(days=9000)).dt.strftime("%d/%m/%Y")
    model = fit_quietly(quick("cost:fp=5,fn=amount", n_trials=1), X, y).pipeline_
    row = X.iloc[0].to_dict() | {
        "opened": "2025-02-01T10:00:00+01:00",
        "waited": "2 days 03:00:00",
        "age": None,
    }
    expected = model.predict_both(pd.DataFrame([row] * 40))

    def refuse(*_, **__):
        pytest.fail("A frame or a series was made.")

    monkeypatch.setattr(pd.DataFrame, "__init__", refuse)
    monkeypatch.setattr(pd.Series, "__init__", refuse)
    labels, proba = model.predict_both(row)
    assert labels[0] == expected[0][0]
    np.testing.assert_allclose(proba[0], expected[1][0], rtol=1e-12)


def test_the_input_columns_are_those_without_the_target_and_the_helpers(table, tmp_path):
    X, y = table
    model = quick(n_trials=1).fit(X.assign(label=y, weight=1.0), "label", sample_weight="weight")
    for fitted in (model, autoimb.load(model.export(tmp_path / "model.joblib"))):
        assert (list(fitted.feature_names_in_), fitted.n_features_in_) == (list(X), X.shape[1])
        twin = copy.deepcopy(fitted)
        twin.feature_names_in_ = None  # As SHAP does, before it passes arrays.
        np.testing.assert_allclose(twin.predict_proba(X.to_numpy()), fitted.predict_proba(X))
    assert not hasattr(model.fit(X[["amount"]].to_numpy(), y), "feature_names_in_")
    assert not hasattr(model.pipeline_, "feature_names_in_")


def test_the_predict_command_imports_neither_scikit_learn_nor_a_booster(fitted, table, tmp_path):
    fitted.export(tmp_path / "model.joblib")
    table[0].to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "autoimb", "predict", "model.joblib", "rows.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {
        "sklearn",
        "scipy.sparse",
        "scipy.optimize",
        "joblib",
        "lightgbm",
        "xgboost",
        "catboost",
    }
