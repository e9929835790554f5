"""Whole columns of text as numbers, for frames and files alike.

`notation.read_cell` is the rule for one cell. Arrow's cast is a shortcut for columns of plain numbers.
Cells are stripped `TEXT` arrays. A `decimal` of None means that the cells must settle the mark themselves.
"""

import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoimb.data.parsing.notation import (
    ABSENT,
    LEADING_ZERO,
    LONG_CODE,
    LONG_DIGITS,
    NO_VALUE,
    read_cell,
    read_number,
)
from autoimb.data.parsing.strings import TEXT, bytes_of, translated
from autoimb.errors import AutoImbWarning

#: Numbers are codes if more than this share of the distinct ones look like codes. Fewer are odd cells.
CODE_SHARE = 0.1
#: Cells to try before paying for the whole column.
_FIRST_CELLS = 8
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_COMMA_TO_POINT = bytes.maketrans(b",", b".")
_MASK_DIGITS = bytes.maketrans(b"23456789", b"11111111")
_OTHER_UNIT = "which is in another unit than the cells above. Use one unit throughout"


class BadNumber(ValueError):
    """A cell that keeps its column from being read as numbers. `problem` continues a sentence about it."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(text, problem)
        self.text, self.problem = text, problem


class AmbiguousNumber(BadNumber):
    """A cell such as 1.234 has one value under each decimal mark, and nothing says which holds."""


@dataclass(frozen=True)
class Numbers:
    """One batch of a column, parsed."""

    #: int64 or float64, and null where missing.
    values: pa.Array
    #: The currency and percent signs, with "" for a bare number. A bare zero suits any unit, and adds none.
    units: frozenset[str]
    has_long_code: bool = False


def require_numbers(cells: pa.Array, name: str, decimal: str | None = ".") -> pa.Array:
    """The values of a column that is known to hold numbers. Raises BadNumber."""
    numbers = _parse(cells, decimal)
    _warn_of_bare_numbers(name, numbers.units)
    return numbers.values


def infer_numbers(cells: pa.Array, name: str, decimal: str | None = ".") -> pa.ChunkedArray | None:
    """The values of a column of quantities, or None if it holds words, codes or nothing."""
    numbers = infer_batch(cells, decimal)
    return None if numbers is None else join_batches([numbers], name)


def infer_batch(cells: pa.Array, decimal: str | None) -> Numbers | None:
    """The first half of `infer_numbers`: the batch's numbers, or None if it rules out the whole column."""
    starts_with_word = len(cells) and not _is_readable(cells[0].as_py(), decimal)
    if starts_with_word or (_has_leading_zero(cells) and are_codes(cells)):
        return None
    try:
        numbers = _parse(cells, decimal)
    except AmbiguousNumber:
        raise
    except BadNumber:
        return None
    is_large = np.abs(numbers.values.to_numpy(zero_copy_only=False), dtype=np.float64) >= LONG_CODE
    has_long_code = bool(is_large.any()) and are_codes(cells)
    return Numbers(numbers.values, numbers.units, has_long_code)


def join_batches(batches: Sequence[Numbers], name: str) -> pa.ChunkedArray | None:
    """The second half: the column, or None if it is empty, mixes units, or has codes that floats merge."""
    chunks = [batch.values for batch in batches]
    units = {unit for batch in batches for unit in batch.units}
    if all(chunk.null_count == len(chunk) for chunk in chunks) or len(units - {""}) > 1:
        return None
    if any(chunk.null_count or chunk.type != pa.int64() for chunk in chunks):
        if any(batch.has_long_code for batch in batches):
            return None
        chunks = [to_floats(chunk) for chunk in chunks]
    _warn_of_bare_numbers(name, units)
    return pa.chunked_array(chunks)


def are_codes(cells: pa.Array) -> bool:
    """Whether many have a leading zero or more digits than a float holds, or all are padded to one width."""
    distinct = cells.drop_null().unique()
    n_codes = pc.sum(pc.match_substring_regex(distinct, f"{LEADING_ZERO}|{LONG_DIGITS}"), min_count=0).as_py()
    widths = pc.utf8_length(distinct.filter(pc.utf8_is_digit(distinct)))
    is_padded = len(widths) > (1 - CODE_SHARE) * len(distinct) and len(widths.unique()) == 1
    return bool(n_codes > (0 if is_padded else CODE_SHARE * len(distinct)))


