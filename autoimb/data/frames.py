"""Whatever a user passes as rows, as a pandas frame or a sparse matrix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.names import column_names
from autoimb.data.parsing.notation import LONG_CODE
from autoimb.data.parsing.spelling import name_key
from autoimb.data.parsing.strings import TEXT
from autoimb.errors import InputError
from autoimb.utils.arrays import Array

#: One row: its column labels, if it has any, and its cells.
Record = tuple[tuple[object, ...] | None, Sequence[Any]]

#: Up to this many rows are quicker to read cell by cell than through pandas' columns.
FEW_ROWS = 32
#: Cells of numeric columns to take from pandas at once.
GROUP_CELLS = 400_000


def is_sparse(X: Any) -> bool:
    """As `scipy.sparse.issparse`, which takes a command 50 ms to import."""
    return hasattr(type(X), "tocsr")


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "map_partitions")


def as_records(X: Any) -> list[Record] | None:
    """A few rows as Python objects, or None if they are many or come in another container."""
    if isinstance(X, Mapping):
        return [(tuple(X), list(X.values()))] if _is_one_row(X) else None
    if (record := _as_mapping(X)) is not None:
        return as_records([record])
    if isinstance(X, pd.DataFrame) and len(X) <= FEW_ROWS:
        labels = tuple(X.columns.tolist())
        return [(labels, cells) for cells in X.to_numpy(dtype=object).tolist()]
    if type(X) is np.ndarray and X.ndim == 2 and len(X) <= FEW_ROWS and X.dtype.kind in "biufOU":
        return [(None, cells) for cells in X.tolist()]
    if isinstance(X, list) and len(X) <= FEW_ROWS and all(isinstance(row, Mapping) for row in X):
        return [(tuple(row), list(row.values())) for row in X]
    return None


def as_one_row(X: Any) -> Mapping[Any, Any] | None:
    """The row by its cells' names, if X is a single one that has them."""
    if isinstance(X, Mapping):
        return X if _is_one_row(X) else None
    if isinstance(X, pd.DataFrame):
        return (
            dict(zip(column_names(X.columns), X.to_numpy(dtype=object)[0], strict=True))
            if len(X) == 1
            else None
        )
    return _as_mapping(X[0] if isinstance(X, list) and len(X) == 1 else X)


def _is_one_row(X: Mapping[Any, Any]) -> bool:
    return not all(map(pd.api.types.is_list_like, X.values()))


def as_rows(X: Any) -> tuple[Any, bool]:
    """The rows as a pandas frame or a CSR matrix, uncopied where possible, and whether columns have names."""
    if isinstance(X, pd.DataFrame):
        return X, True
    if is_sparse(X) and X.ndim == 2:
        from scipy import sparse

        return sparse.csr_array(X), False
    if (frame := _from_library(X)) is not None:
        return frame, True
    if isinstance(X, Mapping) and not _is_one_row(X):
        return _frame_of_lists(X), True
    if (record := _as_mapping(X)) is not None:
        return _frame_of_records([record]), True
    if isinstance(X, Iterator):
        X = list(X)
    if isinstance(X, Sequence) and len(X):
        records = [_as_mapping(row) for row in X] if _as_mapping(X[0]) is not None else [None]
        if all(record is not None for record in records):
            return _frame_of_records(records), True
    array = np.asanyarray(X, dtype=object if isinstance(X, Sequence) else None)
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array), True
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, got {type(X).__name__} of shape {array.shape}. "
            "Reshape your data: pass a DataFrame, a 2D array, or a dict for one row."
        )
    return pd.DataFrame(array, copy=False), False


