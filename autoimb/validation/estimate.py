"""The score to expect on new rows, from stored out-of-fold predictions alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.metrics.scored import Loss
from autoimb.utils.arrays import Array, shift_prior
from autoimb.utils.statistics import Z_95, wilson_interval
from autoimb.utils.text import figure
from autoimb.validation.splits import stratified_splits

#: Folds of the nested cross-validation of the decision rule.
RULE_FOLDS = 5
#: The nested score is too low, as its models saw fewer rows than the final one. This much of the plain
#: out-of-fold score makes up for that. Tuned on `benchmarks/grid.py`, as are the rest.
OOF_SHARE = 0.2
#: Choices made on the same rows add noise that a bootstrap of fixed predictions cannot see.
ERROR_INFLATION = 1.15
#: Beyond this `refit_distance`, the models differ by noise and not by what they learnt.
MAX_REFIT_DISTANCE = 0.05
#: A threshold's standard error in log-odds on the refit's scale, for each unit of sqrt(refit_distance).
THRESHOLD_ERROR = 0.45
#: A loss comes mostly from rare rows. With fewer than this, a bootstrap has too little of it to draw from.
FEW_RARE_ROWS = 10


@dataclass(frozen=True)
class Estimate:
    """A score in the metric's own units, with its 95% interval.

    Attributes
    ----------
    value : float
        The score. It is NaN where the rows say nothing of it, as for recall with no rare row.
    low, high : float
        The ends of the interval.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        return f"{figure(self.value)} (95% interval {figure(self.low)} to {figure(self.high)})"


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def estimates(
    figures: Sequence[Metric], metric: Metric | None, rule: Rule, oof: Predictions, nested_oof: Predictions
) -> list[Estimate]:
    """Each figure on new rows, under the rule that was chosen for the metric, or with none by the user.

    `oof` is scored by the blend that ships, and `nested_oof` by blends selected without each row.
    """
    decisions = rule.apply(oof)
    untuned = rule.apply(nested_oof)
    tuned = nested_decisions(metric, rule, nested_oof) if metric else untuned
    found = []
    for each in figures:
        optimistic = each.value(oof, decisions)
        pessimistic = each.value(nested_oof, tuned if metric and metric.is_tuned_for(each.name) else untuned)
        value = OOF_SHARE * optimistic + (1 - OOF_SHARE) * pessimistic
        # The more the extra rows changed the model, the more it gains. The gain fades near a bound.
        if each.refit_gain:
            value += each.refit_gain * _refit_change(oof) * 4 * value * (1 - value)
        error = ERROR_INFLATION * standard_error(each, rule, oof)
        if rule.met is not None and rule.threshold is not None:
            error = np.hypot(error, _threshold_error(each, rule, oof))
        found.append(with_interval(each, value, error, decisions, oof))
    return found


def _refit_change(oof: Predictions) -> float:
    return float(np.sqrt(min(oof.refit_distance, MAX_REFIT_DISTANCE)))


def _threshold_error(metric: Metric, rule: Rule, oof: Predictions) -> float:
    """A constraint's threshold lies where the objective is steep, so where it falls for the refit matters."""
    step = THRESHOLD_ERROR * _refit_change(oof)
    threshold = rule.threshold or 0.0
    proba = np.array([[1 - threshold], [threshold]])
    moved = [shift_prior(proba, np.exp([0, shift]))[1, 0] for shift in (-step, step)]
    lower, higher = (metric.value(oof, Threshold(each).apply(oof)) for each in moved)
    return abs(higher - lower) / 2


def nested_decisions(metric: Metric, rule: Rule, predictions: Predictions) -> Array:
    """Each row's decision under a rule that was tuned without it."""
    decisions = rule.apply(predictions)
    if metric.is_cost or not metric.is_measurable:
        return decisions
    for train, valid in stratified_splits(predictions.y, predictions.group, RULE_FOLDS, seed=1):
        rest = predictions.take(train)
        if len(np.unique(rest.y)) > 1:
            # They count as many as all the rows, or a constraint would be more cautious here than it will be.
            rest = replace(rest, merged=rest.n_merged * len(predictions) / len(rest))
            decisions[valid] = metric.choose_rule(rest).apply(predictions)[valid]
    return decisions