def with_decimal_points(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Text in which the numbers are written with a decimal point, and the other cells are as they were."""
    if decimal != ",":
        return cells
    shapes = translated(cells, _MASK_DIGITS).dictionary_encode()
    is_number = pa.array(
        [bool(read_number(shape, ",")) for shape in shapes.dictionary.to_pylist()], pa.bool_()
    )
    return pc.if_else(is_number.take(shapes.indices), translated(cells, _SWAP_MARKS), cells)


def to_floats(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.float64(), safe=False)


def _parse(cells: pa.Array, decimal: str | None) -> Numbers:
    if decimal is None:
        return _parse_with_either_mark(cells)
    plain = cells if decimal == "." else translated(cells, _SWAP_MARKS)
    values = _cast(plain)
    if values is None:
        is_missing = pc.is_in(pc.ascii_lower(plain), pa.array(sorted(ABSENT), TEXT))
        values = _cast(pc.if_else(is_missing, None, plain))
    if values is None:
        return _parse_by_shape(cells, decimal)
    is_all_zero = not values.drop_null().to_numpy().any()
    return Numbers(values, frozenset() if is_all_zero else frozenset({""}))


def _parse_with_either_mark(cells: pa.Array) -> Numbers:
    data, _ = bytes_of(cells)
    if not ((data == ord(".")) | (data == ord(","))).any():
        return _parse(cells, ".")
    readings, refusals = [], []
    for mark in ".,":
        try:
            readings.append(_parse(cells, mark))
        except BadNumber as refusal:
            refusals.append(refusal)
    if not readings:
        words = (text for text in cells.to_pylist() if not _is_readable(text, None))
        raise _refusal(next(words, refusals[0].text))
    differs = pc.not_equal(to_floats(readings[0].values), to_floats(readings[-1].values))
    if pc.any(differs).as_py():
        raise AmbiguousNumber(
            cells.filter(differs)[0].as_py(),
            "whose mark may stand for decimals or for thousands. "
            "Give the decimal mark with --decimal '.' or --decimal ','",
        )
    return readings[0]


def _parse_by_shape(cells: pa.Array, decimal: str) -> Numbers:
    """Any spelling. `read_cell` runs once for each shape, such as $1,111.11, and not once for each cell."""
    encoded = cells.dictionary_encode()
    distinct = encoded.dictionary
    shapes = translated(distinct, _MASK_DIGITS).dictionary_encode()
    not_digits = f"[^0-9{decimal}]+"
    signs: list[str | None] = []  # None where there is more to the value than a sign and digits, as in 1e5.
    units: set[str] = set()
    for code, shape in enumerate(shapes.dictionary.to_pylist()):
        number = read_cell(shape, decimal)
        if number is None or (number.unit and units - {"", number.unit}):
            text = distinct[shapes.indices.index(code).as_py()].as_py()
            raise _refusal(text) if number is None else BadNumber(text, _OTHER_UNIT)
        if number != NO_VALUE and (number.unit or float(number.plain)):
            units.add(number.unit)
        digits = re.sub(not_digits, "", shape).replace(",", ".")
        signs.append({digits: "", f"-{digits}": "-"}.get(number.plain))

    plain = pc.binary_join_element_wise(
        pa.array(signs, TEXT).take(shapes.indices),
        translated(pc.replace_substring_regex(distinct, not_digits, ""), _COMMA_TO_POINT),
        pa.scalar("", TEXT),
    )
    is_left = plain.is_null()
    left = [read_cell(text, decimal) for text in distinct.filter(is_left).to_pylist()]
    spelled = [None if number is None or number == NO_VALUE else number.plain for number in left]
    values = _cast(pc.replace_with_mask(plain, is_left, pa.array(spelled, TEXT)))
    assert values is not None, "Arrow reads every plain spelling."
    return Numbers(values.take(encoded.indices), frozenset(units))


def _cast(cells: pa.Array) -> pa.Array | None:
    """The cells as int64 or else float64, or None unless all are spelled as a program spells numbers."""
    data, _ = bytes_of(cells)
    has_letters = data.max(initial=0) > ord("9")
    # Arrow would take 0x1F for an integer.
    may_be_whole = not has_letters and not (data == ord(".")).any()
    for dtype in (pa.int64(), pa.float64()) if may_be_whole else (pa.float64(),):
        with suppress(pa.ArrowInvalid):
            cells[:_FIRST_CELLS].cast(dtype)  # A cast that fails still goes through every cell, slowly.
            values = cells.cast(dtype)
            # Which spellings of NaN are missing values is not for Arrow to say.
            return None if has_letters and pc.any(pc.is_nan(values)).as_py() else values
    return None


def _has_leading_zero(cells: pa.Array) -> bool:
    """A quick look at the bytes, which spares most columns the patterns of `are_codes`."""
    data, edges = bytes_of(cells)
    if len(data) < 2:
        return False
    starts = edges[:-1]
    first, second = data.take(starts, mode="clip"), data[1:].take(starts, mode="clip")
    is_candidate = (first == ord("0")) & (second >= ord("0")) & (edges[1:] > starts + 1)
    return bool(is_candidate.any())


def _is_readable(text: str | None, decimal: str | None) -> bool:
    return any(read_cell(text, mark) for mark in decimal or ".,")


def _refusal(text: str) -> BadNumber:
    if _is_readable(text, None):
        return BadNumber(
            text,
            "whose decimal mark is not that of the other numbers. "
            "Correct it, or give the mark with --decimal, or with decimal= to pandas.read_csv",
        )
    return BadNumber(text, "which is not a number. Correct or empty that cell")


def _warn_of_bare_numbers(name: str, units: Collection[str]) -> None:
    if "%" in units and "" in units:
        message = (
            f"Column {name!r} holds numbers with and without a percent sign, and 5% is read as 5. "
            "If 0.05 stands for 5% there, write the whole column in one way."
        )
        warnings.warn(message, AutoImbWarning, stacklevel=2)
