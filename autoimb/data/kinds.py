"""Decide what each column is, and which columns to leave out."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data import ids
from autoimb.data.columns import OTHER_REMARKS, PRESENCE_LEVELS, Column, Kind
from autoimb.data.date_columns import settle_date, with_distances
from autoimb.data.frames import float_columns
from autoimb.data.levels import SENTENCE_WORDS, DistinctCells, find_levels, truth_levels
from autoimb.data.parsing.cells import as_text, is_mostly
from autoimb.data.parsing.dates import are_digit_dates, find_date_format
from autoimb.data.parsing.lists import numbers_in
from autoimb.data.parsing.notation import LONG_CODE, is_number
from autoimb.data.parsing.numbers import CODE_SHARE, are_codes, infer_numbers
from autoimb.data.parsing.spelling import count_words, text_of
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

#: Rows enough to tell what most of a column's cells are.
GLANCE = 1_000
#: Free text has this many values. Either most are seen once, or each is seen in fewer rows than the second.
TEXT_MIN_VALUES, LEVEL_ROWS = 30, 5
#: The commonest remarks get a flag of their own, if they are in `LEVEL_ROWS` rows.
MAX_REMARK_FLAGS = 5
#: If more of the numbers than this share need a decimal comma, they are no stray cells.
MAX_COMMA_SHARE = 0.01
#: The days since 1900 that a spreadsheet shows for a date from 1950 to 2050 which has lost its format.
FIRST_DAY_NUMBER, LAST_DAY_NUMBER = 18_264, 54_789

_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp|dob|born|at|on)$|^date[\W_]|[a-z](?-i:Date)$")
_WITH_UNIT = re.compile(r"\W?[-+]?\d[\d.,]*\s?[^\d\s]{1,12}|[^\w\s]\s?\d[\d.,]*")


@dataclass(frozen=True)
class Hints:
    """What is known about the columns besides their cells."""

    categorical: Collection[str] = ()
    #: Columns that stay features even if they look like ids or are constant.
    needed: Collection[str] = ()
    #: Whether the rows have times, and the column that holds those.
    has_times: bool = False
    timestamps: str | None = None
    date_format: str | None = None
    entities: Sequence[str] = ()


@dataclass(frozen=True)
class Kinds:
    columns: list[Column] = field(default_factory=list)
    #: The reason for each column that is no feature.
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: For each column of free text, the mean number of words in a cell.
    words_per_text: list[float] = field(default_factory=list)


def find_kinds(
    frame: pd.DataFrame, names: Mapping[int, str], hints: Hints, is_rare: Array, stands_for: Array
) -> Kinds:
    """Judge the columns at the given positions. The labels serve only to tell a person's id from a shop's."""
    judge = _Judge(hints, is_rare, stands_for)
    dtypes = frame.dtypes.tolist()
    numeric = [
        at for at, name in names.items() if dtypes[at].kind in "biuf" and name not in hints.categorical
    ]
    numbers, is_numeric = float_columns(frame, numeric), set(numeric)
    for at, name in names.items():
        values = next(numbers) if at in is_numeric else None
        if dtypes[at].kind == "c":
            raise InputError(f"Complex data not supported: split column {name!r} into two real columns.")
        if name in hints.entities and name not in hints.categorical:
            judge.kinds.left_out[name] = "an entity, of which only the past is used"
            continue
        # Taking a column from pandas costs more than judging a number, so a plain one is never taken.
        if (
            values is None
            or hints.date_format
            or not judge.add_number(Column(name, "number"), values, dtypes[at])
        ):
            judge.add(frame.iloc[:, at], name)
    columns = with_distances(judge.kinds.columns, judge.median_dates, hints.timestamps)
    return replace(judge.kinds, columns=columns)


@dataclass(frozen=True)
class _Judge:
    hints: Hints
    is_rare: Array
    #: How many of the table's rows each of these stands for.
    stands_for: Array
    kinds: Kinds = field(default_factory=Kinds)
    median_dates: dict[str, float] = field(default_factory=dict)

    def add(self, cells: pd.Series, name: str) -> None:
        hints = self.hints
        if name in hints.categorical:
            self._add_by_cells(cells, name)
        elif are_digit_dates(cells, hints.date_format):
            self._add_date(Column(name, "date", date_format=hints.date_format), cells)
        elif cells.dtype.kind == "M":
            self._add_date(Column(name, "date"), cells)
        elif not self._add_if_numbers(cells, name):
            self._add_by_cells(cells, name)

    def _add_if_numbers(self, cells: pd.Series, name: str) -> bool:
        if cells.dtype == object and pd.api.types.infer_dtype(cells) in ("floating", "mixed-integer-float"):
            cells = cells.infer_objects()
        if cells.dtype.kind in "biuf":
            values = cells.to_numpy(np.float64, na_value=np.nan)
            return self.add_number(Column(name, "number"), values, cells.dtype)
        if cells.dtype.kind not in "OUS" or cells.dtype == "category" or _holds_lists(cells):
            return False
        parsed = infer_numbers(as_text(cells), name)
        dtype = np.dtype(int if parsed is not None and parsed.type == pa.int64() else float)
        return parsed is not None and self.add_number(
            Column(name, "number"), np.asarray(parsed, float), dtype
        )

    def add_number(self, column: Column, values: Array, dtype: Any) -> bool:
        """Returns False for codes and ids, which are judged by their cells."""
        name, present = column.name, values[~np.isnan(values)]
        low, high = (present.min(), present.max()) if len(present) else (np.nan, np.nan)
        if dtype.kind in "iu" and max(-low, high) >= LONG_CODE and _are_long_codes(present):
            return False
        if name in self.hints.needed:
            reason = None
        elif not len(present):
            reason = "empty"
        elif low == high and len(present) == len(values):
            reason = "constant"
        elif name == self.hints.timestamps:
            reason = "the timestamps"
        elif ids.names_an_id(name) and high > low + 1 and _are_whole(present):
            return False
        else:
            reason = ids.ROW_ID if self._numbers_the_rows(present, high - low, name) else None
        if not reason and low >= FIRST_DAY_NUMBER and high <= LAST_DAY_NUMBER and _DATE_NAME.search(name):
            self.kinds.notes.append(
                f"{name!r} is used as a plain number. If {low:g} is a spreadsheet's day number, format the "
                "column as dates and save it again."
            )
        is_flag = low >= 0 and high <= 1 and _are_whole(present) and not column.remarks
        self._keep(
            replace(column, levels=truth_levels() if is_flag else {}, precision=_precision(dtype)), reason
        )
        return True

    def _numbers_the_rows(self, present: Array, span: float, name: str) -> bool:
        may_be = (
            len(present) >= ids.MIN_PRESENT * len(self.is_rare)
            and span >= ids.MIN_DISTINCT * len(present) - 1
        )
        return may_be and _are_whole(present) and ids.is_running_number(present, name, self.stands_for.sum())

    def _keep(self, column: Column, reason_to_leave_out: str | None = None) -> None:
        if reason_to_leave_out:
            self.kinds.left_out[column.name] = reason_to_leave_out
        else:
            self.kinds.columns.append(column)

    def _add_by_cells(self, cells: pd.Series, name: str) -> None:
        is_categorical = name in self.hints.categorical
        if not is_categorical and self._add_if_lists(cells, name):
            return
        distinct = DistinctCells.of(cells)
        if not any(distinct.keys):
            self.kinds.left_out[name] = "empty"
        elif len(set(distinct.keys)) == 1 and distinct.codes.min() == 0 and name not in self.hints.needed:
            self.kinds.left_out[name] = "constant"
        elif is_categorical or not distinct.present:
            self._add_category(distinct, name)
        elif not self._add_if_values(cells, distinct, name):
            self._add_words(distinct, name)

    def _add_if_lists(self, cells: pd.Series, name: str) -> bool:
        """Lists of numbers are columns if they have one length. Else a few that repeat are a category."""
        if not _holds_lists(cells):
            return False
        lists = [numbers_in(cell) for cell in cells.tolist()]
        lengths = {len(each) for each in lists if each is not None} - {0}
        distinct = DistinctCells.of(cells[[each is None for each in lists]])
        if len(lengths) == 1 and not distinct.present:
            self._keep(Column(name, "list", parts=tuple(f"item {at + 1}" for at in range(*lengths))))
        elif len({each.tobytes() for each in lists if each is not None}) >= TEXT_MIN_VALUES:
            self.kinds.left_out[name] = (
                "lists of differing lengths; pad them, or sum each up in a few numbers"
            )
        else:
            return False
        return True

    def _add_if_values(self, cells: pd.Series, distinct: DistinctCells, name: str) -> bool:
        """Numbers, dates or durations, perhaps with remarks in place of some."""
        sample, counts = distinct.sample(GLANCE)
        is_declared = cells.dtype == "category"
        kinds: Sequence[Kind] = ("date", "duration") if is_declared else ("number", "date", "duration")
        for kind in kinds:
            column = Column(name, kind, date_format=self.hints.date_format if kind == "date" else None)
            is_value = column.are_values(sample)
            if kind == "number" and not self._may_be_quantities(sample, counts, is_value, name):
                continue
            if is_value.all() or (is_mostly(is_value, counts) and not is_declared):
                is_remark = (distinct.counts > 0) & ~column.are_values(distinct.cells)
                if is_remark.any() and not is_mostly(is_value, counts):
                    break
                if self._add_values(column, cells, distinct, is_remark):
                    return True
            elif 2 * is_value.sum() > len(sample) and not is_declared:
                stray = text_of(sample[is_value.argmin()])[:40]
                self.kinds.notes.append(
                    f"{name!r} holds {kind}s, but also {stray!r}. It is used as a category."
                )
        return False

    def _may_be_quantities(self, sample: Sequence[object], counts: Array, is_value: Array, name: str) -> bool:
        texts = [text_of(cell).strip() for cell in sample]
        if are_codes(
            pa.array(
                [text for text, is_one in zip(texts, is_value, strict=True) if is_one], pa.large_string()
            )
        ):
            return False
        has_comma = ~is_value & np.array([is_number(text, ",") for text in texts])
        is_either = is_value | has_comma
        if has_comma.sum() <= MAX_COMMA_SHARE * is_either.sum() or not is_mostly(is_either, counts):
            return True
        raise InputError(
            f"Column {name!r} has decimal commas, as in {texts[has_comma.argmax()][:40]!r}. Read it with "
            "decimal=','; or, if the numbers are codes, name the column in categorical (--categorical)."
        )

    def _add_values(
        self, column: Column, cells: pd.Series, distinct: DistinctCells, is_remark: Array
    ) -> bool:
        name, n_columns = column.name, len(self.kinds.columns)
        rows_with: Counter[str] = Counter()
        for at in np.flatnonzero(is_remark):
            rows_with[distinct.keys[at]] += distinct.counts[at]
        if rows_with:
            common = [key for key, n in rows_with.most_common(MAX_REMARK_FLAGS) if n >= LEVEL_ROWS]
            column = replace(column, remarks=(*common, OTHER_REMARKS))
            cells = cells.astype(object).where(~np.append(is_remark, False)[distinct.codes], None)
        if column.kind == "date":
            if not all(isinstance(cell, datetime.date | np.datetime64) for cell in distinct.present):
                if not (date_format := find_date_format(cells, name, column.date_format)):
                    return False
                column = replace(column, date_format=date_format)
            self._add_date(column, cells.infer_objects())
        elif column.kind == "duration":
            self._keep(column, "the timestamps" if name == self.hints.timestamps else None)
        else:
            parsed = infer_numbers(as_text(cells), name)  # None if they are in two units.
            if parsed is None or not self.add_number(column, np.asarray(parsed, float), np.dtype(float)):
                return False
        if rows_with and len(self.kinds.columns) > n_columns:
            example = text_of(distinct.cells[(distinct.counts * is_remark).argmax()])[:40]
            self.kinds.notes.append(
                f"{name!r} holds {column.kind}s, but {rows_with.total():,} of its cells hold remarks such as "
                f"{example!r}. Those count as missing, and are flagged."
            )
        return True

    def _add_date(self, column: Column, cells: pd.Series) -> None:
        seconds = replace(column, zone="UTC").inputs(cells)[0]
        if np.isnan(seconds).all():
            self.kinds.left_out[column.name] = "empty"
        elif seconds.min() == seconds.max():
            self.kinds.left_out[column.name] = "constant"
        else:
            self._keep(settle_date(column, cells, is_timestamps=column.name == self.hints.timestamps))
            self.median_dates[column.name] = float(np.nanmedian(seconds))

    def _add_words(self, distinct: DistinctCells, name: str) -> None:
        """Free text, an id or a category."""
        sample, _ = distinct.sample(GLANCE)
        counts = distinct.counts[distinct.counts > 0]
        has_many = len(counts) >= ids.MIN_VALUES
        if (
            has_many
            and not ids.names_an_id(name)
            and all(_WITH_UNIT.fullmatch(text_of(cell)) for cell in sample)
        ):
            self.kinds.notes.append(
                f"{name!r} is not read as numbers, as cells such as {text_of(sample[0])[:40]!r} have a unit "
                "that is unknown or varies. If it is a quantity, write it in one unit, as bare numbers."
            )
        n_words = float(np.mean([count_words(cell) for cell in sample]))
        if n_words >= SENTENCE_WORDS and _are_too_many_for_levels(counts, len(distinct.codes)):
            if any(text_of(cell).lstrip()[:1] in "[{" for cell in sample[:1]):
                self.kinds.notes.append(
                    f"{name!r} holds nested lists or records, of which only the words are used. Give each "
                    "number in them a column of its own."
                )
            self._keep(Column(name, "text"))
            self.kinds.words_per_text.append(n_words)
        elif not (reason := self._reason_against_id(distinct, name)):
            self._add_category(distinct, name)
        elif distinct.has_value.mean() < ids.MIN_PRESENT:
            self.kinds.notes.append(f"{name!r} is a reference that only some rows have. Only that is used.")
            self._keep(Column(name, "category", levels=PRESENCE_LEVELS))
        else:
            self.kinds.left_out[name] = reason

    def _reason_against_id(self, distinct: DistinctCells, name: str) -> str | None:
        rows = distinct.has_value
        if ids.hardly_repeats(len(distinct.present), rows.sum()):
            return ids.ROW_ID
        if self.hints.has_times or not ids.names_an_id(name) or len(distinct.present) < ids.MIN_VALUES:
            return None
        is_person = ids.stands_for_a_person(distinct.codes[rows], self.is_rare[rows], self.stands_for[rows])
        return ids.REPEATING_ID if is_person else None

    def _add_category(self, distinct: DistinctCells, name: str) -> None:
        if merged := [key for key, n in Counter(distinct.keys).items() if key and n > 1]:
            self.kinds.notes.append(
                f"In {name!r}, values that differ only in case or spacing count as one, such as "
                f"{merged[0]!r}."
            )
        self._keep(Column(name, "category", levels=find_levels(distinct)))


def _are_whole(numbers: Array) -> bool:
    return bool((numbers == np.floor(numbers)).all() and np.isfinite(numbers).all())


def _are_long_codes(whole: Array) -> bool:
    return bool((np.abs(pd.unique(whole)) >= LONG_CODE).mean() > CODE_SHARE)


def _precision(dtype: Any) -> str | None:
    is_narrow = dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
    return f"float{8 * dtype.itemsize}" if is_narrow else None


def _holds_lists(cells: pd.Series) -> bool:
    """By its first cells. An amount such as (1,000) is no list, and nor is a band such as (1, 2]."""
    if cells.dtype == "category":
        return False
    first = cells.dropna().iloc[: ids.MIN_ROWS].tolist()
    lists = [numbers_in(cell) for cell in first if not (isinstance(cell, str) and is_number(cell))]
    return any(each is not None and len(each) > 1 for each in lists)


def _are_too_many_for_levels(counts: Array, n_rows: int) -> bool:
    """Values that repeat are levels, however many words they have."""
    has_many = len(counts) >= min(TEXT_MIN_VALUES, 0.9 * n_rows)
    hardly_repeats = counts.mean() < LEVEL_ROWS or np.mean(counts == 1) > 2 / 3
    return bool(has_many and hardly_repeats)
