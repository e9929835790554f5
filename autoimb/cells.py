"""Cells of one column as numbers, however they are typed."""

from typing import Any

import numpy as np
import pandas as pd

from autoimb.arrays import Array
from autoimb.errors import InputError
from autoimb.spelling import MAYBE_MISSING, TRUTH, category_key

SECONDS_PER_DAY = 86_400
DATE_PARTS = ("time", "hour", "weekday")
#: 1 January 1970 was a Thursday, and Monday counts as 0.
_EPOCH_WEEKDAY = 3


def factorize(values: Any) -> tuple[Array, list[Any]]:
    """A code per cell, and the distinct cells. Missing cells have the code -1."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # Cells that are lists or dicts.
        codes, distinct = pd.factorize(np.array([str(cell) for cell in values], dtype=object))
    return codes, distinct.tolist()


def number_of(cell: Any) -> float:
    """The cell as a number, NaN if it is missing. Raises ValueError if it is neither."""
    if isinstance(cell, int | float):
        return float(cell)
    key = category_key(cell)
    if not key or key in MAYBE_MISSING:
        return np.nan
    return TRUTH[key] if key in TRUTH else float(key)


def to_numbers(values: pd.Series, name: str) -> Array:
    if values.dtype.kind in "biuf":
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, distinct = factorize(values)
    numbers = np.full(len(distinct) + 1, np.nan)
    for code, cell in enumerate(distinct):
        try:
            numbers[code] = number_of(cell)
        except ValueError:
            raise InputError(
                f"Column {name!r} must hold numbers, but row {np.argmax(codes == code) + 1} holds "
                f"{str(cell)[:40]!r}. Correct that cell, or leave it empty."
            ) from None
    return numbers[codes]


def to_seconds(values: pd.Series, name: str) -> Array:
    """Durations in seconds. Plain numbers are seconds already."""
    if values.dtype.kind in "biuf":
        return to_numbers(values, name)
    if values.dtype.kind != "m":
        values = values.astype(object).map(lambda cell: cell if category_key(cell) else None)
    try:
        return np.asarray(pd.to_timedelta(values).astype("timedelta64[us]") / pd.Timedelta(seconds=1), float)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Column {name!r} must hold durations, such as '2 days 03:00:00': {error}."
        ) from error


def epoch_seconds(dates: pd.Series) -> Array:
    """Zone-less dates as seconds since 1970."""
    return np.asarray((dates.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def date_parts(seconds: Array) -> dict[str, Array]:
    """The numbers that a date offers a model, named by `DATE_PARTS`."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    hour = np.floor((seconds - days * SECONDS_PER_DAY) / 3600)
    weekday = days + _EPOCH_WEEKDAY - 7 * np.floor((days + _EPOCH_WEEKDAY) / 7)
    return {"time": seconds, "hour": hour, "weekday": weekday}
