"""What a fitted predictor is, and the predictors that wrap others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoimb.scoring.blocks import Block, empty_block, map_blocks, rows_per_block, to_block
from autoimb.scoring.layers import Affine, Projection
from autoimb.utils.arrays import Array, Matrix, Proba, softmax
from autoimb.utils.threads import one_openmp_thread

#: Microseconds a row for one multiply-add of a dense layer, and for copying one feature. Like every cost in
#: this package, they were fitted to timings of the benchmark's models on one core.
MULTIPLY_COST, COPY_COST = 2.7e-5, 2e-4
#: Microseconds a row for one multiply-add of a projection.
_SPARSE_COST = 1e-4
#: How often whitening goes over its features, besides multiplying them.
_WHITENING_PASSES = 6
#: A scikit-learn classifier's cost cannot be counted. The user asked for it by name, so it is taken to be
#: that of a usual built-in member.
_ESTIMATOR_COST = 0.2


class Predictor(ABC):
    """A learner's fitted model, from encoded rows to uncalibrated scores."""

    #: Whether `scores` gives logits. If not, it gives probabilities.
    are_logits: bool = False

    @abstractmethod
    def scores(self, block: Block) -> Array:
        """A new float64 array with a row for each class, or for the second alone of two."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """About how many microseconds a row of a batch takes. Counted, not timed, so that it repeats."""

    @property
    def children(self) -> Sequence[Predictor]:
        """The predictors that this one wraps."""
        return ()

    @property
    def estimators(self) -> list[Any]:
        """The scikit-learn objects inside it, which are the only parts that are not plain data."""
        return [estimator for child in self.children for estimator in child.estimators]

    @property
    def width(self) -> int:
        """The most values for each row that it works on besides the features."""
        return max((child.width for child in self.children), default=0)

    def proba(self, block: Block) -> Proba:
        scores = self.scores(block)
        if self.are_logits:
            return softmax(scores)
        return np.concatenate([1 - scores, scores]) if len(scores) == 1 else scores

    def predict(self, X: Matrix) -> Proba:
        """Uncalibrated probabilities for a matrix of any size."""
        return map_blocks(self.proba, X, rows_per_block(X.shape[1] + self.width))


@dataclass(frozen=True)
class Average(Predictor):
    """The mean of some predictors' probabilities."""

    predictors: Sequence[Predictor]

    def scores(self, block: Block) -> Array:
        return np.asarray(sum(each.proba(block) for each in self.predictors) / len(self.predictors))

    @property
    def children(self) -> Sequence[Predictor]:
        return self.predictors

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.predictors)


class Wrapper(Predictor):
    """Changes the features that one predictor reads, or the classes that it gives."""

    predictor: Predictor

    def __post_init__(self) -> None:
        object.__setattr__(self, "are_logits", self.predictor.are_logits)

    @property
    def children(self) -> Sequence[Predictor]:
        return (self.predictor,)

    @property
    def cost(self) -> float:
        return self.predictor.cost


@dataclass(frozen=True)
class Regrouped(Wrapper):
    """A predictor of other classes than the user's: fewer, as a fold lacked some, or finer."""

    predictor: Predictor
    #: 1 where the predictor's class (column) belongs to the user's class (row), else 0.
    membership: Array

    def __post_init__(self) -> None:
        """It adds up probabilities, whatever the predictor gives."""

    def scores(self, block: Block) -> Array:
        return self._add_up(self.predictor.proba(block))

    @cached_property
    def _add_up(self) -> Affine:
        return Affine(self.membership.T)


@dataclass(frozen=True)
class Projected(Wrapper):
    """A predictor of the features followed by `X @ weights`, summed in float64 and rounded to float32."""

    #: Shape (features, projections).
    weights: Array
    predictor: Predictor

    def scores(self, block: Block) -> Array:
        extended = to_block(block, np.float32, spare=self.weights.shape[1])
        self._project(block, extended[len(block) :])
        return self.predictor.scores(extended)

    @cached_property
    def _project(self) -> Projection:
        return Projection(self.weights)

    @property
    def width(self) -> int:
        return int(self.weights.shape[1]) + self.predictor.width

    @property
    def cost(self) -> float:
        copying = COPY_COST * sum(self.weights.shape)
        return self.predictor.cost + copying + _SPARSE_COST * int(np.count_nonzero(self.weights))


@dataclass(frozen=True)
class Whitened(Wrapper):
    """A predictor that gets `clip(X @ weights, low, high)` in place of some features."""

    features: Array
    #: Shape (all features, those that are replaced).
    weights: Array
    #: The range in training. A row that breaks a close correlation would otherwise lie far outside it.
    low: Array
    high: Array
    predictor: Predictor

    def scores(self, block: Block) -> Array:
        mixed = empty_block(len(self.features), block.shape[1], np.float32)
        self._project(block, mixed)
        np.maximum(mixed, self.low[:, None], out=mixed)
        np.minimum(mixed, self.high[:, None], out=mixed)
        whitened = to_block(block, np.float32)
        whitened[self.features] = mixed
        return self.predictor.scores(whitened)

    @cached_property
    def _project(self) -> Projection:
        return Projection(self.weights)

    @property
    def width(self) -> int:
        return len(self.features) + self.predictor.width

    @property
    def cost(self) -> float:
        copying = _WHITENING_PASSES * COPY_COST * len(self.features)
        return self.predictor.cost + copying + MULTIPLY_COST * len(self.features) ** 2


@dataclass(frozen=True)
class Narrowed(Wrapper):
    """A predictor of the first features alone: those that are not derived."""

    n_features: int
    predictor: Predictor

    def scores(self, block: Block) -> Array:
        return self.predictor.scores(block[: self.n_features])


@dataclass(frozen=True)
class SklearnPredictor(Predictor):
    """A fitted scikit-learn classifier, kept as it is."""

    estimator: Any
    #: The features in the order in which it takes them, and their names if it takes a DataFrame.
    order: Array | None = None
    names: Sequence[str] | None = None

    def inputs(self, X: Matrix) -> Any:
        """A copy, since it may scale in place, and other members and trials read the same rows."""
        X = X.copy() if self.order is None else X.take(self.order, axis=1)
        return X if self.names is None else pd.DataFrame(X, columns=self.names)

    def scores(self, block: Block) -> Array:
        X = self.inputs(block.T)
        with one_openmp_thread(type(self.estimator)):
            if hasattr(self.estimator, "predict_proba"):
                return to_block(np.asarray(self.estimator.predict_proba(X)).T)
            return to_block(softmax(np.atleast_2d(self.estimator.decision_function(X).T)))

    @property
    def estimators(self) -> list[Any]:
        return [self.estimator]

    @property
    def cost(self) -> float:
        return _ESTIMATOR_COST
