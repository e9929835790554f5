"""Cells of one column as numbers, however they are typed."""

import datetime
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.parsing.notation import NO_VALUE, read_cell, read_number
from autoimb.data.parsing.numbers import BadNumber, require_numbers, to_floats
from autoimb.data.parsing.spelling import category_key
from autoimb.data.parsing.strings import TEXT, stripped
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

SECONDS_PER_DAY = 86_400
DATE_PARTS = ("time", "hour", "weekday")
#: 1 January 1970 was a Thursday, and Monday counts as 0.
_EPOCH_WEEKDAY = 3
#: As pandas and Python print a duration, and as a time of day is written.
_DURATION = re.compile(
    r"(?=.)(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d{1,6})?)\d{0,3})?)?"
)


def factorize(values: Any) -> tuple[Array, list[Any]]:
    """A code per cell, and the distinct cells. Missing cells have the code -1."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # Cells that are lists or dicts.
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
    return str(float(cell) if isinstance(cell, np.floating) else cell)


def number_of(cell: Any) -> float:
    """The cell as a number, NaN if it is missing. Raises ValueError if it is neither."""
    if isinstance(cell, float | int | np.floating):
        return float(cell)
    text = str(cell)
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
    return category_key(float(number.plain))


def is_duration(cell: Any) -> bool:
    """Whether the cell is a length of time, or a time of day, which is the time since midnight."""
    return _written_duration(cell) is not None


def seconds_of(cell: Any) -> float:
    """A duration in seconds. A plain number is seconds already."""
    if written := _written_duration(cell):
        parts = {unit: float(amount) for unit, amount in written.groupdict("0").items()}
        return datetime.timedelta(**parts).total_seconds()
    return number_of(cell)


def _written_duration(cell: Any) -> re.Match[str] | None:
    return _DURATION.fullmatch(str(pd.Timedelta(cell) if isinstance(cell, np.timedelta64) else cell).strip())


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


def to_seconds(values: pd.Series, name: str) -> Array:
    """`seconds_of` for a whole column."""
    if values.dtype.kind == "m":
        return np.asarray(values.astype("timedelta64[us]").to_numpy() / np.timedelta64(1, "s"))
    codes, distinct = factorize(values)
    seconds = np.full(len(distinct) + 1, np.nan)
    for code, cell in enumerate(distinct):
        try:
            seconds[code] = seconds_of(cell)
        except (ValueError, OverflowError):
            raise InputError(
                f"Column {name!r} must hold durations such as '2 days 03:00:00', but row "
                f"{np.argmax(codes == code) + 1} holds {str(cell)[:40]!r}. "
                "Correct that cell, or leave it empty."
            ) from None
    return seconds[codes]


def epoch_seconds(dates: pd.Series | Array) -> Array:
    """Zone-less dates as seconds since 1970."""
    return np.asarray((np.asarray(dates) - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def date_parts(seconds: Array) -> dict[str, Array]:
    """The numbers that a date offers a model, named by `DATE_PARTS`."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    hour = np.floor((seconds - days * SECONDS_PER_DAY) / 3600)
    weekday = days + _EPOCH_WEEKDAY - 7 * np.floor((days + _EPOCH_WEEKDAY) / 7)
    return {"time": seconds, "hour": hour, "weekday": weekday}
