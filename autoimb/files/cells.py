"""Columns of text cells, held as Arrow arrays.

Looking at an array's bytes is some ten times faster than a pass over its strings, and mostly rules one out.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

TEXT = pa.large_string()

#: Some 70,000 rows of 30 columns.
BATCH_CELLS = 2_000_000


def bytes_of(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The cells' UTF-8 bytes end to end, and the offsets at which each cell starts and the last one ends."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return np.empty(0, np.uint8), np.zeros(len(cells) + 1, np.int64)
    edges = np.frombuffer(offsets, np.int64, len(cells) + 1, cells.offset * 8)
    return np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], edges - edges[0] if edges[0] else edges


def may_hold(cells: pa.Array, characters: str) -> bool:
    """False if no cell holds any of these ASCII characters."""
    data, _ = bytes_of(cells)
    return any((data == ord(character)).any() for character in characters)


def replace_byte(cells: pa.Array, old: str, new: str) -> pa.Array:
    """The cells with one ASCII character in place of another."""
    validity, offsets, data = cells.buffers()
    replaced = pa.py_buffer(bytes(data or b"").replace(old.encode(), new.encode()))
    return pa.Array.from_buffers(TEXT, len(cells), [validity, offsets, replaced], offset=cells.offset)


def stripped(cells: pa.Array) -> pa.Array:
    """The cells without the spaces round them, and null where nothing else is left."""
    data, edges = bytes_of(cells)
    # As signed bytes, all of non-ASCII falls below the space too.
    if len(data) and data.view(np.int8).min() <= ord(" "):
        cells = pc.utf8_trim_whitespace(cells)
        _, edges = bytes_of(cells)
    empty = edges[1:] == edges[:-1]
    return cells if np.count_nonzero(empty) == cells.null_count else pc.if_else(empty, None, cells)


def batches_of(rows: Iterable[Sequence[str]], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Rows of equal width as batches of stripped cells."""
    rows = iter(rows)
    while chunk := list(islice(rows, BATCH_CELLS // len(names) + 1)):
        yield pa.record_batch([stripped(pa.array(cells, TEXT)) for cells in zip(*chunk, strict=True)], names)


def no_rows(names: list[str]) -> pa.RecordBatch:
    return pa.record_batch([pa.array([], TEXT)] * len(names), names)
