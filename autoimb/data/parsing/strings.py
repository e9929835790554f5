"""Columns of text as Arrow arrays.

A scan of an array's bytes is some ten times faster than a string kernel, and often shows that none is needed.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

TEXT = pa.large_string()


def bytes_of(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The cells' UTF-8 bytes end to end, and the offsets at which each cell starts and the last one ends."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return np.empty(0, np.uint8), np.zeros(len(cells) + 1, np.int64)
    edges = np.frombuffer(offsets, np.int64, len(cells) + 1, cells.offset * 8)
    return np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], edges - edges[0] if edges[0] else edges


def stripped(cells: pa.Array) -> pa.Array:
    """The cells without the spaces round them, and null where nothing else is left."""
    data, edges = bytes_of(cells)
    # As signed bytes, all of non-ASCII falls below the space too.
    if len(data) and data.view(np.int8).min() <= ord(" "):
        cells = pc.utf8_trim_whitespace(cells)
        _, edges = bytes_of(cells)
    is_empty = edges[1:] == edges[:-1]
    return cells if np.count_nonzero(is_empty) == cells.null_count else pc.if_else(is_empty, None, cells)


def translated(cells: pa.Array, table: bytes) -> pa.Array:
    """The cells with ASCII characters exchanged by a table from `bytes.maketrans`."""
    validity, offsets, data = cells.buffers()
    buffers = [validity, offsets, pa.py_buffer(bytes(data or b"").translate(table))]
    return pa.Array.from_buffers(TEXT, len(cells), buffers, offset=cells.offset)
