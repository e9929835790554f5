"""Rows as typed arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autoimb.utils.arrays import Array


@dataclass(frozen=True)
class Values:
    """What `Schema.read` makes of a user's rows. Nothing has been learnt from them yet."""

    #: float64 of shape (rows, numbers), with NaN for missing. `Schema.number_names` names them.
    #: A very wide table has a smaller type until its columns are chosen.
    numbers: Array
    #: int32 of shape (category columns, rows): each cell's level, or -1 for one never seen.
    codes: Array
    #: A CSR matrix for each text column, of its hashed terms; or the user's own sparse matrix.
    sparse: Sequence[Any]

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def terms_per_row(self) -> int:
        return int(sum(block.nnz for block in self.sparse) // max(1, len(self)))

    def take(self, rows: Array | slice) -> Values:
        return Values(self.numbers[rows], self.codes[:, rows], [block[rows] for block in self.sparse])
