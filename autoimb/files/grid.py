"""What the reader of each file format hands on."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.notation import is_number, present
from autoimb.errors import AutoImbWarning
from autoimb.files.cells import no_rows

_TOTALS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Grid:
    """A file's cells under their column names, before any is taken for a number."""

    names: list[str]
    #: Reads the rows afresh at each call, in one batch or more.
    batches: Callable[[], Iterator[pa.RecordBatch]]
    #: Where a user finds the row at this position, such as "line 12 of 'train.csv'".
    place: Callable[[int], str]
    #: The decimal mark that the kind of file suggests.
    usual_decimal: str | None = "."
    #: The first rows, as evidence for another mark.
    sample: Sequence[Sequence[str]] = ()
    #: Whether the file stores its columns' types, so that text is meant as text.
    typed: bool = False


def body_of(grid: Grid) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each batch with the position of its first row: at least one batch, and nothing below the table."""
    start, last = 0, None
    for batch in grid.batches():
        if last is None or not len(last):
            last = batch
        elif _n_used(batch) > 2:
            yield start, last
            start, last = start + len(last), batch
        else:
            # A row of totals is told from the rows above it, and empty rows by what follows them.
            last = pa.Table.from_batches([last, batch]).combine_chunks().to_batches()[0]
    last = no_rows(grid.names) if last is None else last
    yield start, last if grid.typed else _without_footer(last, grid, start)


def _n_used(batch: pa.RecordBatch) -> int:
    """The rows down to the last that holds anything."""
    if not all(column.null_count for column in batch.columns):
        return len(batch)
    is_used = np.logical_or.reduce([np.asarray(column.is_valid()) for column in batch.columns])
    return int(np.flatnonzero(is_used).max(initial=-1)) + 1


def _without_footer(batch: pa.RecordBatch, grid: Grid, start: int) -> pa.RecordBatch:
    """Spreadsheets leave bare separators below a table. Within it, they are a row of missing values."""
    if len(grid.names) > 1 and 0 < (n_used := _n_used(batch)) < len(batch):
        message = f"The empty rows from {grid.place(start + n_used)} to the end are left out."
        warnings.warn(message, AutoImbWarning, stacklevel=2)
        batch = batch[:n_used]
    if _ends_with_totals(batch):
        place = grid.place(start + len(batch) - 1)
        warnings.warn(f"The row of totals in {place} is left out.", AutoImbWarning, stacklevel=2)
        batch = batch[:-1]
    return batch


def _ends_with_totals(batch: pa.RecordBatch) -> bool:
    if len(batch) < 3:
        return False
    labels = batch.column(0)
    label, *others = (column[-1].as_py() for column in batch.columns)
    if (label or "").lower().rstrip(":") not in _TOTALS or pc.any(pc.equal(labels[:-1], label)).as_py():
        return False
    sums = present(others)
    out_of_place = None in others or is_number(labels[0].as_py() or "")
    return out_of_place and bool(sums) and all(map(is_number, sums))
