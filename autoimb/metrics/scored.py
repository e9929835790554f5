"""Metrics of the probabilities, which no threshold changes."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide, log, one_hot


class _Ranking(Metric):
    """Judges the order of the rows: for the rare class, or as a mean over each class against the rest."""

    uses_decisions = False
    needs_two_classes = True
    refit_gain = 0.07

    @abstractmethod
    def of_curve(self, caught: Array, false_alarms: Array) -> Array:
        """Work out the metric from running totals.

        Parameters
        ----------
        caught, false_alarms : ndarray of shape (weightings, thresholds)
            The weight of the class, and of the other rows, at or above each falling threshold.

        Returns
        -------
        ndarray of shape (weightings,)
            The metric under each weighting.
        """

    def measure(self, predictions: Predictions, decisions: Array, weights: Array) -> Array:
        figures, occurs = [], []
        for code in [predictions.rare] if predictions.is_binary else range(predictions.n_classes):
            caught = predictions.totals_by_threshold(code, weights * (predictions.y == code))
            figures.append(self.of_curve(caught, predictions.totals_by_threshold(code, weights) - caught))
            occurs.append(caught[:, -1] > 0)
        return divide(np.sum(figures, axis=0), np.sum(occurs, axis=0))


@dataclass(frozen=True)
class AveragePrecision(_Ranking):
    """The area under the precision-recall curve."""

    name = "average_precision"
    low_risk_emphasis = 0.2

    def of_curve(self, caught: Array, false_alarms: Array) -> Array:
        precision = caught / np.maximum(caught + false_alarms, 1e-300)
        return divide((np.diff(caught, prepend=0) * precision).sum(axis=-1), caught[:, -1])


@dataclass(frozen=True)
class RocAuc(_Ranking):
    """The area under the ROC curve."""

    name = "roc_auc"
    title = "ROC AUC"

    def of_curve(self, caught: Array, false_alarms: Array) -> Array:
        mean_heights = caught - np.diff(caught, prepend=0) / 2  # The trapezoid rule.
        area = (np.diff(false_alarms, prepend=0) * mean_heights).sum(axis=-1)
        return divide(area, caught[:, -1] * false_alarms[:, -1])


class Loss(Metric):
    """The mean of a loss on each row."""

    greater_is_better = False
    bounds = (0.0, np.inf)

    @abstractmethod
    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        raise NotImplementedError

    def effective_rows(self, predictions: Predictions, decisions: Array) -> float:
        return predictions.effective_rows(np.full(len(predictions), True))

    def measure(self, predictions: Predictions, decisions: Array, weights: Array) -> Array:
        return divide(weights @ self.losses(predictions, decisions), weights.sum(axis=1))


@dataclass(frozen=True)
class LogLoss(Loss):
    """The mean negative log of the probability given to the true class."""

    name = "log_loss"
    uses_decisions = False

    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        return -log(predictions.proba[predictions.y, np.arange(len(predictions))])


@dataclass(frozen=True)
class Brier(Loss):
    """The mean squared error of the rare class's probability; on several classes, the sum over them."""

    name = "brier"
    title = "Brier score"
    low_risk_emphasis = 0.0
    uses_decisions = False

    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        errors = ((predictions.proba - one_hot(predictions.y, predictions.n_classes)) ** 2).sum(axis=0)
        return np.asarray(errors / 2 if predictions.is_binary else errors)
