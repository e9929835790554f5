"""A file as one frame, or as a stream of frames."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from autoimb.files.cells import TEXT
from autoimb.files.columns import Columns
from autoimb.files.delimited import delimited_grid
from autoimb.files.dialect import Dialect
from autoimb.files.excel import excel_grid
from autoimb.files.grid import Grid, body_of
from autoimb.files.numeric import without_absent
from autoimb.files.parallel import map_ahead
from autoimb.files.parquet import parquet_grid
from autoimb.files.source import Source, opened

_UNSPECIFIED = Dialect()


def read_table(
    source: str | Path, dialect: Dialect = _UNSPECIFIED, kinds: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read a CSV, Parquet or Excel file, or "-" for standard input.

    Columns of numbers come back as numbers, and the rest as text; Parquet keeps its own types.
    `kinds` overrides the look of the columns that it names: "number" must be numbers, "date" is parsed
    if the dialect has a date format, and any other kind stays as written.
    """
    with opened(source) as file:
        columns = Columns.of(_grid(file, dialect, kinds or {}), dialect, kinds or {}, infer=True)
        values = _whole_columns(columns)
        series = {}
        # One at a time, so that the table is never in memory twice.
        for name in columns.grid.names:
            if values[name].type == TEXT:
                columns.warn_of_stray(name, values[name])
            series[name] = columns.to_series(name, values.pop(name))
        return pd.DataFrame(series, copy=False)


def read_batches(
    source: str | Path,
    dialect: Dialect = _UNSPECIFIED,
    kinds: Mapping[str, str] | None = None,
    infer: bool = False,
) -> Iterator[pd.DataFrame]:
    """Like `read_table` in bounded memory, but a column that `kinds` does not name stays as written.

    With `infer`, such a column is numbers in each batch in which it looks like numbers.
    """
    with opened(source) as file:
        columns = Columns.of(_grid(file, dialect, kinds or {}), dialect, kinds or {}, infer)
        for start, batch in body_of(columns.grid):
            values = columns.convert(start, batch)
            frame = pd.DataFrame({name: columns.to_series(name, values[name]) for name in values}, copy=False)
            frame.index += start
            yield frame


def _grid(source: Source, dialect: Dialect, kinds: Mapping[str, str]) -> Grid:
    if source.is_parquet():
        return parquet_grid(source)
    return (excel_grid if source.is_workbook() else delimited_grid)(source, dialect, kinds)


def _whole_columns(columns: Columns) -> dict[str, pa.ChunkedArray]:
    grid = columns.grid
    batches = list(map_ahead(lambda numbered: columns.convert(*numbered), body_of(grid)))
    rows = sum(len(batch[grid.names[0]]) for batch in batches)
    joined = {
        name: _join(
            [batch.pop(name) for batch in batches], exact=not grid.typed and name not in columns.kinds
        )
        for name in grid.names
    }
    # Numbers do not say how they were written, so a column that turns out to be text is read again.
    if texts := [name for name, values in joined.items() if values is None]:
        again = pa.Table.from_batches(batch.select(texts) for batch in grid.batches())
        joined |= {name: again[name][:rows] for name in texts}
    return joined


def _join(chunks: list[pa.Array], exact: bool) -> pa.ChunkedArray | None:
    """One column from its batches, or None if some are numbers but the whole is not.

    With `exact`, long whole numbers may not be rounded to make room for a missing value.
    """
    types = {chunk.type for chunk in chunks}
    gapped = types == {pa.int64()} and any(chunk.null_count for chunk in chunks)
    if len(types) == 1 and not gapped:
        return pa.chunked_array(chunks)
    chunks = [without_absent(chunk) if chunk.type == TEXT else chunk for chunk in chunks]
    if any(chunk.type == TEXT and chunk.null_count < len(chunk) for chunk in chunks):
        return None
    try:
        return pa.chunked_array([chunk.cast(pa.float64(), safe=exact) for chunk in chunks])
    except pa.ArrowInvalid:
        return None
