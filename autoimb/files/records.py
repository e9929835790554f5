"""A text file row by row: slow, but it knows each row's line and names what is wrong with it."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from autoimb.errors import InputError
from autoimb.files.layout import Layout, open_quote
from autoimb.files.source import Source

#: The csv module's own limit of 131,072 characters is too little for free text.
_LONGEST_CELL = 2**26
csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))


@dataclass(frozen=True)
class TextFile:
    source: Source
    encoding: str

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(self.source.open(), self.encoding, newline="") as text:
                yield text
        except UnicodeError as error:
            raise InputError(
                f"The text of {self.source.name} is not all in {self.encoding.removesuffix('-sig')}. "
                "Give its encoding with --encoding, such as cp1252, or save it as UTF-8."
            ) from error


def numbered_rows(file: TextFile, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line on which it starts."""
    name, width = file.source.name, len(layout.names)
    with file.open() as text:
        records = _records(islice(text, layout.header_line, None), layout, name)
        if width == 1:
            records = _with_gaps_as_rows(records)
        for line, row in records:
            if len(row) != width and not any(map(str.strip, row)):
                continue
            if len(row) != width:
                raise InputError(
                    f"Line {line} of {name} has {len(row)} cell{'s' * (len(row) > 1)} where the header has "
                    f"{width}. Mend or delete that line, put quotes round any value that holds "
                    f"{layout.separator!r}, or give another --separator."
                )
            yield line, row


def _records(lines: Iterable[str], layout: Layout, name: str) -> Iterator[tuple[int, list[str]]]:
    latest = ""
    reader = csv.reader(
        (latest := text for text in lines), delimiter=layout.separator, skipinitialspace=True, strict=True
    )
    while True:
        before = reader.line_num
        line = layout.header_line + before + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > before + 1 or len(latest) > _LONGEST_CELL:
                raise open_quote(name, line) from error
            # Within one line, loose quoting cannot cost a row.
            yield line, next(csv.reader([latest], delimiter=layout.separator, skipinitialspace=True))


def _with_gaps_as_rows(records: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """In a single column an empty line is a missing value, unless only empty lines follow."""
    gaps: list[int] = []
    for line, row in records:
        if row:
            yield from ((gap, [""]) for gap in gaps)
            gaps.clear()
            yield line, row
        else:
            gaps.append(line)
