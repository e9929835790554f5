"""A file as frames: `autoimb.io` gives its cells, and `autoimb.data` says which of them are numbers."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.frames import to_series
from autoimb.data.kinds import GLANCE
from autoimb.data.levels import DistinctCells
from autoimb.data.limits import check_size
from autoimb.data.names import match_names
from autoimb.data.parsing import numbers
from autoimb.data.parsing.cells import is_mostly
from autoimb.data.parsing.notation import find_decimal, is_number
from autoimb.data.parsing.strings import TEXT, stripped
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io import Dialect, RawTable, open_table
from autoimb.io.parallel import map_ahead
from autoimb.io.table import simplified

_UNSPECIFIED = Dialect()


def read_table(
    source: str | Path, dialect: Dialect = _UNSPECIFIED, kinds: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """The whole file. Columns of numbers come back as numbers, and the rest as text; Parquet keeps its types.

    `kinds` overrides the look of the columns that it names: "number" must be numbers, "mixed" is numbers
    among words, and any other kind stays as written.
    """
    with open_table(source, dialect, kinds or {}) as table:
        check_size((1, len(table.names)))
        reader = _Reader(table, dialect, kinds or {})
        columns = reader.whole_columns()
        # One at a time, so that the table is never in memory twice.
        return pd.DataFrame({name: to_series(columns.pop(name)) for name in table.names}, copy=False)


class Batch(NamedTuple):
    frame: pd.DataFrame
    #: The same rows as the file holds them.
    cells: pa.RecordBatch


def read_batches(
    source: str | Path,
    dialect: Dialect = _UNSPECIFIED,
    kinds: Mapping[str, str] | None = None,
    names_by_position: Callable[[int], Sequence[str]] | None = None,
    infer: bool = False,
) -> Iterator[Batch]:
    """Like `read_table` in bounded memory, but a column that `kinds` does not name stays as written.

    With `infer`, such a column is numbers in each batch in which it looks like numbers. `names_by_position`
    names so many columns of a file that has no header.
    """
    with open_table(source, dialect, kinds or {}) as table:
        if dialect.has_header is False and names_by_position:
            table = table.renamed(names_by_position(len(table.names)))
        reader = _Reader(table, dialect, kinds or {})
        for start, batch in table.batches():
            series = {
                name: to_series(reader.batch_values(name, cells, start, infer))
                for name, cells in zip(table.names, batch.columns, strict=True)
            }
            frame = pd.DataFrame(series, copy=False)
            frame.index += start
            yield Batch(frame, batch)


class _Chunk(NamedTuple):
    """One batch of one column, until all batches have shown whether the column holds numbers."""

    parsed: numbers.Numbers | None
    #: What it is otherwise. To save memory, text that was parsed as numbers is not kept.
    other: pa.Array | None


class _Reader:
    def __init__(self, table: RawTable, dialect: Dialect, kinds: Mapping[str, str]) -> None:
        self.table = table
        found = zip(match_names(kinds, table.names), kinds.values(), strict=True)
        self.kinds = {table.names[position]: kind for position, kind in found if position is not None}
        evidence = (
            [row[position] for row in table.sample]
            for position, name in enumerate(table.names)
            if self.kinds.get(name, "number") in ("number", "mixed")
        )
        self.decimal = dialect.decimal or find_decimal(evidence, table.usual_decimal)

    def batch_values(self, name: str, cells: pa.Array, start: int, infer: bool) -> pa.Array:
        """The values of one column in the batch whose first row is at position `start`."""
        if self.table.typed:
            cells = simplified(cells)
        with self._citing(name, cells, start):
            if self.kinds.get(name) == "mixed":
                return cells if self.table.typed else numbers.with_decimal_points(cells, self.decimal)
            if self.kinds.get(name) == "number":
                if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
                    cells = cells if cells.type == TEXT else stripped(cells.cast(TEXT))
                    cells = numbers.require_numbers(cells, name, self.decimal)
                has_gaps = pa.types.is_integer(cells.type) and cells.null_count
                return numbers.to_floats(cells) if has_gaps else cells
            if name in self.kinds or not infer:
                # As text, whole numbers are spelled alike whether or not their batch has a missing one.
                return cells.cast(TEXT) if pa.types.is_integer(cells.type) else cells
            values = None if self.table.typed else numbers.infer_numbers(cells, name, self.decimal)
            return cells if values is None else values

    def whole_columns(self) -> dict[str, pa.ChunkedArray]:
        batches = list(map_ahead(lambda numbered: self._chunks(*numbered), self.table.batches()))
        columns: dict[str, Any] = {
            name: _join(name, [batch.pop(name) for batch in batches]) for name in self.table.names
        }
        # Numbers do not say how they were written, so a column that turns out to be text is read again.
        if lost := [name for name, values in columns.items() if values is None]:
            with warnings.catch_warnings(action="ignore", category=AutoImbWarning):  # They were given once.
                again = pa.Table.from_batches(batch.select(lost) for _, batch in self.table.batches())
            columns |= {name: again[name] for name in lost}
        for name in filter(self._is_inferred, self.table.names):
            if columns[name].type == TEXT and self.decimal == ",":
                cells = columns[name].combine_chunks()
                if _is_mostly_numbers(cells):
                    columns[name] = numbers.with_decimal_points(cells, self.decimal)
        return columns

    def _chunks(self, start: int, batch: pa.RecordBatch) -> dict[str, _Chunk]:
        chunks = {}
        for name, cells in zip(self.table.names, batch.columns, strict=True):
            if self._is_inferred(name):
                with self._citing(name, cells, start):
                    parsed = numbers.infer_batch(cells, self.decimal)
                has_numbers = parsed is not None and parsed.values.null_count < len(cells)
                chunks[name] = _Chunk(parsed, None if has_numbers else cells)
            else:
                chunks[name] = _Chunk(None, self.batch_values(name, cells, start, infer=True))
        return chunks

    def _is_inferred(self, name: str) -> bool:
        return name not in self.kinds and not self.table.typed

    @contextmanager
    def _citing(self, name: str, cells: pa.Array, start: int) -> Iterator[None]:
        try:
            yield
        except numbers.BadNumber as error:
            raise InputError(self._cite(name, error, cells, start)) from None

    def _cite(self, name: str, bad: numbers.BadNumber, cells: pa.Array | pa.ChunkedArray, start: int) -> str:
        position = pc.index(pc.utf8_trim_whitespace(cells.cast(TEXT)), pa.scalar(bad.text, TEXT)).as_py()
        return f"Column {name!r} holds {bad.text!r} in {self.table.place(start + position)}, {bad.problem}."


def _is_mostly_numbers(cells: pa.Array) -> bool:
    """Under a decimal comma, and by the rule that will then make the column numbers with remarks."""
    sample, counts = DistinctCells.of(to_series(cells)).sample(GLANCE)
    return bool(sample) and is_mostly(np.array([is_number(str(cell), ",") for cell in sample]), counts)


def _join(name: str, chunks: list[_Chunk]) -> pa.ChunkedArray | None:
    """One column from its batches, or None if it is text and some of that text was not kept."""
    parsed = [chunk.parsed for chunk in chunks if chunk.parsed is not None]
    if len(parsed) == len(chunks) and (values := numbers.join_batches(parsed, name)) is not None:
        return values
    others = [chunk.other for chunk in chunks if chunk.other is not None]
    if len(others) < len(chunks):
        return None
    if len(types := {other.type for other in others}) > 1:  # Some batches have whole numbers, and not all.
        others = [other.cast(TEXT) if TEXT in types else numbers.to_floats(other) for other in others]
    return pa.chunked_array(others)
