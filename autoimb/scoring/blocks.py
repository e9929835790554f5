"""Blocks: up to a few thousand rows at a time, as a C-ordered array of shape (features, rows).

A block stays in the processor's cache while every member scores it, and suits SIMD along the rows.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autoimb.utils.arrays import Array, Matrix

type Block = Array

#: A block gets as many rows as keep its widest array within this many cells, so that it stays in the cache.
#: With fewer rows, threads wait for each other between the kernels. Tuned on the benchmark's models.
BLOCK_CELLS, MAX_BLOCK_ROWS = 160_000, 2_048
_MIN_ROWS = 256
_CACHE_LINE = 64
#: Finding an aligned address takes a microsecond, which fewer rows do not win back.
_MIN_ROWS_TO_ALIGN = 64


def empty_block(n_features: int, n_rows: int, dtype: Any = np.float64) -> Block:
    """An unfilled block that starts on a cache line. Kernels are half as slow again on one that does not."""
    if n_rows < _MIN_ROWS_TO_ALIGN:
        return np.empty((n_features, n_rows), dtype)
    n_bytes = n_features * n_rows * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray((n_features, n_rows), dtype, buffer=memory, offset=start)


def to_block(features: Array, dtype: Any = np.float64, spare: int = 0) -> Block:
    """A copy of an array of shape (features, rows), followed by `spare` unfilled features."""
    n_features, n_rows = features.shape
    block = empty_block(n_features + spare, n_rows, dtype)
    block[:n_features] = features
    return block


def rows_per_block(width: int) -> int:
    """For arrays of this many features. It is a multiple of 16, so that every feature stays aligned."""
    return min(MAX_BLOCK_ROWS, max(_MIN_ROWS, BLOCK_CELLS // max(width, 1) // 16 * 16))


def row_slices(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n_rows, size))


def map_blocks(function: Callable[[Block], Array], X: Matrix, size: int) -> Array:
    """Apply a function to a matrix block by block, and join the results along their rows."""
    results = [function(to_block(X[rows].T, np.float32)) for rows in row_slices(len(X), size)]
    return np.concatenate(results, axis=1)


def kernel_array(values: Any, dtype: Any) -> Array:
    """The values as the kernels take them: of one type, C-ordered and writable."""
    return np.asarray(np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"]))
