"""Parquet: one file, or a folder of them, which may be partitioned as in year=2024/."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from autoimb.data.frames import natural_order
from autoimb.errors import InputError
from autoimb.files.cells import BATCH_CELLS, TEXT, stripped
from autoimb.files.grid import Grid
from autoimb.files.header import unique_names
from autoimb.files.source import Source

#: pandas' name for an index that had none.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")
#: Without a buffer, a whole row group is read at once, however large.
_BUFFER_BYTES = 2**20


def parquet_grid(source: Source) -> Grid:
    try:
        dataset = ds.dataset(source.path, format="parquet", partitioning="hive")
        parts = sorted(dataset.get_fragments(), key=lambda part: natural_order(part.path))
        schemas = [dataset.schema, *(part.physical_schema for part in parts)]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"Cannot read {source.name} as Parquet ({error}). "
            "Give one whole file, or a folder of nothing but Parquet files with the same columns."
        ) from error
    fields = [field for field in schema if not _ROW_NUMBERS.fullmatch(field.name)]
    if not fields:
        raise InputError(f"There is nothing in {source.name}. Give a file, or a folder of Parquet files.")
    names = unique_names(field.name for field in fields)
    batches = partial(_batches, parts, fields, names)
    return Grid(names, batches, place=lambda row: f"row {row + 1} of {source.name}", typed=True)


def _batches(parts: list[ds.Fragment], fields: list[pa.Field], names: list[str]) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch([_simplified(pa.nulls(0, field.type)) for field in fields], names)
    for part in parts:
        keys = ds.get_partition_keys(part.partition_expression)
        # Not the dataset's own scanner, which reads ahead of a slow consumer.
        with pq.ParquetFile(part.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_CELLS // len(names) + 1):
                yield pa.record_batch([_column(batch, field, keys) for field in fields], names)


def _column(batch: pa.RecordBatch, field: pa.Field, keys: dict[str, object]) -> pa.Array:
    stored = batch.schema.get_field_index(field.name) >= 0
    values = batch.column(field.name) if stored else pa.repeat(keys.get(field.name), len(batch))
    return _simplified(values.cast(field.type))


def _simplified(values: pa.Array) -> pa.Array:
    if pa.types.is_decimal(values.type):
        # By way of text, since the direct cast can be off in the last digit.
        return values.cast(TEXT).cast(pa.float64())
    if values.type in (pa.string(), TEXT, pa.string_view(), pa.null()):
        return stripped(values.cast(TEXT))
    return values
