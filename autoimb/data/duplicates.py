"""Find equal rows, and the duplicates among them that all but certainly come from copying.

Rows that merely repeat are kept. The winner is then checked on a split that keeps them together.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.frames import float_columns, is_sparse
from autoimb.data.parsing.cells import factorize
from autoimb.utils.arrays import Array

#: A common factor of the rows' counts is no coincidence if the odds against it are this long.
FACTOR_ODDS = 1e5
#: The ratios of two classes that people oversample to.
ROUND_RATIOS = np.array(
    [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 1 / 3, 0.4, 0.5, 0.6, 2 / 3, 0.7, 0.75, 0.8, 0.9, 1]
)
#: Fewer repeated rows than this are chance, and nobody oversamples to add a smaller share of a class.
MIN_REPEATED, MIN_ADDED_SHARE = 5, 0.15
#: Nobody oversamples a class to this many times the rest.
MAX_OVERSHOOT = 3

#: 2**64 over the golden ratio, as in Fibonacci hashing.
_MIX = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(rows: Any, positions: Sequence[int], beside: Sequence[Array] = ()) -> Array:
    """One number per row, equal where the columns at these positions, and the arrays `beside`, are equal."""
    if is_sparse(rows):
        columns: Iterator[Array] = iter([_random_projection(rows)])
    else:
        columns = _as_numbers(rows, positions)
    return mixed_hashes(chain(columns, beside), rows.shape[0])


def mixed_hashes(columns: Iterable[Array], n_rows: int) -> Array:
    hashes = np.zeros(n_rows, np.uint64)
    for column in columns:
        hashes ^= column.astype(np.float64).view(np.uint64)
        hashes *= _MIX
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _as_numbers(frame: pd.DataFrame, positions: Sequence[int]) -> Iterator[Array]:
    is_numeric = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes]
    numbers = float_columns(frame, [at for at in positions if is_numeric[at]])
    return (next(numbers) if is_numeric[at] else factorize(frame.iloc[:, at])[0] for at in positions)


def _random_projection(matrix: Any) -> Array:
    cells = matrix.tocoo()
    directions = np.random.default_rng(0).random(matrix.shape[1])
    values = np.nan_to_num(cells.data, nan=np.pi, posinf=np.e, neginf=-np.e)
    return np.bincount(cells.row, values * directions[cells.col], matrix.shape[0])


def find_duplicates(hashes: Array, y: Array, has_groups: bool = False) -> Array:
    """Mark the rows that were added by repeating a class or the table, or by random oversampling."""
    is_duplicate = np.zeros(len(y), dtype=bool)
    members = [np.flatnonzero(y == code) for code in np.flatnonzero(np.bincount(y))]
    # For each class, how often each of its distinct rows occurs.
    repeats = [np.unique(hashes[rows], return_counts=True)[1] for rows in members]
    table_factor = _common_factor(np.concatenate(repeats))
    if has_groups and table_factor > 1:  # So many measurements of each group, which the folds keep together.
        return is_duplicate
    most_varied = max(repeats, key=lambda counts: (len(counts), -counts.sum()))
    for rows, counts in zip(members, repeats, strict=True):
        factor = _common_factor(counts)
        if factor == 1 or _is_true_majority(len(rows), len(y) - len(rows), factor // table_factor):
            factor = table_factor
        is_raised = factor == table_factor and _was_raised(counts // factor, most_varied // factor)
        if factor > 1 or is_raised:
            equal = pd.Series(hashes[rows]).groupby(hashes[rows])
            n_originals = 1 if is_raised else equal.transform("size") // factor
            is_duplicate[rows] = equal.cumcount() >= n_originals
    return is_duplicate


def _common_factor(counts: Array) -> int:
    """How many times all these rows were repeated. Undoing just that keeps their natural repeats."""
    factor = int(np.gcd.reduce(counts))
    return factor if len(counts) * np.log(factor) >= np.log(FACTOR_ODDS) else 1


def _is_true_majority(n_rows: int, n_others: int, factor: int) -> bool:
    """Whether a class is far the largest, and would be the rare one without its repeats."""
    return n_rows > MAX_OVERSHOOT * n_others and n_rows < factor * n_others


def _was_raised(counts: Array, reference: Array) -> bool:
    """Whether a class sits at a round ratio to the reference class, with over twice its share of repeats."""
    is_round = np.abs(counts.sum() - ROUND_RATIOS * reference.sum()).min() <= 1
    share, natural_share = (1 - len(each) / each.sum() for each in (counts, reference))
    has_repeats = len(counts) > 1 and np.count_nonzero(counts > 1) >= min(MIN_REPEATED, len(counts))
    n_added = counts.sum() - len(counts)
    is_much = n_added >= MIN_REPEATED and share > max(2 * natural_share, MIN_ADDED_SHARE)
    return bool(is_round and has_repeats and is_much)
