"""Decide what each column is, and which columns to leave out."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.cells import DATE_PARTS, factorize, is_duration, is_present, number_key, to_numbers
from autoimb.data.dates import are_digit_dates, find_date_format, parse_dates
from autoimb.data.notation import is_number, read_number
from autoimb.data.schema import Column
from autoimb.data.spelling import UNSPACED, are_abbreviations, category_key
from autoimb.errors import InputError
from autoimb.utils.arrays import Array, spaced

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
#: Whole numbers of this size are codes, such as card numbers, which floats would merge.
LONG_CODE = 1e15
#: Distinct values enough to tell a column's kind.
GLANCE = 500

ROW_ID = "a row id"
REPEATING_ID = "a repeating id; pass it as groups to validate on unseen ones, or as categorical to use it"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)|^(index|row|key|unnamed: 0))$|[a-z](Id|ID)$")
_ENTITY_NAME = re.compile(
    r"(?i)(account|card|client|customer|device|group|household|machine|member|patient|person|site|subject|user)"
    r"[\W_]?(no|nr|num|number|code|key|id)?"
)
_CODE = re.compile(r"0\d+|-?\d{16,}")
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
        if dtypes[at].kind == "c":
            raise InputError(f"Complex data not supported: split column {name!r} into two real columns.")
        if (
            hints.date_format
            and name not in hints.categorical
            and are_digit_dates(frame.iloc[:, at], hints.date_format)
        ):
            found = _date(frame.iloc[:, at], name, hints.date_format, hints)
        elif at in numbers and not (dtypes[at].kind in "iu" and (np.abs(numbers[at]) >= LONG_CODE).any()):
            found = _number(numbers[at], name, hints, _precision(dtypes[at]))
        else:
            found = _other(frame.iloc[:, at], name, hints, kinds)
        if isinstance(found, Column):
            kinds.columns.append(found)
        else:
            kinds.left_out[name] = found
    return kinds


def may_recur(column: Column) -> bool:
    """Whether a feature may name people or things that have several rows each."""
    is_named_so = _ID_NAME.search(column.name) or _ENTITY_NAME.fullmatch(column.name)
    return bool(is_named_so) or len(set(column.levels.values())) >= RECURRING_LEVELS


def _precision(dtype: Any) -> str | None:
    is_narrow = dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
    return f"float{8 * dtype.itemsize}" if is_narrow else None


def _number(values: Array, name: str, hints: Hints, precision: str | None = None) -> Column | str:
    if name in hints.needed:
        return Column(name, "number", precision=precision)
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
    return Column(name, "number", precision=precision)


def _other(cells: pd.Series, name: str, hints: Hints, kinds: Kinds) -> Column | str:
    """Judge a column by what its cells hold, so that it is the same in Python and in a CSV."""
    if cells.dtype.kind == "M" and name not in hints.categorical:
        return _date(cells, name, None, hints)
    codes, distinct = factorize(cells)
    keys = [category_key(cell) for cell in distinct]
    if not any(keys):
        return "empty"
    if len(set(keys)) == 1 and codes.min() == 0 and name not in hints.needed:
        return "constant"
    present = [cell for cell, key in zip(distinct, keys, strict=True) if is_present(key)]
    if present and name not in hints.categorical:
        found = _quantity(cells, present, name, hints, kinds) or _text_or_id(present, codes, name)
        if found:
            return found
    return _category(codes, distinct, keys, name, kinds)


def _quantity(
    cells: pd.Series, present: list[object], name: str, hints: Hints, kinds: Kinds
) -> Column | str | None:
    """Dates, durations or numbers, if that is what the distinct cells are."""
    looked_at = present[spaced(len(present), GLANCE)]
    if all(isinstance(cell, datetime.date | np.datetime64) for cell in looked_at):
        return _date(cells, name, None, hints)
    if all(map(is_duration, looked_at)) and all(map(is_duration, present)):
        return "the timestamps" if name == hints.timestamps else Column(name, "duration")
    if cells.dtype != "category" and _holds_numbers(present, name, kinds):
        return _number(to_numbers(cells, name), name, hints)
    date_format = find_date_format(pd.Series(list(map(str, present)), dtype=object), name, hints.date_format)
    return _date(cells, name, date_format, hints) if date_format else None


def _text_or_id(present: list[object], codes: Array, name: str) -> Column | str | None:
    n_words = np.mean([len(_WORD.findall(str(cell))) for cell in present[spaced(len(present), GLANCE)]])
    if n_words >= TEXT_MIN_WORDS and len(present) >= min(TEXT_MIN_VALUES, 0.9 * len(codes)):
        return Column(name, "text")
    if len(present) >= max(ID_MIN_ROWS, 0.98 * np.count_nonzero(codes >= 0)):
        return ROW_ID
    return REPEATING_ID if _ID_NAME.search(name) and len(present) >= ID_MIN_VALUES else None


def _holds_numbers(present: list[object], name: str, kinds: Kinds) -> bool:
    """Whether every cell is a quantity. Many numbers beside a few other cells are a mistake."""
    looked_at = present[spaced(len(present), GLANCE)]
    if sum(is_number(category_key(cell)) for cell in looked_at) < MOSTLY * len(looked_at):
        return False
    if any(_CODE.fullmatch(str(cell).strip()) for cell in present):
        return False
    numbers = [read_number(category_key(cell), ".") for cell in present]
    strays = [str(cell)[:40] for cell, number in zip(present, numbers, strict=True) if number is None]
    if not strays:
        return len({number.unit for number in numbers if number} - {""}) <= 1
    stray = next((text for text in strays if not is_number(text)), None)
    problem = (
        f"Column {name!r} holds numbers, but also {stray!r}. Correct or empty such cells"
        if stray
        else f"Column {name!r} has decimal commas, as in {strays[0]!r}. Read it with decimal=','"
    )
    message = f"{problem}; or, if the numbers are codes, name the column in categorical (--categorical)."
    if len(present) >= ID_MIN_VALUES:
        raise InputError(message)
    kinds.notes.append(f"{message} It is used as a category.")
    return False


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
    return Column(name, "category", levels=spellings | levels | _aliases(levels, spellings))


def _aliases(levels: Mapping[str, int], spellings: Mapping[str, int]) -> dict[str, int]:
    """The levels as pandas or a spreadsheet would read them: 01234 to 1234, and NA to missing."""
    as_numbers = {key: number_key(key) for key in levels if key[:1] in "-+.0123456789"}
    claims = Counter(as_numbers.values())
    aliases = {alias: levels[key] for key, alias in as_numbers.items() if claims[alias] == 1}
    if "na" in levels and not are_abbreviations(spellings):
        aliases[""] = levels["na"]
    return {alias: code for alias, code in aliases.items() if alias not in levels}
