"""The history columns that a log offers, for the folds to choose from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from autoimb.data.arguments import FitArguments
from autoimb.data.columns import Column
from autoimb.data.history.events import TIME, EventFields, ids_of
from autoimb.data.history.plan import HistoryColumn, HistoryPlan
from autoimb.data.history.statistics import STATISTICS
from autoimb.data.history.windows import Tracks, fill_rows
from autoimb.data.parsing.calendar import SECONDS_PER_DAY
from autoimb.data.parsing.spelling import category_key
from autoimb.data.table import ReadOptions, Table
from autoimb.errors import InputError
from autoimb.utils.arrays import Array, divide, random_rows

#: The longest window is at most so many times the log's span, and an entity's usual pause. A statistic that
#: needs a full window gets only those up to the third share of the span, so that most rows have one.
MAX_SPANS, MAX_PAUSES, MAX_FULL_SHARE = 1.6, 500, 0.4
#: The shortest window spans this many of the shorter pauses, and at most this share of the log.
MIN_PAUSES, MAX_SHORTEST_SHARE = 2.0, 0.05
N_WINDOWS = 4
#: The numbers and categories that are followed for an entity: one for each so many seconds of budget and
#: rows of the log, and at most this many over all the entities.
SECONDS_PER_ROW, MAX_NUMBERS, MAX_CATEGORIES = 1e-6, 24, 8
#: Rows enough to find the pace.
PACE_ROWS = 200_000
_UNITS = {"day": SECONDS_PER_DAY, "hour": 3_600, "minute": 60, "second": 1}
_ROUND_AMOUNTS = {
    "second": (1, 5, 15),
    "minute": (1, 5, 15),
    "hour": (1, 3, 6, 12),
    "day": (1, 3, 7, 14, 30, 90, 180, 365, 730),
}


def with_candidates(
    table: Table,
    arguments: FitArguments,
    options: ReadOptions,
    read_log: Callable[[EventFields], Array],
    pinned: HistoryPlan | None,
) -> Table:
    """The table with every candidate, or the pinned plan's columns. They come from the whole log."""
    rows = arguments.take(table.positions).set_axis(arguments.names, axis=1)
    fields = pinned.fields if pinned else _fields(table, rows, arguments, options)
    log, events = read_log(fields), fields.read(rows, with_labels=False)
    times = np.sort(log[:, TIME])
    start, end = np.quantile(times, [0.001, 0.999], method="nearest")  # Stray dates have no say.
    if pinned is None:
        plan = _plan(table, fields, log, times[(times >= start) & (times <= end)], options.has_gap)
    elif pinned.uses_labels and not options.has_gap:
        raise InputError("The model learns from past labels, so it needs a gap. Pass how long they take.")
    else:
        plan = replace(pinned, gap=table.gap)

    values = np.empty((len(plan.columns), len(events)))
    with np.errstate(all="ignore"):
        for key in plan.steps:
            fill_rows(plan, key, log, events, values)
    for column, own in zip(plan.columns, values, strict=True):
        if STATISTICS[column.statistic].needs_full_window:
            own[events[:, TIME] < start + column.width] = np.nan
    return replace(table.with_history(plan, values.T), warm_up_end=float(start + table.gap))


def _plan(table: Table, fields: EventFields, log: Array, times: Array, uses_labels: bool) -> HistoryPlan:
    span = times[-1] - times[0]
    columns = tuple(
        column
        for entity in table.entities
        for column in _candidates(
            fields, entity, _widths(log, fields, entity, span), MAX_FULL_SHARE * span, uses_labels
        )
        if column.name not in table.schema.given
    )
    stale_after = max(2 * np.diff(times).max(), min(span, max(column.width for column in columns)) / 8)
    return HistoryPlan(fields, table.entities, columns, table.gap, float(stale_after))


