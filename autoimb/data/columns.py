"""One column that is a feature, and how its cells are read: alone, or all at once."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from autoimb.data.parsing.calendar import date_parts
from autoimb.data.parsing.cells import are_numbers, factorize, number_key, number_of, to_numbers
from autoimb.data.parsing.dates import FIRST_YEAR, are_dates, moment_of, read_moments
from autoimb.data.parsing.durations import is_duration, seconds_of, to_seconds
from autoimb.data.parsing.lists import list_of, to_lists
from autoimb.data.parsing.spelling import MAYBE_MISSING, category_key, is_present
from autoimb.data.parsing.zones import EACH_ITS_OWN, offsets_in
from autoimb.errors import AutoImbWarning
from autoimb.utils.arrays import Array

Kind = Literal["number", "category", "date", "duration", "list", "text"]
UNSEEN = -1
#: The last of a column's `remarks`, which stands for every remark that is not listed.
OTHER_REMARKS = ""
#: A missing cell is the one level, and so every value is unseen.
PRESENCE_LEVELS = {"": 0}


@dataclass(frozen=True)
class Column:
    """A category is read as codes, and text as terms. Any other kind is read as one or more *inputs*, which
    are also the ONNX graph's: its value or its list's items, and then a flag for each of its `remarks`.
    """

    name: str
    kind: Kind
    #: For a category: the code of each level, by its `category_key` and by each spelling seen. For a column
    #: of 0 and 1: the words that mean them.
    levels: Mapping[str, int] = field(default_factory=dict)
    #: For a date, the parts that are features. For a list, a name for each item.
    parts: tuple[str, ...] = ()
    date_format: str | None = None
    #: For a number that came as float32 or float16, that type: its digits in a file are only near its value.
    precision: str | None = None
    #: Its place among the features. The order of the table's columns has no bearing on it.
    rank: int = 0
    #: For a date: the zone of its clock, if training had one, and the first of the hundred years in which a
    #: two-digit year falls.
    zone: str | None = None
    first_year: int = FIRST_YEAR
    #: The other dates that its distance from is a feature.
    since: tuple[str, ...] = ()
    #: If some cells held words in place of a value: the keys of the common ones, and `OTHER_REMARKS`.
    remarks: tuple[str, ...] = ()

    @cached_property
    def level_spellings(self) -> list[str]:
        """The first spelling of each level, in the order of their codes."""
        spellings = {code: spelling for spelling, code in reversed(list(self.levels.items()))}
        return [spellings[code] for code in range(len(spellings))]

    @property
    def is_presence_only(self) -> bool:
        """Whether it is a category that tells no more than whether a row has a value."""
        return self.levels == PRESENCE_LEVELS

    @property
    def level_names(self) -> list[str]:
        return [spelling or "(missing)" for spelling in self.level_spellings]

    @property
    def one_zone(self) -> str | None:
        """The zone that all dates are converted to, if there is one."""
        return None if self.zone == EACH_ITS_OWN else self.zone

    @property
    def input_names(self) -> list[str]:
        return list(self.parts) if self.kind == "list" else ["value", *self._flag_names]

    @property
    def n_inputs(self) -> int:
        return len(self.input_names)

    @property
    def number_parts(self) -> list[str]:
        """A name for each of its `numbers`."""
        return [*(self.parts or [""]), *self._flag_names]

    @property
    def _flag_names(self) -> list[str]:
        return [f"says {key}" if key else "other remark" for key in self.remarks]

    def code(self, cell: Any) -> int:
        """The level of one cell of a category."""
        if isinstance(cell, (str, int, np.integer)) and (text := str(cell)) in self.levels:
            return self.levels[text]
        key = category_key(cell)
        if key in self.levels:
            return self.levels[key]
        return self.levels.get("" if key in MAYBE_MISSING else number_key(key), UNSEEN)

    def codes(self, cells: pd.Series) -> Array:
        positions, distinct = factorize(cells)
        return np.array([self.code(cell) for cell in [*distinct, None]], dtype=np.int32)[positions]

    def inputs_of(self, cell: Any) -> list[float]:
        """Raises ValueError for a cell that it leaves to `inputs`."""
        if self.kind == "list":
            return list(list_of(cell, len(self.parts)).tolist())
        flags = [0.0] * len(self.remarks)
        if self.remarks and (key := category_key(cell)) and key in self.remarks:
            flags[self.remarks.index(key)] = 1.0
            return [np.nan, *flags]
        if self.kind == "date":
            moment, offset = moment_of(cell, self.date_format, self.first_year)
            return [moment if offset != offset else float(self._on_the_clock(moment, offset)), *flags]
        return [seconds_of(cell) if self.kind == "duration" else number_of(cell), *flags]

    def inputs(self, cells: pd.Series) -> Array:
        """Shape (inputs, rows). A date's value is its clock's seconds since 1970."""
        if self.kind == "list":
            return to_lists(cells, self.name, len(self.parts))
        if not self.remarks:
            return self._values(cells)[None]
        remark = self._remark_codes(cells)
        values = self._values(
            cells.astype(object).where(remark < 0, None) if remark.max(initial=-1) >= 0 else cells
        )
        return np.vstack([values, remark == np.arange(len(self.remarks))[:, None]])

    def numbers(self, inputs: Sequence[Any], floor: Callable[[Any], Any] = np.floor) -> list[Any]:
        """Its part of `Values.numbers`, from its inputs for one row or for many."""
        if self.kind != "date":
            return list(inputs)
        return [*date_parts(inputs[0], self.parts, floor), *inputs[1:]]

    def are_values(self, cells: Sequence[Any]) -> Array:
        """Whether each of these cells, none of them missing, is of the column's kind and thus no remark."""
        if self.kind == "date":
            return are_dates(cells, self.date_format)
        return are_numbers(cells) if self.kind == "number" else np.array(list(map(is_duration, cells)), bool)

    def _remark_codes(self, cells: pd.Series) -> Array:
        """Each cell's position among the `remarks`, or -1."""
        if cells.dtype.kind == {"number": "f", "date": "M", "duration": "m"}[self.kind]:
            return np.full(len(cells), -1)
        positions, distinct = factorize(cells)
        codes = np.full(len(distinct) + 1, -1)
        for at in np.flatnonzero(~self.are_values(distinct)):
            if is_present(key := category_key(distinct[at])):
                codes[at] = self.remarks.index(key if key in self.remarks else OTHER_REMARKS)
        return codes[positions]

    def _values(self, cells: pd.Series) -> Array:
        if self.kind == "duration":
            return to_seconds(cells, self.name)
        if self.kind == "date":
            moments, offsets = read_moments(cells, self.name, self.date_format, self.first_year)
            has_zone = ~np.isnan(offsets)
            if has_zone.any():
                moments[has_zone] = self._on_the_clock(moments[has_zone], offsets[has_zone])
            return moments
        if self.levels and cells.dtype.kind not in "biuf":
            positions, distinct = factorize(cells)
            meant = [self.levels.get(category_key(cell), cell) for cell in distinct]
            cells = pd.Series([*meant, None], dtype=object).take(positions)
        return to_numbers(cells, self.name)

    def _on_the_clock(self, moments: Any, offsets: Any) -> Any:
        """Dates with a zone, on the clock of the training zone. Without one, each is on its own clock."""
        if self.zone is None:
            message = (
                f"Column {self.name!r} has a time zone, and had none in training, so each time is read as "
                "its own clock shows it. If training's times were on another clock, convert these to it."
            )
            warnings.warn(message, AutoImbWarning, stacklevel=2)
        return moments + (offsets_in(self.one_zone, moments) if self.one_zone else offsets)
