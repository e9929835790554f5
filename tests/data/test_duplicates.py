import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from autoimb import AutoImbWarning
from autoimb.data.arguments import read_arguments
from autoimb.data.table import ReadOptions, read_table
from tests.conftest import mixed_table, quick


def read(X, y, **per_row):
    return read_table(read_arguments(X, y, **per_row), ReadOptions())


def oversampled(is_rare, times, at_random=False):
    """The positions of every row, and of the rare ones until there are `times` as many."""
    rng, rare = np.random.default_rng(0), np.flatnonzero(is_rare)
    n_added = round((times - 1) * len(rare))
    added = rng.choice(rare, n_added) if at_random else np.resize(rare, n_added)
    return rng.permutation(np.append(np.arange(len(is_rare)), added))


IDS = {
    "none": lambda rows: {},
    "fresh numbers": lambda rows: {"ref": np.arange(len(rows))},
    "copied numbers": lambda rows: {"ref": rows},
    "fresh text": lambda rows: {"ref": [f"T-{n}" for n in range(len(rows))]},
    "copied text": lambda rows: {"ref": [f"T-{n}" for n in rows]},
    "copied, named id": lambda rows: {"payment_id": rows * 7},
}


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize(
    ("times", "at_random"), [(2, False), (20, False), (11.5, False), (11.5, True), (5.75, True), (2.3, True)]
)
def test_copies_are_undone_and_leave_the_rare_class_rare(table, times, at_random, ids):
    """A whole number of times, or up to a ratio of 1, 0.5 or 0.2."""
    X, y = table
    rows = oversampled(y == "fraud", times, at_random)
    found = read(X.iloc[rows].assign(**IDS[ids](rows)), y.iloc[rows])
    assert found.counts == [64, 736]
    assert found.labels.names[found.labels.rare] == "fraud"
    assert sorted(rows[found.positions]) == list(range(800))
    assert list(found.schema.kinds) == list(X)


def test_the_model_is_that_of_the_clean_table(table):
    X, y = table
    rows = np.append(np.arange(len(y)), np.repeat(np.flatnonzero(y == "fraud"), 19))
    with pytest.warns(AutoImbWarning, match="1,216 rows of class 'fraud' are copies"):
        copied = quick(learners=["linear"]).fit(X.iloc[rows], y.iloc[rows])
    clean = quick(learners=["linear"]).fit(X, y)
    assert copied.estimate_ == clean.estimate_
    np.testing.assert_array_equal(copied.predict_risk(X), clean.predict_risk(X))


def test_each_of_several_classes_may_be_copied():
    X, y = mixed_table(n_classes=3)
    rows = np.concatenate([np.resize(np.flatnonzero(y == label), (y == "ok").sum()) for label in set(y)])
    assert read(X.iloc[rows], y.iloc[rows]).counts == y.value_counts().sort_index().tolist()


@pytest.mark.parametrize("n_rare", [2, 3, 40])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X[:, :1]])
def test_copies_in_arrays_and_of_very_few_rows(form, n_rare):
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) < n_rare
    rows = oversampled(y, (300 - n_rare) / n_rare, at_random=True)
    assert read(form(X[rows]), y[rows]).counts == [300 - n_rare, n_rare]


def flags(n_columns, n_rows, lean, seed=0):
    """Yes/no columns, with the rare class where there are most (`lean` 1) or fewest (-1) of yes."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns)) < 0.2
    score = lean * X.sum(axis=1) + rng.random(n_rows) / 2
    return X, score > np.quantile(score, 0.92)


@pytest.mark.parametrize("lean", [-1, 0, 1])
@pytest.mark.parametrize("n_rows", [100, 500, 3000])
@pytest.mark.parametrize("n_columns", [4, 8, 12, 16, 24])
def test_natural_repeats_are_left_alone(n_columns, n_rows, lean):
    for seed in range(3):
        X, y = flags(n_columns, n_rows, lean, seed)
        assert len(read(X, y).y) == len(read(sparse.csr_array(X), y).y) == n_rows


@pytest.mark.parametrize("n_columns", [4, 12])
def test_undoing_whole_copies_keeps_natural_repeats(n_columns):
    X, y = flags(n_columns, 3000, 0)
    rows = oversampled(y, 10)
    assert read(X[rows], y[rows]).counts == [2760, 240]


def test_one_common_row_is_no_oversampling(table):
    X, y = table[0].copy(), table[1]
    X.iloc[np.flatnonzero(y == "fraud")[:30]] = X.iloc[[0] * 30]
    assert read(X, y).counts == [64, 736]


def test_a_table_appended_to_itself_counts_once(table):
    assert read(*(pd.concat([part, part]) for part in table)).counts == [64, 736]


def test_a_majority_of_few_products_is_kept_whole():
    rng = np.random.default_rng(0)
    X, y = np.vstack([np.tile(rng.random((50, 3)), (40, 1)), rng.random((90, 3))]), np.arange(2090) >= 2000
    assert read(X, y).counts == [2000, 90]
    assert read(X[7:], y[7:]).counts == [1993, 90]


def test_repeats_that_are_not_certainly_copies_stay_and_the_summary_leads_with_the_lower_figure():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 6)), np.arange(1000) < 80
    rows = oversampled(y, 3.17, at_random=True)
    with pytest.warns(AutoImbWarning, match="keeps identical rows together"):
        model = quick("roc_auc", learners=["extra_trees"], n_trials=1).fit(X[rows], y[rows])
    assert sum(model.pipeline_.card.counts) == len(rows)
    assert model.summary().startswith("Expect roc_auc nearer")
    assert model.pipeline_.card.split_leakage.score < 0.65 < 0.85 < model.estimate_.value


def test_a_table_of_few_patterns_is_not_checked_for_equal_rows():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 6)) < 0.4
    assert not read(X, rng.random(3000) < 0.02 + 0.3 * X[:, 0] * X[:, 1]).split_candidates


@pytest.mark.parametrize("role", ["groups", "timestamps"])
def test_equal_rows_of_other_groups_or_times_are_no_copies(table, role):
    X, y = table
    rows = oversampled(y == "fraud", 3)
    assert read(X.iloc[rows], y.iloc[rows], **{role: np.arange(len(rows))}).counts == [192, 736]
    assert read(X.iloc[rows], y.iloc[rows], **{role: rows}).counts == [64, 736]


def test_a_few_natural_repeats_at_a_round_ratio_stay():
    X = np.random.default_rng(0).normal(size=(2100, 3))
    X[:5] = X[5:10]
    assert read(X, np.arange(2100) < 100).counts == [2000, 100]