def _fields(table: Table, rows: pd.DataFrame, arguments: FitArguments, options: ReadOptions) -> EventFields:
    schema, name = table.schema, str(arguments.time_column)
    time = Column(name, "number")
    if arguments.has_dates:
        time = next((each for each in schema.by_kind["date"] if each.name == name), None) or Column(
            name, "date", date_format=options.date_format
        )
    n_affordable = max(1, int(options.seconds / (SECONDS_PER_ROW * sum(table.counts) * len(table.entities))))
    n_numbers, n_categories = (
        min(n_affordable, max(1, most // len(table.entities))) for most in (MAX_NUMBERS, MAX_CATEGORIES)
    )
    plain = [
        (at, column)
        for at, column in enumerate(schema.groups["plain"])
        if column.name not in (name, *table.entities, *table.monotone)
    ]
    entities = [ids_of(rows[entity]) for entity in table.entities]
    if len(plain) > n_numbers:
        plain.sort(
            key=lambda pair: -max(_persistence(table.values.numbers[:, pair[0]], ids) for ids in entities)
        )
    categories = sorted(schema.by_kind["category"], key=lambda column: -len(column.levels))[:n_categories]
    is_rare = np.arange(len(table.labels)) != np.argmax(table.counts)
    if len(table.labels) == 2:
        is_rare = np.arange(2) == table.labels.rare
    return EventFields(
        time,
        arguments.target,
        {category_key(label): float(rare) for label, rare in zip(table.labels.classes, is_rare, strict=True)},
        tuple(column for _, column in plain[:n_numbers]),
        tuple(dict.fromkeys([*table.entities, *(column.name for column in categories)])),
    )


def _persistence(column: Array, ids: Array) -> float:
    """How far a number's rank follows that of the entity's row before. It takes no labels."""
    ranks = pd.Series(column[:PACE_ROWS]).rank(pct=True).fillna(0.5) - 0.5
    before = ranks.groupby(ids[:PACE_ROWS]).shift().fillna(0)
    return float(divide(ranks @ before, ranks @ ranks))


def _widths(log: Array, fields: EventFields, entity: str, span: float) -> list[float]:
    """Round lengths, from a few of an entity's shorter pauses to the whole log."""
    ids = log[:, fields.positions[entity]]
    if len(log) > PACE_ROWS:  # Some entities, each with all its rows.
        log = log[
            pd.factorize(ids)[0]
            % min(len(log) // PACE_ROWS, len(pd.unique(ids[random_rows(len(ids), 1000)])))
            == 0
        ]
    events = Tracks.of(log, (fields.positions[entity],)).events
    pauses = np.diff(events[:, TIME])[np.diff(events[:, fields.positions[entity]]) == 0]
    if not (pauses > 0).any() or not span:
        raise InputError(
            f"No value of {entity!r} occurs at two different times, so it has no history. Name columns in "
            "entities that recur, such as a customer's id."
        )
    short, usual = np.quantile(pauses[pauses > 0], [0.25, 0.5])
    longest = min(MAX_SPANS * span, MAX_PAUSES * usual)
    ladder = _round_lengths(longest, fields.time.kind == "date")
    shortest = min(MIN_PAUSES * short, MAX_SHORTEST_SHARE * span)
    wanted = np.geomspace(shortest, ladder[-1], N_WINDOWS)
    return list(np.unique(ladder[np.abs(np.log(ladder / wanted[:, None])).argmin(axis=1)]).tolist())


def _round_lengths(longest: float, are_seconds: bool) -> Array:
    if are_seconds and longest >= 1:
        lengths = np.array(
            [amount * _UNITS[unit] for unit, amounts in _ROUND_AMOUNTS.items() for amount in amounts], float
        )
    else:
        lengths = np.outer(10.0 ** (np.floor(np.log10(longest)) + np.arange(-6, 1)), [1, 2, 5]).ravel()
    return np.asarray(lengths[lengths <= longest])


def _in_words(width: float, are_seconds: bool) -> str:
    if not are_seconds:
        return f"{width:.12g}-unit"
    unit = next((unit for unit, seconds in _UNITS.items() if width >= seconds), "second")
    return f"{width / _UNITS[unit]:g}-{unit}"


def _candidates(
    fields: EventFields, entity: str, all_widths: Sequence[float], longest_full: float, uses_labels: bool
) -> Iterator[HistoryColumn]:
    are_seconds = fields.time.kind == "date"
    sources: dict[str, Sequence[str | None]] = {
        "rows": [None],
        "number": [column.name for column in fields.numbers],
        "label": [None] if uses_labels else [],
        "level": [name for name in fields.ids if name != entity],
    }
    for name, statistic in STATISTICS.items():
        widths = [each for each in all_widths if each <= longest_full or not statistic.needs_full_window]
        windows: list[tuple[float, float | None]] = [
            (width, None) for width in (widths if statistic.has_windows else widths[-1:])
        ]
        if "{recent}" in statistic.name:
            windows = [(widths[-1], recent) for recent in widths[:-1]]
        for source in sources[statistic.reads]:
            for width, recent in windows:
                words = statistic.name.format(
                    entity=entity,
                    source=source,
                    window=_in_words(width, are_seconds),
                    recent=recent and _in_words(recent, are_seconds),
                    unit="days" if are_seconds else "time",
                )
                yield HistoryColumn(words, name, entity, width, source, recent)
