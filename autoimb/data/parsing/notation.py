"""How people write a number, and which decimal mark a file uses."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from autoimb.data.parsing.spelling import MAYBE_MISSING, MISSING, category_key, is_present

ABSENT = MISSING | MAYBE_MISSING
#: Whole numbers of this size are codes, such as card numbers, which floats would merge.
LONG_CODE = 1e15
#: The two forms of a code, as patterns that Python and Arrow both read.
LONG_DIGITS = r"^-?[0-9]{16,}$"
LEADING_ZERO = r"^0[0-9]+$"

_UNIT = r"[$\u20ac\u00a3\u00a5\u20b9\u20a9\u20bd\u20ba%]"
_INFINITY = re.compile(r"([-+]?)(?:inf|infinity|\u221e)", re.IGNORECASE)
#: Full-width characters, the typographic minus and apostrophe, and no-break and thin spaces.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "\u2212\u2019\u00a0\u202f\u2009", "-'   "
)


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"""
        (?P<bracket>\()? (?P<sign>[-+])? (?:(?P<before>{_UNIT})\s?(?P<inner_sign>[-+])?)?
        (?=[{decimal}]?\d)
        (?P<whole>
            \d*
            | [1-9]\d{{0,2}} (?P<gap>[{thousands}\s']) \d{{3}} (?:(?P=gap)\d{{3}})*
            | [1-9]\d? (?:[{thousands}]\d\d)+ [{thousands}]\d{{3}}  # Lakhs and crores.
        )
        (?:[{decimal}](?P<fraction>\d*))? (?P<exponent>[eE][-+]?\d+)?
        (?P<last_sign>-)? (?:\s?(?P<after>{_UNIT}))? (?(bracket)\))
        """,
        re.VERBOSE | re.ASCII,
    )


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


class Number(NamedTuple):
    """A number as a program would write it, and the currency or percent sign that stood beside it."""

    plain: str
    unit: str = ""


NO_VALUE = Number("nan")


def read_cell(text: str | None, decimal: str) -> Number | None:
    """What a cell is in a column of numbers: a number, NO_VALUE, or None if it does not belong there."""
    if text is None:
        return NO_VALUE
    if number := read_number(text, decimal):
        return number
    key = category_key(text)  # Folds spacing and Unicode forms, and makes true and false 1 and 0.
    return read_number(key, decimal) if is_present(key) else NO_VALUE


def read_number(text: str, decimal: str) -> Number | None:
    """The number that the text spells under this decimal mark, if it spells one."""
    text = text if text.isascii() else text.translate(_TO_ASCII)
    match = _GRAMMARS[decimal].fullmatch(text)
    if match is None:
        infinity = _INFINITY.fullmatch(text)
        return Number("inf" if infinity[1] in "+" else "-inf") if infinity else None
    signs = "".join(filter(None, match.group("bracket", "sign", "inner_sign", "last_sign")))
    if len(signs) > 1:
        return None
    plain = "".join(filter(str.isdigit, match["whole"])) or "0"
    plain += "" if match["fraction"] is None else f".{match['fraction']}"
    plain += match["exponent"] or ""
    return Number(plain if signs in "+" else f"-{plain}", match["before"] or match["after"] or "")


def is_number(text: str, decimal: str | None = None) -> bool:
    """Whether the text is a number under this decimal mark, or under either if it is None."""
    return any(read_number(text, mark) for mark in decimal or _GRAMMARS)


def present(cells: Iterable[str | None]) -> list[str]:
    """The cells that would not be missing in a column of numbers."""
    return [cell for cell in cells if cell and cell.lower() not in ABSENT]


def find_decimal(columns: Iterable[Sequence[str]], usual: str | None) -> str | None:
    """The mark that more of these columns can only be read with, or None if they leave it open.

    The `usual` mark for this kind of file gives way only where no column needs it.
    """
    votes: Counter[str | None] = Counter()
    for column in columns:
        mark = _needed_mark(present(column))
        if mark and mark == usual:
            return usual
        votes[mark] += 1
    return usual if votes["."] == votes[","] else max(".,", key=votes.__getitem__)


def _needed_mark(cells: list[str]) -> str | None:
    if not any("." in cell or "," in cell for cell in cells):
        return None
    numbers = [cell for cell in cells if is_number(cell)]
    if 2 * len(set(numbers)) <= len(set(cells)):  # Remarks among the numbers have no say.
        return None
    marks = [mark for mark in _GRAMMARS if all(read_number(cell, mark) for cell in numbers)]
    has_codes = any(re.match(r"0\d", cell) for cell in cells)  # As 01.10 may be a day and a month.
    return marks[0] if len(marks) == 1 and not has_codes else None
