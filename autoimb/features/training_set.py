"""Encoded rows to train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autoimb.utils.arrays import Array, Matrix


def never() -> bool:
    return False


@dataclass(frozen=True)
class Shape:
    """The size of a training set."""

    rows: int
    columns: int
    classes: int
    #: Rows of the smallest and the largest class.
    smallest: int
    largest: int

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def outputs(self) -> int:
        """The scores that a model needs for each row."""
        return 1 if self.classes == 2 else self.classes


@dataclass(frozen=True)
class TrainingSet:
    """What resamplers and learners work on. By the time that they see it, every class has a row."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int
    #: Groups of features that a synthetic row must take whole from a real one.
    discrete_spans: Sequence[slice] = ()
    #: n_train / n_total. Scale regularisation by this, so that fold models and the refit shrink equally and
    #: one calibrator suits both.
    fraction: float = 1.0
    #: How many of the last features are derived.
    n_derived: int = 0
    #: For constrained features, by position: 1 if the second class's risk may only rise with it, else -1.
    monotone: Mapping[int, int] = field(default_factory=dict)
    #: Each feature's name, and the features' positions in the order of the user's own columns.
    names: Sequence[str] = ()
    user_order: Sequence[int] = ()
    seed: int = 0
    #: Learners ask this between steps. Once it is true, they yield what they have.
    should_stop: Callable[[], bool] = never

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.asarray(np.bincount(self.y, self.weight) / self.weight.sum())

    def directions(self) -> list[int] | None:
        """`monotone` for every feature, with 0 for a free one. None if all are free."""
        return [self.monotone.get(at, 0) for at in range(self.X.shape[1])] if self.monotone else None

    @property
    def shape(self) -> Shape:
        counts = np.bincount(self.y)
        smallest, largest = int(counts[counts > 0].min()), int(counts.max())
        return Shape(len(self.y), self.X.shape[1], self.n_classes, smallest, largest)

    def take(self, rows: Array) -> TrainingSet:
        return replace(self, X=self.X[rows], y=self.y[rows], weight=self.weight[rows])

    def without_derived(self) -> TrainingSet:
        n_given = self.X.shape[1] - self.n_derived
        return replace(self, X=np.ascontiguousarray(self.X[:, :n_given]), n_derived=0)
