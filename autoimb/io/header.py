"""Finding the row of column names among a file's first rows."""

import warnings
from collections.abc import Collection, Iterable, Sequence

from autoimb.data.frames import column_names
from autoimb.data.parsing.notation import is_number
from autoimb.data.parsing.spelling import name_key
from autoimb.errors import AutoImbWarning

Row = Sequence[str]

#: The first rows of a file, from which its header, separator and decimal mark are found.
SAMPLE_ROWS = 200


def find_header(rows: Sequence[Row], known: Collection[str]) -> int:
    """The position of the header among these non-empty rows, helped by any `known` column names."""
    width = len({position for row in rows[len(rows) // 2 :] for position, cell in enumerate(row) if cell})
    first_full = next((index for index, row in enumerate(rows) if not _is_title(row, width)), 0)
    guess = first_full if first_full and _could_be_names(rows[first_full], rows[first_full - 1]) else 0
    return max(range(first_full + 1), key=lambda index: (count_known(rows[index], known), index == guess))


def count_known(row: Row, known: Collection[str]) -> int:
    return len(set(map(name_key, known)).intersection(map(name_key, row))) if known else 0


def header_names(header: Iterable[str]) -> list[str]:
    """The names, with empty ones filled in and repeats numbered as `pandas.read_csv` does."""
    written = [name.strip() for name in header]
    # Written names come first, so that a column called "Unnamed: 0" keeps its name beside an empty one.
    order = sorted(range(len(written)), key=lambda position: not written[position])
    names = column_names(written[position] or f"Unnamed: {position}" for position in order)
    return [name for _, name in sorted(zip(order, names, strict=True))]


def warn_of_title(source_name: str, place: str) -> None:
    message = f"The column names of {source_name} are taken from {place}; what stands above is skipped."
    warnings.warn(message, AutoImbWarning, stacklevel=2)


def _is_title(row: Row, width: int) -> bool:
    filled = sum(map(bool, row))
    return filled * 2 <= width or (filled < width and row[0].startswith("#"))


def _could_be_names(row: Row, above: Row) -> bool:
    """Names may be numbers, such as years, but then the line above must be too short to be the header."""
    numbers = [is_number(cell) for cell in row if cell]
    if len(above) < len(row):
        return not all(numbers)
    return not any(numbers) and not above[-1]
