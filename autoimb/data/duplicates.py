"""Tell duplicates that oversampling added from rows that repeat by nature.

A class's "distinct share" is its distinct rows over all its rows. Each class is compared with the reference
class, which is the one with the most distinct rows. The constants were tuned on the benchmark's tables, as
they are and oversampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.frames import is_sparse
from autoimb.data.parsing.cells import factorize
from autoimb.utils.arrays import Array

#: Fewer repeats than this are chance.
MIN_DUPLICATES = 5
#: A common factor of the rows' counts is no coincidence if the odds against it are this long.
FACTOR_ODDS = 1e5
#: If the reference's distinct share is lower, the table has few possible rows, and repeats prove nothing.
MIN_REFERENCE_SHARE = 0.4
#: If it is higher, the table has no natural repeats to speak of.
FREE_OF_REPEATS = 0.999
#: An oversampled class has under this much of the reference's distinct share.
DISTINCT_RATIO = 0.85
#: If this share of a class's distinct rows is in other classes too, rows collide by nature. It then takes
#: the lower ratio to stand out. Doubling a class gives 0.5.
SHARED, DISTINCT_RATIO_IF_SHARED = 0.05, 0.6
#: Repeats are natural if shuffling each column gives this share of them. Correlated columns give more.
BY_CHANCE = 1 / 3
#: Random oversampling gives Poisson counts, whose variance is their mean. This many times more is natural.
OVERDISPERSION = 3

#: 2**64 over the golden ratio, as in Fibonacci hashing.
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RowKey:
    """What must be equal for one row to be a duplicate of another."""

    #: A frame, with the positions of the columns that count, or a sparse matrix.
    rows: Any
    positions: Sequence[int]
    #: The rows' groups and times, if they have any.
    beside: Sequence[Array] = ()

    def hashes(self, at: Array | slice = slice(None), shuffled: bool = False) -> Array:
        """One number per row, equal where rows are equal, optionally with each column shuffled on its own."""
        rng = np.random.default_rng(0)
        if is_sparse(self.rows):
            columns = iter([_projection(self.rows[at], rng, shuffled)])
        else:
            columns = (_as_numbers(self.rows.iloc[at, position]) for position in self.positions)
        hashes = np.zeros(self.rows.shape[0], np.uint64)[at]
        for column in chain(columns, (values[at] for values in self.beside)):
            hashes ^= (rng.permutation(column) if shuffled else column).astype(np.float64).view(np.uint64)
            hashes *= _MIX
            hashes ^= hashes >> np.uint64(29)
        return hashes


def _as_numbers(cells: pd.Series) -> Array:
    is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf"
    return np.asarray(cells.to_numpy() if is_plain else factorize(cells)[0])


def _projection(matrix: Any, rng: np.random.Generator, shuffled: bool) -> Array:
    cells = matrix.tocoo()
    terms = (
        np.nan_to_num(cells.data, nan=np.pi, posinf=np.e, neginf=-np.e)
        * rng.random(matrix.shape[1])[cells.col]
    )
    rows = rng.integers(matrix.shape[0], size=len(terms)) if shuffled else cells.row
    return np.bincount(rows, terms, matrix.shape[0])


def find_duplicates(key: RowKey, y: Array) -> Array:
    """Mark the rows that oversampling added, in each class whose repeats look like it."""
    hashes, is_duplicate = key.hashes(), np.zeros(len(y), dtype=bool)
    members = [np.flatnonzero(y == code) for code in np.flatnonzero(np.bincount(y))]
    repeats = [_multiplicities(hashes[rows]) for rows in members]
    reference = max(repeats, key=lambda counts: (len(counts), -np.gcd.reduce(counts)))
    for rows, counts in zip(members, repeats, strict=True):
        if counts is reference or len(rows) - len(counts) < MIN_DUPLICATES or len(counts) < 2:
            continue
        equal = pd.Series(hashes[rows]).groupby(hashes[rows])
        factor = _common_factor(counts) if np.gcd.reduce(reference) == 1 else 1
        if factor > 1:
            is_duplicate[rows] = equal.cumcount() >= equal.transform("size") // factor
        elif _stands_out(counts, reference, hashes, rows) and not _repeats_by_chance(key, counts, rows):
            is_duplicate[rows] = equal.cumcount() > 0
    return is_duplicate


def _multiplicities(hashes: Array) -> Array:
    """How often each distinct row occurs."""
    return np.unique(hashes, return_counts=True)[1]


def _common_factor(counts: Array) -> int:
    """How many times the whole class was repeated. Undoing just that keeps its natural repeats."""
    factor = int(np.gcd.reduce(counts))
    return factor if len(counts) * np.log(factor) >= np.log(FACTOR_ODDS) else 1


def _stands_out(counts: Array, reference: Array, hashes: Array, rows: Array) -> bool:
    """Whether many of a class's rows repeat, and clearly more than those of the reference class."""
    share, natural = len(counts) / counts.sum(), len(reference) / reference.sum()
    if natural < MIN_REFERENCE_SHARE or np.count_nonzero(counts > 1) < min(MIN_DUPLICATES, len(counts)):
        return False
    if pd.Series(pd.unique(hashes[rows])).isin(np.delete(hashes, rows)).mean() >= SHARED:
        return bool(share < DISTINCT_RATIO_IF_SHARED * natural)
    return bool(share < DISTINCT_RATIO * natural or natural > FREE_OF_REPEATS)


def _repeats_by_chance(key: RowKey, counts: Array, rows: Array) -> bool:
    """Whether the class has so few values that it repeats about as much with each column shuffled."""
    if len(key.positions) == 1:
        return False
    n_repeats = len(rows) - len(counts)
    by_chance = len(rows) - len(_multiplicities(key.hashes(rows, shuffled=True)))
    is_as_crowded = len(counts) > DISTINCT_RATIO_IF_SHARED * (len(rows) - by_chance)
    is_overdispersed = counts.var() > OVERDISPERSION * counts.mean()
    return bool(by_chance > BY_CHANCE * n_repeats and (is_as_crowded or is_overdispersed))
