"""Events: rows of a log as float64, with just the fields that history columns are computed from."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.columns import Column
from autoimb.data.names import column_names, match_names
from autoimb.data.parsing.cells import factorize, number_key, number_of, to_numbers
from autoimb.data.parsing.dates import moment_of, read_moments
from autoimb.data.parsing.spelling import category_key, is_present
from autoimb.data.parsing.zones import to_utc
from autoimb.errors import InputError, listing, unknown
from autoimb.utils.arrays import Array

#: The first two fields. A label is 1 for a rare class, 0 for the usual one, and NaN if it is not known.
TIME, LABEL = 0, 1
#: A whole number below this is its own id. Any other id is a hash, which ends in .5.
_MAX_WHOLE_ID = 10**15


@dataclass(frozen=True)
class EventFields:
    """The time and the label, then the numbers, then the ids."""

    #: Of the kind "date", which is read as seconds in UTC, or "number".
    time: Column
    #: The labels' column, if they had one, and each label's field by its `category_key`.
    target: str | None
    labels: Mapping[str, float]
    numbers: tuple[Column, ...]
    #: The entities, and the categories whose levels may be new for one.
    ids: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return EventFields, tuple(getattr(self, each.name) for each in fields(self))  # Without its caches.

    @cached_property
    def positions(self) -> dict[str, int]:
        """Of the numbers and the ids, by name."""
        names = [*(column.name for column in self.numbers), *self.ids]
        return {name: at for at, name in enumerate(names, LABEL + 1)}

    @property
    def width(self) -> int:
        return LABEL + 1 + len(self.positions)

    def has_labels(self, rows: pd.DataFrame) -> bool:
        return self._find(tuple(rows.columns))[LABEL] is not None

    def read(self, rows: pd.DataFrame, y: pd.Series | None = None, with_labels: bool = True) -> Array:
        """Shape (rows, fields). The labels are `y`, or else those in the rows."""
        if not len(rows):
            return np.empty((0, self.width))
        time, label, *others = (
            None if at is None else rows.iloc[:, at] for at in self._find(tuple(rows.columns))
        )
        label = label if y is None else y
        events = np.empty((len(rows), self.width))
        events[:, TIME] = self._times(time)
        events[:, LABEL] = _by_cell(label, self._label_of) if with_labels and label is not None else np.nan
        for at, (column, cells) in enumerate(zip(self.numbers, others, strict=False), LABEL + 1):
            events[:, at] = column.inputs(cells)[0]
        for name, cells in zip(self.ids, others[len(self.numbers) :], strict=True):
            events[:, self.positions[name]] = ids_of(cells)
        return events

    def read_one(self, row: Mapping[Any, Any], with_labels: bool) -> Array | None:
        """The same for one row, without pandas' fixed costs. None if it takes `read` to settle or refuse."""
        values = list(row.values())
        time, label, *others = (None if at is None else values[at] for at in self._find(tuple(row)))
        n_numbers = len(self.numbers)
        with suppress(ValueError, OverflowError):
            if np.isfinite(moment := self._time_of(time)):
                known = self._label_of(label) if with_labels else np.nan
                return np.array(
                    [[moment, known, *map(number_of, others[:n_numbers]), *map(_id_of, others[n_numbers:])]]
                )
        return None

    @cached_property
    def _find(self) -> Callable[[tuple[object, ...]], list[int | None]]:
        """Where each field is among some columns. Only the label may be absent."""

        @lru_cache(maxsize=32)
        def find(labels: tuple[object, ...]) -> list[int | None]:
            needed, names = [self.time.name, *self.positions], column_names(labels)
            found = match_names([*needed, self.target] if self.target else needed, names)
            if absent := [name for name, at in zip(needed, found, strict=False) if at is None]:
                raise InputError(
                    f"The rows lack {listing(absent)}, which history is computed from. Add each as a column. "
                    f"The rows have {listing(names)}."
                )
            return [found[0], found[-1] if self.target else None, *found[1 : len(needed)]]

        return find

    def _time_of(self, cell: Any) -> float:
        time = self.time
        if time.kind != "date":
            return number_of(cell)
        moment, offset = moment_of(cell, time.date_format, time.first_year)
        return (
            float(to_utc(time.one_zone, np.array(moment))) if time.one_zone and offset != offset else moment
        )

    def _times(self, cells: pd.Series) -> Array:
        time = self.time
        if time.kind != "date":
            moments = to_numbers(cells, time.name)
        else:
            moments, offsets = read_moments(cells, time.name, time.date_format, time.first_year)
            if time.one_zone:  # A time without a zone is on training's clock.
                moments = np.where(np.isnan(offsets), to_utc(time.one_zone, moments), moments)
        if not (is_known := np.isfinite(moments)).all():
            raise InputError(
                f"{time.name!r} is missing in row {is_known.argmin() + 1:,}, so the row has no place in "
                "history. Give every row a time."
            )
        return moments

    def _label_of(self, cell: Any) -> float:
        key = category_key(cell)
        if key not in self.labels and is_present(key):
            raise unknown("class", cell, self.labels)
        return self.labels.get(key, np.nan)


def ids_of(cells: pd.Series) -> Array:
    """Equal ids get equal numbers however they are typed, with no table of the ids seen."""
    if cells.dtype.kind in "iu" and max(-int(cells.fillna(0).min()), cells.fillna(0).max()) < _MAX_WHOLE_ID:
        return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))
    return _by_cell(cells, _id_of)


def _id_of(cell: Any) -> float:
    if type(cell) is int and abs(cell) < _MAX_WHOLE_ID:
        return float(cell)
    key = category_key(cell)
    if (
        key.removeprefix("-").isdecimal()
        and len(whole := number_key(key)) < 17
        and abs(int(whole)) < _MAX_WHOLE_ID
    ):
        return float(whole)
    digest = blake2b(key.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) % 2**52 + 0.5 if key else np.nan


def _by_cell(cells: pd.Series, read: Callable[[Any], float]) -> Array:
    codes, distinct = factorize(cells)
    return np.array([*map(read, distinct), np.nan])[codes]


def keys_of(events: Array, positions: Sequence[int]) -> Array:
    """What each event's track is known by: one id, or two as a complex number. NaN if either is missing."""
    first, *second = (events[:, at] for at in positions)
    return first + 1j * second[0] if second else first
