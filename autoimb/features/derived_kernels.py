"""Compute a block's derived columns. Many models have none, so these kernels are compiled apart.

On one row, each kernel takes a few microseconds, where the same work in NumPy's calls takes tens.
"""

import math
from collections.abc import Sequence

import numpy as np

from autoimb.data.values import Values
from autoimb.features.crosses import KEY_BASE, Cross
from autoimb.features.numbers import NumberEncoder
from autoimb.features.pairs import Pair
from autoimb.scoring.blocks import Block, empty_block, kernel_array, map_blocks, rows_per_block
from autoimb.utils.arrays import Array, Matrix
from autoimb.utils.compiled import CODES, COLUMN, compiled

_DIVIDE, _SUBTRACT, _MULTIPLY = b"/-*"


class DerivedKernels:
    """The parts of a `DerivedEncoder`, with their arrays ready for the kernels."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        numbers: NumberEncoder,
        crosses: Sequence[Cross],
        families: Sequence[Sequence[int]],
    ) -> None:
        self.pairs, self.numbers = pairs, numbers
        self.crosses = [
            (
                cross.first,
                cross.second,
                kernel_array(cross.keys, np.int64),
                kernel_array(cross.table, np.float32),
            )
            for cross in crosses
        ]
        self.aggregates = Aggregates(families) if families else None

    def encode(self, values: Values, block: Block, n_given: int) -> None:
        """Fill in the block's derived features, which follow its first `n_given`."""
        out, start = block[n_given:], len(self.pairs)
        if self.pairs:
            columns = empty_block(len(self.pairs), len(values))
            for at, pair in enumerate(self.pairs):
                _combine(
                    values.numbers[:, pair.first], ord(pair.operator), pair.second_values(values), columns[at]
                )
            out[:start] = self.numbers.encode(columns.T)
        for first, second, keys, table in self.crosses:
            _look_up_cross(values.codes, first, second, keys, table, out[start:])
            start += table.shape[1]
        if self.aggregates:
            out[start:] = self.aggregates(block)


class Aggregates:
    """For each family of a block's features in turn: the mean, standard deviation, minimum and maximum."""

    def __init__(self, families: Sequence[Sequence[int]]) -> None:
        self.members = kernel_array([member for family in families for member in family], np.uint32)
        self.bounds = kernel_array(np.cumsum([0, *map(len, families)]), np.uint32)

    def __call__(self, block: Block) -> Block:
        n_families, n_rows = len(self.bounds) - 1, block.shape[1]
        out = empty_block(4 * n_families, n_rows, np.float32)
        _aggregate(block, self.members, self.bounds, empty_block(2, n_rows), out)
        return out

    def transform(self, X: Matrix) -> Matrix:
        """For a matrix of any size."""
        return map_blocks(self, X, rows_per_block(X.shape[1])).T


@compiled(f"void({COLUMN}, u1, {COLUMN}, f8[::1])", checks_bounds=True)
def _combine(first: Array, operator: int, second: Array, out: Array) -> None:
    """One of `pairs.OPERATORS`, by its character code."""
    for row in range(len(out)):
        if operator == _DIVIDE:
            out[row] = first[row] / (second[row] + 0.0)
        elif operator == _SUBTRACT:
            out[row] = first[row] - second[row]
        elif operator == _MULTIPLY:
            out[row] = first[row] * second[row]
        else:
            out[row] = first[row] + second[row]


@compiled(f"void({CODES}, i8, i8, i8[::1], f4[:, ::1], f4[:, ::1])", checks_bounds=True)
def _look_up_cross(codes: Array, first: int, second: int, keys: Array, table: Array, out: Array) -> None:
    """Fill the first features of `out` from the table. `Cross` describes the arguments."""
    for row in range(out.shape[1]):
        key = codes[first, row] * KEY_BASE + codes[second, row]
        at = np.searchsorted(keys, key)
        if keys[at] != key:
            at = len(keys) - 1
        for j in range(table.shape[1]):
            out[j, row] = table[at, j]


@compiled("void(f4[:, ::1], u4[::1], u4[::1], f8[:, ::1], f4[:, ::1])")
def _aggregate(block: Array, members: Array, bounds: Array, sums: Array, out: Array) -> None:
    """Family k is members[bounds[k] : bounds[k + 1]]. `sums` is scratch space for two features."""
    n_rows = block.shape[1]
    for member in members:
        if member >= len(block):
            raise ValueError("a family has a feature that the rows lack")
    for k in range(len(bounds) - 1):
        family = members[bounds[k] : bounds[k + 1]]
        total, squares, lowest, highest = sums[0], sums[1], out[4 * k + 2], out[4 * k + 3]
        for row in range(n_rows):
            total[row], squares[row], lowest[row], highest[row] = 0, 0, np.inf, -np.inf
        for member in family:
            for row in range(n_rows):
                total[row] += block[member, row]
                lowest[row] = min(lowest[row], block[member, row])
                highest[row] = max(highest[row], block[member, row])
        # A second pass, so that equal values have a deviation of exactly 0.
        for member in family:
            for row in range(n_rows):
                deviation = block[member, row] - total[row] / len(family)
                squares[row] += deviation * deviation
        for row in range(n_rows):
            out[4 * k, row] = total[row] / len(family)
            out[4 * k + 1, row] = math.sqrt(squares[row] / len(family))
