import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from autoimb import AutoImbError, AutoImbWarning, InputError, load, refit
from autoimb.data.arguments import read_arguments
from autoimb.data.table import ReadOptions, read_table
from tests.conftest import fit_quietly, quick


def shifted(n_rows, n_rare, n_columns=3, by=3.0, seed=0):
    X, y = np.random.default_rng(seed).normal(size=(n_rows, n_columns)), np.arange(n_rows) < n_rare
    X[y, :3] += by
    return X, y


@pytest.mark.parametrize(("n_rows", "n_rare"), [(300, 2), (20, 2), (20, 5), (4, 2)])
def test_very_few_rows(n_rows, n_rare):
    model = fit_quietly(quick(n_trials=6), *shifted(n_rows, n_rare))
    X, y = shifted(400, 40, seed=1)
    assert set(model.leaderboard_["state"]) <= {"complete", "pruned"}
    assert roc_auc_score(y, model.predict_risk(X)) > 0.9
    assert model.estimate_.high - model.estimate_.low > 0.2


def test_one_in_5000():
    model = fit_quietly(quick(learners=["linear"]), *shifted(100_000, 20, by=2.5))
    X, y = shifted(500_000, 100, by=2.5, seed=1)
    assert 0.6 < model.predict_risk(X).sum() / 100 < 1.6
    assert model.score(X, y) > 0.5


def test_5000_columns():
    X, y = shifted(200, 30, n_columns=5000)
    model = fit_quietly(quick(n_trials=1, learners=["lightgbm"]), pd.DataFrame(X).add_prefix("x"), y)
    X, y = shifted(200, 30, n_columns=5000, seed=1)
    assert roc_auc_score(y, model.predict_risk(X)) > 0.9


@pytest.mark.parametrize("learner", ["linear", "extra_trees", "lightgbm", "xgboost"])
def test_50_classes_keep_their_columns_though_some_have_one_row(learner):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(50), [1 if label % 10 == 0 else 12 for label in range(50)])
    centres = rng.normal(size=(50, 6)) * 5
    with pytest.warns(AutoImbWarning, match="'0', '10', '20', '30', '40' has a single row"):
        model = quick(n_trials=1, cv=2, learners=[learner]).fit(centres[y] + rng.normal(size=(len(y), 6)), y)
    proba = model.predict_proba(centres)
    assert model.classes_.tolist() == list(range(50))
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert np.mean(proba.argmax(axis=1) == np.arange(50)) >= 0.8


def test_a_wide_table_is_screened_inside_each_fold():
    """Columns chosen on all the rows would make random labels look learnable."""
    X, y = shifted(200, 40, n_columns=8000, by=0)
    model = fit_quietly(quick("roc_auc", n_trials=1, learners=["linear"]), X, y)
    assert "on the 500 most relevant of 8,000 columns" in model.summary()
    assert model.estimate_.value < 0.62
    assert refit(model, X, y).estimate_.value < 0.62


def test_a_wide_table_keeps_telling_levels_and_the_columns_that_options_name(tmp_path):
    X, y = shifted(300, 40, n_columns=6000, by=0)
    X = (
        pd.DataFrame(np.abs(X))
        .add_prefix("x")
        .assign(gene=np.where(y ^ (np.arange(300) % 30 == 0), "AG", "AA"))
    )
    model = fit_quietly(quick("cost:fp=1,fn=x7", n_trials=1, monotone={"x8": 1}), X, y)
    loaded = load(model.export(tmp_path / "m.joblib"))
    assert {"gene", "x7", "x8"} < loaded.schema.kinds.keys()
    assert np.array_equal(loaded.predict(X[list(loaded.schema.kinds)]), model.predict(X))
    assert roc_auc_score(y, loaded.predict_risk(X)) > 0.9


@pytest.mark.parametrize(("dtype", "times"), [("float32", 5), ("int8", 14)])
def test_the_memory_of_a_wide_table_follows_its_size(fitted, dtype, times):
    X = np.random.default_rng(0).integers(3, size=(400, 20_000)).astype(dtype)
    tracemalloc.start()
    try:
        fit_quietly(quick(n_trials=1, n_jobs=1, derive=False), X, X[:, 0] + X[:, 1] > 3)
        assert tracemalloc.get_traced_memory()[1] < times * X.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("X", "problem"),
    [
        (np.broadcast_to(1.0, (10, 10**9)), "1,000,000,000 columns, and the limit is 100,000"),
        (np.broadcast_to(1.0, (10**8, 1000)), "100,000,000,000 cells"),
        (sparse.csr_array((10, 10**9)), "the limit is 4,194,304"),
    ],
    ids=["columns", "cells", "sparse"],
)
def test_a_table_past_the_limits_is_refused_by_its_shape(X, problem):
    with pytest.raises(InputError, match=problem):
        quick().fit(X, np.arange(10) % 2)


def test_a_lack_of_memory_names_its_remedy(table, monkeypatch):
    monkeypatch.setattr("autoimb.estimator.encode_table", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(AutoImbError, match=r"not enough memory.*fewer columns"):
        quick().fit(*table)


@pytest.mark.parametrize("big_by", ["classes", "words", "terms"])
def test_fewer_rows_are_kept_the_more_each_costs(big_by):
    def n_kept(size):
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(8000, 3)), np.arange(8000) % 40 == 0
        if big_by == "classes":
            y = np.arange(8000) % size
        elif big_by == "words":
            X = {"text": [f"w{at} " + "so on " * size for at in range(8000)]}
        else:
            X = sparse.csr_array(rng.normal(size=(8000, 3 * size)))
        table = read_table(read_arguments(X, y), ReadOptions(seconds=1 if big_by == "classes" else 0.6))
        assert table.counts == np.bincount(y).tolist()
        return len(table.y)

    assert n_kept(100) < 0.8 * n_kept(2)
