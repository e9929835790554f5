"""Flat trees as ONNX's tree operator."""

import numpy as np

from autoimb.onnx.graph import ML, Graph
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array


def sum_of_leaves(graph: Graph, X: str, trees: Trees) -> str:
    """Shape (rows, outputs). Given doubles, the operator adds in double, and rounds only the sum."""
    is_split = trees.left != np.arange(len(trees.left))
    graph.splits.append((trees.feature[is_split], trees.threshold[is_split]))
    # The operator wants each tree's nodes together, numbered from its root.
    tree = _tree_of_each_node(trees)
    order = np.argsort(tree, kind="stable")
    number = np.argsort(order) - np.searchsorted(tree[order], tree)
    # Most of a multiclass booster's values are zero, as each tree serves one class. A leaf needs one value.
    leaves = order[~is_split[order]]
    values = trees.value[:, leaves].T
    rows, outputs = np.nonzero(
        (values != 0) | (np.arange(len(trees.value)) == abs(values).argmax(1)[:, None])
    )
    left = np.where(is_split, number[trees.left], 0)[order]
    total = graph.add(
        "TreeEnsembleRegressor",
        X,
        domain=ML,
        n_targets=len(trees.value),
        nodes_treeids=tree[order].tolist(),
        nodes_nodeids=number[order].tolist(),
        nodes_modes=np.where(is_split[order], b"BRANCH_LEQ", b"LEAF").tolist(),
        nodes_featureids=trees.feature[order].tolist(),
        nodes_values=np.where(is_split, trees.threshold, 0)[order].tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=(left + is_split[order]).tolist(),
        target_treeids=tree[leaves[rows]].tolist(),
        target_nodeids=number[leaves[rows]].tolist(),
        target_ids=outputs.tolist(),
        target_weights=values[rows, outputs].tolist(),
    )
    return graph.double(total)


def _tree_of_each_node(trees: Trees) -> Array:
    tree = np.empty(len(trees.left), dtype=np.int64)
    level = trees.roots
    tree[level] = np.arange(len(level))
    while len(splits := level[trees.left[level] != level]):
        level = np.concatenate([trees.left[splits], trees.left[splits] + 1])
        tree[level] = np.tile(tree[splits], 2)
    return tree
