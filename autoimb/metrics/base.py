"""What a metric is, and the counts that most are made of."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide, one_hot


class Metric(ABC):
    """A figure to optimise. `str` gives its name, as `metric=` and `--metric` take it."""

    greater_is_better: ClassVar[bool] = True
    #: The least and the most that it can be.
    bounds: ClassVar[tuple[float, float]] = (0.0, 1.0)
    #: Whether it judges decisions, and not probabilities.
    uses_decisions: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def measure(self, sample: Predictions, decisions: Array, weights: Array) -> Array:
        """The metric under each row of `weights`, which has the shape (weightings, rows)."""

    def value(self, sample: Predictions, decisions: Array) -> float:
        return float(self.measure(sample, decisions, sample.weight[None])[0])

    def check(self, classes: Array) -> None:  # noqa: B027
        """Raise an `InputError` if the metric does not suit these classes."""

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1

    @property
    def columns(self) -> list[str]:
        """The columns of the user's rows that it needs."""
        return []

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Counts:
    """Weighted rows of each class (first axis): rightly predicted, in truth, and predicted."""

    hits: Array
    actual: Array
    predicted: Array
    rare: int

    @classmethod
    def of(cls, sample: Predictions, decisions: Array, weights: Array) -> "Counts":
        truth, chosen = one_hot(sample.y, sample.n_classes), one_hot(decisions, sample.n_classes)
        hits, actual, predicted = (rows @ weights.T for rows in (truth & chosen, truth, chosen))
        return cls(hits, actual, predicted, sample.rare)

    @classmethod
    def of_alerts(cls, caught: Array, false_alarms: Array, rare: float, others: float) -> "Counts":
        """Two classes, at each of many thresholds."""
        alerts = caught + false_alarms
        hits, predicted = (
            np.array([others - false_alarms, caught]),
            np.array([rare + others - alerts, alerts]),
        )
        return cls(hits, np.array([[others], [rare]]), predicted, 1)

    @property
    def total(self) -> Array:
        return np.asarray(self.actual.sum(axis=0))

    def macro(self, per_class: Array, among: Array) -> Array:
        return divide((per_class * among).sum(axis=0), among.sum(axis=0))

    def focus(self, per_class: Array) -> Array:
        """The rare class's figure, or of several classes the mean over those that occur."""
        if len(per_class) == 2:
            return np.asarray(per_class[self.rare])
        return self.macro(per_class, self.actual + self.predicted > 0)


class CountMetric(Metric):
    """A metric of the confusion matrix, whose best threshold can be solved for exactly."""

    @abstractmethod
    def of_counts(self, counts: Counts) -> Array: ...

    def measure(self, sample: Predictions, decisions: Array, weights: Array) -> Array:
        return self.of_counts(Counts.of(sample, decisions, weights))
