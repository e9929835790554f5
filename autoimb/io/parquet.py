"""Parquet: one file, or a folder of them, which may be partitioned as in year=2024/."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from autoimb.data.names import natural_order
from autoimb.errors import AutoImbWarning, InputError, listing
from autoimb.io.header import header_names
from autoimb.io.source import Source
from autoimb.io.table import RawTable

#: Some 70,000 rows of 30 columns.
BATCH_CELLS = 2_000_000
#: A larger file is cut into parts between its row groups. This is Dask's own default.
PART_BYTES = 2**28
#: Without a buffer, a whole row group is read at once, however large.
_BUFFER_BYTES = 2**20
#: Spark's INT96 timestamps overflow Arrow's default of nanoseconds after the year 2262.
_INT96_UNIT = "us"
#: pandas' name for an index that had none.
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")
_REMEDY = "Give one whole file, or a folder of nothing but Parquet files with the same columns."


@dataclass(frozen=True)
class Part:
    """Some row groups of one file. It can be sent to a worker and read there."""

    path: str
    row_groups: Sequence[int]
    #: The values that the names of its folders give it.
    keys: Mapping[str, object]

    def batches(self, fields: Mapping[str, pa.Field]) -> Iterator[pa.RecordBatch]:
        """The named columns, starting with a batch of no rows that gives their types."""
        yield no_rows(fields)
        # Not the dataset's own scanner, which reads ahead of a slow consumer.
        with pq.ParquetFile(
            self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit=_INT96_UNIT
        ) as file:
            stored = set(file.schema_arrow.names)
            wanted = [field.name for field in fields.values() if field.name in stored]
            for batch in file.iter_batches(BATCH_CELLS // len(fields) + 1, self.row_groups, wanted):
                columns = [self._column(batch, field) for field in fields.values()]
                yield pa.record_batch(columns, list(fields))

    def _column(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if batch.schema.get_field_index(field.name) >= 0:
            return batch.column(field.name).cast(field.type)
        return pa.array([self.keys.get(field.name)], field.type).take(pa.repeat(0, len(batch)))


def parquet_table(source: Source) -> RawTable:
    parts, fields = find_parts(source)

    def read() -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(part.batches(fields) for part in parts)

    return RawTable(list(fields), read, lambda row: f"row {row + 1} of {source.name}", typed=True)


def find_parts(source: Source) -> tuple[list[Part], dict[str, pa.Field]]:
    """The parts in natural order, and by name every column that any of them has."""
    root = source.path.absolute()
    try:
        dataset = ds.dataset(
            _files_in(root, source.name) if root.is_dir() else [str(root)],
            format=ds.ParquetFileFormat(coerce_int96_timestamp_unit=_INT96_UNIT),
            partitioning=ds.HivePartitioning.discover(infer_dictionary=True) if root.is_dir() else None,
            partition_base_dir=root.as_posix(),
        )
        files = list(dataset.get_fragments())
        schemas = [dataset.schema, *(file.physical_schema for file in files)]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"Cannot read {source.name} as Parquet ({error}). {_REMEDY}") from error
    fields = [field for field in schema if not _ROW_NUMBERS.fullmatch(field.name)]
    if not fields:
        raise InputError(f"There is nothing in {source.name} to read as Parquet. {_REMEDY}")
    names = header_names(field.name for field in fields)
    return [part for file in files for part in _parts_of(file)], dict(zip(names, fields, strict=True))


def no_rows(fields: Mapping[str, pa.Field]) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in fields.values()], list(fields))


def _files_in(folder: Path, name: str) -> list[str]:
    """The Parquet files, known by content or suffix. Names that start with . or _ are a writer's own."""
    files, others = [], []
    for entry in fs.LocalFileSystem().get_file_info(fs.FileSelector(str(folder), recursive=True)):
        path = Path(entry.path)
        if entry.is_file and not any(step.startswith((".", "_")) for step in path.relative_to(folder).parts):
            if entry.extension in ("parquet", "parq", "pq") or Source(name, path).is_parquet():
                files.append(entry.path)
            else:
                others.append(path.name)
    if files and others:
        message = f"Only the Parquet files in {name} are read, and not {listing(sorted(others))}."
        warnings.warn(message, AutoImbWarning, stacklevel=2)
    return sorted(files, key=natural_order)


def _parts_of(file: ds.ParquetFileFragment) -> Iterator[Part]:
    keys = ds.get_partition_keys(file.partition_expression)
    sizes = [group.total_byte_size for group in file.row_groups]
    step = max(PART_BYTES // max([1, *sizes]), 1)
    for first in range(0, max(len(sizes), 1), step):  # A file with no rows is still one part.
        yield Part(file.path, range(len(sizes))[first : first + step], keys)