def _from_library(X: Any) -> pd.DataFrame | None:
    """A Dask, Polars or Arrow table, or any other that gives an Arrow stream."""
    if is_dask(X) and X.ndim == 2:
        return X.compute()
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):  # A lazy Polars frame.
        X = X.collect()
    if hasattr(X, "to_arrow"):
        X = X.to_arrow()
    if hasattr(X, "__arrow_c_stream__") and not isinstance(X, pd.Series | pa.ChunkedArray):
        X = pa.table(X)
    if isinstance(X, pa.Table):
        stored_index = (X.schema.pandas_metadata or {}).get("index_columns", [])
        kept = [at for at, name in enumerate(X.column_names) if name not in stored_index]
        frame = pd.DataFrame({at: to_series(X.column(at)) for at in kept}, copy=False)
        return frame.set_axis([X.column_names[at] for at in kept], axis=1)
    return pd.DataFrame(X.to_pandas()) if hasattr(X, "to_pandas") else None


def float_columns(frame: pd.DataFrame, positions: Sequence[int]) -> Iterator[Array]:
    """These numeric columns as float64. Taking them in groups is quick, and never copies the whole table."""
    size = 1 + GROUP_CELLS // (1 + len(frame))
    for start in range(0, len(positions), size):
        group = frame.take(positions[start : start + size], axis=1)
        yield from np.ascontiguousarray(group.to_numpy(np.float64, na_value=np.nan).T)


def to_series(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """The column in pandas, with text uncopied and no integer rounded to make room for a missing value."""
    if values.type == TEXT:
        return pd.Series(pd.array(values, pd.StringDtype("pyarrow", na_value=np.nan)), copy=False)
    if pa.types.is_integer(values.type) and values.null_count:
        nullable = pd.UInt64Dtype() if values.type == pa.uint64() else pd.Int64Dtype()
        return values.to_pandas(types_mapper=lambda _: nullable)
    return values.to_pandas(date_as_object=False)


def _as_mapping(row: Any) -> Mapping[Any, Any] | None:
    """One row with names for its cells: a dict, a named tuple, a NumPy record or a Series."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if isinstance(row, np.void) and row.dtype.names:
        return {name: row[name] for name in row.dtype.names}
    if isinstance(row, pd.Series) and row.index.dtype.kind == "O":
        return dict(zip(column_names(row.index), row.tolist(), strict=True))
    return None


def _frame_of_records(records: Sequence[Any]) -> pd.DataFrame:
    """Keys that are spelled alike are one column, unless some record has them both."""
    frame = pd.DataFrame([dict(record) for record in records], dtype=object)
    spellings: dict[str, list[Any]] = {}
    for key in frame.columns:
        spellings.setdefault(name_key(key), []).append(key)
    for first, *others in spellings.values():
        for other in others:
            if not any(first in record and other in record for record in records):
                frame[first] = frame[first].where(
                    [other not in record for record in records], frame.pop(other)
                )
    return frame


def _frame_of_lists(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A list with a gap stays as objects, or pandas would turn its long codes into floats."""
    exact = {
        name: np.fromiter(cells, object)
        if isinstance(cells, list | tuple) and _has_long_code(cells)
        else cells
        for name, cells in columns.items()
    }
    try:
        return pd.DataFrame(exact)
    except ValueError as error:
        raise InputError(f"A dict must hold one row, or equally long columns: {error}.") from error


def _has_long_code(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, int | np.integer) and abs(int(cell)) >= LONG_CODE for cell in cells)


def as_column(values: Any) -> Any:
    """One value for each row. Another library's column, or a frame of one column, becomes a Series."""
    if is_dask(values):
        values = values.compute()
    elif hasattr(values, "to_arrow") and hasattr(values, "name"):  # A Polars Series.
        return to_series(values.to_arrow()).rename(values.name or None)
    elif isinstance(values, pa.Array | pa.ChunkedArray):
        return to_series(values)
    if not isinstance(values, pd.DataFrame | pd.Series) and (frame := _from_library(values)) is not None:
        values = frame
    return values.iloc[:, 0] if isinstance(values, pd.DataFrame) and values.shape[1] == 1 else values


def is_name(value: object, rows: Any) -> bool:
    """Whether an argument names a column, and does not hold a value for each row."""
    if isinstance(value, tuple):
        return not is_sparse(rows) and str(value) in column_names(rows.columns)
    return value is not None and pd.api.types.is_scalar(value)
