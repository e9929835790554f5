"""The three boosters as flat trees, read from each library's public dump."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autoimb.scoring.boosters import Booster
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array


@dataclass(frozen=True)
class Tree:
    """What `Trees.of` reads of a scikit-learn tree. A leaf's children are -1."""

    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    #: Shape (nodes, outputs).
    value: Array

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def n_node_samples(self) -> Array:
        return np.ones(self.node_count)


def as_trees(booster: Booster) -> Trees:
    read = {"lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost}[booster.library]
    return summed(list(read(booster.native, booster.rounds)))


def summed(trees: Sequence[Tree]) -> Trees:
    """A booster adds its leaves up, where `Trees` takes their mean."""
    return Trees.of(trees, [tree.value * len(trees) for tree in trees], are_logits=True)


def constant(logits: Any) -> Tree:
    none = np.array([-1])
    return Tree(none, none, none, np.zeros(1), np.reshape(logits, (1, -1)))


def _lightgbm(native: Any, rounds: int) -> Iterator[Tree]:
    dump = native.dump_model(num_iteration=rounds)
    outputs = np.eye(dump["num_tree_per_iteration"])
    for index, tree in enumerate(dump["tree_info"]):
        nodes, first_children = [tree["tree_structure"]], []
        for node in nodes:
            children = [node[side] for side in ("left_child", "right_child") if side in node]
            first_children.append(len(nodes) if children else -1)
            nodes += children
        left = np.array(first_children)
        feature, threshold, value = (
            np.array([node.get(key, 0) for node in nodes])
            for key in ("split_feature", "threshold", "leaf_value")
        )
        yield Tree(
            left, left + (left >= 0), feature, threshold, np.outer(value, outputs[index % len(outputs)])
        )


def _xgboost(native: Any, rounds: int) -> Iterator[Tree]:
    # The intercept is measured, because the scale that the dump holds it on varies between releases.
    row, asked = np.zeros((1, native.num_features())), {"iteration_range": (0, 1), "predict_type": "margin"}
    margin = native.inplace_predict(row, **asked)
    yield constant(margin - native.inplace_predict(row, **asked, base_margin=np.zeros_like(margin)))
    dump = json.loads(native[:rounds].save_raw("json"))["learner"]["gradient_booster"]["model"]
    for tree, output in zip(dump["trees"], dump["tree_info"], strict=True):
        # A leaf's value stands in its threshold's place. A row goes left if it is below the threshold.
        numbers = np.array(tree["split_conditions"], dtype=np.float32)
        left, right, feature = (
            np.array(tree[key]) for key in ("left_children", "right_children", "split_indices")
        )
        threshold = np.nextafter(numbers, np.float32(-np.inf))
        yield Tree(left, right, feature, threshold, np.outer(numbers, np.eye(margin.size)[output]))


def _catboost(native: Any, _: int) -> Iterator[Tree]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        native.save_model(str(path), format="json")
        dump = json.loads(path.read_bytes())
    scale, bias = dump["scale_and_bias"]
    yield constant(bias)
    for tree in dump["oblivious_trees"]:
        # Every node of a level has the same split. The last split is the highest bit of a leaf's position.
        splits = (tree["splits"] or [])[::-1]
        widths = 2 ** np.arange(len(splits) + 1)
        nodes, n_leaves = np.arange(widths.sum()), widths[-1]
        left = np.where(nodes < n_leaves - 1, 2 * nodes + 1, -1)
        feature = np.repeat([*(split["float_feature_index"] for split in splits), 0], widths)
        threshold = np.repeat([*(split["border"] for split in splits), 0], widths).astype(np.float32)
        value = np.pad(scale * np.reshape(tree["leaf_values"], (n_leaves, -1)), [(n_leaves - 1, 0), (0, 0)])
        yield Tree(left, left + (left >= 0), feature, threshold, value)
