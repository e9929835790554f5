"""The confusion matrix, at one decision rule or at every threshold at once."""

from dataclasses import dataclass

import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide, one_hot

#: Each rate is a / (a + b), where a and b are sums of these cells of the confusion matrix.
RATES = {
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "specificity": (("tn",), ("fp",)),
    "npv": (("tn",), ("fn",)),
    "fpr": (("fp",), ("tn",)),
    "alerts": (("tp", "fp"), ("fn", "tn")),
}


@dataclass(frozen=True)
class Counts:
    """Weighted rows of each class (first axis), under each of several rules or weightings (second axis)."""

    #: Rightly predicted, in truth, and predicted.
    hits: Array
    actual: Array
    predicted: Array
    rare: int

    @classmethod
    def of(cls, predictions: Predictions, decisions: Array, weights: Array) -> Counts:
        """Under each row of `weights`."""
        truth = one_hot(predictions.y, predictions.n_classes)
        chosen = one_hot(decisions, predictions.n_classes)
        return cls((truth & chosen) @ weights.T, truth @ weights.T, chosen @ weights.T, predictions.rare)

    @classmethod
    def of_alerts(cls, caught: Array, false_alarms: Array, n_rare: float, n_others: float) -> Counts:
        """Two classes, of which the second is the rare one, at each of many thresholds."""
        alerts = caught + false_alarms
        hits = np.array([n_others - false_alarms, caught])
        predicted = np.array([n_rare + n_others - alerts, alerts])
        return cls(hits, np.array([[n_others], [n_rare]]), predicted, rare=1)

    @classmethod
    def by_threshold(cls, predictions: Predictions, smoothing: float = 0.0) -> Counts:
        """At each of `thresholds`, from one sort. `smoothing` mixes probabilities into the labels."""
        is_rare = (1 - smoothing) * (predictions.y == predictions.rare) + smoothing * predictions.risk
        rare = predictions.weight * is_rare
        amounts = np.array([rare, predictions.weight - rare])
        caught, false_alarms = predictions.totals_by_threshold(predictions.rare, amounts)
        return cls.of_alerts(caught, false_alarms, caught[-1], false_alarms[-1])

    @property
    def total(self) -> Array:
        return np.asarray(self.actual.sum(axis=0))

    @property
    def occurs(self) -> Array:
        """Whether each class is there, or is predicted."""
        return np.asarray(self.actual + self.predicted > 0)

    @property
    def cells(self) -> dict[str, Array]:
        """For each class against the rest: true and false positives and negatives."""
        false_alarms = self.predicted - self.hits
        return {
            "tp": self.hits,
            "fp": false_alarms,
            "fn": self.actual - self.hits,
            "tn": self.total - self.actual - false_alarms,
        }

    def rate(self, name: str) -> Array:
        """One of `RATES`."""
        cells = self.cells
        counted, rest = (sum(cells[cell] for cell in side) for side in RATES[name])
        return self.rare_or_macro(divide(counted, counted + rest))

    def f_beta(self, beta: float) -> Array:
        """For each class, (1 + beta²) tp / (beta² (tp + fn) + tp + fp)."""
        return divide((1 + beta**2) * self.hits, beta**2 * self.actual + self.predicted)

    def rare_or_macro(self, per_class: Array) -> Array:
        """The rare class's figure, or of several classes the mean over those that occur."""
        return np.asarray(per_class[self.rare]) if len(per_class) == 2 else macro_mean(per_class, self.occurs)


def rows_of_rate(name: str, predictions: Predictions, decisions: Array) -> tuple[Array, Array]:
    """Of two classes, the rows in a rate's numerator, and those in its denominator."""
    is_rare, is_flagged = predictions.y == predictions.rare, decisions == predictions.rare
    cells = {
        "tp": is_rare & is_flagged,
        "fp": ~is_rare & is_flagged,
        "fn": is_rare & ~is_flagged,
        "tn": ~is_rare & ~is_flagged,
    }
    counted, rest = (np.any([cells[cell] for cell in side], axis=0) for side in RATES[name])
    return counted, counted | rest


def macro_mean(per_class: Array, among: Array) -> Array:
    return divide((per_class * among).sum(axis=0), among.sum(axis=0))


def thresholds(predictions: Predictions) -> Array:
    """A falling threshold for each distinct risk: halfway down to the next."""
    order, ends = predictions.ranking(predictions.rare)
    risks = predictions.risk[order[ends]]
    below = np.append(risks[1:], 0)
    halfway = (risks + below) / 2
    return np.where(halfway > below, halfway, risks)


def confusion_matrix(predictions: Predictions, decisions: Array) -> Array:
    """Weighted rows by true class (rows) and predicted class (columns)."""
    size = predictions.n_classes
    return np.bincount(predictions.y * size + decisions, predictions.weight, size * size).reshape(size, size)
