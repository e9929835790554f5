"""A scikit-learn scorer as a metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.errors import InputError
from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array

#: The most rows made up for a scorer that takes no weights.
MOST_REPEATED = 200_000


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for a classifier whose answers are known. Its X is the rows' positions."""

    def __init__(self, sample: Predictions, decisions: Array) -> None:
        self.sample, self.decisions, self.classes_ = sample, decisions, sample.classes

    def predict(self, X: Array) -> Array:
        return np.asarray(self.classes_[self.decisions[X[:, 0]]])

    def predict_proba(self, X: Array) -> Array:
        return self.sample.proba.T[X[:, 0]]


@dataclass(frozen=True)
class Scorer(Metric):
    """A function `scorer(estimator, X, y)` for which more is better. An export keeps its name alone."""

    label: str
    function: Callable[..., float] | None = field(default=None, repr=False)
    bounds = (-np.inf, np.inf)

    @property
    def name(self) -> str:
        return self.label

    def measure(self, sample: Predictions, decisions: Array, weights: Array) -> Array:
        return np.array([self._call(_Replay(sample, decisions), weight) for weight in weights], dtype=float)

    def _call(self, replay: _Replay, weight: Array) -> float:
        if self.function is None:
            raise InputError(
                f"An exported model keeps only the name of the scorer {self.label}. Pass a metric."
            )
        rows, labels = np.flatnonzero(weight), replay.classes_[replay.sample.y]
        if np.ptp(weight[rows]) > 0:
            try:
                return self.function(replay, rows[:, None], labels[rows], sample_weight=weight[rows])
            except TypeError:  # It takes no weights, so repeat rows in proportion to them.
                ends = np.cumsum(weight) * min(
                    1 / np.median(weight[rows]).clip(max=1), MOST_REPEATED / weight.sum()
                )
                rows = np.repeat(np.arange(len(weight)), np.diff(ends.round().astype(int), prepend=0))
        return self.function(replay, rows[:, None], labels[rows])

    def check(self, classes: Array) -> None:
        codes = np.arange(2 * len(classes)) % len(classes)
        proba = np.where(np.eye(len(classes))[:, codes], 0.6, 0.4 / (len(classes) - 1))
        try:
            self.value(Predictions(proba, codes, np.ones(len(codes)), classes, 0, codes), codes)
        except Exception as error:
            raise InputError(
                f"The scorer {self.label} fails on these classes: {error} It gets predictions and labels, "
                "but no columns. Check its pos_label and average, or name a built-in metric."
            ) from error


def from_scorer(function: Any) -> Scorer:
    return Scorer(getattr(function, "__name__", None) or str(function), function)
