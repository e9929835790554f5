"""scikit-learn classifiers that are kept as they are, through skl2onnx."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from autoimb.onnx.graph import OPSETS
from autoimb.onnx.inputs import cannot_export
from autoimb.scoring.trees import Nodes, Trees
from autoimb.utils.arrays import Array

LEAVE_OUT = "Leave it out of learners"
_UP, _DOWN = np.float32(np.inf), np.float32(-np.inf)


def convert(estimator: Any, name: str) -> onnx.ModelProto:
    """A model of float32 rows. Its last output is the probabilities if there are any, else the scores."""
    options = {"zipmap": False} if hasattr(estimator, "predict_proba") else None
    try:
        from skl2onnx import to_onnx

        row = np.zeros((1, estimator.n_features_in_), dtype=np.float32)
        converted: onnx.ModelProto = to_onnx(estimator, row, options=options, target_opset=OPSETS)
    except Exception as error:
        cause = type(error).__name__ + ": " + str(error).partition("\n")[0][:200]
        raise cannot_export(
            f"skl2onnx cannot convert the {type(estimator).__name__} of {name} ({cause})", LEAVE_OUT
        ) from error
    return converted


def histogram_trees(booster: Any, name: str) -> Trees:
    """Histogram boosting has no public dump, so its trees are read from skl2onnx's operator."""
    (node,) = (node for node in convert(booster, name).graph.node if node.op_type == "TreeEnsembleClassifier")
    dump = {item.name: np.array(onnx.helper.get_attribute_value(item)) for item in node.attribute}
    nodes = _read_nodes(dump, booster.n_trees_per_iteration_)
    return Trees.of(_with_exact_thresholds(nodes, booster), dump["base_values"])


def _read_nodes(dump: dict[str, Array], n_outputs: int) -> Nodes:
    """Each tree's nodes lie together, in the order of their numbers."""
    roots = np.flatnonzero(dump["nodes_nodeids"] == 0)
    is_leaf = dump["nodes_modes"] == b"LEAF"
    value = np.zeros((len(is_leaf), n_outputs))
    value[roots[dump["class_treeids"]] + dump["class_nodeids"], dump["class_ids"]] = dump["class_weights"]
    return Nodes(
        sizes=np.diff(roots, append=len(is_leaf)),
        left=np.where(is_leaf, -1, dump["nodes_truenodeids"]),
        right=np.where(is_leaf, -1, dump["nodes_falsenodeids"]),
        feature=dump["nodes_featureids"],
        threshold=dump["nodes_values"].astype(np.float32),
        weight=np.ones(len(is_leaf)),
        value=value,
    )


def _with_exact_thresholds(nodes: Nodes, booster: Any) -> Nodes:
    """skl2onnx rounds thresholds to the nearest float32, so a value on one that rose would go the wrong way.

    A threshold rose if the booster tells that value from the float32 just below it.
    """
    row = np.zeros(booster.n_features_in_, dtype=np.float32)
    roots = np.cumsum(nodes.sizes) - nodes.sizes
    rows = {split: reaching for root in roots for split, reaching in _rows_at_splits(nodes, root, root, row)}
    # The spare last pair is for a booster without a split, as it cannot be asked about no rows.
    probes = np.array([[reaching, reaching] for reaching in rows.values()] + [[row, row]])
    for pair, (feature, threshold) in zip(probes, rows, strict=False):
        pair[:, feature] = threshold, np.nextafter(threshold, _DOWN)
    scores = booster.decision_function(probes.reshape(-1, len(row))).reshape(len(probes), 2, -1)
    risen = {split for split, (on, below) in zip(rows, scores, strict=False) if (on != below).any()}
    has_risen = [split in risen for split in zip(nodes.feature, nodes.threshold, strict=True)]
    return replace(
        nodes, threshold=np.where(has_risen, np.nextafter(nodes.threshold, _DOWN), nodes.threshold)
    )


def _rows_at_splits(
    nodes: Nodes, root: int, node: int, row: Array
) -> Iterator[tuple[tuple[int, float], Array]]:
    """Each split's feature and threshold, with a row that reaches it, given one that reaches this node."""
    if nodes.left[node] < 0:
        return
    feature, threshold = nodes.feature[node], nodes.threshold[node]
    yield (feature, threshold), row
    for children, side in ((nodes.left, _DOWN), (nodes.right, _UP)):
        onward = row.copy()
        onward[feature] = np.nextafter(threshold, side)
        yield from _rows_at_splits(nodes, root, root + children[node], onward)
