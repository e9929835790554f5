"""Flat trees as ONNX's tree operator."""

import numpy as np

from autoimb.onnx.graph import ML, Graph
from autoimb.scoring.trees import Trees


def sum_of_leaves(graph: Graph, X: str, trees: Trees) -> str:
    """Shape (rows, outputs). Given doubles, the operator adds in double, and rounds only the sum."""
    is_split, tree = trees.is_split, trees.tree_of_node
    graph.splits.append((trees.feature[is_split], trees.threshold[is_split]))
    # The operator numbers each tree's nodes from its root.
    number = np.arange(len(tree)) - trees.roots[tree]
    left = np.where(is_split, number[trees.left], 0)
    leaves = np.repeat(np.flatnonzero(~is_split), len(trees.value))
    within_leaf = np.resize(np.arange(len(trees.value)), len(leaves))
    total = graph.add(
        "TreeEnsembleRegressor",
        X,
        domain=ML,
        n_targets=len(trees.bias),
        nodes_treeids=tree.tolist(),
        nodes_nodeids=number.tolist(),
        nodes_modes=np.where(is_split, b"BRANCH_LEQ", b"LEAF").tolist(),
        nodes_featureids=trees.feature.tolist(),
        nodes_values=trees.threshold.tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=(left + is_split).tolist(),
        target_treeids=tree[leaves].tolist(),
        target_nodeids=number[leaves].tolist(),
        target_ids=(trees.first_outputs[tree[leaves]] + within_leaf).tolist(),
        target_weights=trees.value[within_leaf, leaves].tolist(),
    )
    return graph.double(total)
