"""Plain text for a terminal."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoimb.utils.arrays import Array

#: A larger confusion matrix is too wide to read, and becomes a line for each of the smallest classes.
MOST_CLASSES = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    """Spell out control characters, so that text from the data cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)


def labelled_lines(rows: Iterable[tuple[str, str]]) -> list[str]:
    rows = list(rows)
    width = max(len(label) for label, _ in rows)
    return [f"{label:<{width}}  {text}".rstrip() for label, text in rows]


def confusion_lines(confusion: "Array", names: Sequence[str]) -> list[str]:
    if len(names) > MOST_CLASSES:
        totals = confusion.sum(axis=1)
        smallest = [code for code in totals.argsort(kind="stable") if totals[code]][:MOST_CLASSES]
        return [f"{names[at]}: {confusion[at, at]:,.0f} of {totals[at]:,.0f} found" for at in smallest]
    prefix = "predicted " if len(names) == 2 else ""
    cells = [["" if prefix else "predicted:", *(prefix + name[:20] for name in names)]]
    cells += [
        [f"true {name[:20]}", *(f"{n:,.0f}" for n in row)] for name, row in zip(names, confusion, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
