"""Plain text for a terminal."""

from __future__ import annotations

import html
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoimb.utils.arrays import Array

#: A larger confusion matrix is too wide to read, and becomes a line for each of the smallest classes.
MAX_CLASSES_SHOWN = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    """Spell out control characters, so that text from the data cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)


def show_line(line: str) -> None:
    """Write to standard error. One that is absent, closed or broken is no reason to stop."""
    with suppress(AttributeError, ValueError, OSError):
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def figure(number: float) -> str:
    """Three decimals, or three digits where those would say too little or too much."""
    if abs(number) >= 100:
        return f"{number:,.0f}"
    return f"{number:.3f}" if 0.01 <= abs(number) < 1 or number in (0, 1) else f"{number:.3g}"


def number(value: float) -> str:
    """A user's own number, with up to five digits or all of its whole ones."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.5g}"


def counted(number: int, noun: str) -> str:
    """Such as "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def stable_repr(value: object) -> str:
    """`repr` without memory addresses, which differ from run to run."""
    return re.sub(r" at 0x\w+", "", repr(value))


def labelled_lines(rows: Iterable[tuple[str, str]]) -> list[str]:
    rows = list(rows)
    width = max(len(label) for label, _ in rows)
    return [f"{label:<{width}}  {text}".rstrip() for label, text in rows]


def html_table(rows: Iterable[tuple[str, str]]) -> str:
    """Labelled lines for a notebook. Their spaces are kept, and a dollar sign starts no formula."""
    style = 'style="text-align: left; white-space: pre-wrap"'
    lines = (
        f"<tr><th {style}>{html.escape(label)}</th><td {style}><code>{html.escape(text)}</code></td></tr>"
        for label, text in rows
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def confusion_lines(confusion: Array, names: Sequence[str]) -> list[str]:
    """A confusion matrix as aligned text, with a row for each true class."""
    if len(names) > MAX_CLASSES_SHOWN:
        totals = confusion.sum(axis=1)
        smallest = [code for code in totals.argsort(kind="stable") if totals[code]][:MAX_CLASSES_SHOWN]
        return [f"{names[at]}: {confusion[at, at]:,.0f} of {totals[at]:,.0f} found" for at in smallest]
    names = [name[:20] for name in names]
    table = [["", *(f"predicted {name}" for name in names)] if len(names) == 2 else ["predicted:", *names]]
    for name, row in zip(names, confusion, strict=True):
        table.append([f"true {name}", *(f"{count:,.0f}" for count in row)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in table
    ]
