"""Metrics of the confusion matrix."""

from dataclasses import dataclass, field

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import CountMetric
from autoimb.metrics.counts import Counts, macro_mean, rows_of_rate
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide


@dataclass(frozen=True)
class FBeta(CountMetric):
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    Parameters
    ----------
    beta : float
        Above 0.
    """

    beta: float

    def __post_init__(self) -> None:
        if not 0 < self.beta < np.inf:
            raise InputError(f"fbeta needs a beta above 0, such as fbeta=0.5, not {self.beta}.")

    @property
    def name(self) -> str:
        return f"f{self.beta:g}" if self.beta in (1, 2) else f"fbeta={self.beta:g}"

    @property
    def title(self) -> str:
        return f"F{self.beta:g}"

    def of_counts(self, counts: Counts) -> Array:
        return counts.rare_or_macro(counts.f_beta(self.beta))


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
    title = "macro F1"
    needs_two_classes = True

    def of_counts(self, counts: Counts) -> Array:
        return macro_mean(counts.f_beta(1), counts.occurs)


@dataclass(frozen=True)
class BalancedAccuracy(CountMetric):
    """The mean of every class's recall."""

    name = "balanced_accuracy"
    needs_two_classes = True

    def of_counts(self, counts: Counts) -> Array:
        return macro_mean(divide(counts.hits, counts.actual), counts.actual > 0)


@dataclass(frozen=True)
class GMean(CountMetric):
    """The geometric mean of every class's recall."""

    name = "g_mean"
    title = "G-mean"
    needs_two_classes = True

    def of_counts(self, counts: Counts) -> Array:
        present = counts.actual > 0
        recalls = np.where(present, np.maximum(divide(counts.hits, counts.actual), 0), 1)
        return np.asarray(recalls.prod(axis=0) ** (1 / present.sum(axis=0)))


def _agreement(counts: Counts) -> tuple[Array, Array]:
    """The share of rows predicted rightly, and the share that chance would get right."""
    observed = counts.hits.sum(axis=0) / counts.total
    by_chance = (counts.actual * counts.predicted).sum(axis=0) / counts.total**2
    return observed, by_chance


@dataclass(frozen=True)
class MCC(CountMetric):
    """Matthews' correlation between the decisions and the truth."""

    name = "mcc"
    title = "MCC"
    needs_two_classes = True
    bounds = (-1.0, 1.0)

    def of_counts(self, counts: Counts) -> Array:
        observed, by_chance = _agreement(counts)
        spreads = [1 - ((rows / counts.total) ** 2).sum(axis=0) for rows in (counts.actual, counts.predicted)]
        product = spreads[0] * spreads[1]
        return divide(observed - by_chance, np.sqrt(np.where(product > 1e-14, product, 0)))


@dataclass(frozen=True)
class Kappa(CountMetric):
    """Cohen's kappa: agreement with the truth beyond chance."""

    name = "kappa"
    needs_two_classes = True
    bounds = (-1.0, 1.0)

    def of_counts(self, counts: Counts) -> Array:
        observed, by_chance = _agreement(counts)
        return divide(observed - by_chance, 1 - by_chance)


@dataclass(frozen=True)
class Rate(CountMetric):
    """One of `RATES`. It is reported and constrained, but never optimised alone."""

    kind: str
    is_proportion = True

    @property
    def name(self) -> str:
        return self.kind

    @property
    def sign(self) -> int:
        return -1 if self.kind in ("fpr", "alerts") else 1

    def of_counts(self, counts: Counts) -> Array:
        return counts.rate(self.kind)

    def effective_rows(self, predictions: Predictions, decisions: Array) -> float:
        if not predictions.is_binary:
            return super().effective_rows(predictions, decisions)
        return predictions.effective_rows(rows_of_rate(self.kind, predictions, decisions)[1])
