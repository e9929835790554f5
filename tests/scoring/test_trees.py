"""Flat trees against each library's own predictions, in blocks that are walked and blocks that are swept."""

from dataclasses import replace

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from autoimb.scoring.boosters import catboost_trees, lightgbm_nodes, xgboost_bias, xgboost_nodes
from autoimb.scoring.trees import Trees


def rounded_rows(seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(1).astype(np.float32)
    return X, (np.arange(n_rows) + (X[:, 0] > 1)) % n_classes


def with_rows_on_thresholds(X, thresholds):
    on = np.resize(thresholds[np.isfinite(thresholds)], (200, 4)) if np.isfinite(thresholds).any() else X
    return np.vstack([X, on, np.nextafter(on, np.inf)], dtype=np.float32)


def assert_predicts(trees, X, expected):
    whole = trees.predict(X)
    np.testing.assert_allclose(whole.T, expected, atol=1e-6)
    for size in (1, 7, 30):
        np.testing.assert_array_equal(trees.predict(X[-size:]), whole[:, -size:])


@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    n_rows=st.sampled_from([20, 200, 1500]),
    n_classes=st.integers(2, 4),
    kind=st.sampled_from([RandomForestClassifier, ExtraTreesClassifier]),
    max_leaf_nodes=st.sampled_from([None, 2, 300]),
)
def test_flat_trees_predict_as_scikit_learn_does(seed, n_rows, n_classes, kind, max_leaf_nodes):
    X, y = rounded_rows(seed, n_rows, n_classes)
    forest = kind(5, bootstrap=False, max_leaf_nodes=max_leaf_nodes, random_state=seed).fit(X, y)
    trees = [tree.tree_ for tree in forest.estimators_]
    rows = with_rows_on_thresholds(rounded_rows(seed + 1, 300, 2)[0], trees[0].threshold.astype(np.float32))
    flat = Trees.mean_of(trees, [tree.value[:, 0] for tree in trees])
    assert_predicts(flat, rows, forest.predict_proba(rows))


BOOSTER_CASES = pytest.mark.parametrize(
    ("n_classes", "depth", "is_constant"), [(2, 3, False), (3, 3, False), (2, 9, False), (3, 2, True)]
)


@BOOSTER_CASES
def test_flat_trees_predict_as_lightgbm_does(n_classes, depth, is_constant):
    X, y = rounded_rows(0, 2000, n_classes)
    options = {"num_leaves": 2**depth, "min_child_samples": 2000 if is_constant else 1}
    model = lightgbm.LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1, **options).fit(X, y)
    trees = Trees.of(lightgbm_nodes(model.booster_.model_to_string()), np.zeros(1 if n_classes == 2 else 3))
    rows = with_rows_on_thresholds(X, trees.threshold[np.abs(trees.threshold) > 1e-6])
    assert_predicts(trees, rows, model.predict_proba(rows))


@BOOSTER_CASES
def test_flat_trees_predict_as_xgboost_does(n_classes, depth, is_constant):
    X, y = rounded_rows(0, 2000, n_classes)
    options = {"max_depth": depth, "min_child_weight": 2000 if is_constant else 0.1}
    model = xgboost.XGBClassifier(n_estimators=9, n_jobs=1, **options).fit(X, y)
    trees = Trees.of(xgboost_nodes(model.get_booster()), xgboost_bias(model.get_booster()))
    rows = with_rows_on_thresholds(X, trees.threshold)
    assert_predicts(trees, rows, model.predict_proba(rows))


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 4), (3, 4), (2, 1)])
def test_oblivious_trees_predict_as_catboost_does(n_classes, n_columns):
    X, y = rounded_rows(0, 500, n_classes)
    X = X if n_columns == 4 else X * 0 + (X[:, :1] > 0)  # Flags alone make trees of fewer levels.
    options = {"allow_writing_files": False, "logging_level": "Silent", "thread_count": 1}
    model = catboost.CatBoostClassifier(9, depth=4, **options).fit(X, y)
    trees = catboost_trees(model)
    rows = with_rows_on_thresholds(X, trees.threshold)
    assert_predicts(trees, rows, model.predict_proba(rows))
    assert_predicts(trees.as_trees(), rows, model.predict_proba(rows))


@pytest.mark.parametrize(
    ("field", "value"), [("left", 0), ("left", 10**6), ("roots", 10**6), ("feature", 4), ("feature", 255)]
)
def test_an_index_out_of_bounds_or_a_cycle_is_refused_before_the_kernel_runs(field, value):
    X, y = rounded_rows(0, 100, 2)
    trees = [tree.tree_ for tree in ExtraTreesClassifier(2, random_state=0).fit(X, y).estimators_]
    flat = Trees.mean_of(trees, [tree.value[:, 0] for tree in trees])
    changed = getattr(flat, field).copy()
    changed[1] = value
    with pytest.raises(ValueError, match="tree"):
        replace(flat, **{field: changed}).predict(X)
