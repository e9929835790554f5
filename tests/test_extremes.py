import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from autoimb import AutoImbWarning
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
