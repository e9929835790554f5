"""CSV and its relatives."""

import codecs
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import charset_normalizer
import pyarrow as pa

from autoimb.files.blocks import UTF8, Irregular, parse_blocks
from autoimb.files.cells import batches_of
from autoimb.files.dialect import Dialect
from autoimb.files.grid import Grid
from autoimb.files.header import warn_of_title
from autoimb.files.layout import NO_SEPARATOR, Layout, find_layout, not_text
from autoimb.files.records import TextFile, numbered_rows
from autoimb.files.source import Source

#: Among all encodings, short files are often misjudged. Spreadsheets save these, strictest first.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 200


def delimited_grid(source: Source, dialect: Dialect, known: Collection[str]) -> Grid:
    encoding = codecs.lookup(dialect.encoding or _find_encoding(source)).name
    file = TextFile(source, UTF8 if encoding == "utf-8" else encoding)
    with file.open() as text:
        layout = find_layout(list(islice(text, _SAMPLE_LINES)), source.name, dialect.separator, known)
    if layout.has_title:
        warn_of_title(source.name, f"line {layout.header_line}")
    usual_decimal = "." if layout.separator in (",", NO_SEPARATOR) else None
    batches, place = partial(_batches, file, layout), partial(_place, file, layout)
    return Grid(layout.names, batches, place, usual_decimal, layout.sample)


def _find_encoding(source: Source) -> str:
    with source.open() as stream:
        head = stream.read(_ENCODING_SAMPLE_BYTES)
    end = len(head)
    # A sample cut in the middle of a character would rule out its own encoding.
    while len(head) == _ENCODING_SAMPLE_BYTES and not head[end - 2 : end].isascii():
        end -= 2
    matches = charset_normalizer.from_bytes(head[:end], cp_isolation=_ENCODINGS, threshold=math.inf)
    if not matches:
        raise not_text(source.name)
    # The library ranks by likeness to prose, and so takes a column of euro signs in UTF-8 for cp1252.
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _batches(file: TextFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """Read by blocks, and from the first irregular one on, row by row."""
    rows_read = 0
    if len(layout.names) > 1:
        with suppress(Irregular):
            for batch in parse_blocks(file, layout):
                rows_read += len(batch)
                yield batch
            return
    rest = islice(numbered_rows(file, layout), rows_read, None)
    yield from batches_of((row for _, row in rest), layout.names)


def _place(file: TextFile, layout: Layout, position: int) -> str:
    line, _ = next(islice(numbered_rows(file, layout), position, None))
    return f"line {line} of {file.source.name}"
