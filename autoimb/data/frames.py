"""Whatever a user passes as rows, as a pandas frame or a sparse matrix, and its columns by name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.parsing.spelling import name_key
from autoimb.errors import InputError, unknown

#: One row: its column labels, if it has any, and its cells.
Record = tuple[tuple[object, ...] | None, Sequence[Any]]

#: Up to this many rows are quicker to read cell by cell than through pandas' columns.
FEW_ROWS = 32


def is_sparse(X: Any) -> bool:
    """As `scipy.sparse.issparse`, which takes a command 50 ms to import."""
    return hasattr(type(X), "tocsr")


def as_records(X: Any) -> list[Record] | None:
    """A few rows as Python objects, or None if they are many or come in another container."""
    if isinstance(X, Mapping):
        return [(tuple(X), list(X.values()))] if _is_one_row(X) else None
    if isinstance(X, pd.DataFrame) and len(X) <= FEW_ROWS:
        labels = tuple(X.columns.tolist())
        return [(labels, cells) for cells in X.to_numpy(dtype=object).tolist()]
    if type(X) is np.ndarray and X.ndim == 2 and len(X) <= FEW_ROWS and X.dtype.kind in "biufOU":
        return [(None, cells) for cells in X.tolist()]
    if isinstance(X, list) and len(X) <= FEW_ROWS and all(isinstance(row, Mapping) for row in X):
        return [(tuple(row), list(row.values())) for row in X]
    return None


def _is_one_row(X: Mapping[Any, Any]) -> bool:
    return not all(map(pd.api.types.is_list_like, X.values()))


def as_rows(X: Any) -> tuple[Any, bool]:
    """The rows as a pandas frame or a CSR matrix, uncopied where possible, and whether columns have names."""
    if isinstance(X, pd.DataFrame):
        return X, True
    if is_sparse(X) and X.ndim == 2:
        from scipy import sparse

        return sparse.csr_array(X), False
    if hasattr(X, "to_pandas"):
        return pd.DataFrame(X.to_pandas()), True
    if isinstance(X, Mapping):
        return as_rows([X] if _is_one_row(X) else _frame_of_lists(X))
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        return pd.DataFrame(list(X), dtype=object), True
    array = np.asanyarray(X, dtype=object if isinstance(X, Sequence) else None)
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array), True
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, got {type(X).__name__} of shape {array.shape}. "
            "Reshape your data: pass a DataFrame, a 2D array, or a dict for one row."
        )
    return pd.DataFrame(array, copy=False), False


def _frame_of_lists(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(columns))
    except ValueError as error:
        raise InputError(f"A dict must hold one row, or equally long columns: {error}.") from error


def column_names(labels: Iterable[object]) -> list[str]:
    """Names as text, with repeats numbered as `pandas.read_csv` numbers them: a, a.1, a.2."""
    names = [str(label) for label in labels]
    if len(set(names)) == len(names):
        return names
    taken, seen = set(names), set()
    for position, name in enumerate(names):
        if name in seen:
            names[position] = next(
                f"{name}.{n}" for n in range(1, len(taken) + 2) if f"{name}.{n}" not in taken
            )
            taken.add(names[position])
        seen.add(name)
    return names


def match_names(wanted: Iterable[object], names: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: its exact match, else the only one that is spelled like it."""
    exact = {name: position for position, name in enumerate(names)}
    asked = [str(name) for name in wanted]
    if all(name in exact for name in asked):
        return [exact[name] for name in asked]
    loose: dict[str, int | None] = {}
    for name in exact.keys() - set(asked):
        loose[name_key(name)] = None if name_key(name) in loose else exact[name]
    return [exact[name] if name in exact else loose.get(name_key(name)) for name in asked]


def natural_order(name: str) -> list[int | str]:
    """A key for sorting that puts x2 before x10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d{1,18})", name))]


def find_column(name: object, names: Sequence[str], purpose: str) -> int:
    """The position of a column that the user named."""
    (position,) = match_names([name], names)
    if position is None:
        raise unknown(f"{purpose} column", name, names)
    return position
