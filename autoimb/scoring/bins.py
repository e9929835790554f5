"""Find the bin of each value. Few shipped models do, so this kernel is compiled apart from the others."""

import numpy as np

from autoimb.scoring.blocks import Block, empty_block, kernel_array
from autoimb.utils.arrays import Array
from autoimb.utils.compiled import compiled


def to_bins(block: Block, edges: Array) -> Block:
    """How many of its feature's edges each value is above."""
    bins = empty_block(len(block), block.shape[1], np.float32)
    _find_bins(block, kernel_array(edges, np.float32), bins)
    return bins


@compiled("void(f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _find_bins(block: Array, edges: Array, out: Array) -> None:
    """out[j] = searchsorted(edges[j], block[j]), by a binary search without branches on all rows at once."""
    n_features, n_rows = block.shape
    n_edges = edges.shape[1]
    if len(edges) != n_features or out.shape != block.shape or n_edges & (n_edges + 1) or not n_edges:
        raise ValueError("the bins' edges do not fit the features")
    for j in range(n_features):
        step = np.uint32((n_edges + 1) // 2)
        while step > 1 and edges[j, step - 1] == np.inf:
            step = np.uint32(step // 2)
        for row in range(n_rows):
            out[j, row] = 0
        while step:
            for row in range(n_rows):
                edge = edges[j, np.uint32(np.int32(out[j, row]) + np.int32(step) - 1)]
                out[j, row] += np.float32(step) if block[j, row] > edge else np.float32(0)
            step = np.uint32(step // 2)
