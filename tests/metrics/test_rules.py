from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import fbeta_score, get_scorer, make_scorer

from autoimb.metrics import F1, F2, Cost, get_metric
from autoimb.metrics.counted import Rate
from autoimb.metrics.rules import Threshold
from autoimb.metrics.tuning import tune_threshold
from tests.predictions import random_predictions

CONSTRAINTS = [
    "recall@precision=0.6",
    "precision@recall=0.8",
    "specificity@recall=0.9",
    "recall@fpr=0.05",
    "recall@alerts=0.1",
]


@pytest.fixture(scope="module")
def fresh():
    return random_predictions(200_000, seed=999)


@given(
    seed=st.integers(0, 1000),
    name=st.sampled_from(["f1", "f2", "f1_macro", "mcc", "kappa", "g_mean", "balanced_accuracy"]),
    decimals=st.sampled_from([1, 8]),
    rare=st.integers(0, 1),
)
def test_one_sort_finds_what_brute_force_finds(seed, name, decimals, rare):
    sample, metric = random_predictions(60, seed=seed, weighted=True), get_metric(name)
    sample = replace(sample, proba=sample.proba.round(decimals), rare=rare)
    best = max(metric.value(sample, Threshold(cut).apply(sample)) for cut in sample.risk)
    rule = tune_threshold(metric.of_counts, sample, smoothing=0)
    assert metric.value(sample, rule.apply(sample)) == pytest.approx(best)


def test_the_f1_threshold_is_half_the_best_f1_as_theory_says(fresh):
    rule = F1().choose_rule(fresh)
    assert rule.value == pytest.approx(F1().value(fresh, rule.apply(fresh)) / 2, abs=0.01)


def test_heeding_the_probabilities_beats_the_luckiest_threshold_on_new_rows(fresh):
    def on_fresh(**options):
        rules = (
            tune_threshold(F1().of_counts, random_predictions(200, seed=seed), **options)
            for seed in range(30)
        )
        return np.mean([F1().value(fresh, rule.apply(fresh)) for rule in rules])

    assert on_fresh() > on_fresh(smoothing=0) + 0.005


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_constraint_reported_as_met_holds_on_new_rows(name, fresh):
    metric = get_metric(name)
    rules = [metric.choose_rule(random_predictions(1500, seed=seed)) for seed in range(40)]
    promised = np.array([Rate(metric.promised).value(fresh, rule.apply(fresh)) for rule in rules])
    margins = promised - metric.limit if metric.is_floor else metric.limit - promised
    assert all(rule.met for rule in rules)
    assert np.mean(margins >= -0.03 * metric.limit) >= 0.9
    assert np.median(margins) < 0.3 * metric.limit


def test_a_constraint_that_cannot_be_met_gives_the_nearest_point():
    sample = random_predictions(3000, sharpness=0.7)
    rule = get_metric("recall@precision=0.95").choose_rule(sample)
    assert rule.met is False
    assert 2 * sample.shares[1] < Rate("precision").value(sample, rule.apply(sample)) < 0.95


def test_rows_of_one_group_are_less_evidence_than_as_many_independent_rows():
    sample, metric = random_predictions(600), get_metric("precision@recall=0.7")
    tenfold = sample.take(np.repeat(np.arange(600), 10))
    grouped, independent = (
        metric.choose_rule(tenfold),
        metric.choose_rule(replace(tenfold, group=np.arange(6000))),
    )
    assert grouped.value == pytest.approx(metric.choose_rule(sample).value)
    assert independent.value > grouped.value


def test_fixed_costs_give_the_bayes_threshold():
    sample = random_predictions(100)
    assert Cost(1, 19).choose_rule(sample).value == pytest.approx(0.05)
    assert Cost(matrix=[[0, 1], [19, 0]]).choose_rule(sample).value == pytest.approx(0.05)
    assert Cost(matrix=[[0, 19], [1, 0]]).choose_rule(replace(sample, rare=0)).value == pytest.approx(0.05)


def test_each_row_is_decided_by_its_own_cost():
    sample = random_predictions(500)
    expected = sample.risk * sample.costs["amount"] > (1 - sample.risk) * 5
    np.testing.assert_array_equal(Cost(5, "amount").choose_rule(sample).apply(sample), expected)


def test_a_cost_matrix_picks_the_least_expected_cost():
    sample, matrix = random_predictions(300, 3), np.array([[0, 1, 1], [5, 0, 2], [30, 4, 0]])
    expected = (sample.proba.T @ matrix).argmin(axis=1)
    np.testing.assert_array_equal(Cost(matrix=matrix).choose_rule(sample).apply(sample), expected)


def test_decision_weights_for_balanced_accuracy_undo_the_class_shares():
    sample = random_predictions(30_000, 4, rarity=4)
    weights = get_metric("balanced_accuracy").choose_rule(sample).weights * sample.shares
    np.testing.assert_allclose(weights / weights.mean(), 1, atol=0.35)


def test_decision_weights_beat_the_likeliest_class_on_new_rows():
    metric, fresh = get_metric("f1_macro"), random_predictions(50_000, 4, seed=1, sharpness=1)
    rule = metric.choose_rule(random_predictions(2000, 4, sharpness=1))
    assert metric.value(fresh, rule.apply(fresh)) > metric.value(fresh, fresh.proba.argmax(axis=0)) + 0.05


def test_an_opaque_scorer_comes_near_its_exact_threshold():
    sample = random_predictions(3000)
    rule = get_metric(make_scorer(fbeta_score, beta=2)).choose_rule(sample)
    exact = tune_threshold(F2().of_counts, sample, smoothing=0)
    assert F2().value(sample, rule.apply(sample)) > F2().value(sample, exact.apply(sample)) - 0.01


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss", get_scorer("average_precision")])
def test_a_metric_with_no_threshold_gets_that_of_f1(metric):
    sample = random_predictions(500)
    assert get_metric(metric).choose_rule(sample) == F1().choose_rule(sample)
