"""Lists of numbers in a cell, such as embeddings: as Python holds them, or as a file spells them."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.parsing.cells import number_of
from autoimb.data.parsing.spelling import category_key, is_present, text_of
from autoimb.errors import InputError
from autoimb.utils.arrays import Array


def numbers_in(cell: Any) -> Array | None:
    """The cell's numbers, or None if it is no list of numbers."""
    if isinstance(cell, str | bytes):
        text = text_of(cell).strip()
        if text[:1] + text[-1:] not in ("[]", "()", "{}"):
            return None
        cell = text[1:-1].replace(",", " ").split()
    if isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype.kind in "biuf":
        return cell.astype(np.float64)
    if isinstance(cell, list | tuple | np.ndarray):
        with suppress(ValueError, TypeError, OverflowError):
            return np.array([number_of(item) for item in cell])
    return None


def list_of(cell: Any, length: int) -> Array:
    """All NaN if the cell is missing or an empty list. Raises ValueError unless it has that many numbers."""
    numbers = numbers_in(cell)
    if numbers is not None and len(numbers) == length:
        return numbers
    if is_present(category_key(cell)) if numbers is None else len(numbers):
        raise ValueError(cell)
    return np.full(length, np.nan)


def to_lists(values: pd.Series, name: str, length: int) -> Array:
    """`list_of` for a whole column, in the shape (length, rows)."""
    lists = np.empty((len(values), length))
    for row, cell in enumerate(values.tolist()):
        try:
            lists[row] = list_of(cell, length)
        except ValueError:
            raise InputError(
                f"Column {name!r} must hold lists of {length} numbers, but row {row + 1} holds "
                f"{text_of(cell)[:40]!r}. Correct that cell, or leave it empty."
            ) from None
    return lists.T
