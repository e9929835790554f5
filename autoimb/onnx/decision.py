"""The decision rules as operators."""

import numpy as np
from onnx import TensorProto

from autoimb.data.labels import Labels
from autoimb.data.names import find_column
from autoimb.metrics.cost import Cost, LeastCost
from autoimb.metrics.rules import DecisionWeights, Rule, Threshold
from autoimb.onnx.graph import Graph
from autoimb.onnx.inputs import cannot_export
from autoimb.utils.arrays import Array


def label_values(labels: Labels) -> Array:
    """The classes in a type that ONNX has: truth values and numbers as they are, anything else as text."""
    return labels.classes if labels.classes.dtype.kind in "biuf" else np.array(labels.names, dtype=object)


def decide(graph: Graph, proba: str, rule: Rule, labels: Labels) -> str:
    """Each row's label."""
    rare, values = labels.rare, label_values(labels)
    match rule:
        case Threshold():
            is_flagged = graph.add("GreaterOrEqual", graph.take(proba, rare), float(rule.value))
            codes = graph.add("Cast", is_flagged, to=TensorProto.INT64)
            values = values[[1 - rare, rare]]
        case DecisionWeights():
            codes = graph.add("ArgMax", graph.add("Mul", proba, rule.weights), axis=1, keepdims=0)
        case LeastCost():
            handicap = rule.min_saving * (np.arange(len(labels)) == rare)
            costs = graph.add("Add", _expected_costs(graph, proba, rule.cost, rare), handicap)
            codes = graph.add("ArgMin", costs, axis=1, keepdims=0)
        case _:
            raise cannot_export(
                f"the rule {type(rule).__name__} has no converter", "Choose a built-in metric"
            )
    return graph.add("Gather", values, codes)


def _expected_costs(graph: Graph, proba: str, cost: Cost, rare: int) -> str:
    if cost.matrix is not None:
        return graph.add("MatMul", proba, np.array(cost.matrix))
    of_passing, of_false_alarm, of_review = (
        graph.add("Mul", graph.take(proba, [code]), _amount(graph, amount))
        for code, amount in ((rare, cost.fn), (1 - rare, cost.fp), (rare, cost.tp))
    )
    of_flagging = graph.add("Add", of_false_alarm, of_review)
    return graph.join([of_passing, of_flagging] if rare else [of_flagging, of_passing])


def _amount(graph: Graph, cost: float | str) -> float | str:
    """A fixed cost, or a column of them.

    A bad cost must be an error, as it is in the pipeline. ONNX cannot raise one, so it leads to a look-up
    out of bounds, which runtimes report under the node's name.
    """
    if not isinstance(cost, str):
        return float(cost)
    names = list(graph.inputs.kinds)
    name = names[find_column(cost, names, "cost")]
    column = graph.numbers([name])
    is_good = graph.add("Less", graph.add("Abs", column), np.inf)
    position = graph.add("Cast", graph.add("Not", is_good), to=TensorProto.INT64)
    message = f"Give every row a cost in {name} ({position})"
    return graph.add("Mul", graph.add("Max", column, 0.0), graph.add("Gather", [1.0], position, name=message))
