"""A stream of tables as one file."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.parsing.notation import is_number
from autoimb.data.parsing.spelling import text_of
from autoimb.data.parsing.strings import TEXT
from autoimb.errors import InputError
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
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
#: A quick, generous test for the cells that `_harmless` might change.
_SUSPECT = r"^[\s\pZ]*[=+\-@]|[\x00-\x1f\x7f-\x9f]"
_PLAIN_NEGATIVE = r"^-\d+(\.\d+)?$"


def write_table(tables: Iterable[pa.Table], path: Path | None) -> int:
    """Write the tables in the format that the suffix names, or as CSV to standard output; count the rows."""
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
        text = io.StringIO()
        # Not Arrow's writer, which quotes every string.
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        if number == 0:
            writer.writerow(map(_harmless, table.column_names))
        columns = [_cells(values.combine_chunks()).to_numpy(zero_copy_only=False) for values in table.columns]
        writer.writerows(zip(*columns, strict=True))
        file.write(text.getvalue().encode())
        rows += len(table)
    file.flush()
    return rows


def _cells(values: pa.Array) -> pa.Array:
    """A column as harmless text."""
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary).take(values.indices)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.cast(TEXT)
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
    if pa.types.is_decimal(values.type):
        return pa.array([None if value is None else f"{value:f}" for value in values.to_pylist()], TEXT)
    if values.type not in (pa.string(), TEXT):
        values = pa.array([None if value is None else text_of(value) for value in values.to_pylist()], TEXT)
    is_suspect = pc.and_not(
        pc.match_substring_regex(values, _SUSPECT), pc.match_substring_regex(values, _PLAIN_NEGATIVE)
    ).fill_null(False)
    mended = [_harmless(text) for text in values.filter(is_suspect).to_pylist()]
    return pc.replace_with_mask(values, is_suspect, pa.array(mended, values.type)) if mended else values


def _harmless(text: str) -> str:
    """The text in a form that a spreadsheet does not run as a formula, and that cannot steer a terminal."""
    if _FORMULA.match(text) and not is_number(text):
        text = f"'{text}"
    return _CONTROL.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> int:
    import pyarrow.parquet as pq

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
