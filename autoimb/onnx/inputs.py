"""The graph's inputs, and a user's rows in their form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.columns import Column
from autoimb.data.names import column_names, find_column, match_names
from autoimb.data.parsing.zones import to_utc
from autoimb.data.schema import Schema
from autoimb.errors import InputError, listing
from autoimb.model.model import Model
from autoimb.utils.arrays import Array

UNSEEN_LEVEL = "a level never seen \N{SECTION SIGN}"


def cannot_export(cause: str, remedy: str) -> InputError:
    return InputError(f"Cannot export to ONNX: {cause}. {remedy}, or export to .joblib.")


@dataclass(frozen=True)
class Inputs:
    """An input for each column, but for those that are `packed` side by side into one."""

    schema: Schema
    #: The features in the table's order, then any cost column that is not among them.
    columns: Sequence[Column]
    packed: list[str]

    @classmethod
    def of(cls, model: Model, pack_numbers: bool) -> Inputs:
        return cls.of_schema(model.schema, model.metric.columns, pack_numbers)

    @classmethod
    def of_schema(cls, schema: Schema, cost_columns: Sequence[str], pack_numbers: bool) -> Inputs:
        if schema.is_sparse:
            raise cannot_export("the model was fitted on a sparse matrix", "Fit it on a dense table")
        if texts := [column.name for column in schema.by_kind["text"]]:
            raise cannot_export(f"{listing(texts)} holds free text", f"Fit with drop={texts}")
        columns = {column.name: column for column in schema.columns}
        for cost in schema.of_numbers(cost_columns).columns:
            if (column := columns.setdefault(cost.name, cost)).kind != "number" or column.remarks:
                raise cannot_export(
                    f"{cost.name!r} is both a cost and a category", "Take it out of categorical"
                )
        packed = [name for name, column in columns.items() if pack_numbers and column.kind != "category"]
        if "" in columns and "" not in packed:
            raise cannot_export(
                "a column has an empty name, which an input cannot have", "Name it and fit again"
            )
        return cls(schema, list(columns.values()), packed)

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    @cached_property
    def packed_name(self) -> str:
        name = "numbers"
        while self.kinds.get(name) == "category":
            name += "_"
        return name

    @cached_property
    def packed_positions(self) -> dict[str, range]:
        """Where each packed column's inputs are."""
        widths = {column.name: column.n_inputs for column in self.columns}
        ends = accumulate(widths[name] for name in self.packed)
        return {name: range(end - widths[name], end) for name, end in zip(self.packed, ends, strict=True)}

    @cached_property
    def widths(self) -> dict[str, int]:
        """Each input's number of columns, by its name."""
        packed = self.packed_positions
        widths = {self.packed_name: sum(map(len, packed.values()))} if packed else {}
        return widths | {column.name: column.n_inputs for column in self.columns if column.name not in packed}

    def feed(self, X: Any) -> dict[str, Array]:
        rows = self.schema.with_names(X)
        names = column_names(rows.columns)
        cells = {}
        for column, position in zip(self.columns, match_names(self.kinds, names), strict=True):
            at = find_column(column.name, names, "input") if position is None else position
            cells[column.name] = _cells(column, rows.iloc[:, at])
        if not self.packed:
            return cells
        packed = np.hstack([cells.pop(name) for name in self.packed])
        return {self.packed_name: packed, **cells}


def _cells(column: Column, cells: pd.Series) -> Array:
    if column.kind == "category":
        return np.array([*column.level_spellings, UNSEEN_LEVEL], dtype=object)[column.codes(cells), None]
    inputs = column.inputs(cells)
    if column.one_zone:
        inputs = np.vstack([to_utc(column.one_zone, inputs[0]), inputs[1:]])
    return np.ascontiguousarray(inputs.T)
