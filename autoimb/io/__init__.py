"""Files to named columns, and back. What the columns hold is for `autoimb.data` to decide."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from autoimb.io.delimited import delimited_table
from autoimb.io.dialect import Dialect
from autoimb.io.source import opened
from autoimb.io.table import RawTable
from autoimb.io.writing import write_table

__all__ = ["Dialect", "RawTable", "open_table", "write_table"]


@contextmanager
def open_table(path: str | Path, dialect: Dialect, known: Collection[str] = ()) -> Iterator[RawTable]:
    """A CSV, Parquet or Excel file, or "-" for standard input. `known` names help to find the header."""
    with opened(path) as source:
        # These two readers are slow to import.
        if source.is_parquet():
            from autoimb.io.parquet import parquet_table

            yield parquet_table(source)
        elif source.is_workbook():
            from autoimb.io.excel import excel_table

            yield excel_table(source, dialect, known)
        else:
            yield delimited_table(source, dialect, known)
