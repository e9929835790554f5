"""Metrics of the confusion matrix."""

from dataclasses import dataclass, field

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import CountMetric, Counts
from autoimb.utils.arrays import Array, divide


@dataclass(frozen=True)
class FBeta(CountMetric):
    """The harmonic mean of precision and recall, with recall `beta` times as important."""

    beta: float

    def __post_init__(self) -> None:
        if not 0 < self.beta < np.inf:
            raise InputError(f"fbeta needs a beta above 0, such as fbeta=0.5, not {self.beta}.")

    @property
    def name(self) -> str:
        return f"f{self.beta:g}" if self.beta in (1, 2) else f"fbeta={self.beta:g}"

    def per_class(self, counts: Counts) -> Array:
        return divide((1 + self.beta**2) * counts.hits, self.beta**2 * counts.actual + counts.predicted)

    def of_counts(self, counts: Counts) -> Array:
        return counts.focus(self.per_class(counts))


@dataclass(frozen=True)
class F1(FBeta):
    """F1 of the rare class; on several classes, the macro mean."""

    beta: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class F2(FBeta):
    """F2, in which recall counts twice as much as precision."""

    beta: float = field(default=2.0, init=False, repr=False)


@dataclass(frozen=True)
class F1Macro(CountMetric):
    """The mean of every class's F1."""

    name = "f1_macro"

    def of_counts(self, counts: Counts) -> Array:
        return counts.macro(F1().per_class(counts), counts.actual + counts.predicted > 0)


@dataclass(frozen=True)
class BalancedAccuracy(CountMetric):
    """The mean of every class's recall."""

    name = "balanced_accuracy"

    def of_counts(self, counts: Counts) -> Array:
        return counts.macro(divide(counts.hits, counts.actual), counts.actual > 0)


@dataclass(frozen=True)
class GMean(CountMetric):
    """The geometric mean of every class's recall."""

    name = "g_mean"

    def of_counts(self, counts: Counts) -> Array:
        present = counts.actual > 0
        recalls = np.where(present, np.maximum(divide(counts.hits, counts.actual), 0), 1)
        return np.asarray(recalls.prod(axis=0) ** (1 / present.sum(axis=0)))


def _agreement(counts: Counts) -> tuple[Array, Array]:
    """The share of rows predicted rightly, and the share that chance would get right."""
    return counts.hits.sum(axis=0) / counts.total, (counts.actual * counts.predicted).sum(
        axis=0
    ) / counts.total**2


@dataclass(frozen=True)
class MCC(CountMetric):
    """Matthews' correlation between the decisions and the truth."""

    name = "mcc"
    bounds = (-1.0, 1.0)

    def of_counts(self, counts: Counts) -> Array:
        found, by_chance = _agreement(counts)
        spreads = [1 - ((rows / counts.total) ** 2).sum(axis=0) for rows in (counts.actual, counts.predicted)]
        product = spreads[0] * spreads[1]
        return divide(found - by_chance, np.sqrt(np.where(product > 1e-14, product, 0)))


@dataclass(frozen=True)
class Kappa(CountMetric):
    """Cohen's kappa: agreement with the truth beyond chance."""

    name = "kappa"
    bounds = (-1.0, 1.0)

    def of_counts(self, counts: Counts) -> Array:
        found, by_chance = _agreement(counts)
        return divide(found - by_chance, 1 - by_chance)


#: Each rate as the cells of the confusion matrix that it counts, and those that it is taken against.
RATES = {
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "specificity": (("tn",), ("fp",)),
    "fpr": (("fp",), ("tn",)),
    "alerts": (("tp", "fp"), ("fn", "tn")),
}


def cells(counts: Counts) -> dict[str, Array]:
    """For each class against the rest: true and false positives and negatives."""
    false_alarms = counts.predicted - counts.hits
    others = counts.total - counts.actual
    return {
        "tp": counts.hits,
        "fp": false_alarms,
        "fn": counts.actual - counts.hits,
        "tn": others - false_alarms,
    }


@dataclass(frozen=True)
class Rate(CountMetric):
    """One of `RATES`. It is reported and constrained, but never optimised alone."""

    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def of_counts(self, counts: Counts) -> Array:
        found = cells(counts)
        counted, rest = (sum(found[cell] for cell in side) for side in RATES[self.kind])
        return counts.focus(divide(counted, counted + rest))