def measured(metric: Metric, rule: Rule, predictions: Predictions) -> Estimate:
    """The metric on rows that had no part in any choice."""
    decisions, error = rule.apply(predictions), standard_error(metric, rule, predictions)
    return with_interval(metric, metric.value(predictions, decisions), error, decisions, predictions)


def with_interval(
    metric: Metric, value: float, error: float, decisions: Array, predictions: Predictions
) -> Estimate:
    """Put an interval round a value with this standard error, within the metric's bounds."""
    n_rows = metric.effective_rows(predictions, decisions)
    if not n_rows:
        return UNDEFINED
    least, most = metric.bounds
    if np.isfinite(most - least):
        width = most - least
        ends = _proportion_interval((value - least) / width, error / width, n_rows, metric.is_proportion)
        low, high = least + width * np.array(ends)
    elif least == 0 and value > 0:  # A loss or a cost, whose interval is symmetric in its log.
        factor = np.exp(min(Z_95 * error / value, 5))
        low, high = value / factor, value * factor
    else:
        low, high = np.clip([value - Z_95 * error, value + Z_95 * error], least, most)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def standard_error(metric: Metric, rule: Rule, predictions: Predictions) -> float:
    predictions = predictions.for_bootstrap
    decisions = rule.apply(predictions)
    error = bootstrap_error(partial(metric.measure, predictions, decisions), predictions, metric.n_draws)
    if (
        isinstance(metric, Loss)
        and predictions.effective_rows(predictions.y == predictions.rare) < FEW_RARE_ROWS
    ):
        return max(error, _error_from_labels(metric, decisions, predictions))
    return error


def bootstrap_error(measure: Callable[[Array], Array], predictions: Predictions, n_draws: int) -> float:
    """By a bootstrap of the groups. A few can vary little by luck, so that of independent rows is a floor."""
    views = [predictions]
    if predictions.is_grouped:
        views.append(replace(predictions, group=np.arange(len(predictions)), group_shares=None))
    draws = [measure(bootstrap_weights(view, n_draws)) for view in views]
    return float(np.nanstd(draws, axis=1, ddof=1).max())


def _error_from_labels(metric: Loss, decisions: Array, predictions: Predictions) -> float:
    """The standard error of a mean loss if the labels were drawn anew from their probabilities."""
    codes = range(predictions.n_classes)
    losses = np.array(
        [metric.losses(replace(predictions, y=np.full(len(predictions), code)), decisions) for code in codes]
    )
    deviations = losses - (predictions.proba * losses).sum(axis=0)
    variances = (predictions.proba * deviations**2).sum(axis=0)
    return float(
        np.sqrt(variances @ (predictions.weight**2 / predictions.n_merged)) / predictions.weight.sum()
    )


def bootstrap_weights(predictions: Predictions, n_draws: int = Metric.n_draws) -> Array:
    """The Bayesian bootstrap (Rubin 1981) of the groups. Unlike resampling, it never loses a class."""
    rng, shares = np.random.default_rng(0), predictions.group_shares
    if shares is not None:
        return np.asarray(
            predictions.weight * (rng.standard_exponential((n_draws, shares.shape[1])) @ shares.T)
        )
    noise = rng.standard_exponential((n_draws, predictions.group.max() + 1)) - 1
    # An entry that stands for n rows varies as their mean does.
    relative = noise.take(predictions.group, axis=1) / np.sqrt(predictions.n_merged)
    return np.asarray(predictions.weight * (1 + relative))


def _proportion_interval(value: float, error: float, n_rows: float, is_share: bool) -> tuple[float, float]:
    """Wilson's interval for as many trials as give this error. If there is none, the rows count."""
    has_spread = error > 1e-6 and 1e-9 < value < 1 - 1e-9
    n_trials = value * (1 - value) / error**2 if has_spread else n_rows
    if is_share:
        n_trials = min(n_trials, n_rows)
    low, high = wilson_interval(value * n_trials, n_trials)
    return float(low), float(high)
