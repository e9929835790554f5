"""The labels, as target encodings and text scores learn from them."""

from dataclasses import dataclass

import numpy as np

from autoimb.utils.arrays import Array, divide, one_hot

#: Target encodings and text scores are kept for this many of the smallest classes.
MAX_TARGET_CLASSES = 16


@dataclass(frozen=True)
class Targets:
    #: Whether each row (column) is of each class (row) that gets a feature.
    is_class: Array
    weight: Array

    @classmethod
    def of(cls, y: Array, weight: Array) -> Targets:
        present = np.unique(y)
        smallest_first = present[np.argsort(np.bincount(y, weight)[present], kind="stable")]
        # Of two classes, the smaller says it all.
        classes = smallest_first[: 1 if len(present) == 2 else MAX_TARGET_CLASSES]
        return cls(one_hot(y, y.max() + 1)[classes], weight / weight.mean())

    def __len__(self) -> int:
        return len(self.is_class)

    @property
    def rates(self) -> Array:
        return np.asarray(self.is_class @ self.weight / self.weight.sum())

    def take(self, rows: Array) -> Targets:
        return Targets(self.is_class[:, rows], self.weight[rows])

    def slopes(self, scores: Array) -> Array:
        """For each class, the logistic regression slope on its column of scores, to first order.

        On cross-fitted log-odds, 1 means that they hold for new rows, and 0 or less that they are noise.
        """
        rates = self.rates
        centred = (scores - np.average(scores, axis=0, weights=self.weight)).T
        covariance = (centred * (self.is_class - rates[:, None])) @ self.weight
        return divide(covariance, rates * (1 - rates) * (centred**2 @ self.weight))
