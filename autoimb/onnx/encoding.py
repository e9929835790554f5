"""The encoder as operators. Each works on all the columns of a kind at once, which keeps the graph small."""

from collections.abc import Sequence

import numpy as np

from autoimb.data.columns import UNSEEN, Column
from autoimb.data.parsing.spelling import MAYBE_MISSING, MISSING
from autoimb.data.parsing.zones import offset_changes
from autoimb.data.schema import Schema
from autoimb.features.crosses import KEY_BASE, Cross
from autoimb.features.derived import DerivedEncoder, Family
from autoimb.features.encoder import Encoder
from autoimb.features.numbers import NumberEncoder
from autoimb.features.pairs import OPERATORS, Pair
from autoimb.onnx.graph import ML, Graph, Tensor
from autoimb.onnx.predictors import lines
from autoimb.utils.arrays import Array

#: Missing values as programs print them, in a case that no rule below gives.
_MIXED_CASE = ("NaN", "NaT")


def encode(graph: Graph, encoder: Encoder) -> str:
    """The encoded matrix."""
    schema, parts, numbers = encoder.schema, [], ""
    codes = [_codes(graph, column) for column in schema.by_kind["category"]]
    if schema.number_sources:
        numbers = _read_numbers(graph, schema)
        parts += _numbers(graph, numbers, encoder.numbers)
    if codes:
        parts.append(_look_up(graph, codes, [category.table for category in encoder.categories]))
    if encoder.derived:
        parts += _derived(graph, numbers, codes, encoder.derived)
        if encoder.derived.families:
            encoded = graph.rounded(parts[0])
            parts += [
                each for family in encoder.derived.families for each in _aggregates(graph, encoded, family)
            ]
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
    parts = []
    if len(encoder.asinh_columns):
        parts.append(_asinh(graph, values, encoder))
    if encoder.knots:
        parts.append(lines(graph, values, encoder.rank_columns, encoder.knots))
    return graph.put(values, len(encoder.mean), encoder.curved_columns, graph.join(parts))


def _asinh(graph: Graph, values: str, encoder: NumberEncoder) -> str:
    """sign(z) log(|z| + sqrt(z² + 1)), because onnxruntime has Asinh for float32 alone."""
    z = graph.add(
        "Div", graph.add("Sub", graph.take(values, encoder.asinh_columns), encoder.origin), encoder.unit
    )
    root = graph.add("Sqrt", graph.add("Add", graph.add("Mul", z, z), 1.0))
    size = graph.add("Log", graph.add("Add", graph.add("Abs", z), root))
    return graph.add("Mul", graph.add("Sign", z), size)


def _codes(graph: Graph, column: Column) -> str:
    keys = spellings(column)
    codes = [column.code(key) for key in keys]
    return graph.add(
        "LabelEncoder", column.name, domain=ML, keys_strings=keys, values_int64s=codes, default_int64=UNSEEN
    )


def _look_up(graph: Graph, codes: Sequence[str], tables: Sequence[Array]) -> str:
    """Each code's row of its table, from all the tables laid end to end. The code -1 is the last row."""
    n_rows, widths = np.array([table.shape for table in tables], dtype=np.int64).T
    ends = np.cumsum(n_rows * widths)
    table_of = np.repeat(np.arange(len(tables)), widths)
    starts = np.concatenate(
        [end - table.size + np.arange(table.shape[1]) for end, table in zip(ends, tables, strict=True)]
    )
    rows = graph.take(graph.add("Mul", graph.add("Mod", graph.join(codes), n_rows), widths), table_of)
    cells = np.concatenate([table.ravel() for table in tables])
    return graph.add("Gather", cells, graph.add("Add", rows, starts.astype(np.int64)))


def _derived(graph: Graph, numbers: str, codes: Sequence[str], derived: DerivedEncoder) -> list[str]:
    pairs = [_pair(graph, numbers, codes, pair) for pair in derived.pairs]
    parts = _numbers(graph, graph.join(pairs), derived.numbers) if pairs else []
    if derived.crosses:
        levels = [_combination(graph, codes, cross) for cross in derived.crosses]
        parts.append(_look_up(graph, levels, [cross.table for cross in derived.crosses]))
    return parts


def _pair(graph: Graph, numbers: str, codes: Sequence[str], pair: Pair) -> str:
    if pair.category is None or pair.means is None:
        second = graph.take(numbers, [pair.second])
    else:
        second = graph.add("Gather", pair.means, codes[pair.category])
    first = Tensor(graph, graph.take(numbers, [pair.first]))
    return str(OPERATORS[pair.operator](first, Tensor(graph, second)).name)


def _aggregates(graph: Graph, encoded: str, family: Family) -> list[str]:
    """In the order of `derived.AGGREGATES`."""
    members, across = graph.take(encoded, family), np.array([1], dtype=np.int64)

    def mean_of(tensor: str) -> str:
        return graph.add("Div", graph.add("ReduceSum", tensor, across), float(len(family)))

    mean = mean_of(members)
    deviations = graph.add("Sub", members, mean)
    spread = graph.add("Sqrt", mean_of(graph.add("Mul", deviations, deviations)))
    return [mean, spread, graph.add("ReduceMin", members, across), graph.add("ReduceMax", members, across)]


def _combination(graph: Graph, codes: Sequence[str], cross: Cross) -> str:
    keys = graph.add("Add", graph.add("Mul", codes[cross.first], np.int64(KEY_BASE)), codes[cross.second])
    rows = list(range(len(cross.keys)))
    return graph.add(
        "LabelEncoder", keys, domain=ML, keys_int64s=cross.keys.tolist(), values_int64s=rows, default_int64=-1
    )
