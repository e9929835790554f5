"""Thin a table that may not fit in memory where it lies: a Dask DataFrame, or a folder of Parquet files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoimb.arrays import Array
from autoimb.errors import InputError
from autoimb.frames import column_names, find_column
from autoimb.labels import read_labels
from autoimb.table import Reading
from autoimb.thinning import keep_shares, row_limit

_TARGET = "__target__"


def is_partitioned(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or hasattr(X, "map_partitions")


def read_folder(folder: str | os.PathLike[str]) -> Any:
    if not Path(folder).is_dir():
        raise InputError(
            f"{str(folder)!r} is not a folder of Parquet files. Read a single file into a frame first."
        )
    try:
        import dask.dataframe
    except ModuleNotFoundError as error:
        raise InputError(
            "A folder of Parquet files needs Dask. Install autoimb with its extra: autoimb[dask]."
        ) from error
    try:
        return dask.dataframe.read_parquet(str(folder))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {str(folder)!r} as Parquet: {error}. Keep only Parquet files in it."
        ) from error


def thin_partitions(X: Any, y: Any, reading: Reading, client: Any) -> tuple[pd.DataFrame, Any, Array]:
    """The rows kept, their labels (or the column's name), and how many rows each stands for."""
    frame = X if hasattr(X, "map_partitions") else read_folder(X)
    if hasattr(y, "map_partitions"):
        frame, target = frame.assign(**{_TARGET: y}), _TARGET
    elif isinstance(y, str):
        target = frame.columns[find_column(y, column_names(frame.columns), "target")]
    else:
        raise InputError(
            "With a partitioned table, y must be the name of its target column, or a Dask Series."
        )
    run = {} if client is None else {"scheduler": client}
    counts = frame[target].value_counts(dropna=False).compute(**run)
    counts = counts[counts > 0]
    if counts.index.hasnans:
        raise InputError(
            f"The label is missing in {counts[counts.index.isna()].sum():,} rows. Label or remove them."
        )
    read_labels(counts.index.to_series())
    shares = keep_shares(counts.to_numpy(dtype=np.int64), row_limit(reading.seconds, len(frame.columns)))
    by_label = dict(zip(counts.index, shares, strict=True))
    kept = frame.map_partitions(
        _thin_partition, target, by_label, reading.seed, meta=frame.dtypes.to_dict()
    ).compute(**run)
    labels = kept[target].astype(object)
    stands_for = labels.map(dict(counts.items())).to_numpy(float) / labels.map(
        labels.value_counts()
    ).to_numpy(float)
    return kept, kept.pop(_TARGET) if target == _TARGET else y, stands_for


def _thin_partition(
    rows: pd.DataFrame, target: Any, shares: dict[Any, float], seed: int, partition_info: Any = None
) -> pd.DataFrame:
    draws = np.random.default_rng([seed, partition_info["number"]]).random(len(rows))
    return rows[draws < rows[target].map(shares).to_numpy(dtype=float)]
