"""Cells of one column as numbers, however they are typed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.parsing.notation import NO_VALUE, read_cell, read_number
from autoimb.data.parsing.numbers import BadNumber, require_numbers, to_floats
from autoimb.data.parsing.spelling import category_key, text_of
from autoimb.data.parsing.strings import TEXT, stripped
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

#: A column with remarks keeps its values if it has this many distinct ones. With fewer, or with more remarks
#: that recur than the second, a category loses less.
MIN_VALUES, MAX_RECURRING_REMARKS = 10, 10


def factorize(values: Any) -> tuple[Array, list[Any]]:
    """A code per cell, and the distinct cells. Missing cells have the code -1."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError, NotImplementedError:  # Cells that are lists or dicts.
        codes, distinct = pd.factorize(np.array([category_key(cell) for cell in values], dtype=object))
    return codes, distinct.tolist()


def as_text(values: pd.Series) -> pa.Array:
    """The cells as a CSV file would hold them: stripped text, and null where they are missing."""
    if pd.api.types.infer_dtype(values) == "string":
        with suppress(UnicodeError, pa.ArrowException):  # Lone surrogates, or NaT among the strings.
            cells = pa.array(values, from_pandas=True).cast(TEXT)
            return stripped(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    codes, distinct = factorize(values)
    texts = pa.array([_text_of(cell).encode(errors="replace") for cell in distinct], TEXT)
    return stripped(texts).take(pa.array(codes, mask=codes < 0))


def _text_of(cell: Any) -> str:
    # A float32 prints too few digits to be read back as the same float64.
    return text_of(float(cell) if isinstance(cell, np.floating) else cell)


def number_of(cell: Any) -> float:
    """The cell as a number, NaN if it is missing. Raises ValueError if it is neither."""
    if isinstance(cell, float | int | np.floating):
        return float(cell)
    text = text_of(cell)
    # A shortcut. Python also reads 1_000 and the digits of other scripts, which `read_cell` does not.
    if text.isascii() and "_" not in text:
        with suppress(ValueError):
            return float(text)
    number = NO_VALUE if cell is None else read_cell(text.strip(), ".")
    if number is None:
        raise ValueError(cell)
    return float(number.plain)


def number_key(key: str) -> str:
    """One spelling for the keys that are the same number, such as 01234 and 1234, or 1.50 and 1.5."""
    if key.isdecimal():
        return key.lstrip("0") or "0"
    number = read_number(key, ".") or read_number(key, ",")
    if number is None or number.unit:
        return key
    value = float(number.plain)
    # Python shows the float32 1.1 as 1.100000023841858.
    is_float32 = not value.is_integer() and abs(value) < 2**24 and float(np.float32(value)) == value
    return category_key(float(str(np.float32(value))) if is_float32 else value)


def are_numbers(cells: Sequence[Any]) -> Array:
    """Whether `number_of` reads each cell."""
    is_number = np.ones(len(cells), dtype=bool)
    for at, cell in enumerate(cells):
        try:
            number_of(cell)
        except ValueError, OverflowError:
            is_number[at] = False
    return is_number


def is_mostly(is_value: Array, counts: Array) -> bool:
    """Whether distinct cells, which fill so many rows each, are values with remarks among them."""
    share = max(is_value.mean(), np.average(is_value, weights=counts))
    n_recurring = np.count_nonzero(counts[~is_value] > 2)
    return bool(share > 0.5 and is_value.sum() >= MIN_VALUES and n_recurring <= MAX_RECURRING_REMARKS)


def to_numbers(values: pd.Series, name: str) -> Array:
    """`number_of` for a whole column."""
    if values.dtype == object:
        values = values.infer_objects()
    if values.dtype.kind in "biuf":
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    cells = as_text(values)
    try:
        return np.array(to_floats(require_numbers(cells, name)))
    except BadNumber as error:
        row = cells.index(error.text).as_py() + 1
        raise InputError(
            f"Column {name!r} must hold numbers, but row {row} holds {error.text[:40]!r}, {error.problem}."
        ) from None
