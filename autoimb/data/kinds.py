"""Decide what each column is, and which columns to leave out."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.parsing.cells import DATE_PARTS, as_text, factorize, is_duration, number_key
from autoimb.data.parsing.dates import are_digit_dates, find_date_format, parse_dates
from autoimb.data.parsing.notation import LONG_CODE, is_number
from autoimb.data.parsing.numbers import find_stray, infer_numbers
from autoimb.data.parsing.spelling import UNSPACED, are_abbreviations, category_key, is_present
from autoimb.data.schema import Column
from autoimb.errors import InputError
from autoimb.utils.arrays import Array, random_rows

#: With fewer rows, any column may be free of repeats by chance.
ID_MIN_ROWS = 20
#: With fewer values, a column named like an id is a code, such as one of a dozen shops.
ID_MIN_VALUES = 50
RECURRING_LEVELS = 30
TEXT_MIN_WORDS = 3
TEXT_MIN_VALUES = 30
#: Above this many levels, those seen once are not kept: they teach nothing, and may identify a person.
MANY_LEVELS = 50
#: Distinct values enough to tell a column's kind.
GLANCE = 500

ROW_ID = "a row id"
REPEATING_ID = "a repeating id; pass it as groups to validate on unseen ones, or as categorical to use it"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)|^(index|row|key|unnamed: 0))$|[a-z](Id|ID)$")
_ENTITY_NAME = re.compile(
    r"(?i)(account|card|client|customer|device|group|household|machine|member|patient|person|site|subject|user)"
    r"[\W_]?(no|nr|num|number|code|key|id)?"
)
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")


@dataclass(frozen=True)
class Hints:
    """What the user said about the columns."""

    categorical: Collection[str] = ()
    #: Columns that stay features even if they look like ids or are constant.
    needed: Collection[str] = ()
    timestamps: str | None = None
    date_format: str | None = None
    #: Rows of the whole table, of which a sample may be judged.
    n_rows: int = 0


@dataclass(frozen=True)
class Kinds:
    columns: list[Column] = field(default_factory=list)
    #: The reason for each column that is no feature.
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, column: Column, reason_to_leave_out: str | None = None) -> None:
        if reason_to_leave_out:
            self.left_out[column.name] = reason_to_leave_out
        else:
            self.columns.append(column)


def find_kinds(frame: pd.DataFrame, names: Mapping[int, str], hints: Hints) -> Kinds:
    """Judge the columns at the given positions. No label is looked at."""
    frame = frame.infer_objects()
    kinds, dtypes = Kinds(), frame.dtypes.tolist()
    numeric = [
        at for at, name in names.items() if dtypes[at].kind in "biuf" and name not in hints.categorical
    ]
    block = frame.take(numeric, axis=1).to_numpy(dtype=np.float64, na_value=np.nan)
    numbers = dict(zip(numeric, np.asfortranarray(block).T, strict=True))
    for at, name in names.items():
        dtype, is_categorical = dtypes[at], name in hints.categorical
        if dtype.kind == "c":
            raise InputError(f"Complex data not supported: split column {name!r} into two real columns.")
        if hints.date_format and not is_categorical and are_digit_dates(frame.iloc[:, at], hints.date_format):
            _add_date(kinds, frame.iloc[:, at], name, hints.date_format, hints)
            continue
        values, is_integer = numbers.get(at), dtype.kind in "iu"
        if dtype.kind in "OU" and dtype != "category" and not is_categorical:
            parsed = infer_numbers(as_text(frame.iloc[:, at]), name)
            if parsed is not None:
                values, is_integer = np.asarray(parsed, np.float64), parsed.type == pa.int64()
        if values is None or (is_integer and (np.abs(values) >= LONG_CODE).any()):
            _add_by_cells(kinds, frame.iloc[:, at], name, hints)
        else:
            column = Column(name, "number", precision=_precision(dtype))
            kinds.add(column, _reason_against_number(values, name, hints))
    return kinds


def names_an_entity(name: str) -> bool:
    """Whether a column is named for people or things that have several rows each."""
    return bool(_ENTITY_NAME.fullmatch(name))


def may_be_id(column: Column) -> bool:
    return bool(_ID_NAME.search(column.name)) or len(set(column.levels.values())) >= RECURRING_LEVELS


def _precision(dtype: Any) -> str | None:
    is_narrow = dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
    return f"float{8 * dtype.itemsize}" if is_narrow else None


def _reason_against_number(values: Array, name: str, hints: Hints) -> str | None:
    if name in hints.needed:
        return None
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    low, high = present.min(), present.max()
    if low == high and len(present) == len(values):
        return "constant"
    if name == hints.timestamps:
        return "the timestamps"
    is_named_id = _ID_NAME.search(name)
    could_be_id = len(present) >= ID_MIN_ROWS and (is_named_id or high >= low + len(present) - 1)
    if could_be_id and (present == np.floor(present)).all():
        n_distinct = len(pd.unique(present))
        in_order = (present[1:] > present[:-1]).all() or (present[1:] < present[:-1]).all()
        if n_distinct == len(present) and (is_named_id or in_order or high < low + 2 * hints.n_rows):
            return ROW_ID
        if is_named_id and n_distinct >= ID_MIN_VALUES:
            return REPEATING_ID
    return None


def _add_by_cells(kinds: Kinds, cells: pd.Series, name: str, hints: Hints) -> None:
    """Judge a column that is not numbers by its distinct cells, so it is the same in Python and in a CSV."""
    if cells.dtype.kind == "M" and name not in hints.categorical:
        _add_date(kinds, cells, name, None, hints)
        return
    codes, distinct = factorize(cells)
    keys = [category_key(cell) for cell in distinct]
    present = [cell for cell, key in zip(distinct, keys, strict=True) if is_present(key)]
    sample = [present[at] for at in np.arange(len(present))[random_rows(len(present), GLANCE)]]
    if not any(keys):
        kinds.left_out[name] = "empty"
    elif len(set(keys)) == 1 and codes.min() == 0 and name not in hints.needed:
        kinds.left_out[name] = "constant"
    elif not present or name in hints.categorical:
        kinds.add(_category(codes, distinct, keys, name, kinds))
    elif all(isinstance(cell, datetime.date | np.datetime64) for cell in sample):
        _add_date(kinds, cells, name, None, hints)
    elif all(map(is_duration, sample)) and all(map(is_duration, present)):
        kinds.add(Column(name, "duration"), "the timestamps" if name == hints.timestamps else None)
    else:
        texts = pd.Series(list(map(str, present)), dtype=object)
        if cells.dtype != "category":
            _report_stray(kinds, texts, name)
        if date_format := find_date_format(texts, name, hints.date_format):
            _add_date(kinds, cells, name, date_format, hints)
        elif _is_free_text(sample, len(present), len(codes)):
            kinds.add(Column(name, "text"))
        elif len(present) >= max(ID_MIN_ROWS, 0.98 * np.count_nonzero(codes >= 0)):
            kinds.left_out[name] = ROW_ID
        elif _ID_NAME.search(name) and len(present) >= ID_MIN_VALUES:
            kinds.left_out[name] = REPEATING_ID
        else:
            kinds.add(_category(codes, distinct, keys, name, kinds))


def _is_free_text(sample: list[object], n_distinct: int, n_rows: int) -> bool:
    n_words = np.mean([len(_WORD.findall(str(cell))) for cell in sample])
    return bool(n_words >= TEXT_MIN_WORDS) and n_distinct >= min(TEXT_MIN_VALUES, 0.9 * n_rows)


def _report_stray(kinds: Kinds, distinct: pd.Series, name: str) -> None:
    """Many numbers beside a few other cells are a mistake: an error, or a note if they suit a category."""
    stray = find_stray(as_text(distinct))
    if stray is None:
        return
    if is_number(stray.text):
        problem = f"Column {name!r} has decimal commas, as in {stray.text[:40]!r}. Read it with decimal=','"
    else:
        problem = f"Column {name!r} holds numbers, but also {stray.text[:40]!r}. Correct or empty such cells"
    message = f"{problem}; or, if the numbers are codes, name the column in categorical (--categorical)."
    if len(distinct) >= ID_MIN_VALUES:
        raise InputError(message)
    kinds.notes.append(f"{message} It is used as a category.")


def _add_date(kinds: Kinds, cells: pd.Series, name: str, date_format: str | None, hints: Hints) -> None:
    dates = parse_dates(cells, name, date_format)
    if dates.isna().all():
        kinds.left_out[name] = "empty"
    elif dates.min() == dates.max() and dates.notna().all():
        kinds.left_out[name] = "constant"
    else:
        # A table in the order of a date is a log of events, and new rows will lie beyond all of its dates.
        is_log = name == hints.timestamps or dates.is_monotonic_increasing or dates.is_monotonic_decreasing
        kinds.add(
            Column(name, "date", parts=DATE_PARTS[1:] if is_log else DATE_PARTS, date_format=date_format)
        )


def _category(codes: Array, distinct: list[object], keys: list[str], name: str, kinds: Kinds) -> Column:
    """Number the levels by their first row, so that their spelling cannot change the model."""
    positions, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    cells, keys = [*distinct, ""], [*keys, ""]
    rows_with: Counter[str] = Counter()
    for index in np.argsort(first_rows):
        rows_with[keys[positions[index]]] += counts[index]
    least = 2 if len(rows_with) > MANY_LEVELS else 1
    levels = {key: code for code, key in enumerate(key for key, n in rows_with.items() if n >= least)}
    spellings = {
        str(cell): levels[key] for cell, key in zip(cells, keys, strict=True) if key and key in levels
    }
    if merged := [key for key, n in Counter(keys).items() if key and n > 1]:
        kinds.notes.append(
            f"In {name!r}, values that differ only in case or spacing count as one, such as {merged[0]!r}."
        )
    return Column(name, "category", levels=spellings | levels | _aliases(levels, spellings))


def _aliases(levels: Mapping[str, int], spellings: Mapping[str, int]) -> dict[str, int]:
    """The levels as pandas or a spreadsheet would read them: 01234 to 1234, and NA to missing."""
    as_numbers = {key: number_key(key) for key in levels if key[:1] in "-+.0123456789"}
    claims = Counter(as_numbers.values())
    aliases = {alias: levels[key] for key, alias in as_numbers.items() if claims[alias] == 1}
    if "na" in levels and not are_abbreviations(spellings):
        aliases[""] = levels["na"]
    return {alias: code for alias, code in aliases.items() if alias not in levels}
