"""Choose the decision rule that is best for a metric."""

from collections.abc import Callable

import numpy as np

from autoimb.metrics.base import CountMetric, Counts, Metric
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.cost import Cost
from autoimb.metrics.counted import F1, RATES, cells
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import DecisionWeights, LeastCost, Rule, Threshold
from autoimb.utils.arrays import Array, divide, log, one_hot

#: A row counts this much as its calibrated probability, and the rest as its label. The best threshold for
#: labels alone sits on a lucky spike.
EXPECTED_SHARE = 0.75
#: Standard errors by which a constraint must hold; from `benchmarks/simulate.py`.
CAUTION = 1.8
#: The logs of the decision weights tried for each class, the mildest first.
LOG_WEIGHTS = np.linspace(-6, 6, 61)
PASSES = 2
SCORER_GRID = 24


def choose_rule(metric: Metric, sample: Predictions) -> Rule:
    """A metric with no decisions of its own gets the rule that is best for F1."""
    if isinstance(metric, Cost):
        return _cost_rule(metric, sample)
    if isinstance(metric, Constrained):
        return _cautious_threshold(metric, sample)
    if isinstance(metric, CountMetric):
        return best_threshold(metric, sample) if sample.is_binary else _best_weights(metric, sample)
    rule = choose_rule(F1(), sample)
    return _best_on_grid(metric, sample, rule) if metric.uses_decisions else rule


def decide(rule: Rule, sample: Predictions) -> Array:
    return rule.decide(sample.proba, sample.rare, sample.costs)


def is_met(rule: Rule) -> bool | None:
    return rule.met if isinstance(rule, Threshold) else None


def _cost_rule(cost: Cost, sample: Predictions) -> Rule:
    """Calibrated probabilities make this rule exact, with nothing to tune."""
    if cost.columns or not sample.is_binary:
        return LeastCost(cost)
    paid = cost.expected(np.eye(2), sample.rare, {})
    false_alarm, miss = (
        paid[1 - truth, truth] - paid[truth, truth] for truth in (1 - sample.rare, sample.rare)
    )
    return (
        Threshold(float(false_alarm / (false_alarm + miss)))
        if min(false_alarm, miss) > 0
        else LeastCost(cost)
    )


def counts_by_threshold(sample: Predictions, expected_share: float = 0.0) -> Counts:
    """The confusion matrix as the threshold falls past each distinct risk, from one sort."""
    rare = sample.weight * ((1 - expected_share) * (sample.y == sample.rare) + expected_share * sample.risk)
    caught, false_alarms = sample.sweep(sample.rare, np.array([rare, sample.weight - rare]))
    return Counts.of_alerts(caught, false_alarms, caught[-1], false_alarms[-1])


def thresholds(sample: Predictions) -> Array:
    """The thresholds of `counts_by_threshold`: each halfway down to the next risk."""
    order, ends = sample.ranking(sample.rare)
    risks = sample.risk[order[ends]]
    below = np.append(risks[1:], 0)
    halfway = (risks + below) / 2
    return np.where(halfway > below, halfway, risks)


def best_threshold(
    metric: CountMetric, sample: Predictions, expected_share: float = EXPECTED_SHARE
) -> Threshold:
    best = np.argmax(metric.of_counts(counts_by_threshold(sample, expected_share)))
    return Threshold(float(thresholds(sample)[best]))


def _cautious_threshold(metric: Constrained, sample: Predictions) -> Threshold:
    """The best threshold that keeps the promise with room for chance, or else the nearest to it."""
    counts = counts_by_threshold(sample)
    margin = metric.margin(_worst_case(metric, sample, counts))
    objective = metric.of_counts(counts_by_threshold(sample, EXPECTED_SHARE))
    holds = margin >= 0
    allowed = holds if holds.any() else margin >= margin.max() - 1e-12
    return Threshold(
        float(thresholds(sample)[np.argmax(np.where(allowed, objective, -1))]), bool(holds.any())
    )


