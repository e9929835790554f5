"""Tell rows that were copied to oversample a class from rows that repeat by nature."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autoimb.arrays import Array
from autoimb.cells import factorize

#: Fewer repeats than this are chance.
MIN_COPIES = 5
#: Where even the class with the fewest repeats has this share of them, the columns have few combinations.
CROWDED = 0.6
#: A copied class has under this much of the distinct share that the plainest class has.
DISTINCT_RATIO = 0.85
#: Where this share of a class's distinct rows is in other classes too, rows collide by nature...
SHARED = 0.05
#: ...and it takes this much lower a distinct share to stand out.
DISTINCT_RATIO_IF_SHARED = 0.5

_MIX = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(rows: Any, positions: list[int]) -> Array:
    """One number per row, equal where the rows are equal in the given columns."""
    if sparse.issparse(rows):
        return np.asarray(rows @ np.random.default_rng(0).random(rows.shape[1])).view(np.uint64)
    hashes, wanted = np.zeros(len(rows), dtype=np.uint64), set(positions)
    for position, (_, cells) in enumerate(rows.items()):
        if position in wanted:
            is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf"
            numbers = cells.to_numpy() if is_plain else factorize(cells)[0]
            hashes ^= numbers.astype(np.float64).view(np.uint64)
            hashes *= _MIX
            hashes ^= hashes >> np.uint64(29)
    return hashes


def find_copies(hashes: Array, y: Array) -> Array:
    """Mark the second and later copies of rows, in each class whose repeats look like oversampling."""
    members = [np.flatnonzero(y == code) for code in np.flatnonzero(np.bincount(y))]
    distinct = [_distinct(hashes[rows]) for rows in members]
    shares = [len(found) / len(rows) for found, rows in zip(distinct, members, strict=True)]
    plainest = shares[int(np.argmax([len(found) for found in distinct]))]
    is_copy = np.zeros(len(y), dtype=bool)
    if plainest < 1 - CROWDED:
        return is_copy
    for rows, found, share in zip(members, distinct, shares, strict=True):
        if len(rows) - len(found) < MIN_COPIES or len(found) < 2 or share >= DISTINCT_RATIO * plainest:
            continue
        shared = pd.Series(found).isin(np.delete(hashes, rows)).mean()
        if shared < SHARED or share < DISTINCT_RATIO_IF_SHARED * plainest:
            is_copy[rows] = pd.Series(hashes[rows]).duplicated().to_numpy()
    return is_copy


def _distinct(hashes: Array) -> Array:
    """Sorting needs a third of the memory of a hash table, which counts on millions of rows."""
    ordered = np.sort(hashes)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]
