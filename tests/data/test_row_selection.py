import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from autoimb import AutoImbWarning, InputError
from autoimb.data.arguments import read_arguments
from autoimb.data.subsampling import subsample
from autoimb.data.table import ReadOptions, read_table
from autoimb.utils.arrays import random_rows
from tests.conftest import fit_quietly, quick


def read(X, y, gap=0, **per_row):
    return read_table(read_arguments(X, y, **per_row), ReadOptions(seconds=0.1), gap)


def counts_table(n_rows):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"band": rng.integers(6, size=n_rows), "shop": rng.choice(list("abc"), n_rows)})
    rows["y"] = np.where(rng.random(n_rows) < expit(rows["band"] - 6 + (rows["shop"] == "a")), "bad", "ok")
    return rows.value_counts(sort=False).rename("n").reset_index()


def test_a_table_of_counts_gives_the_model_of_its_rows():
    counts = counts_table(3000)
    rows = counts.loc[counts.index.repeat(counts["n"])].drop(columns="n")
    counted, expanded = quick().fit(counts, "y", sample_weight="n"), quick().fit(rows, "y")
    assert counted.estimate_ == expanded.estimate_
    np.testing.assert_array_equal(counted.predict_risk(counts), expanded.predict_risk(counts))


def test_huge_counts_are_sampled_and_keep_their_totals():
    counts = counts_table(3000).assign(n=lambda rows: rows["n"] * 10**8 + rows.index)
    table = read(counts, "y", weight="n")
    assert len(table.y) < 40_000
    assert table.counts == pytest.approx(counts.groupby("y")["n"].sum().tolist())


def test_whole_weights_on_distinct_rows_are_not_expanded(table):
    assert len(read(*table, weight=np.where(table[1] == "fraud", 7, 1)).y) == 800


@pytest.mark.parametrize(("weight_of_fraud", "rare"), [(0.5, "fraud"), (11.5, "fraud"), (100.5, "ok")])
def test_the_rare_class_is_found_by_weight_unless_weights_just_balance(table, weight_of_fraud, rare):
    assert read(*table, weight=np.where(table[1] == "fraud", weight_of_fraud, 1)).labels.rare_label == rare


def test_a_class_without_weight_is_blamed_on_the_weights(table):
    with pytest.raises(InputError, match="class 'fraud' has a sample weight of zero"):
        read(*table, weight=table[1] == "ok")


@given(st.integers(0, 999))
def test_subsampling_keeps_heavy_rows_and_each_classes_weight(seed):
    rng = np.random.default_rng(seed)
    y, weight = rng.integers(2, size=2000), np.append(np.full(5, 1e4), rng.lognormal(size=1995))
    kept, stands_for = subsample(y, np.array([100, 50]), seed, weight)
    assert kept[:5].tolist() == [0, 1, 2, 3, 4]
    assert np.bincount(y[kept]).tolist() == [100, 50]
    assert np.bincount(y[kept], weight[kept] * stands_for) == pytest.approx(np.bincount(y, weight))


def test_a_sample_does_not_fall_in_with_a_cycle():
    assert np.bincount(np.arange(24_000)[random_rows(24_000, 2000)] % 12).min() > 120


def log(seed, arrived):
    """Thirty days, in the last seven of which only some rare labels have arrived."""
    rng = np.random.default_rng(seed)
    X, day = rng.normal(size=(9000, 2)), np.linspace(0, 30, 9000)
    y = 2 * X[:, 0] + rng.logistic(size=9000) > 4
    return X, y & ((day <= 23) | (rng.random(9000) < arrived)), day, y.mean()


@pytest.mark.parametrize("arrived", [0, 0.5])
def test_rows_whose_labels_have_not_arrived_are_left_out(arrived):
    X, y, day, share = log(0, arrived)
    with pytest.warns(AutoImbWarning, match="2,100 rows in the last gap"):
        model = quick(gap=7, learners=["linear"], n_trials=1).fit(X, y, timestamps=day)
    assert model.predict_risk(X).mean() == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_rows_whose_labels_have_arrived_stay(seed):
    X, y, day, _ = log(seed, 1)
    assert len(read(X, y, gap=7, timestamps=day).y) == 9000


def test_one_tiny_weight_does_not_change_the_calibrator():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y, weight = 2 * X[:, 0] + rng.logistic(size=8000) > 2.5, np.append(1e-4, np.ones(7999))
    model = fit_quietly(quick(learners=["linear"], n_trials=1), X, y, sample_weight=weight)
    assert model.pipeline_.model.calibrator.method == "sigmoid"