def _worst_case(metric: Constrained, sample: Predictions, counts: Counts) -> Array:
    """Wilson's bound on the promised rate at each threshold, on the side of the limit."""
    found = {cell: np.maximum(amounts[1], 0) for cell, amounts in cells(counts).items()}
    of_rare, of_others = sample.grain(sample.y == sample.rare), sample.grain(sample.y != sample.rare)
    grain = {"tp": of_rare, "fn": of_rare, "fp": of_others, "tn": of_others}
    sides = RATES[metric.promised.kind][:: 1 if metric.is_floor else -1]
    amounts = [sum(found[cell] for cell in side) for side in sides]
    grains = [
        sum((found[cell] + 1e-9) * grain[cell] for cell in side) / (amount + 1e-9 * len(side))
        for side, amount in zip(sides, amounts, strict=True)
    ]
    good, bad = amounts[0] / grains[0], amounts[1] / grains[1]
    n, z = good + bad, CAUTION
    low = np.maximum(good + z**2 / 2 - z * np.sqrt(divide(good * bad, n) + z**2 / 4), 0) / (n + z**2)
    bound = low * grains[0] / (low * grains[0] + (1 - low) * grains[1])
    return np.asarray(bound if metric.is_floor else 1 - bound)


def _best_weights(metric: CountMetric, sample: Predictions) -> DecisionWeights:
    """Tune each class's weight in turn, with all its candidates counted in one pass over the rows."""
    n_classes, n_steps, each = sample.n_classes, len(LOG_WEIGHTS), np.arange(len(sample))
    truth = sample.weight * (
        (1 - EXPECTED_SHARE) * one_hot(sample.y, n_classes) + EXPECTED_SHARE * sample.proba
    )
    actual, logs = truth.sum(axis=1)[:, None], log(sample.proba)
    tuned = np.zeros(n_classes)
    for code in np.tile(np.argsort(actual[:, 0]), PASSES):
        rivals = logs + tuned[:, None]
        rivals[code] = -np.inf
        rival = rivals.argmax(axis=0)
        # A row is its rival's until the step at which this class's weight wins it.
        won_at = np.searchsorted(LOG_WEIGHTS, rivals[rival, each] - logs[code])

        def tally(
            if_lost: Array, if_won: Array, code: int = code, won_at: Array = won_at, rival: Array = rival
        ) -> Array:
            lost = np.bincount(rival * (n_steps + 1) + won_at, if_lost, n_classes * (n_steps + 1))
            totals = np.cumsum(lost.reshape(n_classes, -1)[:, :0:-1], axis=1)[:, ::-1]
            totals[code] = np.cumsum(np.bincount(won_at, if_won, n_steps + 1))[:-1]
            return totals

        hits, predicted = tally(truth[rival, each], truth[code]), tally(sample.weight, sample.weight)
        merit = metric.of_counts(Counts(hits, actual, predicted, sample.rare))
        tuned[code] = LOG_WEIGHTS[np.argmax(merit - 1e-4 * LOG_WEIGHTS**2)]
    return DecisionWeights(np.exp(tuned))


def _best_on_grid(metric: Metric, sample: Predictions, fallback: Rule) -> Rule:
    """For an opaque scorer. The fallback wins ties, as when the scorer ignores decisions."""
    merit: Callable[[Rule], float] = lambda rule: metric.value(sample, decide(rule, sample))  # noqa: E731
    if sample.is_binary:
        cuts = thresholds(sample)
        flagged = sample.sweep(sample.rare, sample.weight) / sample.weight.sum()
        quantiles = np.geomspace(max(flagged[0], sample.shares[sample.rare] / 20), 1, SCORER_GRID)
        grid = np.unique(np.searchsorted(flagged[:-1], quantiles))
        return max([fallback, *(Threshold(float(cuts[at])) for at in grid)], key=merit)
    powers = np.linspace(0, 1.25, SCORER_GRID // 4)
    return max(
        [fallback, *(DecisionWeights(np.maximum(sample.shares, 1e-6) ** -power) for power in powers)],
        key=merit,
    )
