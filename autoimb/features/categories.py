"""Categories: one-hot encoding, and for many levels frequency encoding and target encoding too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.scoring.blocks import Block
from autoimb.utils.arrays import Array, Matrix, Split

#: Up to this many levels are all one-hot encoded; of more, only those with `ONE_HOT_SHARE` of the rows.
FEW_LEVELS = 16
ONE_HOT_SHARE = 0.04
#: The target encoding's smoothing, in rows of the class. All three were tuned on the benchmark's tables.
PRIOR_ROWS = 3.0


@dataclass(frozen=True)
class CategoryEncoder:
    """A row of features for each level, and a last row for unseen ones.

    The first features are the indicators of `one_hot_levels`. A category of many levels then has each level's
    frequency, and its target encoding for each of a few classes.
    """

    table: Matrix
    one_hot_levels: Array

    @property
    def n_features(self) -> int:
        return int(self.table.shape[1])

    @property
    def has_target_encoding(self) -> bool:
        return self.n_features > len(self.one_hot_levels)

    def meanings(self, level_names: Sequence[str]) -> list[str]:
        meanings = [f"= {level_names[code]}" for code in self.one_hot_levels]
        if self.has_target_encoding:
            meanings.append("(frequency)")
        return meanings + ["(target encoding)"] * (self.n_features - len(meanings))

    def cross_fit(self, features: Matrix, codes: Array, targets: Array, splits: Sequence[Split]) -> None:
        """In the training rows' features, replace each target encoding by one that the row had no part in."""
        if not self.has_target_encoding:
            return
        codes = codes % len(self.table)
        encodings = features[:, -len(targets) :]
        encodings[:] = 0
        for train, valid in splits:
            encodings[valid] = _target_encoding(codes[train], targets[:, train], len(self.table))[
                codes[valid]
            ]


class LevelLookup:
    """Encodes all the categories in one step, from their tables laid end to end."""

    def __init__(self, categories: Sequence[CategoryEncoder]) -> None:
        widths = [category.n_features for category in categories]
        lengths = np.repeat([len(category.table) for category in categories], widths)
        #: Each feature's value for an unseen level, and then for each code.
        self.cells = np.concatenate(
            [np.roll(category.table, 1, axis=0).T.ravel() for category in categories], dtype=np.float32
        )
        #: For each feature, its category, and where the cell of code 0 is.
        self.sources = np.repeat(np.arange(len(categories)), widths)
        self.starts = (np.cumsum(lengths) - lengths + 1)[:, None]

    def __call__(self, codes: Array, out: Block) -> None:
        # Under mode="raise", NumPy would write to a copy first.
        self.cells.take(codes.take(self.sources, axis=0) + self.starts, out=out, mode="clip")


def fit_category(codes: Array, n_levels: int, targets: Array) -> CategoryEncoder:
    """`targets` says, for each class that gets a target encoding, which rows are of it."""
    size = n_levels + 1
    codes = codes % size  # Unseen levels take the last row.
    counts = np.bincount(codes, minlength=size)
    seen = np.flatnonzero(counts[:-1])
    if len(seen) <= FEW_LEVELS and not counts[-1]:
        # Of two levels, the rarer one's indicator says it all.
        levels = seen[[np.argmin(counts[seen])]] if len(seen) == 2 else seen
        return CategoryEncoder(_indicators(levels, size), levels)
    levels = seen[counts[seen] >= ONE_HOT_SHARE * len(codes)]
    # Levels seen once and never get the same frequency, since a new row is not counted in its own level.
    frequency = np.log(np.maximum(np.append(counts[:-1], 0), 2) / 2) / np.log(len(codes) + 1)
    table = np.column_stack([_indicators(levels, size), frequency, _target_encoding(codes, targets, size)])
    return CategoryEncoder(table.astype(np.float32), levels)


def _indicators(levels: Array, size: int) -> Matrix:
    return np.asarray(np.arange(size)[:, None] == levels, dtype=np.float32)


def _target_encoding(codes: Array, targets: Array, size: int) -> Array:
    """For each level and class, log((rows found + prior) / (rows expected + prior)); 0 for unseen levels.

    This is smoothed target encoding (Micci-Barreca 2001) on a log scale, which suits a rare class.
    """
    found = np.array([np.bincount(codes, target, size) for target in targets])
    expected = np.bincount(codes, minlength=size) * targets.mean(axis=1, keepdims=True)
    encoding: Array = np.log((found + PRIOR_ROWS) / (expected + PRIOR_ROWS)).T
    encoding[-1] = 0
    return encoding
