"""A scikit-learn scorer as a metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array

#: The most rows made up for a scorer that takes no weights.
MAX_REPEATED_ROWS = 200_000


@dataclass(frozen=True)
class Scorer(Metric):
    """A function `scorer(estimator, X, y)` for which more is better. An export keeps its name alone."""

    label: str
    function: Callable[..., float] | None = field(default=None, repr=False)
    bounds = (-np.inf, np.inf)
    judges_any_rule = False
    n_draws = 30  # Each is a call of its own.

    @property
    def name(self) -> str:
        return self.label

    @property
    def is_measurable(self) -> bool:
        return self.function is not None

    def exported(self) -> Metric:
        return Scorer(self.label)

    def measure(self, predictions: Predictions, decisions: Array, weights: Array) -> Array:
        from autoimb.metrics.replay import Replay  # It imports scikit-learn, which a loaded model avoids.

        if self.function is None:
            raise InputError(
                f"An exported model keeps only the name of the scorer {self.label}. Pass a metric."
            )
        replay, labels = Replay(predictions, decisions), predictions.classes[predictions.y]
        return np.array([_call(self.function, replay, labels, weight) for weight in weights], dtype=float)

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


def _call(scorer: Callable[..., float], replay: Any, labels: Array, weight: Array) -> float:
    rows = np.flatnonzero(weight)
    if np.ptp(weight[rows]) > 0:
        try:
            return scorer(replay, rows[:, None], labels[rows], sample_weight=weight[rows])
        except TypeError:  # It takes no weights.
            rows = _repeated_by_weight(weight)
    return scorer(replay, rows[:, None], labels[rows])


def _repeated_by_weight(weight: Array) -> Array:
    """Positions, each repeated in proportion to its weight. A row of median weight occurs at least once."""
    median = min(np.median(weight[weight > 0]), 1)
    repeats_per_weight = min(1 / median, MAX_REPEATED_ROWS / weight.sum())
    ends = (np.cumsum(weight) * repeats_per_weight).round().astype(int)
    return np.repeat(np.arange(len(weight)), np.diff(ends, prepend=0))


def from_scorer(function: Any) -> Scorer:
    return Scorer(getattr(function, "__name__", None) or str(function), function)
