"""Derived numbers: the ratio, difference, product or sum of two numbers, or of one and its level's mean."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoimb.data.values import Values
from autoimb.utils.arrays import Array, divide

#: They serve arrays and ONNX tensors alike. A zero divisor gives an infinity, which is clipped like any other
#: extreme, or for 0 / 0 a missing value. A subtraction from zero drops the sign of a zero, and unlike an
#: addition is not optimised away.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "/": lambda above, below: above / (0.0 - below * -1),
    "-": operator.sub,
    "*": operator.mul,
    "+": operator.add,
}
#: The weight of the mean of all rows in a level's mean. It tells only where the level has no row, as any
#: more would swamp the small levels of a skewed number.
PRIOR_WEIGHT = 1e-6


@dataclass(frozen=True)
class Pair:
    #: Positions in `Values.numbers`. With `category`, both are the same number, and the second stands for
    #: its mean in the row's level.
    first: int
    operator: str
    second: int
    category: int | None = None
    #: That mean for each level, and last for an unseen one.
    means: Array | None = None

    def second_values(self, values: Values) -> Array:
        if self.means is None:
            return values.numbers[:, self.second]
        return np.asarray(self.means[values.codes[self.category]])

    def fit(self, values: Values, weight: Array, n_levels: list[int]) -> tuple[Pair, Array]:
        """The pair with its means, and its values for these rows."""
        column = values.numbers[:, self.first]
        if self.category is None:
            return self, OPERATORS[self.operator](column, self.second_values(values))
        means, of_others = level_means(column, values.codes[self.category], n_levels[self.category], weight)
        return replace(self, means=means), OPERATORS[self.operator](column, of_others)


def level_means(column: Array, codes: Array, n_levels: int, weight: Array) -> tuple[Array, Array]:
    """Each level's mean; and for each row, the mean of its level's other rows, as a new row gets."""
    weight = weight * np.isfinite(column)
    amount = weight * np.where(np.isfinite(column), column, 0)
    overall = float(divide(amount.sum(), weight.sum()))
    codes = codes % (n_levels + 1)
    # A level's one value is a training row's, and is not stored.
    has_mean = np.append(np.bincount(codes, weight > 0, n_levels)[:n_levels] > 1, False)
    weight, amount = weight * has_mean[codes], amount * has_mean[codes]
    totals = np.bincount(codes, amount, n_levels + 1) + PRIOR_WEIGHT * overall
    sizes = np.bincount(codes, weight, n_levels + 1) + PRIOR_WEIGHT
    return totals / sizes, (totals[codes] - amount) / (sizes[codes] - weight)
