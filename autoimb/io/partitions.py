"""Subsample a table that may not fit in memory where it lies: a Dask DataFrame, or a Parquet folder."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.frames import column_names, find_column
from autoimb.data.labels import read_labels
from autoimb.data.subsampling import keep_shares, row_limit
from autoimb.data.table import ReadOptions
from autoimb.errors import InputError
from autoimb.io.source import opened
from autoimb.io.table import to_series
from autoimb.utils.arrays import Array
from autoimb.utils.atomic import StrPath

if TYPE_CHECKING:
    from autoimb.io.parquet import Part

_ROLES = ("y", "sample_weight", "groups", "timestamps")


def is_partitioned(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or _is_dask(X)


def _is_dask(value: Any) -> bool:
    return hasattr(value, "map_partitions")


def read_folder(folder: StrPath) -> Any:
    """A folder of Parquet files as a Dask DataFrame, with the parts and columns that `predict` reads."""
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
    from autoimb.io.parquet import find_parts, no_rows

    with opened(Path(folder)) as source:
        parts, fields = find_parts(source)
    # Else Dask turns truth values into text wherever pandas holds them as objects.
    with dask.config.set({"dataframe.convert-string": False}):
        meta = _to_frame([no_rows(fields)])
        return dask.dataframe.from_map(_read_part, parts, fields=fields, meta=meta, enforce_metadata=False)


def _read_part(
    part: "Part", fields: Mapping[str, pa.Field], columns: list[str] | None = None
) -> pd.DataFrame:
    """One partition. Dask passes `columns` where it needs only some."""
    fields = {name: fields[name] for name in columns} if columns else fields
    with opened(part.path):  # Names the file if it is damaged.
        return _to_frame(list(part.batches(fields)))


def _to_frame(batches: list[pa.RecordBatch]) -> pd.DataFrame:
    table = pa.Table.from_batches(batches)
    return pd.DataFrame({name: to_series(table[name]) for name in table.column_names}, copy=False)


def subsample_partitions(
    X: Any, per_row: Sequence[Any], reading: ReadOptions, client: Any
) -> tuple[pd.DataFrame, list[Any], Array]:
    """The rows kept, `per_row` for them, and how many rows each stands for.

    `per_row` is the labels, weights, groups and timestamps: each a column's name, a Dask Series or None.
    """
    frame = X if _is_dask(X) else read_folder(X)
    series = _dask_series(per_row)
    whole = frame.assign(**series) if series else frame
    target = _column_for("y")
    if target not in series:
        target = frame.columns[find_column(per_row[0], column_names(frame.columns), "target")]
    where = {} if client is None else {"scheduler": client}
    counts = _checked(whole[target].value_counts(dropna=False).compute(**where))
    shares = keep_shares(counts.to_numpy(dtype=np.int64), row_limit(reading.seconds, len(frame.columns)))
    by_label = dict(zip(counts.index, shares, strict=True))
    kept = whole.map_partitions(
        _subsample_partition, target, by_label, reading.seed, meta=whole, enforce_metadata=False
    ).compute(**where)
    kept = kept.reset_index(drop=True)
    labels = kept[target].astype(object)
    stands_for = labels.map({label: counts.loc[label] / n for label, n in labels.value_counts().items()})
    taken = [
        kept.pop(_column_for(role)).rename(value.name) if _is_dask(value) else value
        for role, value in zip(_ROLES, per_row, strict=True)
    ]
    return kept, taken, stands_for.to_numpy(float)


def _column_for(role: str) -> str:
    return f"__autoimb_{role}__"


def _dask_series(per_row: Sequence[Any]) -> dict[str, Any]:
    given = dict(zip(_ROLES, per_row, strict=True))
    for role, value in given.items():
        if not (isinstance(value, str) or _is_dask(value) or (value is None and role != "y")):
            raise InputError(f"With a partitioned table, {role} must be a column's name or a Dask Series.")
    return {_column_for(role): value for role, value in given.items() if _is_dask(value)}


def _checked(counts: pd.Series) -> pd.Series:
    """The rows of each label that occurs, if those are classes."""
    counts = counts[counts > 0]
    if counts.index.hasnans:
        raise InputError(
            f"The label is missing in {counts[counts.index.isna()].sum():,} rows. Label or remove them."
        )
    read_labels(counts.index.to_series())
    return counts


def _subsample_partition(
    rows: pd.DataFrame, target: Any, shares: dict[Any, float], seed: int, partition_info: Any = None
) -> pd.DataFrame:
    """No partition knows the others' rows, so each row is kept with its class's share as its probability."""
    draws = np.random.default_rng([seed, partition_info["number"]]).random(len(rows))
    return rows[draws < rows[target].astype(object).map(shares).to_numpy(dtype=float)]
