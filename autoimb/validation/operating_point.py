"""A decision rule for a metric, and what validation says it will do."""

from dataclasses import dataclass

import numpy as np

from autoimb.metrics.base import CountMetric, Counts, Metric
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.cost import Cost
from autoimb.metrics.counted import RATES, Rate
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.metrics.scorer import Scorer
from autoimb.metrics.tuning import choose_rule, decide
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate, estimate


@dataclass(frozen=True)
class OperatingPoint:
    metric: Metric
    rule: Rule
    estimate: Estimate
    #: The metric without a model, by how that would decide.
    baselines: dict[str, float]
    #: Weighted validation rows, by true class (rows) and predicted class (columns).
    confusion: Array
    #: Precision, recall, specificity, fpr and alerts on those rows; of several classes, the macro means.
    rates: dict[str, float]


def find_operating_point(metric: Metric, plain: Predictions, nested_oof: Predictions) -> OperatingPoint:
    rule = choose_rule(metric, plain)
    decisions = decide(rule, plain)
    counts = Counts.of(plain, decisions, plain.weight[None])
    return OperatingPoint(
        Scorer(metric.name) if isinstance(metric, Scorer) else metric,
        rule,
        estimate(metric, rule, plain, nested_oof),
        baselines(metric, plain),
        confusion(plain, decisions),
        {name: float(Rate(name).of_counts(counts)[0]) for name in RATES},
    )


def confusion(sample: Predictions, decisions: Array) -> Array:
    size = sample.n_classes
    return np.bincount(sample.y * size + decisions, sample.weight, size * size).reshape(size, size)


def baselines(metric: Metric, sample: Predictions) -> dict[str, float]:
    """The best that can be had without looking at a row."""
    blind = sample.scored(np.repeat(sample.shares[:, None], len(sample), axis=1))
    if sample.is_binary and isinstance(metric, Cost):
        nobody, everybody = (
            metric.value(blind, np.full(len(blind), code)) for code in (1 - blind.rare, blind.rare)
        )
        return {"flagging nobody": nobody, "flagging everybody": everybody}
    if sample.is_binary and isinstance(metric, CountMetric):
        return {"no skill": _at_random(metric, float(sample.shares[sample.rare]))}
    codes = np.arange(sample.n_classes if metric.uses_decisions else 1)
    values = [metric.value(blind, np.full(len(blind), code)) for code in codes]
    return {"no skill": max(values, key=lambda value: metric.sign * value)}


def _at_random(metric: CountMetric, share: float) -> float:
    """Flagging the best share of rows at random."""
    flagged = np.linspace(0, 1, 10_001)
    counts = Counts.of_alerts(flagged * share, flagged * (1 - share), share, 1 - share)
    values = metric.of_counts(counts)
    if isinstance(metric, Constrained):
        values = values * (metric.margin(metric.promised.of_counts(counts)) > -1e-9)
    return round(float(values.max()), 12)
