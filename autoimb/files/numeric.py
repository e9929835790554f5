"""A column of text cells as numbers, parsed exactly."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.notation import ABSENT, is_code, is_number, present, read_number
from autoimb.files.cells import TEXT, bytes_of, may_hold, replace_byte

#: Cells to look at before paying for the whole column.
_GLANCE = 8
#: Whole numbers from here on lose digits as floats.
_EXACT_FLOATS = 2**53
_ABSENT = pa.array(sorted(ABSENT), TEXT)


class NoNumber(Exception):
    """A cell stands in the way of reading its column as numbers."""

    def __init__(self, text: str) -> None:
        self.text = text


class OtherUnit(NoNumber):
    """A cell's currency or percent sign is not that of the cells above it."""


class AmbiguousNumber(Exception):
    """A cell such as 1.234 has one value under each decimal mark, and nothing says which holds."""

    def __init__(self, text: str) -> None:
        self.text = text


def to_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """The cells as int64 or float64. Without a decimal mark, the cells themselves must settle it."""
    if decimal or not may_hold(cells, ".,"):
        return _read(cells, decimal or ".")
    try:
        with_point = _read(cells, ".")
    except NoNumber as failure:
        with suppress(NoNumber):
            return _read(cells, ",")
        raise NoNumber(first_stray(cells, None) or failure.text) from None
    with suppress(NoNumber):
        differ = pc.not_equal(to_floats(with_point), to_floats(_read(cells, ",")))
        if pc.any(differ).as_py():
            raise AmbiguousNumber(cells.filter(differ)[0].as_py())
    return with_point


def numbers_if_any(cells: pa.Array, decimal: str | None) -> pa.Array:
    """The cells as numbers if they are quantities; unchanged if they are words, codes or all missing."""
    glance = present(cells[:_GLANCE].to_pylist())
    if not all(is_number(text, decimal) and not is_code(text) for text in glance) or _has_codes(cells):
        return cells
    try:
        numbers = to_numbers(cells, decimal)
    except NoNumber:
        return cells
    return cells if numbers.null_count == len(numbers) or _lost_digits(cells, numbers) else numbers


def to_floats(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.float64(), safe=False)


def without_absent(cells: pa.Array) -> pa.Array:
    """The cells, with null for each spelling of a missing number."""
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _ABSENT), None, cells)


def first_stray(cells: pa.Array, decimal: str | None) -> str | None:
    """The first cell that is neither a number nor missing."""
    return next((text for text in present(cells.unique().to_pylist()) if not is_number(text, decimal)), None)


def _read(cells: pa.Array, decimal: str) -> pa.Array:
    data, _ = bytes_of(cells)
    has_letters = data.max(initial=0) > ord("9")
    # Arrow's cast is slow to fail, so NA and its like go first. It would also take 0x1F for a number.
    if has_letters and may_hold(cells, "nN"):
        cells = without_absent(cells)
    if not (has_letters and may_hold(cells, "xX")) and not may_hold(cells, "," if decimal == "." else "."):
        plain = cells if decimal == "." else replace_byte(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            return _cast(plain)
        with suppress(pa.ArrowInvalid):
            return _cast(without_absent(plain))
    return _read_one_by_one(without_absent(cells), decimal)


def _read_one_by_one(cells: pa.Array, decimal: str) -> pa.Array:
    encoded = cells.dictionary_encode()
    plain: list[str] = []
    units: set[str] = set()
    for text in encoded.dictionary.to_pylist():
        if (number := read_number(text, decimal)) is None:
            raise NoNumber(text)
        units.add(number.unit)
        # A bare 5 may stand beside $5, but beside 5% it could be on either scale.
        if len(units) > 1 and ("%" in units or len(units - {""}) > 1):
            raise OtherUnit(text)
        plain.append(number.plain)
    return _cast(pa.array(plain, TEXT)).take(encoded.indices)


def _cast(plain: pa.Array) -> pa.Array:
    if not may_hold(plain, "."):
        with suppress(pa.ArrowInvalid):
            return plain.cast(pa.int64())
    return plain.cast(pa.float64())


def _has_codes(cells: pa.Array) -> bool:
    """`is_code` for any of the cells, at the speed of NumPy."""
    data, edges = bytes_of(cells)
    if len(data) < 2:
        return False
    first, second = (data[skip:].take(edges[:-1], mode="clip") for skip in (0, 1))
    found = np.flatnonzero((first == ord("0")) & (second >= ord("0")) & (second <= ord("9")))
    return bool((edges[found + 1] - edges[found] > 1).any())


def _lost_digits(cells: pa.Array, numbers: pa.Array) -> bool:
    """Whether these are long ids, which floats would merge."""
    if pa.types.is_integer(numbers.type) or may_hold(cells, ".,eE"):
        return False
    sizes = pc.abs(numbers)
    return bool(pc.any(pc.and_(pc.is_finite(sizes), pc.greater(sizes, float(_EXACT_FLOATS)))).as_py())
