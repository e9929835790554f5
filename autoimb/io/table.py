"""What the reader of each file format returns: named columns, in batches."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.parsing.notation import is_number, present
from autoimb.data.parsing.strings import TEXT, stripped
from autoimb.errors import AutoImbWarning

_TOTALS = frozenset({"total", "totals", "grand total", "sum"})
#: A row of totals is told by comparing it with at least two rows above.
_ROWS_TO_TELL_TOTALS = 3


@dataclass(frozen=True)
class RawTable:
    """A file's columns as it stores them. CSV and workbooks give stripped text, and null for empty cells."""

    names: list[str]
    #: Reads every row below the header, afresh at each call.
    read: Callable[[], Iterator[pa.RecordBatch]]
    #: Where a user finds the row at this position, such as "line 12 of 'train.csv'".
    place: Callable[[int], str]
    #: The decimal mark that the kind of file suggests.
    usual_decimal: str | None = "."
    #: The first rows, as evidence for another mark.
    sample: Sequence[Sequence[str]] = ()
    #: Whether the file stores its columns' types, so that text is meant as text.
    typed: bool = False

    def renamed(self, names: Sequence[str]) -> RawTable:
        return replace(
            self, names=list(names), read=lambda: (batch.rename_columns(names) for batch in self.read())
        )

    def batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch with the position of its first row: at least one batch, and nothing below the table."""
        start = 0
        last = pa.record_batch([pa.array([], TEXT)] * len(self.names), self.names)
        for batch in self.read():
            if not len(last):
                last = batch
            elif not len(batch):
                continue
            elif _n_used(batch) >= _ROWS_TO_TELL_TOTALS:
                yield start, last
                start, last = start + len(last), batch
            else:  # It may be the footer, which is judged together with the rows above it.
                last = as_batch(pa.Table.from_batches([last, batch]))
        yield start, last if self.typed else self._without_footer(last, start)

    def _without_footer(self, batch: pa.RecordBatch, start: int) -> pa.RecordBatch:
        """Spreadsheets leave bare separators below a table. Within it, they are a row of missing values."""
        if len(self.names) > 1 and 0 < (end := _n_used(batch)) < len(batch):
            message = f"The empty rows from {self.place(start + end)} to the end are left out."
            warnings.warn(message, AutoImbWarning, stacklevel=2)
            batch = batch[:end]
        if _ends_with_totals(batch):
            place = self.place(start + len(batch) - 1)
            warnings.warn(f"The row of totals in {place} is left out.", AutoImbWarning, stacklevel=2)
            batch = batch[:-1]
        return batch


def as_batch(table: pa.Table) -> pa.RecordBatch:
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
    return pa.record_batch(arrays, schema=table.schema)


def _n_used(batch: pa.RecordBatch) -> int:
    """The rows down to the last that holds anything."""
    if not all(column.null_count for column in batch.columns):
        return len(batch)
    is_used = np.logical_or.reduce([np.asarray(column.is_valid()) for column in batch.columns])
    return int(np.flatnonzero(is_used).max(initial=-1)) + 1


def _ends_with_totals(batch: pa.RecordBatch) -> bool:
    if len(batch) < _ROWS_TO_TELL_TOTALS:
        return False
    labels = batch.column(0)
    label = labels[-1].as_py() or ""
    if label.lower().rstrip(":") not in _TOTALS or pc.any(pc.equal(labels[:-1], label)).as_py():
        return False
    others = [column[-1].as_py() for column in batch.columns[1:]]
    sums = present(others)
    out_of_place = None in others or is_number(labels[0].as_py() or "")
    return out_of_place and bool(sums) and all(map(is_number, sums))


def simplified(values: pa.Array) -> pa.Array:
    """A stored column in a type that pandas holds well, with no digit lost, and its text stripped."""
    if pa.types.is_decimal(values.type):
        # By way of text, since the direct cast can be off in the last digit.
        text = values.cast(TEXT)
        with suppress(pa.ArrowInvalid):  # Whole numbers beyond int64 are codes.
            return text.cast(pa.float64() if values.type.scale else pa.int64())
        return text
    if values.type in (pa.string(), TEXT, pa.string_view(), pa.null()):
        return stripped(values.cast(TEXT))
    return values
