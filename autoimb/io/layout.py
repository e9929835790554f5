"""The shape of a text file, found from its first lines: the separator, the header and the rows' width."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from autoimb.errors import InputError
from autoimb.io.header import Row, count_known, find_header

#: For a file of one column, whose commas are part of its values.
NO_SEPARATOR = "\x1f"

_SEPARATORS = ",;\t|"
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a]")


@dataclass(frozen=True)
class Layout:
    separator: str
    #: The cells of the first line that is no title.
    header: list[str]
    #: The line on which the header ends, counted from 1.
    header_line: int
    has_title: bool
    #: The first rows below the header, without ragged ones.
    sample: list[Row]
    #: The lines that the header and the sample take up. Counting rows instead would favour a wrong separator,
    #: which makes a row of each line in a quoted cell.
    n_lines: int


def find_layout(lines: list[str], name: str, separator: str | None, known: Collection[str]) -> Layout:
    """The layout that explains the most of these lines. `known` names are expected in the header."""
    layouts = [_layout(lines, candidate, known) for candidate in separator or _SEPARATORS]
    if not all(layouts):
        raise InputError(f"There is nothing in {name}. It needs a line of column names, and then the rows.")
    best = _choose([layout for layout in layouts if layout], name, known)
    if _BINARY.search("".join(best.header)):
        raise not_text(name)
    if any(
        "\n" in cell and cell.count(best.separator) >= max(len(best.header) - 1, 1) for cell in best.header
    ):
        raise open_quote(name, next(number for number, line in enumerate(lines, 1) if '"' in line))
    if separator is None and _is_one_column(best, lines, known):
        return _layout(lines, NO_SEPARATOR, known) or best
    return best


def not_text(name: str) -> InputError:
    return InputError(
        f"Cannot read {name} as CSV, Parquet or Excel. If it is text, give its encoding with --encoding."
    )


def open_quote(name: str, line: int) -> InputError:
    return InputError(
        f"A quote opened in line {line} of {name} is not closed, and swallows the next lines. "
        'Close it or remove it. A quote inside a quoted value is written twice: "".'
    )


def _layout(lines: list[str], separator: str, known: Collection[str]) -> Layout | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    by_line: dict[int, Row] = {line: row for line, row in numbered if any(row)}
    if not by_line:
        return None
    rows = list(by_line.values())
    position = find_header(rows, known)
    header, body = rows[position], rows[position + 1 :]
    width = _width(header, body)
    padded = [header[at] if at < len(header) else "" for at in range(width)]
    header_line = list(by_line)[position]
    heights = {end: end - start for start, end in pairwise([0, *(line for line, _ in numbered)])}
    fitting = [line for line, row in by_line.items() if line > header_line and len(row) == width]
    n_lines = sum(heights[line] for line in [header_line, *fitting])
    return Layout(separator, padded, header_line, position > 0, [by_line[line] for line in fitting], n_lines)


def is_padded(lines: list[str], separator: str) -> bool:
    """Whether spaces follow the separators, as in `1, "a, b"`."""
    as_written = csv.reader(lines, delimiter=separator)
    return list(as_written) != list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _width(header: Row, body: list[Row]) -> int:
    """The header's width, unless it differs from the rows' only by a separator at the end of the line."""
    if not body:
        return len(header)
    ((usual, _),) = Counter(map(len, body)).most_common(1)
    shared = min(usual, len(header))
    return len(header) if any(any(row[shared:]) for row in [header, *body]) else usual


def _choose(layouts: list[Layout], name: str, known: Collection[str]) -> Layout:
    def merit(layout: Layout) -> tuple[int, bool, int, int]:
        width = len(layout.header)
        plausible = width > 1 and (bool(layout.sample) or not layout.has_title)
        return count_known(layout.header, known), plausible, layout.n_lines, width

    best = max(layouts, key=merit)
    tied = [layout.separator for layout in layouts if merit(layout) == merit(best)]
    if len(tied) > 1 and len(best.header) > 1:
        raise InputError(
            f"The columns of {name} may be separated by {tied[0]!r} or by {tied[1]!r}. "
            "Say which with --separator."
        )
    return best


def _is_one_column(layout: Layout, lines: list[str], known: Collection[str]) -> bool:
    """Whether the layout has no separator, or only one that some values of a single column happen to hold."""
    if len(layout.header) == 1:
        return True
    below = sum(bool(line.strip()) for line in lines[layout.header_line :])
    lone = sum(bool(line.strip()) and layout.separator not in line for line in lines[layout.header_line :])
    return layout.has_title and not count_known(layout.header, known) and lone * 2 >= below
