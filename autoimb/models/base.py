"""What a fitted model is, and the ways of combining some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from autoimb.arrays import Array, Matrix, Proba, softmax


class Model(Protocol):
    def predict(self, X: Matrix) -> Proba:
        """Uncalibrated probabilities."""

    @property
    def cost(self) -> float:
        """About how many microseconds a row of a batch takes. Counted, not timed, so that it repeats."""


@dataclass(frozen=True)
class Mean:
    """The mean of some models' probabilities."""

    models: Sequence[Model]

    def predict(self, X: Matrix) -> Proba:
        return np.asarray(sum(model.predict(X) for model in self.models)) / len(self.models)

    @property
    def cost(self) -> float:
        return sum(model.cost for model in self.models)


@dataclass(frozen=True)
class Regrouped:
    """A model of other classes than the user's: fewer, as a fold lacked some, or finer."""

    model: Model
    #: One where the model's class (column) belongs to the user's class (row).
    belongs: Array

    def predict(self, X: Matrix) -> Proba:
        return np.asarray(self.belongs @ self.model.predict(X))

    @property
    def cost(self) -> float:
        return self.model.cost


@dataclass(frozen=True)
class Opaque:
    """A fitted scikit-learn classifier, kept as it is."""

    estimator: Any
    cost: float = 10.0

    def predict(self, X: Matrix) -> Proba:
        if hasattr(self.estimator, "predict_proba"):
            return np.ascontiguousarray(self.estimator.predict_proba(X).T, dtype=np.float64)
        return softmax(np.atleast_2d(self.estimator.decision_function(X).T))
