"""Time zones: the offset that a date is written with, and a zone's offset at any moment. Both in seconds."""

import re
from bisect import bisect
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from autoimb.utils.arrays import Array, random_rows

#: The zone of a column whose offsets fit no one place. Each value then keeps its own clock.
EACH_ITS_OWN = "local"
#: A zone's changes are known from 1900 to 2100, and found between looks a week apart.
_FIRST, _LAST, _WEEK = -2_208_988_800, 4_102_444_800, 604_800
_SAMPLE_ROWS = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = r"(?i)(?:\d:\d\d|\dT\d\d)[\d:.,]*(?:\s?[ap]m)?\s?"
_ZONE = r"Z|UTC|GMT|(?:(?:UTC|GMT) ?)?[+-]\d\d(?::?\d\d){0,2}"
_ENDS_WITH_ZONE = re.compile(f"{_CLOCK}({_ZONE})$")


def written_offset(text: str) -> float:
    """NaN if the date has no zone."""
    match = _ENDS_WITH_ZONE.search(text)
    return _seconds(match[1]) if match else np.nan


def written_offsets(texts: pd.Series) -> Array:
    """`written_offset` for a whole column."""
    offsets = np.full(len(texts), np.nan)
    has_zone = texts.str.contains(f"{_CLOCK}(?:{_ZONE})$").to_numpy(bool)
    if has_zone.any():
        codes, zones = pd.factorize(
            texts[has_zone].str.replace(r"^.*([+-][\d:]+$)|^.*[^\d:]$", r"\1", regex=True)
        )
        offsets[has_zone] = np.array([_seconds(zone) for zone in zones])[codes]
    return offsets


def _seconds(zone: str) -> float:
    amounts = re.findall(r"\d\d", zone)
    seconds = sum(int(amount) * 60 ** (2 - place) for place, amount in enumerate(amounts))
    return float(-seconds if "-" in zone else seconds)


def find_zone(moments: Array, offsets: Array, name: str | None = None) -> str | None:
    """The zone that gives these moments their offsets, with `name` as the first guess. None if none has one.

    Text holds only offsets. One offset is a zone by itself, and several are looked up.
    """
    has_zone = ~np.isnan(offsets + moments) & (moments > _FIRST) & (moments < _LAST)
    if not has_zone.any():
        return None
    moments, offsets = moments[has_zone], offsets[has_zone]
    if name in _names():
        return name
    distinct, firsts = np.unique(offsets, return_index=True)
    if len(distinct) == 1:
        return _fixed_zone(int(distinct[0]))
    checked = np.append(firsts, np.arange(len(moments))[random_rows(len(moments), _SAMPLE_ROWS)])
    for zone in _names():
        if all(_offset_at(ZoneInfo(zone), moments[at]) == offsets[at] for at in checked):
            return zone
    return EACH_ITS_OWN


@cache
def _names() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name)


def _fixed_zone(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def _offset_at(zone: tzinfo, moment: float) -> float:
    offset = (_EPOCH + timedelta(seconds=moment)).astimezone(zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


@cache
def offset_changes(zone: str) -> tuple[Array, Array]:
    """The moments at which a zone's offset changes, and its offsets before the first and after each."""
    if "/" not in zone:
        return np.empty(0), np.array([_seconds(zone)])
    place = ZoneInfo(zone)
    changes, offsets = [], [_offset_at(place, _FIRST)]
    for week in range(_FIRST, _LAST, _WEEK):
        if _offset_at(place, week + _WEEK) != offsets[-1]:
            seconds = range(week, week + _WEEK + 1)
            changes.append(
                seconds[bisect(seconds, False, key=lambda at: _offset_at(place, at) != offsets[-1])]
            )
            offsets.append(_offset_at(place, week + _WEEK))
    return np.array(changes, dtype=np.float64), np.array(offsets)


def offsets_in(zone: str, moments: Array | float) -> Array:
    changes, offsets = offset_changes(zone)
    return np.asarray(offsets[changes.searchsorted(moments, side="right")])


def to_utc(zone: str, clock: Array) -> Array:
    """The moments at which the zone's clock shows these times."""
    changes, offsets = offset_changes(zone)
    return np.asarray(clock - offsets[(changes + offsets[1:]).searchsorted(clock, side="right")])
