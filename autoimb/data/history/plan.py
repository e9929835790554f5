"""A model's history columns, as plain data. It holds no row and no id."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from autoimb.data.history.events import LABEL, TIME, EventFields
from autoimb.data.history.statistics import STATISTICS
from autoimb.data.parsing.calendar import SECONDS_PER_DAY

#: The positions of the one or two ids that a track's events share.
Key = tuple[int, ...]


@dataclass(frozen=True)
class HistoryColumn:
    name: str
    #: Its entry in `STATISTICS`.
    statistic: str
    entity: str
    #: The window's length, in seconds or in the timestamps' own numbers.
    width: float
    #: The number or the category that it is about, if any.
    source: str | None = None
    #: The length of a shorter window whose mean takes the place of the row's own value.
    recent: float | None = None


class Step(NamedTuple):
    """How to compute one column."""

    position: int
    column: HistoryColumn
    field: int
    #: Its window ends this long before the row.
    lag: float


@dataclass(frozen=True)
class HistoryPlan:
    fields: EventFields
    entities: tuple[str, ...]
    columns: tuple[HistoryColumn, ...]
    #: How long a label takes to arrive.
    gap: float
    #: A history that ends more than this before the rows being scored gets a warning.
    stale_after: float

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def steps(self) -> dict[Key, list[Step]]:
        """By the tracks that they read. A level is new for an entity if the track of the two is empty."""
        positions = self.fields.positions
        steps: dict[Key, list[Step]] = {}
        for at, column in enumerate(self.columns):
            reads, source = STATISTICS[column.statistic].reads, positions.get(column.source or "", TIME)
            key = (positions[column.entity], source) if reads == "level" else (positions[column.entity],)
            field = {"number": source, "label": LABEL}.get(reads, TIME)
            steps.setdefault(key, []).append(Step(at, column, field, self.gap if reads == "label" else 0.0))
        return {key: sorted(each, key=lambda step: step.field) for key, each in steps.items()}

    @cached_property
    def reach(self) -> float:
        """How far back any window looks."""
        return max(
            (step.lag + step.column.width for each in self.steps.values() for step in each), default=0.0
        )

    @cached_property
    def time_unit(self) -> float:
        """Times since a row are in days, or in the timestamps' own numbers."""
        return SECONDS_PER_DAY if self.fields.time.kind == "date" else 1.0

    @property
    def uses_labels(self) -> bool:
        return any(STATISTICS[column.statistic].reads == "label" for column in self.columns)

    def keeping(self, names: Collection[str]) -> HistoryPlan:
        """With only these columns, and the fields that they need."""
        columns = tuple(column for column in self.columns if column.name in names)
        used = {name for column in columns for name in (column.entity, column.source)}
        numbers = tuple(column for column in self.fields.numbers if column.name in used)
        ids = tuple(name for name in self.fields.ids if name in used)
        return replace(self, fields=replace(self.fields, numbers=numbers, ids=ids), columns=columns)
