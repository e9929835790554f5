"""The score to expect on new rows, from stored out-of-fold predictions alone."""

from dataclasses import dataclass, replace

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.utils.arrays import Array
from autoimb.utils.statistics import Z_95, wilson_interval
from autoimb.utils.text import figure
from autoimb.validation.splits import stratified_splits

#: Folds of the nested cross-validation of the decision rule.
RULE_FOLDS = 5
#: The nested score is too low, as its models saw fewer rows than the final one. This much of the plain
#: out-of-fold score makes up for that. Tuned on `benchmarks/simulate.py`, as is the next.
OOF_SHARE = 0.2
#: Choices made on the same rows add noise that a bootstrap of fixed predictions cannot see.
ERROR_INFLATION = 1.15


@dataclass(frozen=True)
class Estimate:
    """A score in the metric's own units, with its 95% interval.

    Attributes
    ----------
    value : float
        The score.
    low, high : float
        The ends of the interval.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{figure(self.value)} (95% interval {figure(self.low)} to {figure(self.high)})"


def estimate(metric: Metric, rule: Rule, oof: Predictions, nested_oof: Predictions) -> Estimate:
    """`oof` is scored by the blend that ships, and `nested_oof` by blends selected without each row."""
    optimistic = metric.value(oof, rule.apply(oof))
    pessimistic = metric.value(nested_oof, nested_decisions(metric, rule, nested_oof))
    value = OOF_SHARE * optimistic + (1 - OOF_SHARE) * pessimistic
    return with_interval(metric, value, rule, oof.for_bootstrap(), ERROR_INFLATION)


def nested_decisions(metric: Metric, rule: Rule, predictions: Predictions) -> Array:
    """Each row's decision under a rule that was tuned without it."""
    decisions = rule.apply(predictions)
    if not metric.uses_decisions or metric.columns:
        return decisions
    for train, valid in stratified_splits(predictions.y, predictions.group, RULE_FOLDS, seed=1):
        rest = predictions.take(train)
        if len(np.unique(rest.y)) > 1:
            # They count as many as all the rows, or a constraint would be more cautious here than it will be.
            rest = replace(rest, merged=rest.n_merged * len(predictions) / len(rest))
            decisions[valid] = metric.choose_rule(rest).apply(predictions)[valid]
    return decisions


def with_interval(
    metric: Metric, value: float, rule: Rule, predictions: Predictions, inflation: float = 1.0
) -> Estimate:
    """Put an interval round a value, from a bootstrap that keeps groups whole."""
    draws = metric.measure(
        predictions, rule.apply(predictions), bootstrap_weights(predictions, metric.n_draws)
    )
    error = inflation * float(np.nanstd(draws, ddof=1))
    if metric.bounds == (0, 1):
        n_rare = predictions.n_merged[predictions.y == predictions.rare].sum()
        low, high = _proportion_interval(value, error, max(n_rare, 1))
    elif metric.bounds[0] == 0 and value > 0:  # A loss or a cost, whose interval is symmetric in its log.
        factor = np.exp(min(Z_95 * error / value, 5))
        low, high = value / factor, value * factor
    else:
        low, high = np.clip([value - Z_95 * error, value + Z_95 * error], *metric.bounds)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def bootstrap_weights(predictions: Predictions, n_draws: int = Metric.n_draws) -> Array:
    """The Bayesian bootstrap (Rubin 1981) of the groups. Unlike resampling, it never loses a class."""
    noise = np.random.default_rng(0).standard_exponential((n_draws, predictions.group.max() + 1)) - 1
    # An entry that stands for n rows varies as their mean does.
    relative = noise.take(predictions.group, axis=1) / np.sqrt(predictions.n_merged)
    return np.asarray(predictions.weight * (1 + relative))


def _proportion_interval(value: float, error: float, n_rare: float) -> tuple[float, float]:
    """Wilson's interval for as many trials as give this error. If there is none, the rare rows count."""
    has_spread = error > 1e-9 and 1e-9 < value < 1 - 1e-9
    n_trials = value * (1 - value) / error**2 if has_spread else n_rare
    low, high = wilson_interval(value * n_trials, n_trials)
    return float(low), float(high)
