"""Finding the row of column names among a file's first rows."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from autoimb.data.names import column_names
from autoimb.data.parsing.notation import is_number, present
from autoimb.data.parsing.spelling import name_key
from autoimb.errors import AutoImbWarning, InputError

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


def names_or_positions(
    first: Row, body: Sequence[Row], has_header: bool | None, known: Collection[str], source_name: str
) -> list[str]:
    """The columns' names. Without a header they are 0, 1, 2 and so on, as an array's are."""
    if has_header is False:
        return [str(position) for position in range(len(first))]
    if has_header is None and 2 * count_known(first, known) <= len(first) and _is_like_the_rows(first, body):
        raise InputError(
            f"The first line of {source_name} looks like data, and not like a header of column names. Pass "
            f"--no-header to name the columns 0 to {len(first) - 1}; or --header, if those are their names."
        )
    return header_names(first)


def _is_like_the_rows(first: Row, body: Sequence[Row]) -> bool:
    """Whether some cells could stand in the columns below them, and none plainly could not."""
    if len(first) > 1 and all(cell.isdecimal() for cell in first):
        steps = {int(after) - int(before) for before, after in pairwise(first)}
        if len(steps) == 1 and steps != {0} and (len(first) > 2 or first[0] == "0"):  # Positions, or years.
            return False
    fits = []
    for cell, below in zip(first, zip(*body, strict=False), strict=False):
        counts = Counter(present(below))
        if not counts or not present([cell]):
            continue
        if is_number(cell) or 2 * sum(map(is_number, counts)) > len(counts):
            numbers = list(filter(is_number, counts))
            if not is_number(cell) or not numbers:
                fits.append(False)
            elif _whole_digits(cell) <= 1 + max(
                map(_whole_digits, numbers)
            ):  # A year above counts has no say.
                fits.append(True)
        elif cell in counts or min(counts.values()) > 1:  # Its levels are all among these rows.
            fits.append(cell in counts)
    return any(fits) and all(fits)


def _whole_digits(number: str) -> int:
    return sum(map(str.isdigit, number.partition(".")[0]))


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
