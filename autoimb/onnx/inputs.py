"""The graph's inputs, and a user's rows in their form."""

from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.cells import epoch_seconds, to_numbers, to_seconds
from autoimb.data.frames import column_names, find_column
from autoimb.data.schema import Column
from autoimb.data.spelling import category_key
from autoimb.errors import listing
from autoimb.fitted import FittedPipeline
from autoimb.onnx.graph import cannot_export
from autoimb.utils.arrays import Array


def input_columns(pipeline: FittedPipeline) -> list[Column]:
    """The features, then any cost column that is not among them."""
    schema = pipeline.schema
    if schema.is_sparse:
        raise cannot_export("the model was fitted on a sparse matrix", "Fit it on a dense table")
    if texts := [column.name for column in schema.by_kind["text"]]:
        raise cannot_export(f"{listing(texts)} holds free text", f"Fit with drop={texts}")
    columns = {column.name: column for column in schema.columns}
    for cost in pipeline.operating_point.metric.columns:
        name = schema.given[find_column(cost, schema.given, "cost")]
        if columns.setdefault(name, Column(name, "number")).kind != "number":
            raise cannot_export(f"{name!r} is both a cost and a category", "Take it out of categorical")
    if "" in columns:
        raise cannot_export("a column has an empty name, which an input cannot have", "Name it and fit again")
    return list(columns.values())


def to_inputs(pipeline: FittedPipeline, X: Any) -> dict[str, Array]:
    """Rows in any form that the pipeline takes, as the inputs of its ONNX graph."""
    rows = pipeline.schema.with_names(X)
    names = column_names(rows.columns)
    return {
        column.name: _cells(column, rows.iloc[:, find_column(column.name, names, "input")]).reshape(-1, 1)
        for column in input_columns(pipeline)
    }


def _cells(column: Column, cells: pd.Series) -> Array:
    if column.kind == "category":
        return np.array([str(cell) if category_key(cell) else "" for cell in cells], dtype=object)
    if column.kind == "date":
        return epoch_seconds(column.dates(cells))
    return (to_seconds if column.kind == "duration" else to_numbers)(cells, column.name)
