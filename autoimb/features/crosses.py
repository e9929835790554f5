"""Crosses: two categories as one, whose levels are the combinations that recur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.features.categories import target_encoding
from autoimb.features.targets import Targets
from autoimb.utils.arrays import Array, Matrix, Split

#: A combination's key is its first code times this, plus its second.
KEY_BASE = 2**32
#: A combination counts if it is in this many rows. A single one would be a piece of a training row.
MIN_ROWS = 2


@dataclass(frozen=True)
class Cross:
    #: Positions in `Values.codes`.
    first: int
    second: int
    #: The combinations' keys in order, and last one that is larger than any.
    keys: Array
    #: For each key, its frequency and its target encodings. The last row is for any other combination.
    table: Matrix

    @classmethod
    def fit(
        cls, first: int, second: int, codes: Array, targets: Targets, splits: Sequence[Split]
    ) -> tuple[Cross, Matrix]:
        """The cross, and these rows' features, in which no row has a part in its own."""
        keys, level_of, counts = np.unique(
            codes[first] * np.int64(KEY_BASE) + codes[second], return_inverse=True, return_counts=True
        )
        is_kept = counts >= MIN_ROWS
        n_kept = int(is_kept.sum())
        level_of = np.where(is_kept, np.cumsum(is_kept) - 1, n_kept)[level_of]
        counts = np.append(counts[is_kept], 1)

        def encoding(rows: Array) -> Array:
            recurs = np.bincount(level_of[rows], minlength=n_kept + 1) >= MIN_ROWS
            return np.asarray(
                target_encoding(level_of[rows], targets.take(rows), n_kept + 1) * recurs[:, None]
            )

        scale = np.log(len(level_of) + 1)
        table = np.column_stack([np.log(counts) / scale, encoding(np.arange(len(level_of)))])
        features = np.zeros((len(level_of), table.shape[1]), dtype=np.float32)
        features[:, 0] = (np.log(np.maximum(counts - 1, 1)) / scale)[level_of]
        for train, valid in splits:
            features[valid, 1:] = encoding(train)[level_of[valid]]
        keys = np.append(keys[is_kept], np.iinfo(np.int64).max)
        return cls(first, second, keys, table.astype(np.float32)), features
