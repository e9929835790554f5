"""What a fitted model is, and the ways of combining some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from autoimb.utils.arrays import Array, Matrix, Proba, softmax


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
        return np.asarray(np.mean([model.predict(X) for model in self.models], axis=0))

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


def with_projections(X: Matrix, weights: Array) -> Matrix:
    """The columns, followed by mixes of them. Summed in float64, so that every batch rounds alike."""
    return np.concatenate([X, X @ weights], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Projected:
    """A model of `with_projections`."""

    #: float64, of shape (columns, projections).
    weights: Array
    model: Model

    def predict(self, X: Matrix) -> Proba:
        return self.model.predict(with_projections(X, self.weights))

    @property
    def cost(self) -> float:
        return self.model.cost + 0.05 + 0.00005 * self.weights.size


@dataclass(frozen=True)
class Opaque:
    """A fitted scikit-learn classifier, kept as it is."""

    estimator: Any
    cost: float = 10.0

    def predict(self, X: Matrix) -> Proba:
        X = X.copy()  # It may scale in place, and other models read the same rows.
        if hasattr(self.estimator, "predict_proba"):
            return np.ascontiguousarray(self.estimator.predict_proba(X).T, dtype=np.float64)
        return softmax(np.atleast_2d(self.estimator.decision_function(X).T))
