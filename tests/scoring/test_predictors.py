import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import average_precision_score

from autoimb.learners import LEARNERS
from autoimb.learners.base import Task
from autoimb.scoring.trees import Trees


@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    n_classes=st.integers(2, 4),
    kind=st.sampled_from([RandomForestClassifier, ExtraTreesClassifier]),
)
def test_flat_trees_predict_as_scikit_learn_does(seed, n_classes, kind):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(400, 4)).round(1).astype(np.float32), np.arange(200) % n_classes
    forest = kind(5, bootstrap=False, random_state=seed).fit(X[:200], y)
    trees = [tree.tree_ for tree in forest.estimators_]
    on_thresholds = np.repeat(trees[0].threshold[:, None], 4, axis=1).astype(np.float32)
    rows = np.vstack([X, on_thresholds])
    flat = Trees.of(trees, [tree.value[:, 0] for tree in trees])
    np.testing.assert_allclose(flat.predict(rows).T, forest.predict_proba(rows), atol=1e-6)


def slanted(n_rows, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, 8)).astype(np.float32)
    return X, (X.sum(axis=1) > 4.5).astype(int)


def test_projections_let_trees_follow_a_slanted_boundary():
    task, (X, y) = Task(*slanted(800, 0), np.ones(800)), slanted(5000, 1)
    straight, oblique = (
        average_precision_score(
            y, next(LEARNERS["xgboost"].fit(task, {"projections": n}, [50])).predict(X)[1]
        )
        for n in (0, 24)
    )
    assert oblique > straight + 0.15


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "extra_trees", "mlp"])
def test_a_refit_to_one_stage_is_the_model_that_was_scored_on_the_way(name):
    learner, task = LEARNERS[name], Task(*slanted(300, 0), np.ones(300))
    on_the_way = [model.predict(task.X) for model in learner.fit(task, {}, learner.stages[:2])]
    np.testing.assert_allclose(
        next(learner.fit(task, {}, learner.stages[1:2])).predict(task.X), on_the_way[1]
    )
    assert not np.allclose(*on_the_way)


@pytest.mark.parametrize("name", ["spline", "kernel"])
def test_thinning_a_big_expansion_keeps_the_class_shares(name, monkeypatch):
    monkeypatch.setattr("autoimb.learners.smooth.MAX_CELLS", 1)
    X, y = slanted(20_000, 0)
    risk = next(LEARNERS[name].fit(Task(X, y, np.ones(len(y))), {}, [10.0])).predict(X)[1]
    assert risk.mean() == pytest.approx(y.mean(), rel=0.15)
    assert average_precision_score(y, risk) > 0.95
