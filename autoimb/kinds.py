"""Decide what each column is, and which columns to leave out."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from autoimb.arrays import Array, spaced
from autoimb.cells import DATE_PARTS, factorize, number_of, to_numbers
from autoimb.dates import find_date_format, parse_dates
from autoimb.errors import InputError
from autoimb.schema import Column
from autoimb.spelling import MAYBE_MISSING, category_key

#: With fewer rows, any column may be free of repeats by chance.
ID_MIN_ROWS = 20
#: With fewer values, a column named like an id is a code, such as one of a dozen shops.
ID_MIN_VALUES = 50
RECURRING_LEVELS = 30
TEXT_MIN_WORDS = 3
TEXT_MIN_VALUES = 30
#: Above this many levels, those seen once are not kept: they teach nothing, and may identify a person.
MANY_LEVELS = 50
#: A column with this share of numbers holds numbers, and its other cells are mistakes.
MOSTLY = 0.9

ROW_ID = "a row id"
REPEATING_ID = "a repeating id; pass it as groups to validate on unseen ones, or as categorical to use it"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)|^(index|row|key|unnamed: 0))$|[a-z](Id|ID)$")
_ENTITY_NAME = re.compile(
    r"(?i)(account|card|client|customer|device|group|household|machine|member|patient|person|site|subject|user)"
    r"[\W_]?(no|nr|num|number|code|key|id)?"
)
_LEADING_ZERO = re.compile(r"0\d+")
_DURATION = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days?")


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


def find_kinds(frame: pd.DataFrame, names: Mapping[int, str], hints: Hints) -> Kinds:
    """Judge the columns at the given positions. No label is looked at."""
    kinds, dtypes = Kinds(), frame.dtypes.tolist()
    numeric = [
        at for at, name in names.items() if dtypes[at].kind in "biuf" and name not in hints.categorical
    ]
    block = frame.take(numeric, axis=1).to_numpy(dtype=np.float64, na_value=np.nan)
    numbers = dict(zip(numeric, np.asfortranarray(block).T, strict=True))
    for at, name in names.items():
        if dtypes[at].kind == "c":
            raise InputError(f"Complex data not supported: split column {name!r} into two real columns.")
        found = (
            _number(numbers[at], name, hints)
            if at in numbers
            else _other(frame.iloc[:, at], name, hints, kinds)
        )
        if isinstance(found, Column):
            kinds.columns.append(found)
        else:
            kinds.left_out[name] = found
    return kinds


def may_recur(column: Column) -> bool:
    """Whether a feature may name people or things that have several rows each."""
    is_named_so = _ID_NAME.search(column.name) or _ENTITY_NAME.fullmatch(column.name)
    return bool(is_named_so) or len(set(column.levels.values())) >= RECURRING_LEVELS


def _number(values: Array, name: str, hints: Hints) -> Column | str:
    if name in hints.needed:
        return Column(name, "number")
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
    return Column(name, "number")


def _other(cells: pd.Series, name: str, hints: Hints, kinds: Kinds) -> Column | str:
    """Judge a column by what its cells hold, so that it is the same in Python and in a CSV."""
    if cells.dtype.kind == "M" and name not in hints.categorical:
        return _date(cells, name, None, hints)
    codes, distinct = factorize(cells)
    keys = [category_key(cell) for cell in distinct]
    present = [cell for cell, key in zip(distinct, keys, strict=True) if key and key not in MAYBE_MISSING]
    if not any(keys):
        return "empty"
    if len(set(keys)) == 1 and codes.min() == 0 and name not in hints.needed:
        return "constant"
    if present and name not in hints.categorical:
        looked_at = present[spaced(len(present), 500)]
        if all(isinstance(cell, datetime.date | np.datetime64) for cell in looked_at):
            return _date(cells, name, None, hints)
        if all(isinstance(cell, datetime.timedelta) or _DURATION.fullmatch(str(cell)) for cell in looked_at):
            return Column(name, "duration")
        if cells.dtype != "category" and _holds_numbers(present, name):
            return _number(to_numbers(cells, name), name, hints)
        if date_format := find_date_format(
            pd.Series(present, dtype=object).astype(str), name, hints.date_format
        ):
            return _date(cells, name, date_format, hints)
        n_words = np.mean([len(str(cell).split()) for cell in looked_at])
        if n_words >= TEXT_MIN_WORDS and len(present) >= min(TEXT_MIN_VALUES, 0.9 * len(cells)):
            return Column(name, "text")
        if len(present) >= max(ID_MIN_ROWS, 0.98 * np.count_nonzero(codes >= 0)):
            return ROW_ID
        if _ID_NAME.search(name) and len(present) >= ID_MIN_VALUES:
            return REPEATING_ID
    return _category(codes, distinct, keys, name, kinds)


def _holds_numbers(present: list[object], name: str) -> bool:
    looked_at = present[spaced(len(present), 500)]
    words = [cell for cell in looked_at if not _is_number(cell)]
    if len(words) > (1 - MOSTLY) * len(looked_at):
        return False
    if any(isinstance(cell, str) and _LEADING_ZERO.fullmatch(cell.strip()) for cell in present):
        return False
    words = [cell for cell in present if not _is_number(cell)]
    if words and len(present) >= ID_MIN_VALUES:
        raise InputError(
            f"Column {name!r} holds numbers, but also {str(words[0])[:40]!r}. Correct or empty such cells; "
            "or, if the numbers are codes, name the column in categorical (--categorical)."
        )
    return not words


def _is_number(cell: object) -> bool:
    try:
        number_of(cell)
    except ValueError:
        return False
    return "_" not in str(cell)  # Python alone reads 1_2 as twelve.


def _date(cells: pd.Series, name: str, date_format: str | None, hints: Hints) -> Column | str:
    dates = parse_dates(cells, name, date_format)
    if dates.isna().all():
        return "empty"
    if dates.min() == dates.max() and dates.notna().all():
        return "constant"
    # A table in the order of a date is a log of events, and new rows will lie beyond all of its dates.
    is_log = name == hints.timestamps or dates.is_monotonic_increasing or dates.is_monotonic_decreasing
    return Column(name, "date", parts=DATE_PARTS[1:] if is_log else DATE_PARTS, date_format=date_format)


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
    return Column(name, "category", levels=spellings | levels)
