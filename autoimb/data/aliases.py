"""Type aliases for what the public methods accept."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from autoimb.data.history.store import History


class ConvertsToPandas(Protocol):
    """Such as a Polars frame or series, or an Arrow table."""

    def to_pandas(self) -> Any: ...


class SparseMatrix(Protocol):
    def tocsr(self) -> Any: ...


class Partitioned(Protocol):
    """A Dask frame or series."""

    def map_partitions(self, *args: Any, **kwargs: Any) -> Any: ...


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


#: A frame, an array, a sparse matrix, a dict of columns, a dict for one row, or a list of such dicts.
type TableLike = (
    pd.DataFrame
    | ConvertsToPandas
    | SparseMatrix
    | ArrayLike
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)
#: Earlier rows: indexed, as a table, or none.
type HistoryLike = History | TableLike | Partitioned | None
#: One value for each row, matched by position, or the name of the column that holds them.
type ColumnLike = str | pd.Series | ConvertsToPandas | Partitioned | ArrayLike
#: One column's name, or several.
type ColumnNames = Hashable | Iterable[Hashable]
#: A number of folds, a splitter, or the (train, validation) positions of each fold.
type CVLike = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
