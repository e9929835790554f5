"""Categories: one-hot encoding, and for many levels frequency encoding and target encoding too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoimb.features.targets import Targets
from autoimb.scoring import kernels
from autoimb.scoring.blocks import Block
from autoimb.utils.arrays import Array, Matrix, Split, divide

#: Up to this many levels are all one-hot encoded; of more, only those with `ONE_HOT_SHARE` of the rows.
FEW_LEVELS = 16
ONE_HOT_SHARE = 0.04
#: The target encoding's smoothing, in rows of the class. All three were tuned on the benchmark's tables.
PRIOR_ROWS = 1.0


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

    def cross_fit(
        self, features: Matrix, codes: Array, targets: Targets, splits: Sequence[Split]
    ) -> CategoryEncoder:
        """In the training rows' features, replace each target encoding by one that the row had no part in.

        Returns the encoder to use with them. Both are shrunk to the part of the effect that held on the
        held-out rows, or a model would learn an effect that is noise with its sign inverted.
        """
        if not self.has_target_encoding:
            return self
        codes = codes % len(self.table)
        # Under time, the earliest rows have no past, and count as rows of unseen levels.
        held_out = np.zeros((len(codes), len(targets)))
        for train, valid in splits:
            held_out[valid] = target_encoding(codes[train], targets.take(train), len(self.table))[
                codes[valid]
            ]
        shrinkage = np.clip(targets.slopes(held_out), 0, 1)
        # Beside a level's own indicator, its cross-fitted encoding would tell only which fold a row is in,
        # and would be lowest in the fold with the most rare rows.
        has_indicator = np.isin(codes, self.one_hot_levels)[:, None]
        encodings = features[:, -len(targets) :]
        encodings[:] = np.where(has_indicator, encodings, held_out) * shrinkage
        table = self.table.copy()
        table[:, -len(targets) :] *= shrinkage
        return replace(self, table=table)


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
        self.starts = np.cumsum(lengths) - lengths + 1

    def __call__(self, codes: Array, out: Block) -> None:
        kernels.look_up(codes, self.sources, self.starts, self.cells, out)


def fit_category(codes: Array, n_levels: int, targets: Targets) -> CategoryEncoder:
    size = n_levels + 1
    codes = codes % size  # Unseen levels take the last row.
    counts = np.bincount(codes, targets.weight, size)
    seen = np.flatnonzero(counts[:-1])
    if len(seen) <= FEW_LEVELS and not counts[-1]:
        # Of two levels, the rarer one's indicator says it all.
        levels = seen[[np.argmin(counts[seen])]] if len(seen) == 2 else seen
        return CategoryEncoder(_indicators(levels, size), levels)
    levels = seen[counts[seen] >= ONE_HOT_SHARE * len(codes)]
    # Levels seen once and never get the same frequency, since a new row is not counted in its own level.
    frequency = np.log(np.maximum(np.append(counts[:-1], 0), 2) / 2) / np.log(len(codes) + 1)
    table = np.column_stack([_indicators(levels, size), frequency, target_encoding(codes, targets, size)])
    return CategoryEncoder(table.astype(np.float32), levels)


def _indicators(levels: Array, size: int) -> Matrix:
    return np.asarray(np.arange(size)[:, None] == levels, dtype=np.float32)


def target_encoding(codes: Array, targets: Targets, size: int) -> Array:
    """For each level and class, log((rows found + prior) / (rows expected + prior)); 0 for unseen levels.

    This is smoothed target encoding (Micci-Barreca 2001) on a log scale, which suits a rare class.
    """
    class_weights = targets.is_class * targets.weight
    found = np.array([np.bincount(codes, weight, size) for weight in class_weights])
    expected = np.bincount(codes, targets.weight, size) * targets.rates[:, None]
    # The prior is counted in the class's effective rows, each of weight sum(w²) / sum(w).
    row_weights = divide(class_weights @ targets.weight, class_weights.sum(axis=1))
    prior = PRIOR_ROWS * np.where(row_weights > 0, row_weights, 1)[:, None]
    encoding: Array = np.log((found + prior) / (expected + prior)).T
    encoding[-1] = 0
    return encoding
