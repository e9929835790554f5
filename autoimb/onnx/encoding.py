"""The encoder as operators. Each works on all the columns of a kind at once, which keeps the graph small."""

from collections.abc import Sequence

import numpy as np

from autoimb.data.columns import Column
from autoimb.data.parsing.spelling import MAYBE_MISSING, MISSING
from autoimb.data.parsing.zones import offset_changes
from autoimb.data.schema import Schema
from autoimb.features.categories import CategoryEncoder
from autoimb.features.encoder import Encoder
from autoimb.features.numbers import NumberEncoder
from autoimb.onnx.graph import ML, Graph, Tensor
from autoimb.onnx.predictors import lines
from autoimb.utils.arrays import Array

#: Missing values as programs print them, in a case that no rule below gives.
_MIXED_CASE = ("NaN", "NaT")


def encode(graph: Graph, encoder: Encoder) -> str:
    """The encoded matrix."""
    schema, parts = encoder.schema, []
    if schema.number_sources:
        parts += _numbers(graph, _read_numbers(graph, schema), encoder.numbers)
    if encoder.categories:
        parts.append(_categories(graph, schema.by_kind["category"], encoder.categories))
    return graph.rounded(graph.join(parts))


def spellings(column: Column) -> list[str]:
    """What the graph knows a category's levels by. ONNX has no portable way to fold case or spacing."""
    known = {*column.levels, *MISSING, *MAYBE_MISSING, *_MIXED_CASE}
    known |= {f"{text}.0" for text in column.levels if text.removeprefix("-").isdecimal()}
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    return sorted({case(text) for text in known for case in cases})


def _read_numbers(graph: Graph, schema: Schema) -> str:
    """`Values.numbers`."""
    plain = [column.name for column in schema.groups["plain"]]
    inputs = [_compound_inputs(graph, column) for column in schema.groups["compound"]]
    compound = [tensor.name for tensor in schema.compound_numbers(inputs, Tensor.floor)]
    return graph.join([graph.numbers(plain), *compound] if plain else compound)


def _compound_inputs(graph: Graph, column: Column) -> list[Tensor]:
    """A date's value is set apart from any flags, and put on the training zone's clock."""
    whole = graph.numbers([column.name])
    if column.kind != "date":
        return [Tensor(graph, whole)]
    moment = graph.take(whole, [0]) if column.remarks else whole
    flags = [graph.take(whole, range(1, column.n_inputs))] if column.remarks else []
    if column.one_zone:
        changes, offsets = offset_changes(column.one_zone)
        has_passed = graph.double(graph.add("GreaterOrEqual", moment, np.append(-np.inf, changes)))
        moment = graph.add(
            "Add", moment, graph.add("MatMul", has_passed, np.diff(offsets, prepend=0)[:, None])
        )
    return [Tensor(graph, name) for name in (moment, *flags)]


def _numbers(graph: Graph, numbers: str, encoder: NumberEncoder) -> list[str]:
    missing = graph.add("IsNaN", numbers)
    values = graph.add("Min", graph.add("Max", numbers, encoder.low), encoder.high)
    values = graph.add("Where", missing, encoder.fill, values)
    if len(encoder.curved_columns):
        values = _curved(graph, values, encoder)
    values = graph.add("Div", graph.add("Sub", values, encoder.mean), encoder.scale)
    if not len(encoder.had_missing):
        return [values]
    return [values, graph.double(graph.take(missing, encoder.had_missing))]


def _curved(graph: Graph, values: str, encoder: NumberEncoder) -> str:
    parts = [values]
    if len(encoder.asinh_columns):
        parts.append(_asinh(graph, values, encoder))
    if encoder.knots:
        parts.append(lines(graph, values, encoder.rank_columns, encoder.knots))
    order = np.arange(len(encoder.mean))
    order[encoder.curved_columns] = len(order) + np.arange(len(encoder.curved_columns))
    return graph.take(graph.join(parts), order)


def _asinh(graph: Graph, values: str, encoder: NumberEncoder) -> str:
    """sign(z) log(|z| + sqrt(z² + 1)), because onnxruntime has Asinh for float32 alone."""
    z = graph.add(
        "Div", graph.add("Sub", graph.take(values, encoder.asinh_columns), encoder.origin), encoder.unit
    )
    root = graph.add("Sqrt", graph.add("Add", graph.add("Mul", z, z), 1.0))
    size = graph.add("Log", graph.add("Add", graph.add("Abs", z), root))
    return graph.add("Mul", graph.add("Sign", z), size)


def _categories(graph: Graph, columns: Sequence[Column], encoders: Sequence[CategoryEncoder]) -> str:
    """Look each feature up in all the encoders' tables, laid end to end."""
    tables = [encoder.table for encoder in encoders]
    starts = np.cumsum([0, *(table.size for table in tables[:-1])])
    rows = [_row_start(graph, *each) for each in zip(columns, tables, starts, strict=True)]
    widths = [table.shape[1] for table in tables]
    row_starts = graph.take(graph.join(rows), np.repeat(np.arange(len(widths)), widths))
    cells = graph.add("Add", row_starts, np.concatenate([np.arange(n, dtype=np.int64) for n in widths]))
    return graph.add("Gather", np.concatenate([table.ravel() for table in tables]), cells)


def _row_start(graph: Graph, column: Column, table: Array, start: int) -> str:
    keys = spellings(column)
    n_rows, width = table.shape
    return graph.add(
        "LabelEncoder",
        column.name,
        domain=ML,
        keys_strings=keys,
        values_int64s=[int(start + column.code(key) % n_rows * width) for key in keys],
        default_int64=int(start + (n_rows - 1) * width),
    )
