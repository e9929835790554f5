"""Lengths of time as seconds. A time of day is the time since midnight."""

import re
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.parsing.cells import factorize
from autoimb.data.parsing.spelling import category_key, is_present, text_of
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

_SECONDS = {"weeks": 604_800, "days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_MINUTES = r":(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d{1,6})?)\d{0,3})?"
_AMOUNT = r"-?\d+(?:\.\d+)?"
_SPELLINGS = [
    # As pandas and Python print a duration, and as a time of day is written.
    re.compile(rf"(?=.)(?:(?P<days>-?\d+) days?,? ?\+?)?(?:(?P<hours>\d+){_MINUTES})?"),
    re.compile(rf"(?P<hours>0?\d|1[0-2])(?:{_MINUTES})?\s?(?P<half>[ap])\.?m\.?", re.IGNORECASE),
    # ISO 8601 without months and years, which have no fixed length.
    re.compile(
        rf"(?P<sign>-)?P(?=.)(?:(?P<weeks>{_AMOUNT})W)?(?:(?P<days>{_AMOUNT})D)?"
        rf"(?:T(?=.)(?:(?P<hours>{_AMOUNT})H)?(?:(?P<minutes>{_AMOUNT})M)?(?:(?P<seconds>{_AMOUNT})S)?)?"
    ),
]


def is_duration(cell: Any) -> bool:
    return _spelled(cell) is not None


def seconds_of(cell: Any) -> float:
    """NaN if the cell is missing. Raises ValueError for anything else, such as a number without a unit."""
    spelled = _spelled(cell)
    if spelled is None:
        if is_present(category_key(cell)):
            raise ValueError(cell)
        return np.nan
    amounts = {unit: float(spelled.get(unit) or 0) for unit in _SECONDS}
    if half := spelled.get("half"):
        amounts["hours"] = amounts["hours"] % 12 + (12 if half in "pP" else 0)
    seconds = round(sum(_SECONDS[unit] * amount for unit, amount in amounts.items()), 6)
    return -seconds if spelled.get("sign") else seconds


def to_seconds(values: pd.Series, name: str) -> Array:
    """`seconds_of` for a whole column."""
    if values.dtype.kind == "m":
        return np.asarray(values.astype("timedelta64[us]").to_numpy() / np.timedelta64(1, "s"))
    codes, distinct = factorize(values)
    seconds = np.full(len(distinct) + 1, np.nan)
    for code, cell in enumerate(distinct):
        try:
            seconds[code] = seconds_of(cell)
        except ValueError:
            raise InputError(
                f"Column {name!r} must hold durations such as '2 days 03:00:00' or 'PT90S', but row "
                f"{np.argmax(codes == code) + 1} holds {text_of(cell)[:40]!r}. A bare number has no unit: "
                "convert it with pandas.to_timedelta. Correct anything else, or leave it empty."
            ) from None
    return seconds[codes]


def _spelled(cell: Any) -> dict[str, str | None] | None:
    text = text_of(pd.Timedelta(cell) if isinstance(cell, np.timedelta64) else cell).strip()
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    return None if match is None else match.groupdict()
