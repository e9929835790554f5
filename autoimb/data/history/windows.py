"""Compute history columns, in time linear in the rows whatever the windows' lengths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.history.events import TIME, keys_of
from autoimb.data.history.plan import HistoryPlan, Key, Step
from autoimb.data.history.statistics import STATISTICS, Window
from autoimb.utils.arrays import Array
from autoimb.utils.compiled import compiled

_N_FIGURES = len(Window._fields)
_ONLY_TRACK = np.zeros(1, dtype=np.int64)


@dataclass(frozen=True)
class Tracks:
    """Events by key, and for each key by time. Those without a key are in no track."""

    keys: pd.Index
    #: Where each track starts, followed by an empty one for unseen keys, and where that ends.
    starts: Array
    events: Array

    @classmethod
    def of(cls, events: Array, key: Key) -> Tracks:
        codes, keys = pd.factorize(keys_of(events, key))
        starts = np.cumsum(np.bincount(codes + 1, minlength=len(keys) + 2))
        return cls(pd.Index(keys), starts, events.take(_by_code_and_time(codes, events[:, TIME]), axis=0))

    def track(self, key: float | complex) -> Array:
        try:
            code = self.keys.get_loc(key)
        except KeyError:
            return self.events[:0]
        return self.events[self.starts[code] : self.starts[code + 1]]


def _by_code_and_time(codes: Array, times: Array) -> Array:
    """The order that sorts by both. Sorting packed integers is several times as quick as `lexsort`."""
    by_time = np.argsort(times, kind="stable")
    packed = np.sort((codes[by_time].astype(np.int64) << 32) | np.arange(len(codes)))
    return np.asarray(by_time[packed & (2**32 - 1)])


def fill_rows(plan: HistoryPlan, key: Key, past: Array, rows: Array, out: Array) -> None:
    """Write the columns that read this key's tracks into `out`, which has the shape (columns, rows)."""
    tracks, keys = Tracks.of(past, key), keys_of(rows, key)
    codes = tracks.keys.get_indexer(keys) % (len(tracks.keys) + 1)
    order = _by_code_and_time(codes, rows[:, TIME])
    columns = _columns(
        plan, plan.steps[key], tracks.events, tracks.starts, rows.take(order, axis=0), codes[order]
    )
    for position, values in columns:
        out[position, order] = values
    out[np.ix_(np.array([step.position for step in plan.steps[key]]), np.isnan(keys))] = np.nan


def fill_row(plan: HistoryPlan, key: Key, track: Array, row: Array, out: list[float]) -> None:
    """The same for one row, given its own track."""
    for position, values in _columns(
        plan, plan.steps[key], track, np.array([0, len(track)]), row, _ONLY_TRACK
    ):
        out[position] = values.item()


def _columns(
    plan: HistoryPlan, steps: Sequence[Step], events: Array, starts: Array, rows: Array, codes: Array
) -> Iterator[tuple[int, Array]]:
    """Each step's position and values. A field's windows are shared by its columns, and then dropped."""
    windows: dict[float, Window] = {}

    def window(step: Step, width: float) -> Window:
        if width not in windows:
            figures = np.empty((_N_FIGURES, len(rows)))
            _summarise(events, starts, rows, codes, step.field, step.lag, width, plan.time_unit, figures)
            windows[width] = Window(*figures)
        return windows[width]

    field = None
    for step in steps:
        if step.field != field:
            field = step.field
            windows.clear()
        column = step.column
        own = rows[:, field] if column.recent is None else window(step, column.recent).mean
        yield step.position, STATISTICS[column.statistic].formula(window(step, column.width), own)


@compiled("void(f8[:, ::1], i8[::1], f8[:, ::1], i8[::1], i8, f8, f8, f8, f8[:, ::1])")
def _summarise(
    events: Array,
    starts: Array,
    rows: Array,
    codes: Array,
    field: int,
    lag: float,
    width: float,
    time_unit: float,
    figures: Array,
) -> None:
    """A `Window` for each of the rows, which are sorted by their track's code and then by time.

    A row at time t sees the events from t - lag - width to t - lag, and never one at t itself.

    Sums slide by the two-stacks method (Tangwongsan et al. 2017), which subtracts nothing, so a huge value
    leaves no rounding behind it. The front holds running sums back from an anchor, and the back sums the
    events since. Both sum distances from the anchor's value, which keeps the spread exact far from zero.
    """
    front = np.empty((len(events), 3))
    low = high = end = anchor = newest = 0
    origin = n_back = sum_back = squares_back = n_latest = sum_latest = latest_time = 0.0
    for row in range(len(rows)):
        if row == 0 or codes[row] != codes[row - 1]:
            low = high = starts[codes[row]]
            end, anchor, newest, latest_time = starts[codes[row] + 1], -1, -1, np.nan
        now = rows[row, TIME]
        while low < end and events[low, TIME] < now - lag - width:
            low += 1
        high = max(high, low)
        while high < end and events[high, TIME] <= now - lag and events[high, TIME] < now:
            value = events[high, field]
            if np.isfinite(value):
                n_back, sum_back, squares_back = (
                    n_back + 1,
                    sum_back + (value - origin),
                    squares_back + (value - origin) ** 2,
                )
                if events[high, TIME] != latest_time:
                    n_latest, sum_latest, latest_time = 0.0, 0.0, events[high, TIME]
                n_latest, sum_latest, newest = n_latest + 1, sum_latest + value, high
            high += 1

        if newest < low:
            figures[0, row] = figures[4, row] = 0.0
            figures[1, row] = figures[2, row] = figures[3, row] = np.nan
            figures[5, row] = width / time_unit
            continue
        if anchor < low:
            anchor, origin = newest, events[newest, field]
            n = total = squares = n_back = sum_back = squares_back = 0.0
            for back in range(anchor - low + 1):
                distance = events[anchor - back, field] - origin
                if np.isfinite(events[anchor - back, field]):
                    n, total, squares = n + 1, total + distance, squares + distance**2
                front[back, 0], front[back, 1], front[back, 2] = n, total, squares

        n = front[anchor - low, 0] + n_back
        mean = (front[anchor - low, 1] + sum_back) / n
        variance = (front[anchor - low, 2] + squares_back) / n - mean**2
        figures[0, row] = n
        figures[1, row] = origin + mean
        figures[2, row] = np.sqrt(max(variance, 0.0) * n / (n - 1)) if n > 1 else np.nan
        figures[3, row] = sum_latest / n_latest
        figures[4, row] = (now - events[low, TIME]) / time_unit
        figures[5, row] = (now - latest_time) / time_unit
