"""Dates, however they are spelled or stored, as seconds since 1970."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from autoimb.data.parsing.notation import ABSENT
from autoimb.data.parsing.spelling import text_of
from autoimb.data.parsing.zones import written_offset, written_offsets
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

ISO = "ISO8601"

#: The first of the hundred years in which `strptime` puts a two-digit year.
FIRST_YEAR = 1969
Dates = NDArray[np.datetime64]

_UNIT = np.dtype("datetime64[us]")
_NO_DATE = np.datetime64("NaT", "us")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_REMEDY = "with --date-format on the command line, or date_format= in Python"
#: Values to look at before paying for the whole column.
_GLANCE = 32

# Each named group is the strptime directive that reads it, so a match spells out its own format.
_WEEKDAY = r"(?:(?:(?P<a>mon|tue|wed|thu|fri|sat|sun)|(?P<A>[a-z]{3,6}day)),? )?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_MONTH = (
    r"(?:(?P<b>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)t?\.?"
    r"|(?P<B>january|february|march|april|june|july|august|september|october|november|december))"
)
_LONG_YEAR = r"(?P<Y>1[6-9]\d\d|2\d{3}|9999|0001)"
_YEAR = rf"(?:{_LONG_YEAR}|(?P<y>\d\d))"
_CLOCK = (
    r"(?:(?:T|,? +| at |:)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,6})\d{0,3})?)?"
    r"(?:\s?(?P<p>[ap]m))?(?: ?(?:UTC|GMT))?(?: ?(?P<z>Z|[+-]\d\d(?::?\d\d)?))?)?"
)
_SHAPES = [
    re.compile(_WEEKDAY + day + _CLOCK, re.IGNORECASE)
    for day in (
        rf"{_LONG_YEAR}[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        rf"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/]{_YEAR}",
        rf"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?{_LONG_YEAR}",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",  # Padded only: 1.2.10 is a version number.
        rf"{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_LONG_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_MONTH}[-/ ]{_LONG_YEAR}",
        rf"{_LONG_YEAR}-(?P<m>\d\d)",
    )
]
_ISO_SHAPE = re.compile(r"\d{4}(?:-[01]\d-[0-3]\d|\d{4}(?=T))(?:[T ][\d:]{4,8}(?:\.\d+)?(?:Z|[+-][\d:]+)?)?")
_DAY_AND_MONTH = re.compile(r"%d\W+%m|%m\W+%d")
_STARTS_WITH_EITHER = r"(?:[A-Za-z]+,? )?\d\d?[-/.] ?\d"
#: pandas also takes a bare year for ISO 8601.
_STARTS_AS_ISO = r"\d{4}(?:-\d\d|\d{4})"
_PLAIN_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:[0-5]\d)?)?", re.ASCII
)
#: The days since 1900 that spreadsheets show for a date which has lost its format.
_DAY_NUMBER = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
_ONLY_DIGITS = re.compile(r"(%[YymdHMS])+")


def find_date_format(values: pd.Series, name: str, preferred: str | None = None) -> str | None:
    """The format with which `read_moments` reads every value of a text column, or None if they are no dates.

    Raises InputError where day-first and month-first both fit, unless `preferred` settles it.
    """
    first = _first_present(values.iloc[:_GLANCE].tolist()) or _first_present(values.dropna().unique())
    if first is None or not (_formats_of(first) or (preferred and _read_one(first, preferred))):
        return None
    _, texts = _distinct(values)
    if preferred and _reads_some(texts, preferred) and _reads_all(texts, preferred):
        return preferred
    date_format, dates = _best_reading(texts, name)
    return None if np.isnat(dates).any() else date_format


def read_moments(
    values: pd.Series, name: str, date_format: str | None = None, first_year: int = FIRST_YEAR
) -> tuple[Array, Array]:
    """Each date in UTC, and its zone's offset. One without a zone counts as it is written, with a NaN."""
    if values.dtype.kind != "M":
        codes, texts = _distinct(values)
        dates = _parse_texts(texts, name, date_format, first_year)
        return np.append(_seconds(dates), np.nan)[codes], np.append(written_offsets(texts), np.nan)[codes]
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas(date_as_object=False)
    moments = _seconds(values.to_numpy(_UNIT))
    if values.dt.tz is None:
        return moments, np.full(len(moments), np.nan)
    return moments, np.round(_seconds(values.dt.tz_localize(None).to_numpy(_UNIT)) - moments)


