from dataclasses import replace

import numpy as np
import pytest

from autoimb.metrics import get_metric
from autoimb.validation.estimate import estimates
from autoimb.validation.oof_summary import OutOfFoldSummary
from tests.predictions import random_predictions


def estimated(metric, sample):
    return estimates([metric], metric, metric.choose_rule(sample), sample, sample)[0]


@pytest.mark.parametrize(
    "name",
    [
        "f1",
        "average_precision",
        "roc_auc",
        "mcc",
        "log_loss",
        "cost:fp=1,fn=9",
        "specificity@recall=0.9",
        "recall@alerts=0.1",
    ],
)
def test_intervals_hold_the_truth_and_are_no_wider_than_needed(name):
    metric, fresh = get_metric(name), random_predictions(100_000, seed=999)
    found, truths = [], []
    for sample in (random_predictions(600, seed=seed) for seed in range(60)):
        found.append(estimated(metric, sample))
        truths.append(metric.value(fresh, metric.choose_rule(sample).apply(fresh)))
    errors = np.array([e.value for e in found]) - truths
    assert np.mean([e.low <= truth <= e.high for e, truth in zip(found, truths, strict=True)]) >= 0.9
    assert np.mean([e.high - e.low for e in found]) < 6 * errors.std()
    assert abs(errors.mean()) < 0.015


def test_the_interval_respects_groups():
    metric, sample = get_metric("average_precision"), random_predictions(400)
    fivefold = sample.take(np.repeat(np.arange(400), 5))
    once, grouped, ungrouped = (
        estimated(metric, s) for s in (sample, fivefold, replace(fivefold, group=np.arange(2000)))
    )
    assert grouped.high - grouped.low == pytest.approx(once.high - once.low, rel=0.2)
    assert ungrouped.high - ungrouped.low < 0.6 * (once.high - once.low)


def test_a_perfect_score_on_few_rare_rows_is_not_certain():
    sample = random_predictions(150)
    found = estimated(get_metric("average_precision"), sample.scored(np.eye(2)[:, sample.y] * 0.98 + 0.01))
    assert found.value == pytest.approx(1)
    assert found.low < 0.9


@pytest.mark.parametrize("name", ["f1", "average_precision", "roc_auc", "log_loss"])
def test_a_compact_sample_measures_like_the_whole(name):
    metric, sample = get_metric(name), random_predictions(100_000, rarity=6)
    rule, compact = metric.choose_rule(sample), sample.compact(500)
    assert len(compact) <= 1000
    assert metric.value(compact, rule.apply(compact)) == pytest.approx(
        metric.value(sample, rule.apply(sample)), abs=0.004
    )


def test_baselines_are_what_guessing_achieves():
    sample = random_predictions(1000)
    share = sample.y.mean()
    expected = {
        "f1": 2 * share / (1 + share),
        "average_precision": share,
        "roc_auc": 0.5,
        "recall@alerts=0.02": 0.02,
        "precision@recall=0.8": share,
        "recall@precision=0.9": 0,
    }
    assert {name: get_metric(name).baselines(sample)["no skill"] for name in expected} == pytest.approx(
        expected
    )
    costs = get_metric("cost:fp=1,fn=20").baselines(sample)
    assert costs == pytest.approx({"flagging nobody": 20 * share, "flagging everybody": 1 - share})


def summary_of(sample):
    return OutOfFoldSummary.of(sample, sample, [], sample.costs)


@pytest.mark.parametrize("group_size", [1, 40])
@pytest.mark.parametrize("name", ["f1", "average_precision", "recall@alerts=0.1", "cost:fp=5,fn=amount"])
def test_the_summary_gives_the_estimate_of_the_rows_that_it_stands_for(name, group_size):
    metric = get_metric(name)
    sample = random_predictions(40_000 // group_size).take(np.arange(40_000) // group_size)
    sample = replace(sample, costs={"amount": sample.costs["amount"] ** 1.5 / 5})
    whole, summarised = estimated(metric, sample), summary_of(sample).operating_point(metric).estimate
    width = whole.high - whole.low
    assert summarised.high - summarised.low == pytest.approx(width, rel=0.4)
    assert summarised.value == pytest.approx(whole.value, abs=width / 2)
