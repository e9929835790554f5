"""The score to expect on new rows, from stored out-of-fold predictions alone."""

from dataclasses import dataclass, replace

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.metrics.scorer import Scorer
from autoimb.metrics.tuning import choose_rule, decide
from autoimb.utils.arrays import Array
from autoimb.validation.splits import assign_folds

Z_95 = 1.96
DRAWS, SCORER_DRAWS = 100, 30
#: Parts of the rows, each left out of the choice of the rule in turn.
RULE_PARTS = 5
#: Leaving rows out of each choice is too harsh, as it also gives every model fewer rows than the final one
#: has. This much of the plain out-of-fold score makes up for that; from `benchmarks/simulate.py`.
PLAIN_SHARE = 0.2
#: Choices made on the same rows add noise that a bootstrap of fixed predictions cannot see.
WIDEN = 1.15


@dataclass(frozen=True)
class Estimate:
    """A score in the metric's own units, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = (figure(number) for number in (self.value, self.low, self.high))
        return f"{value} (95% interval {low} to {high})"


def figure(number: float) -> str:
    """Three decimals, or three digits where those would say too little or too much."""
    if abs(number) >= 100:
        return f"{number:,.0f}"
    return f"{number:.3f}" if 0.01 <= abs(number) < 1 or number in (0, 1) else f"{number:.3g}"


def estimate(metric: Metric, rule: Rule, plain: Predictions, nested_oof: Predictions) -> Estimate:
    """`plain` is scored by the shipped blend, and `nested_oof` by blends chosen without each row."""
    on_own_rows = metric.value(plain, decide(rule, plain))
    on_other_rows = metric.value(nested_oof, cross_decided(metric, rule, nested_oof))
    value = PLAIN_SHARE * on_own_rows + (1 - PLAIN_SHARE) * on_other_rows
    return with_interval(metric, value, rule, plain.for_bootstrap(), WIDEN)


def cross_decided(metric: Metric, rule: Rule, sample: Predictions) -> Array:
    """Each row's decision under a rule chosen without it."""
    decisions = decide(rule, sample)
    if not metric.uses_decisions or metric.columns:
        return decisions
    part_of = assign_folds(sample.y, sample.unit, RULE_PARTS, seed=1)
    for part in np.unique(part_of):
        rest = sample.take(np.flatnonzero(part_of != part))
        if len(np.unique(rest.y)) > 1:
            # Counted as many as all the rows, or a constraint would be more cautious here than it will be.
            rest = replace(rest, merged=rest.n_merged * len(sample) / len(rest))
            decisions[part_of == part] = decide(choose_rule(metric, rest), sample)[part_of == part]
    return decisions


def with_interval(
    metric: Metric, value: float, rule: Rule, sample: Predictions, widen: float = 1.0
) -> Estimate:
    """Put an interval round a value, from a bootstrap that keeps groups whole."""
    n_rare = sample.n_merged[sample.y == sample.rare].sum()
    error = widen * standard_error(metric, rule, sample)
    if metric.bounds == (0, 1):
        low, high = _wilson(value, error, max(n_rare, 1))
    elif metric.bounds[0] == 0 and value > 0:
        low, high = value * np.exp(np.array([-1, 1]) * min(Z_95 * error / value, 5))
    else:
        low, high = np.clip([value - Z_95 * error, value + Z_95 * error], *metric.bounds)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def standard_error(metric: Metric, rule: Rule, sample: Predictions) -> float:
    draws = SCORER_DRAWS if isinstance(metric, Scorer) else DRAWS
    return float(
        np.nanstd(metric.measure(sample, decide(rule, sample), bootstrap_weights(sample, draws)), ddof=1)
    )


def bootstrap_weights(sample: Predictions, draws: int = DRAWS) -> Array:
    """The Bayesian bootstrap, which never loses a class. An entry varies as little as its rows would."""
    luck = np.random.default_rng(0).standard_exponential((draws, sample.unit.max() + 1)) - 1
    return np.asarray(sample.weight * (1 + luck.take(sample.unit, axis=1) / np.sqrt(sample.n_merged)))


def _wilson(value: float, error: float, n_rare: float) -> tuple[float, float]:
    """Wilson's interval for as many trials as give this error. If there is none, the rare rows count."""
    n = value * (1 - value) / error**2 if error > 1e-9 and 1e-9 < value < 1 - 1e-9 else n_rare
    centre, spread = (
        value + Z_95**2 / (2 * n),
        Z_95 * np.sqrt(max(value * (1 - value), 0) / n + Z_95**2 / (4 * n**2)),
    )
    return max(0, (centre - spread) / (1 + Z_95**2 / n)), min(1, (centre + spread) / (1 + Z_95**2 / n))
