"""A decision rule for a metric, and what validation says it will do."""

from dataclasses import dataclass

from autoimb.metrics.base import Metric
from autoimb.metrics.counted import Rate
from autoimb.metrics.counts import RATES, Counts, confusion_matrix
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate, estimates

EXPECTED_RATES = ("recall", "precision")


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
    #: Recall and precision as they are expected on new rows.
    expected: dict[str, Estimate]


def find_operating_point(
    metric: Metric, oof: Predictions, nested_oof: Predictions, given: Rule | None = None
) -> OperatingPoint:
    """Under the rule that is best for the metric, unless one is given."""
    rule, tuned_for = given or metric.choose_rule(oof), None if given else metric
    decisions = rule.apply(oof)
    counts = Counts.of(oof, decisions, oof.weight[None])
    own, *of_rates = estimates([metric, *map(Rate, EXPECTED_RATES)], tuned_for, rule, oof, nested_oof)
    rates = dict(zip(EXPECTED_RATES, of_rates, strict=True))
    if metric.objective in rates:
        rates[metric.objective] = own
    return OperatingPoint(
        metric.exported(),
        rule,
        own,
        metric.baselines(oof),
        confusion_matrix(oof, decisions),
        {name: float(counts.rate(name)[0]) for name in RATES},
        rates,
    )
