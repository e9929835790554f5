"""Aggregate families of features. Few models do, so this kernel is compiled apart from the others."""

import math
from collections.abc import Sequence

import numpy as np

from autoimb.scoring.blocks import Block, empty_block, kernel_array, map_blocks, rows_per_block
from autoimb.utils.arrays import Array, Matrix
from autoimb.utils.compiled import compiled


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
