"""A text file in large blocks, parsed by Arrow on several threads: fast, but only for regular rows."""

from collections.abc import Iterator
from functools import partial
from typing import IO, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from autoimb.files.cells import TEXT, may_hold, stripped
from autoimb.files.layout import Layout
from autoimb.files.parallel import map_ahead
from autoimb.files.records import TextFile

UTF8 = "utf-8-sig"

#: Some 50,000 numbers.
_BYTES_PER_COLUMN = 400_000
_LARGEST_BLOCK = 2**25
#: An odd quote may be no more than an inch mark, so the search for its partner has an end.
_LONGEST_CELL_IN_LINES = 200


class Irregular(Exception):
    """The next block needs reading row by row."""


def parse_blocks(file: TextFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """The rows below the header as batches of stripped cells, as far as they are regular."""
    size = min(_BYTES_PER_COLUMN * len(layout.names), _LARGEST_BLOCK)
    yield from map_ahead(partial(_parse, layout), enumerate(_utf8_blocks(file, size)))


def _utf8_blocks(file: TextFile, size: int) -> Iterator[bytes]:
    if file.encoding == UTF8:
        with file.source.open() as stream:
            yield from _blocks(stream, size, b'"')
    else:
        with file.open() as text:
            yield from (block.encode() for block in _blocks(text, size, '"'))


def _blocks(stream: IO[AnyStr], size: int, quote: AnyStr) -> Iterator[AnyStr]:
    """Blocks that end with a line and, as far as counting quotes can tell, outside a quoted cell."""
    while block := stream.read(size):
        parts = [block, stream.readline()]
        quotes = sum(part.count(quote) for part in parts if quote in part)
        while quotes % 2 and len(parts) < _LONGEST_CELL_IN_LINES:
            parts.append(stream.readline())
            quotes += parts[-1].count(quote)
        yield block[:0].join(parts)


def _parse(layout: Layout, numbered_block: tuple[int, bytes]) -> pa.RecordBatch:
    number, block = numbered_block
    try:
        _check_utf8(block)
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=layout.names,
                skip_rows=0 if number else layout.header_line,
                block_size=len(block) + 1,
                use_threads=False,
            ),
            csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, TEXT),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        raise Irregular from error
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table]
    if b'"' in block and any(_is_misquoted(cells, layout) for cells in columns):
        raise Irregular
    return pa.record_batch(list(map(stripped, columns)), layout.names)


def _check_utf8(block: bytes) -> None:
    """Check the block as one string, which is quicker than cell by cell."""
    edges = np.array([0, len(block)], np.int64)
    pa.LargeStringArray.from_buffers(1, pa.py_buffer(edges), pa.py_buffer(block)).validate(full=True)


def _is_misquoted(cells: pa.Array, layout: Layout) -> bool:
    """Whether a quote follows a space, is open at the end of the block, or may have swallowed a row."""
    if may_hold(cells, '"') and pc.any(pc.match_substring_regex(cells, '^ +"')).as_py():
        return True
    if not may_hold(cells, "\r\n"):
        return False
    if (cells[-1].as_py() or "").endswith(("\r", "\n")):
        return True
    tall = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
    return bool((np.asarray(pc.count_substring(tall, layout.separator)) >= len(layout.names) - 1).any())
