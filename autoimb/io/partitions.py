"""Subsample a table that may not fit in memory where it lies: a Dask DataFrame, or a Parquet folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.data.arguments import read_some_weights
from autoimb.data.frames import is_dask, to_series
from autoimb.data.labels import read_labels
from autoimb.data.limits import check_size
from autoimb.data.names import column_names, find_column
from autoimb.data.subsampling import keep_shares, row_limit
from autoimb.data.table import ReadOptions
from autoimb.errors import InputError
from autoimb.io.source import opened
from autoimb.io.table import as_batch, simplified
from autoimb.utils.arrays import TINY, Array
from autoimb.utils.atomic import StrPath

if TYPE_CHECKING:
    from autoimb.io.parquet import Part

_ROLES = ("y", "sample_weight", "groups", "timestamps")


def is_partitioned(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or is_dask(X)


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


def _read_part(part: Part, fields: Mapping[str, pa.Field], columns: list[str] | None = None) -> pd.DataFrame:
    """One partition. Dask passes `columns` where it needs only some."""
    fields = {name: fields[name] for name in columns} if columns else fields
    with opened(part.path):  # Names the file if it is damaged.
        return _to_frame(list(part.batches(fields)))


def _to_frame(batches: list[pa.RecordBatch]) -> pd.DataFrame:
    whole = as_batch(pa.Table.from_batches(batches))
    return pd.DataFrame({name: to_series(simplified(whole[name])) for name in whole.column_names}, copy=False)


def subsample_partitions(
    X: Any, per_row: Sequence[Any], reading: ReadOptions, client: Any
) -> tuple[pd.DataFrame, list[Any], Array]:
    """The rows kept, `per_row` for them, and how many rows each stands for.

    `per_row` is the labels, weights, groups and timestamps: each a column's name, a Dask Series or None.
    """
    frame = X if is_dask(X) else read_folder(X)
    check_size((1, len(frame.columns)))
    series = _dask_series(per_row)
    whole = frame.assign(**series) if series else frame
    target = _source_of("y", per_row[0], frame)
    if reading.entities:  # Rows without a label serve as history alone.
        whole = whole.dropna(subset=[target])
    weight = None if per_row[1] is None else _source_of("sample_weight", per_row[1], frame)
    where = {} if client is None else {"scheduler": client}
    counts = _checked(whole[target].value_counts(dropna=False).compute(**where))
    totals = counts
    if weight is not None:
        parts = whole[[target, weight]].map_partitions(_weight_totals, target, weight, meta=(None, float))
        totals = parts.compute(**where).groupby(level=0).sum().reindex(counts.index.astype(object))
    limit = row_limit(reading.seconds, len(frame.columns), len(counts))
    shares = keep_shares(counts.to_numpy(dtype=np.int64), limit)
    # A row's chance of being kept, for each unit of its weight.
    rates = np.where(
        shares < 1, shares * counts.to_numpy(float) / np.maximum(totals.to_numpy(float), TINY), np.inf
    )
    by_label = dict(zip(counts.index, rates, strict=True))
    kept = whole.map_partitions(
        _subsample_partition, target, weight, by_label, reading.seed, meta=whole, enforce_metadata=False
    ).compute(**where)
    kept = kept.reset_index(drop=True)
    stands_for = 1 / _chances(kept, target, weight, by_label)
    # Each class is scaled to its true total, which the luck of the draw missed by a little.
    labels = kept[target].astype(object)
    drawn = pd.Series(stands_for * _weights(kept, weight)).groupby(labels).transform("sum")
    stands_for *= np.where(drawn > 0, labels.map(dict(totals.items())).to_numpy(float) / drawn, 1)
    taken = [
        kept.pop(_column_for(role)).rename(value.name) if is_dask(value) else value
        for role, value in zip(_ROLES, per_row, strict=True)
    ]
    return kept, taken, stands_for


def read_partitions(X: Any, y: Any, read: Callable[[pd.DataFrame, pd.Series], Array], client: Any) -> Array:
    """What `read` makes of each partition's rows and labels, end to end."""
    import dask

    frame = X if is_dask(X) else read_folder(X)
    whole, target = frame.assign(**{_column_for("y"): y}) if is_dask(y) else frame, _source_of("y", y, frame)
    parts = [dask.delayed(read)(rows, rows[target]) for rows in whole.to_delayed()]
    return np.concatenate(dask.compute(*parts, **({} if client is None else {"scheduler": client})))


def _column_for(role: str) -> str:
    return f"__autoimb_{role}__"


def _source_of(role: str, value: Any, frame: Any) -> Any:
    """The column that holds an argument which was passed as a name or as a Dask Series."""
    if is_dask(value):
        return _column_for(role)
    purpose = "target" if role == "y" else "weight"
    return frame.columns[find_column(value, column_names(frame.columns), purpose)]


def _dask_series(per_row: Sequence[Any]) -> dict[str, Any]:
    given = dict(zip(_ROLES, per_row, strict=True))
    for role, value in given.items():
        if not (isinstance(value, str | Integral) or is_dask(value) or (value is None and role != "y")):
            raise InputError(f"With a partitioned table, {role} must be a column's name or a Dask Series.")
    return {_column_for(role): value for role, value in given.items() if is_dask(value)}


def _checked(counts: pd.Series) -> pd.Series:
    """The rows of each label that occurs, if those are classes."""
    counts = counts[counts > 0]
    if counts.index.hasnans:
        raise InputError(
            f"The label is missing in {counts[counts.index.isna()].sum():,} rows. Label or remove them."
        )
    read_labels(counts.index.to_series())
    return counts


def _weights(rows: pd.DataFrame, weight: Any) -> Array:
    return np.ones(len(rows)) if weight is None else read_some_weights(rows[weight])


def _weight_totals(rows: pd.DataFrame, target: Any, weight: Any) -> pd.Series:
    return pd.Series(_weights(rows, weight)).groupby(rows[target].astype(object).to_numpy()).sum()


def _chances(rows: pd.DataFrame, target: Any, weight: Any, rates: dict[Any, float]) -> Array:
    rate = rows[target].astype(object).map(rates).to_numpy(dtype=float)
    return np.asarray(np.minimum(1, rate * np.maximum(_weights(rows, weight), TINY)))


def _subsample_partition(
    rows: pd.DataFrame,
    target: Any,
    weight: Any,
    rates: dict[Any, float],
    seed: int,
    partition_info: Any = None,
) -> pd.DataFrame:
    """No partition knows the others' rows, so each row is kept by a draw of its own."""
    draws = np.random.default_rng([seed, partition_info["number"]]).random(len(rows))
    return rows[draws < _chances(rows, target, weight, rates)]
