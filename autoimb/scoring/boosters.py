"""Read the trees of LightGBM, XGBoost and CatBoost from each library's public dump."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from autoimb.scoring.trees import Nodes, ObliviousTrees
from autoimb.utils.arrays import Array


def lightgbm_nodes(dump: str) -> Nodes:
    """From `Booster.model_to_string`. The first round's leaves include the intercept."""
    dump = dump[: dump.index("end of trees")]

    def field(name: str) -> Array:
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", dump)).split(), dtype=np.float64)

    # LightGBM lists a tree's splits and its leaves apart, and writes leaf i as the child -1 - i.
    n_leaves = field("num_leaves").astype(int)
    is_split = np.repeat(
        np.tile([True, False], len(n_leaves)), np.column_stack([n_leaves - 1, n_leaves]).ravel()
    )
    n_splits = np.repeat(n_leaves - 1, n_leaves - 1)

    def by_node(values: Array, where: Array, elsewhere: int = 0) -> Array:
        spread = np.full(len(is_split), elsewhere, dtype=values.dtype)
        spread[where] = values
        return spread

    def children(name: str) -> Array:
        child = field(name).astype(int)
        return by_node(np.where(child < 0, n_splits - 1 - child, child), is_split, elsewhere=-1)

    return Nodes(
        sizes=2 * n_leaves - 1,
        left=children("left_child"),
        right=children("right_child"),
        feature=by_node(field("split_feature").astype(int), is_split),
        threshold=by_node(field("threshold"), is_split),
        weight=by_node(field("internal_count"), is_split),
        value=by_node(field("leaf_value"), ~is_split)[:, None],
    )


def xgboost_nodes(booster: Any) -> Nodes:
    """From a `Booster`, or a slice of its rounds."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]

    def field(name: str, dtype: Any) -> Array:
        return np.array([value for tree in trees for value in tree[name]], dtype=dtype)

    # A leaf's value stands in its threshold's place. A row goes left if it is below the threshold.
    conditions = field("split_conditions", np.float32)
    return Nodes(
        sizes=np.array([len(tree["left_children"]) for tree in trees]),
        left=field("left_children", int),
        right=field("right_children", int),
        feature=field("split_indices", int),
        threshold=np.nextafter(conditions, np.float32(-np.inf)),
        weight=field("sum_hessian", np.float64),
        value=conditions[:, None],
    )


def xgboost_bias(booster: Any) -> Array:
    """The intercepts. They are measured, as the scale on which the dump holds them varies by release."""
    row = np.zeros((1, booster.num_features()))
    options = {"iteration_range": (0, 1), "predict_type": "margin", "validate_features": False}
    margin = booster.inplace_predict(row, **options)
    return np.ravel(margin - booster.inplace_predict(row, **options, base_margin=np.zeros_like(margin)))


def catboost_trees(booster: Any) -> ObliviousTrees:
    """From a fitted `CatBoost`, which writes its dump to a file only."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        booster.save_model(str(path), format="json")
        dump = json.loads(path.read_bytes())
    scale, bias = dump["scale_and_bias"]
    trees = dump["oblivious_trees"]
    n_levels = max(len(tree["splits"] or []) for tree in trees)
    feature = np.zeros((len(trees), n_levels), dtype=np.uint32)
    threshold = np.full((len(trees), n_levels), np.inf, dtype=np.float32)
    value = np.zeros((len(trees), len(bias), 2**n_levels), dtype=np.float32)
    for index, tree in enumerate(trees):
        splits = tree["splits"] or []
        feature[index, : len(splits)] = [split["float_feature_index"] for split in splits]
        threshold[index, : len(splits)] = [split["border"] for split in splits]
        value[index, :, : 2 ** len(splits)] = scale * np.reshape(tree["leaf_values"], (-1, len(bias))).T
    return ObliviousTrees(feature, threshold, value, np.array(bias, dtype=np.float64))
