"""Giving each column of a grid its type: the one that the caller names, or the one that it looks like."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.dates import parse_dates
from autoimb.data.frames import match_names
from autoimb.data.notation import find_decimal, is_code, is_number, present
from autoimb.data.spelling import TRUTH
from autoimb.errors import AutoImbWarning, InputError
from autoimb.files import numeric
from autoimb.files.cells import TEXT, may_hold, stripped
from autoimb.files.dialect import Dialect
from autoimb.files.grid import Grid

_STRING = pd.StringDtype("pyarrow", na_value=np.nan)
#: A column of text with this share of numbers among its first cells was probably meant to be numbers.
_MOSTLY = 0.9
_SAMPLE_CELLS = 200


def match_kinds(names: list[str], kinds: Mapping[str, str]) -> dict[str, str]:
    """The kinds under the file's own spelling of the names."""
    found = zip(match_names(kinds, names), kinds.values(), strict=True)
    return {names[position]: kind for position, kind in found if position is not None}


@dataclass(frozen=True)
class Columns:
    """The rules by which one grid's cells become values."""

    grid: Grid
    kinds: Mapping[str, str]
    decimal: str | None
    date_format: str | None
    #: Whether a column without a kind may be taken for numbers, or must stay as written.
    infer: bool

    @classmethod
    def of(cls, grid: Grid, dialect: Dialect, kinds: Mapping[str, str], infer: bool) -> "Columns":
        kinds = match_kinds(grid.names, kinds)
        samples = zip(grid.names, zip(*grid.sample, strict=True), strict=False)
        evidence = (cells for name, cells in samples if kinds.get(name, "number") == "number")
        decimal = dialect.decimal or find_decimal(evidence, grid.usual_decimal)
        return cls(grid, kinds, decimal, dialect.date_format, infer)

    def convert(self, start: int, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """The values of the batch whose first row is at position `start`."""
        pairs = zip(self.grid.names, batch.columns, strict=True)
        return {name: self._values(name, cells, start) for name, cells in pairs}

    def to_series(self, name: str, values: pa.Array | pa.ChunkedArray) -> pd.Series:
        series = _to_series(values)
        if self.date_format and self.kinds.get(name) == "date":
            return parse_dates(series, name, self.date_format)
        return series

    def warn_of_stray(self, name: str, cells: pa.ChunkedArray) -> None:
        """Say so if a few cells keep a column of numbers as text."""
        if name in self.kinds or self.grid.typed:
            return
        sample = present(cells[:_SAMPLE_CELLS].to_pylist())
        if not sample or any(map(is_code, sample)) or sum(map(is_number, sample)) < _MOSTLY * len(sample):
            return
        if stray := numeric.first_stray(cells, self.decimal):
            remedy = "give the mark with --decimal" if is_number(stray) else "correct or empty that cell"
            message = f"{self._cite(name, stray, cells, 0)}, so it is read as text. For numbers, {remedy}."
            warnings.warn(message, AutoImbWarning, stacklevel=2)

    def _values(self, name: str, cells: pa.Array, start: int) -> pa.Array:
        kind = self.kinds.get(name)
        try:
            if kind == "number":
                return self._numbers(name, cells, start)
            if kind or not self.infer:
                # As text, whole numbers are spelled alike whether or not their batch has a missing one.
                return cells.cast(TEXT) if pa.types.is_integer(cells.type) else cells
            if self.grid.typed:
                return cells
            return numeric.numbers_if_any(cells, self.decimal)
        except numeric.AmbiguousNumber as error:
            raise InputError(
                f"{self._cite(name, error.text, cells, start)}, whose mark may stand for decimals or for "
                "thousands. Give the decimal mark with --decimal '.' or --decimal ','."
            ) from None

    def _numbers(self, name: str, cells: pa.Array, start: int) -> pa.Array:
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
        cells = stripped(cells.cast(TEXT))
        try:
            return numeric.to_numbers(_truth_as_digits(cells), self.decimal)
        except numeric.OtherUnit as error:
            text, problem = error.text, "in another unit than the cells above. Use one unit throughout"
        except numeric.NoNumber as error:
            text, problem = error.text, "which is not a number. Correct or empty that cell"
            if is_number(text):
                problem = "whose decimal mark is not that of the other numbers. Correct it, or give --decimal"
        raise InputError(f"{self._cite(name, text, cells, start)}, {problem}.")

    def _cite(self, name: str, text: str, cells: pa.Array | pa.ChunkedArray, start: int) -> str:
        place = self.grid.place(start + pc.index(cells, pa.scalar(text, TEXT)).as_py())
        return f"Column {name!r} holds {text!r} in {place}"


def _truth_as_digits(cells: pa.Array) -> pa.Array:
    if may_hold(cells, "tTfF"):
        lower = pc.ascii_lower(cells)
        for word, digit in TRUTH.items():
            cells = pc.if_else(pc.equal(lower, word), digit, cells)
    return cells


def _to_series(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    if values.type == TEXT:
        return pd.Series(pd.array(values, _STRING), copy=False)
    return values.to_pandas(date_as_object=False)
