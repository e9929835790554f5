"""Values as lines of CSV that are safe to open in a spreadsheet or print in a terminal."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.notation import is_number
from autoimb.files.cells import TEXT, bytes_of

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
#: A quick, generous test for the cells that `_escaped` might change.
_NEEDS_CARE = r'^[\s\pZ]*[=+\-@]|[\x00-\x1f\x7f-\x9f",]'
_PLAIN_NEGATIVE = r"^-\d+(\.\d+)?$"


def header_line(names: list[str], separator: str) -> bytes:
    return (separator.join(_escaped(name, separator) for name in names) + "\n").encode()


def row_lines(batch: pa.RecordBatch, separator: str) -> memoryview:
    # Arrow's own writer quotes every string.
    # A lone empty cell is quoted, or readers would skip its line.
    empty = '""' if batch.num_columns == 1 else ""
    cells = [_cells(values, separator).fill_null(empty) for values in batch.columns]
    rows = pc.binary_join_element_wise(*cells, pa.scalar(separator, TEXT))
    lines = pc.binary_join_element_wise(rows, pa.scalar("", TEXT), pa.scalar("\n", TEXT))
    return bytes_of(lines)[0].data


def _cells(values: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary, separator).take(values.indices)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.cast(TEXT)
    texts = _as_text(values)
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    delicate = pc.match_substring_regex(texts, _NEEDS_CARE).fill_null(False)
    delicate = pc.and_not(delicate, pc.match_substring_regex(texts, _PLAIN_NEGATIVE).fill_null(False))
    escaped = [_escaped(text, separator) for text in texts.filter(delicate).to_pylist()]
    return pc.replace_with_mask(texts, delicate, pa.array(escaped, TEXT)) if escaped else texts


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False").cast(TEXT)
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(TEXT), r"\.0+($|[-+Z])", r"\1")
    if values.type in (pa.string(), TEXT):
        return values.cast(TEXT)
    return pa.array([None if value is None else str(value) for value in values.to_pylist()], TEXT)


def _escaped(text: str, separator: str) -> str:
    if _FORMULA.match(text) and not is_number(text):
        text = f"'{text}"
    text = _CONTROL.sub(lambda control: f"\\x{ord(control[0]):02x}", text)
    if any(character in text for character in (separator, '"', "\n")):
        return '"' + text.replace('"', '""') + '"'
    return text
