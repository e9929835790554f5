"""Text tables that are no CSV: ARFF and KEEL files, and columns lined up with spaces."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import batched, islice

import pyarrow as pa

from autoimb.data.parsing.strings import TEXT, stripped
from autoimb.errors import InputError
from autoimb.io.header import SAMPLE_ROWS, Row, count_known, header_names, names_or_positions
from autoimb.io.table import RawTable

BATCH_ROWS = 20_000
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", re.IGNORECASE)
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+)')
#: Reads the file's lines afresh.
Lines = Callable[[], Iterator[str]]


def is_arff(first_lines: Sequence[str]) -> bool:
    return next(filter(_is_arff_content, first_lines), "").lower().split()[:1] == ["@relation"]


def arff_table(lines: Lines, name: str) -> RawTable:
    """KEEL's files are a dialect of ARFF. The declared types are ignored, as the cells tell them."""
    names, n_above = [], 0
    for n_above, line in enumerate(lines(), 1):  # noqa: B007
        if attribute := _ATTRIBUTE.match(line.strip()):
            names.append("".join(attribute.groups("")))
        elif line.strip().lower() == "@data":
            break

    def split(line: str) -> Row:
        if line.lstrip().startswith("{"):
            raise InputError(f"{name} is a sparse ARFF file. Save it as a dense one, or as CSV.")
        quote = '"' if re.search(r'(^|,)\s*"', line) else "'"
        cells = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
        return ["" if cell.strip() == "<null>" else cell for cell in cells] if _is_arff_content(line) else []

    return _table(header_names(names), lines, n_above, split, name)


def _is_arff_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("%")


def is_spaced(first_lines: Sequence[str], known: Collection[str]) -> bool:
    """Whether spaces cut each of these lines into as many cells, and the first is not one column's name."""
    filled = [line for line in first_lines if line.strip()]
    widths = {len(_split_at_spaces(line)) for line in filled}
    return len(widths) == 1 and widths != {1} and len(filled) > 1 and not count_known(filled[:1], known)


def spaced_table(lines: Lines, name: str, has_header: bool | None, known: Collection[str]) -> RawTable:
    first = [(number, line) for number, line in enumerate(islice(lines(), SAMPLE_ROWS), 1) if line.strip()]
    header, *body = (_split_at_spaces(line) for _, line in first)
    names = names_or_positions(header, body, has_header, known, name)
    return _table(names, lines, 0 if has_header is False else first[0][0], _split_at_spaces, name)


def _split_at_spaces(line: str) -> Row:
    return ["".join(cell) for cell in _SPACED_CELL.findall(line)]


def _table(names: list[str], lines: Lines, n_above: int, split: Callable[[str], Row], name: str) -> RawTable:
    def numbered_rows() -> Iterator[tuple[int, Row]]:
        for number, line in islice(enumerate(lines(), 1), n_above, None):
            if (row := split(line)) and len(row) != len(names):
                raise InputError(
                    f"Line {number} of {name} has {len(row)} cells where there are {len(names)} columns. "
                    "Mend or delete that line, or save the table as CSV."
                )
            if row:
                yield number, row

    def read() -> Iterator[pa.RecordBatch]:
        rows = (row for _, row in numbered_rows())
        for batch in batched(rows, BATCH_ROWS, strict=False):
            yield pa.record_batch(
                [stripped(pa.array(cells, TEXT)) for cells in zip(*batch, strict=True)], names
            )

    def place(position: int) -> str:
        return f"line {next(islice(numbered_rows(), position, None))[0]} of {name}"

    return RawTable(names, read, place, sample=[row for _, row in islice(numbered_rows(), SAMPLE_ROWS)])
