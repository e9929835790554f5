"""scikit-learn's trees as flat arrays: a fifth of their size, and readable under any later release."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoimb.utils.arrays import Array, Matrix, Proba, softmax
from autoimb.utils.stored import Stored

#: Row-and-tree pairs walked at once, so that the working arrays stay in the processor's cache.
PAIRS = 32_768
#: Steps between two removals of the pairs that have reached a leaf.
STRIDE = 5


def _at(values: Array, positions: Array) -> Array:
    return values.take(positions, mode="wrap")  # A fifth faster than checking the bounds.


@dataclass(frozen=True)
class Trees(Stored):
    """The mean of the leaves that a row reaches: probabilities, or logits if `are_logits`.

    A row goes to a node's `left` child if its feature is at most the threshold, else to `left + 1`.
    A leaf is its own left child, with an infinite threshold.
    """

    roots: Array
    feature: Array
    threshold: Array
    left: Array
    #: Shape (outputs, nodes). Of two classes, the second alone is held.
    value: Array
    are_logits: bool
    mean_depth: float

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[Array], are_logits: bool = False) -> "Trees":
        """Flatten fitted `tree_` objects, given an array of shape (nodes, outputs) for each."""
        sizes = np.array([tree.node_count for tree in trees])
        starts = np.cumsum(sizes) - sizes
        offset = np.repeat(starts, sizes)
        left, right, feature, threshold, rows = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples")
        )
        is_split = left >= 0
        # Lay the nodes out anew: the roots, then each split's two children side by side.
        order = np.append(starts, (np.column_stack([left, right]) + offset[:, None])[is_split])
        first_child = (len(trees) + 2 * (np.cumsum(is_split) - 1))[order]
        rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        return cls(
            roots=np.arange(len(trees)),
            feature=np.maximum(feature, 0)[order].astype(np.min_scalar_type(max(feature.max(), 0))),
            threshold=np.where(is_split, rounded, np.float32(np.inf))[order],
            left=np.where(is_split[order], first_child, np.arange(len(order))).astype(np.int32),
            value=np.ascontiguousarray(np.concatenate(values)[order].T, dtype=np.float32),
            are_logits=are_logits,
            mean_depth=float(rows[is_split].sum() / rows[starts].sum()),
        )

    def predict(self, X: Matrix) -> Proba:
        step = max(1, PAIRS // len(self.roots))
        means = [
            self.value.take(self._leaves(X[start : start + step]), axis=1).mean(axis=1, dtype=np.float64)
            for start in range(0, len(X), step)
        ]
        mean = np.concatenate(means, axis=1)
        if self.are_logits:
            return softmax(mean)
        return np.concatenate([1 - mean, mean]) if len(mean) == 1 else mean

    def _leaves(self, X: Matrix) -> Array:
        """The leaf in each tree of each row, found a level at a time for all of them."""
        feature, left = self._indices
        cells = X.ravel()
        leaves = nodes = np.repeat(self.roots, len(X))
        row_starts = np.tile(np.arange(0, X.size, X.shape[1]), len(self.roots))
        walking = np.arange(len(nodes))
        while len(nodes):
            for _ in range(STRIDE):
                values = _at(cells, _at(feature, nodes) + row_starts)
                nodes = (values > _at(self.threshold, nodes)) + _at(left, nodes)
            leaves[walking] = nodes
            (going_on,) = (_at(left, nodes) != nodes).nonzero()
            nodes, row_starts, walking = (_at(part, going_on) for part in (nodes, row_starts, walking))
        return leaves.reshape(-1, len(X))

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        return self.feature.astype(np.intp), self.left.astype(np.intp)

    @property
    def cost(self) -> float:
        return 0.0028 * len(self.roots) * (self.mean_depth + STRIDE)