def _seconds(dates: Dates) -> Array:
    return np.asarray((dates - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def moment_of(cell: object, date_format: str | None, first_year: int) -> tuple[float, float]:
    """What `read_moments` makes of one cell, without pandas' fixed cost.

    Raises ValueError for a spelling that takes the whole column to settle, or that is no date.
    """
    if isinstance(cell, str) and cell.strip().lower() not in ABSENT:
        form, text = date_format or ISO, cell.strip()
        moment = _read_one(text, form) if form != ISO or _PLAIN_ISO.fullmatch(text) else None
        if moment is None:
            raise ValueError(text)
        if "%y" in form:
            moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
        return (moment - _EPOCH) // _MICROSECOND / 1e6, written_offset(text)
    if cell is None or cell is pd.NaT or isinstance(cell, str) or (isinstance(cell, float) and cell != cell):
        return np.nan, np.nan
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if type(cell) is date:
        cell = datetime(cell.year, cell.month, cell.day)
    if not isinstance(cell, datetime) or cell is pd.NaT:
        raise ValueError(cell)
    offset = cell.utcoffset()
    if isinstance(cell, pd.Timestamp):
        microseconds = int(cell.asm8.astype(_UNIT).astype(np.int64))
    else:
        microseconds = (cell - (_EPOCH if offset is None else _EPOCH.replace(tzinfo=UTC))) // _MICROSECOND
    return microseconds / 1e6, np.nan if offset is None else offset.total_seconds()


def are_dates(cells: Sequence[object], date_format: str | None) -> Array:
    """Whether each cell is a date, in this format or in any usual one."""
    texts = [text_of(cell).strip() for cell in cells]
    given = [date_format] if date_format else []
    is_date = np.zeros(len(texts), dtype=bool)
    # The first formats met are tried on all the cells at once, which leaves few to try one by one.
    for form in dict.fromkeys([*given, *next(filter(None, map(_formats_of, texts[:_GLANCE])), [])]):
        is_date |= ~np.isnat(_read_strictly(pd.Series(texts, dtype="string[pyarrow]"), form))
    for at in np.flatnonzero(~is_date):
        is_date[at] = any(_read_one(texts[at], form) for form in [*given, *_formats_of(texts[at])])
    return is_date


def are_digit_dates(values: pd.Series, date_format: str | None) -> bool:
    """Whether the user's format, such as %Y%m%d, claims what would otherwise be whole numbers."""
    if not (date_format and _ONLY_DIGITS.fullmatch(date_format)):
        return False
    texts = _distinct(values)[1]
    is_padded = texts.str.len() >= len(datetime(2000, 1, 1).strftime(date_format))
    return bool(len(texts) and is_padded.all()) and _reads_all(texts, date_format)


def _parse_texts(texts: pd.Series, name: str, date_format: str | None, first_year: int) -> Dates:
    if texts.empty:
        return np.empty(0, _UNIT)
    dates = _read(texts, date_format, first_year) if date_format else None
    # A format that reads some of the values is never overruled, or their meaning would depend on the others.
    if dates is None or (np.isnat(dates).any() and not _commits(texts, date_format)):
        date_format, dates = _best_reading(texts, name, first_year)
    if np.isnat(dates).any():
        value = texts.iloc[np.isnat(dates).argmax()]
        form = f" of the form {date_format}" if date_format else ""
        remedy = (
            "If it is a spreadsheet's day number, format the column as dates and save it again."
            if _DAY_NUMBER.fullmatch(value)
            else f"Correct or empty that cell, or give the format {_REMEDY}."
        )
        raise InputError(f"Column {name!r} holds {value!r}, which is not a date{form}. {remedy}")
    return dates


def _commits(texts: pd.Series, date_format: str | None) -> bool:
    return date_format is not None and date_format != ISO and _reads_some(texts, date_format)


def _first_present(values: Iterable[object]) -> str | None:
    texts = (text_of(value).strip() for value in values)
    return next((text for text in texts if text.lower() not in ABSENT), None)


def _distinct(values: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """The distinct values as text, and each row's position among them, which is -1 where it is missing."""
    if values.dtype.kind in "OS" and pd.api.types.infer_dtype(values) not in (
        "string",
        "date",
        "categorical",
    ):
        values = values.astype(object).map(
            text_of, na_action="ignore"
        )  # Else equal moments of two zones merge.
    codes, uniques = pd.factorize(values)
    texts = pd.Series(uniques, dtype=uniques.dtype).astype("string[pyarrow]").str.strip()
    if uniques.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    present = ~texts.str.lower().isin(ABSENT).to_numpy(bool)
    positions = np.append(np.where(present, present.cumsum() - 1, -1), -1)
    return positions[codes], texts[present]


def _best_reading(texts: pd.Series, name: str, first_year: int = FIRST_YEAR) -> tuple[str | None, Dates]:
    """The format that reads furthest down the column, and what it reads."""
    example = texts.iloc[texts.str.match(_STARTS_WITH_EITHER).to_numpy(bool).argmax()]
    readings = {
        form: _read(texts, form, first_year) for form in _formats_of(example) or _formats_of(texts.iloc[0])
    }
    if not readings:
        return None, np.full(len(texts), _NO_DATE)
    complete = {form: dates for form, dates in readings.items() if not np.isnat(dates).any()}
    if len(complete) > 1:
        _refuse_ambiguity(texts, name, complete)
    if complete:
        return next(iter(complete.items()))
    return max(readings.items(), key=lambda reading: int(np.isnat(reading[1]).argmax()))


def _refuse_ambiguity(texts: pd.Series, name: str, readings: dict[str, Dates]) -> None:
    (day_first, one), (month_first, other) = readings.items()
    if (one != other).any():
        raise InputError(
            f"The dates in column {name!r}, such as {texts.iloc[(one != other).argmax()]!r}, may have the "
            f"day or the month first. Give {day_first!r} or {month_first!r} {_REMEDY}."
        )


def _formats_of(text: str) -> list[str]:
    """The formats of this value's shape: none, one, or day-first and month-first."""
    if _ISO_SHAPE.fullmatch(text):
        return [ISO]
    match = next(filter(None, (shape.fullmatch(text) for shape in _SHAPES)), None)
    if match is None:
        return []
    form = text
    for directive in sorted(filter(match.group, match.groupdict()), key=match.start, reverse=True):
        form = f"{form[: match.start(directive)]}%{directive}{form[match.end(directive) :]}"
    form = re.sub(r"%f\d+", "%f", form.replace("%H", "%I") if match["p"] else form)
    if _order(form):
        return [form, form.replace("%m", "%d").replace("%d", "%m", 1)]
    return [form]


def _order(date_format: str) -> str | None:
    """The opening day and month, such as %d/%m, of a format that a reader could take the other way round."""
    pair = _DAY_AND_MONTH.search(date_format)
    return pair[0] if pair and "%y" not in date_format[: pair.start()].lower() else None


def _read(texts: pd.Series, date_format: str, first_year: int = FIRST_YEAR) -> Dates:
    """Read up to the first value that is no date, which stays NaT.

    Values may stray from the format where that is unambiguous: spreadsheets leave out a time of midnight.
    """
    dates = _read_strictly(texts, date_format, first_year)
    while len(unread := np.flatnonzero(np.isnat(dates))):
        text = texts.iloc[unread[0]]
        forms = [form for form in _formats_of(text) if _order(form) in (None, _order(date_format))]
        if not forms:
            break
        dates[unread] = _read_strictly(texts.iloc[unread], forms[0], first_year)
        if np.isnat(dates[unread[0]]):
            # The year 9999 is a common stand-in for "never", and is beyond pandas' nanoseconds.
            if (moment := _read_one(text, forms[0])) is None:
                break
            dates[unread[0]] = moment
    return dates


def _reads_all(texts: pd.Series, date_format: str) -> bool:
    return not np.isnat(_read(texts, date_format)).any()


def _reads_some(texts: pd.Series, date_format: str) -> bool:
    return not np.isnat(_read_strictly(texts, date_format)).all()


def _read_strictly(texts: pd.Series, date_format: str, first_year: int = FIRST_YEAR) -> Dates:
    if date_format != ISO:
        # pandas reads these two words under any format.
        dates = _to_datetime(texts.mask(texts.isin(["now", "today"])), date_format)
        return _in_century(dates, first_year) if "%y" in date_format else dates
    return _to_datetime(texts.where(texts.str.match(_STARTS_AS_ISO)), ISO)


def _in_century(dates: Dates, first_year: int) -> Dates:
    months = dates.astype("datetime64[M]")
    n_centuries = np.where(np.isnat(dates), 0, (months.astype(int) // 12 + 1970 - first_year) // 100)
    return np.asarray(months - (1200 * n_centuries).astype("timedelta64[M]") + (dates - months), _UNIT)


def _to_datetime(texts: pd.Series, date_format: str) -> Dates:
    try:
        dates = pd.to_datetime(texts, format=date_format, utc=True, errors="coerce", cache=False)
    except (ValueError, re.error) as error:
        raise InputError(f"{date_format!r} is not a date format. Write one such as '%d/%m/%Y'.") from error
    return np.array(dates.to_numpy(_UNIT))


def _read_one(text: str, date_format: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if date_format == ISO else datetime.strptime(text, date_format)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except ValueError, OverflowError, re.error:
        return None
