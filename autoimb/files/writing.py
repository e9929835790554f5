"""A stream of frames as one file."""

import bz2
import gzip
import lzma
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from autoimb.errors import InputError
from autoimb.files.cells import TEXT
from autoimb.files.lines import header_line, row_lines
from autoimb.utils.atomic import atomic_write

#: zlib's own default: nearly as small as Python's 9, and several times faster.
_GZIP_LEVEL = 6
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}
#: CSV under one of these names would look like a damaged file.
_READ_ONLY = (".xlsx", ".xls", ".ods", ".zip", ".zst")


def write_table(batches: Iterable[pd.DataFrame], path: Path | None) -> int:
    """Write the frames in the format that the suffix names, or as CSV to standard output; count the rows."""
    tables = map(_to_arrow, batches)
    if path is None:
        sys.stdout.flush()
        return _write_text(tables, sys.stdout.buffer, ",")
    suffix = path.suffix.lower()
    if suffix in _READ_ONLY:
        raise InputError(f"Cannot write {suffix} files. Choose a name that ends in .csv, .tsv or .parquet.")
    with atomic_write(path) as file:
        if suffix == ".parquet":
            return _write_parquet(tables, file)
        separator = "\t" if path.name.lower().endswith((".tsv", f".tsv{suffix}")) else ","
        with _COMPRESSORS.get(suffix, nullcontext)(file) as stream:
            return _write_text(tables, stream, separator)


def _write_text(tables: Iterable[pa.Table], file: BinaryIO, separator: str) -> int:
    rows = 0
    for number, table in enumerate(tables):
        if number == 0:
            file.write(header_line(table.column_names, separator))
        file.writelines(row_lines(batch, separator) for batch in table.to_batches())
        rows += len(table)
    file.flush()
    return rows


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> int:
    tables = iter(tables)
    first = next(tables, pa.table({}))
    rows = 0
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(_conformed(table, first.schema))
            rows += len(table)
    return rows


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return table.cast(schema)
    except pa.ArrowException as error:
        raise InputError(
            f"A column changes its type partway, which Parquet cannot hold ({error}). Write CSV instead."
        ) from error


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.table([_to_array(values) for _, values in frame.items()], [str(name) for name in frame.columns])


def _to_array(values: pd.Series) -> pa.Array:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError):
        array = pa.array(values.astype("string"))
    # A column that starts empty must have room for what later batches bring.
    return array.cast(TEXT) if pa.types.is_null(array.type) else array
