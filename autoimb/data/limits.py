"""The largest tables that can be fitted."""

from collections.abc import Sequence

from autoimb.errors import InputError

#: Each column of a frame or an array is judged by itself, and a model names every column of a sparse matrix.
MAX_COLUMNS, MAX_SPARSE_COLUMNS = 100_000, 2**22
#: Of a dense table in memory.
MAX_CELLS = 4_000_000_000


def check_size(shape: Sequence[int], is_sparse: bool = False) -> None:
    """Refuse a table by its shape, before anything of that size is made."""
    n_rows, n_columns = shape
    if n_columns > (limit := MAX_SPARSE_COLUMNS if is_sparse else MAX_COLUMNS):
        remedy = "Hash them into fewer" if is_sparse else "Select some, or pass a sparse matrix"
        raise InputError(f"The table has {n_columns:,} columns, and the limit is {limit:,}. {remedy}.")
    if not is_sparse and n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"The table has {n_rows * n_columns:,} cells, and the limit in memory is {MAX_CELLS:,}. Pass it "
            "as a folder of Parquet files or a Dask DataFrame, which is subsampled where it lies."
        )
