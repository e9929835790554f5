"""Every forest and booster as flat arrays: small, quick to score, and readable without its library."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoimb.scoring import kernels
from autoimb.scoring.blocks import Block, empty_block, kernel_array
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Array

#: Microseconds a row: to sweep one split, to walk one step, to look for rows still walking in one tree, and
#: to add one leaf value.
_SWEEP_COST, _STEP_COST, _LOOK_COST, _LEAF_COST = 2.8e-5, 1.5e-3, 5e-4, 2.5e-4
#: A tree is swept whole if that takes at most this many splits more. The search for rows that are still
#: walking costs about as much.
_FEW_SPLITS = 32
#: Pairs of a tree and a row that walk together, if the block has fewer rows than this.
_WALKING_PAIRS = 512


@dataclass(frozen=True)
class Nodes:
    """Trees as libraries give them: end to end, with parents before their children."""

    #: The number of nodes in each tree.
    sizes: Array
    #: Each node's children, counted from its tree's root. A leaf has -1.
    left: Array
    right: Array
    #: A row goes left if its feature is at most the threshold.
    feature: Array
    threshold: Array
    #: The training rows, or their weight, at each node.
    weight: Array
    #: Shape (nodes, outputs of one tree).
    value: Array

    @classmethod
    def of_sklearn(cls, trees: Sequence[Any], values: Sequence[Array]) -> Nodes:
        """From fitted `tree_` objects, and an array of shape (nodes, outputs) for each."""
        return cls(
            sizes=np.array([tree.node_count for tree in trees]),
            left=np.concatenate([tree.children_left for tree in trees]),
            right=np.concatenate([tree.children_right for tree in trees]),
            feature=np.concatenate([tree.feature for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            weight=np.concatenate([tree.n_node_samples for tree in trees]),
            value=np.concatenate(values),
        )

    @classmethod
    def joined(cls, parts: Sequence[Nodes]) -> Nodes:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})


@dataclass(frozen=True)
class Trees(Predictor):
    """`bias` plus the sum of the leaves that a row reaches: probabilities, or logits if `are_logits`.

    A row goes to a node's `left` child if its feature is at most the threshold, else to `left + 1`. A leaf
    is its own left child. A tree's nodes lie together, from its root, with parents before their children.
    """

    roots: Array
    feature: Array
    threshold: Array
    left: Array
    #: The share of the training rows that reach each split. It bears on speed alone.
    coverage: Array
    #: Shape (outputs of one tree, nodes). Trees take turns to fill the outputs, if each has fewer than all.
    value: Array
    #: One for each output. Of two classes, the second alone may be held.
    bias: Array
    are_logits: bool = True

    @classmethod
    def of(cls, nodes: Nodes, bias: Array, are_logits: bool = True) -> Trees:
        """Lay the nodes out anew: in each tree the root, and then each split's two children side by side."""
        roots = np.cumsum(nodes.sizes) - nodes.sizes
        tree = np.repeat(np.arange(len(roots)), nodes.sizes)
        is_split = nodes.left >= 0
        first_child = tree + 2 * np.cumsum(is_split) - 1
        # The old position of the node that comes to each new position.
        order = np.empty(len(tree), dtype=np.intp)
        order[roots] = roots
        order[first_child[is_split]] = (roots[tree] + nodes.left)[is_split]
        order[first_child[is_split] + 1] = (roots[tree] + nodes.right)[is_split]
        feature = np.where(is_split, nodes.feature, 0)
        coverage = is_split * nodes.weight / np.maximum(nodes.weight[roots[tree]], 1e-30)
        return cls(
            roots=roots.astype(np.uint32),
            feature=feature[order].astype(np.min_scalar_type(feature.max())),
            threshold=np.where(is_split, _float32_below(nodes.threshold), np.float32(0))[order],
            left=np.where(is_split[order], first_child[order], np.arange(len(order))).astype(np.uint32),
            coverage=coverage[order].astype(np.float16),
            value=np.where(is_split, 0, nodes.value.T)[:, order].astype(np.float32, order="C"),
            bias=np.asarray(bias, dtype=np.float64),
            are_logits=are_logits,
        )

    @classmethod
    def mean_of(cls, trees: Sequence[Any], values: Sequence[Array], are_logits: bool = False) -> Trees:
        """The mean of scikit-learn's `tree_` objects, given an array of shape (nodes, outputs) for each."""
        nodes = Nodes.of_sklearn(trees, [value / len(trees) for value in values])
        return cls.of(nodes, np.zeros(nodes.value.shape[1]), are_logits)

    @property
    def is_split(self) -> Array:
        return np.asarray(self.left != np.arange(len(self.left)))

    @property
    def tree_of_node(self) -> Array:
        return np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=len(self.left)))

    @property
    def first_outputs(self) -> Array:
        """The first output that each tree adds to."""
        return np.arange(len(self.roots)) * len(self.value) % len(self.bias)

    @property
    def _n_turns(self) -> int:
        """The trees that it takes to fill every output once."""
        return len(self.bias) // len(self.value)

    def scores(self, block: Block) -> Array:
        n_features, arrays = self._kernel_arrays
        total = _starting_total(block, n_features, self.bias)
        nodes = _scratch_nodes(block)
        kernels.add_trees(block, *arrays, nodes, np.empty((2, nodes.size), np.uint32), total)
        return total

    @cached_property
    def _sweep(self) -> tuple[Array, Array]:
        """Which splits are quicker to sweep than to walk, and which trees have no other split."""
        is_split, tree = self.is_split, self.tree_of_node
        is_rare = is_split & (self.coverage < _SWEEP_COST / _STEP_COST)
        is_whole = np.bincount(tree[is_rare], minlength=len(self.roots)) <= _FEW_SPLITS
        return is_split & (is_whole[tree] | ~is_rare), is_whole

    @cached_property
    def _kernel_arrays(self) -> tuple[int, tuple[Array, ...]]:
        """The number of features that a block must have, and the arguments of `kernels.add_trees`."""
        self._check()
        is_swept, is_whole = self._sweep
        swept = np.flatnonzero(is_swept)
        ranges = np.searchsorted(swept, np.append(self.roots, len(self.left)))
        # Where a row ends up from each node, if it goes left at every swept split.
        leftmost = np.where(is_swept, self.left, np.arange(len(self.left)))
        while (leftmost != leftmost[leftmost]).any():
            leftmost = leftmost[leftmost]
        # A tree: its root, where a sweep starts, the range of its swept splits, and whether it has no other.
        trees = np.column_stack([self.roots, leftmost[self.roots], ranges[:-1], ranges[1:], is_whole])
        by_turn = trees.reshape(-1, self._n_turns, trees.shape[1]).swapaxes(0, 1)
        # A swept split: its node, and where its left and its right child lead.
        splits = np.column_stack([swept, leftmost[swept], leftmost[self.left[swept] + 1]])
        feature = kernel_array(self.feature, np.uint32)
        return int(feature.max()) + 1, (
            kernel_array(by_turn, np.uint32),
            kernel_array(splits, np.uint32),
            feature,
            kernel_array(self.threshold, np.float32),
            kernel_array(self.left, np.uint32),
            kernel_array(self.value, np.float32),
        )

    def _check(self) -> None:
        """The kernel checks no index, and these arrays may come from any file."""
        nodes = np.arange(len(self.left))
        left = self.left.astype(np.int64)
        shapes = {each.shape for each in (self.feature, self.threshold, self.left, self.value[0])}
        is_sound = (
            shapes == {nodes.shape}
            and self.left.dtype == self.roots.dtype == np.uint32
            and self.roots.max() < len(nodes)
            and ((left == nodes) | ((left > nodes) & (left + 1 < len(nodes)))).all()
            and len(self.bias) % len(self.value) == 0
            and len(self.roots) % self._n_turns == 0
        )
        if not is_sound:
            raise ValueError("the trees' arrays do not fit together")

    @property
    def cost(self) -> float:
        is_swept, is_whole = self._sweep
        return float(
            _SWEEP_COST * is_swept.sum()
            + _STEP_COST * self.coverage[~is_swept].sum(dtype=np.float64)
            + _LOOK_COST * (~is_whole).sum()
            + _LEAF_COST * len(self.roots) * len(self.value)
        )


