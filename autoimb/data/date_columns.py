"""What the training rows settle about a column of dates: its zone, its century, and the features it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from autoimb.data.columns import Column
from autoimb.data.parsing.calendar import CYCLES
from autoimb.data.parsing.dates import FIRST_YEAR, read_moments
from autoimb.data.parsing.zones import find_zone
from autoimb.utils.arrays import Array

#: The month and the day of the month need this many cycles. In fewer, they would only stand in for the time.
MIN_CYCLES = 1.5
#: A date's distance is taken from this many of the next earlier dates, and from the timestamps.
MAX_DISTANCES = 4
#: Years outside these stand for "unknown" or "never". Two-digit years are put where their median is before
#: the third.
EARLIEST_YEAR, LATEST_YEAR, MEDIAN_YEAR_BEFORE = 1901, 2199, 2040


def settle_date(column: Column, cells: pd.Series, is_timestamps: bool) -> Column:
    """`cells` holds dates and missing values alone."""
    moments, offsets = read_moments(cells, column.name, column.date_format)
    has_short_years = "%y" in (column.date_format or "")
    first_year = _first_year(moments[~np.isnan(moments)], has_short_years)
    if has_short_years:
        moments, offsets = read_moments(cells, column.name, column.date_format, first_year)
    start, end = np.nanquantile(moments, [0.01, 0.99])
    # New rows will lie beyond all of the timestamps, so their position in time can teach nothing.
    parts = ["hour", "weekday"] if is_timestamps else ["time", "hour", "weekday"]
    parts += [part for part in ("day of month", "month") if end - start >= MIN_CYCLES * CYCLES[part]]
    zone = find_zone(moments, offsets, _zone_name(cells))
    return replace(column, parts=tuple(parts), zone=zone, first_year=first_year)


def _zone_name(cells: pd.Series) -> str:
    return str(getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None))


def _first_year(moments: Array, has_short_years: bool) -> int:
    """The start of the hundred years that have training's years in their middle."""
    years = 1970 + moments.astype("datetime64[s]").astype("datetime64[Y]").astype(int)
    if has_short_years:
        # The years run on from the far side of the longest stretch that has none.
        seen = np.unique(years % 100)
        earliest = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
        years = earliest + (years - earliest) % 100
        years += (MEDIAN_YEAR_BEFORE - 1 - int(np.median(years))) // 100 * 100
    years = years[(years >= EARLIEST_YEAR) & (years <= LATEST_YEAR)]
    return int(years.min() + years.max() - 99 + 1) // 2 if len(years) else FIRST_YEAR


def with_distances(
    columns: Sequence[Column], medians: Mapping[str, float], timestamps: str | None
) -> list[Column]:
    """The columns, with each date's distance from the earlier ones. The timestamps count as the latest."""
    dates = sorted(medians, key=lambda name: (name == timestamps, medians[name], name))
    since = {
        name: tuple(dates[0 if name == timestamps else max(0, at - MAX_DISTANCES) : at])
        for at, name in enumerate(dates)
    }
    return [
        replace(column, since=since[column.name]) if column.name in since else column for column in columns
    ]