@dataclass(frozen=True)
class ObliviousTrees(Predictor):
    """CatBoost's trees, in which all the nodes of a level have the same split. Their sum gives logits.

    Bit `level` of a row's leaf is set if its feature is above that level's threshold.
    """

    #: Shape (trees, levels). A tree with fewer levels has infinite thresholds for the rest.
    feature: Array
    threshold: Array
    #: Shape (trees, outputs, leaves).
    value: Array
    bias: Array
    are_logits = True

    def scores(self, block: Block) -> Array:
        n_features, arrays = self._kernel_arrays
        total = _starting_total(block, n_features, self.bias)
        kernels.add_oblivious_trees(block, *arrays, _scratch_nodes(block), total)
        return total

    @cached_property
    def _kernel_arrays(self) -> tuple[int, tuple[Array, ...]]:
        n_trees, n_levels = self.feature.shape
        shapes = self.threshold.shape, self.value.shape
        if shapes != (self.feature.shape, (n_trees, len(self.bias), 2**n_levels)):
            raise ValueError("the trees' arrays do not fit together")
        feature = kernel_array(self.feature, np.uint32)
        value = self.value.swapaxes(0, 1).reshape(len(self.bias), -1)
        arrays = feature, kernel_array(self.threshold, np.float32), kernel_array(value, np.float32)
        return int(feature.max(initial=0)) + 1, arrays

    def as_trees(self) -> Trees:
        """The same model with a node for every path."""
        n_trees, n_levels = self.feature.shape
        n_leaves = 2**n_levels
        widths = 2 ** np.arange(n_levels + 1)
        node = np.arange(2 * n_leaves - 1)
        left = np.tile(np.where(node < n_leaves - 1, 2 * node + 1, -1), n_trees)

        def by_node(by_level: Array) -> Array:
            # The root tests the last level, as that sets the highest bit of the leaf.
            return np.repeat(np.pad(by_level[:, ::-1], [(0, 0), (0, 1)]), widths, axis=1).ravel()

        value = np.pad(self.value.transpose(0, 2, 1), [(0, 0), (n_leaves - 1, 0), (0, 0)])
        nodes = Nodes(
            sizes=np.full(n_trees, len(node)),
            left=left,
            right=left + 1,
            feature=by_node(self.feature),
            threshold=by_node(self.threshold),
            weight=np.ones(len(left)),
            value=value.reshape(len(left), -1),
        )
        return Trees.of(nodes, self.bias)

    @property
    def cost(self) -> float:
        return oblivious_cost(len(self.feature), self.feature.shape[1], len(self.bias))


def oblivious_cost(n_trees: int, n_levels: int, n_outputs: int) -> float:
    return n_trees * (_SWEEP_COST * n_levels + _LEAF_COST * n_outputs)


def _starting_total(block: Block, n_features: int, bias: Array) -> Array:
    if len(block) < n_features:
        raise ValueError("a tree splits on a feature that the rows lack")
    return bias[:, None].repeat(block.shape[1], axis=1)


def _scratch_nodes(block: Block) -> Array:
    """Room for each row's node in whole passes of trees, so that sums round alike in any block."""
    n_rows = block.shape[1]
    n_passes = max(1, _WALKING_PAIRS // (n_rows * kernels.TREES_PER_PASS))
    return empty_block(n_passes * kernels.TREES_PER_PASS, n_rows, np.uint32)


def _float32_below(thresholds: Array) -> Array:
    """The nearest float32 that is not above each threshold, which every float32 passes in the same way."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
