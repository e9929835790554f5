"""A decision tree, and forests of them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from autoimb.features.training_set import Shape, TrainingSet
from autoimb.learners.base import BuiltIn, Preset, fit_weighted
from autoimb.learners.binning import binned
from autoimb.learners.projections import PROJECTIONS, oblique
from autoimb.scoring.predictors import Predictor
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array

TREES = (32, 64, 128)
BINS = 256
#: Trees grown between two looks at the clock, on a table of `STEP_CELLS` cells.
STEP, STEP_CELLS = 32, 100_000
#: How far a leaf is pulled to the class shares, so that no probability is 0 and log-odds stay useful.
SHRINK = 0.03
#: Bounds a model's size, however many rows there are.
MAX_LEAVES = 1_000
#: On a wide table, `colsample` is a share of this many columns.
MAX_COLUMNS = 120
#: Beyond this many classes, the class counts in each node are most of a tree's time and size.
FEW_CLASSES = 10


def flatten(fitted: Sequence[Any], shares: Array) -> Trees:
    """The mean of fitted decision trees that each saw every class."""
    held = slice(1, None) if len(shares) == 2 else slice(None)
    values = [((1 - SHRINK) * tree.tree_.value[:, 0] + SHRINK * shares)[:, held] for tree in fitted]
    return Trees.mean_of([tree.tree_ for tree in fitted], values)


def grow(forest: Any, data: TrainingSet, stages: Sequence[int]) -> Iterator[Sequence[Any]]:
    """Add members to a warm-started ensemble in steps, and yield them at each stage."""
    step = max(2, min(STEP, STEP * STEP_CELLS // data.X.size))
    n_done = 0
    for n_trees in stages:
        while n_done < n_trees and not (n_done and data.should_stop()):
            n_done = min(n_trees, n_done + step)
            fit_weighted(forest.set_params(n_estimators=n_done), data)
        yield forest.estimators_


def forest_settings(data: TrainingSet, colsample: float, min_samples_leaf: int) -> dict[str, Any]:
    n_rows, n_columns = data.X.shape
    return {
        "max_features": max(1, round(colsample * min(n_columns, MAX_COLUMNS))),
        "min_samples_leaf": min(min_samples_leaf, 1 + n_rows // 20),
        "max_leaf_nodes": MAX_LEAVES
        if n_rows * max(1, data.n_classes / FEW_CLASSES) > 10 * MAX_LEAVES
        else None,
        "criterion": "entropy",
    }


def fit_forest(
    kind: Any, data: TrainingSet, stages: Sequence[int], colsample: float = 0.3, min_samples_leaf: int = 2
) -> Iterator[Predictor]:
    forest = kind(
        warm_start=True,
        random_state=data.seed,
        monotonic_cst=data.directions(),
        **forest_settings(data, colsample, min_samples_leaf),
    )
    for trees in grow(forest, data, stages):
        yield flatten(trees, data.shares)


def fit_extra_trees(
    data: TrainingSet, stages: Sequence[int], ranks: bool = False, **settings: Any
) -> Iterator[Predictor]:
    """Random cuts by magnitude soon set outliers apart. By rank, they resolve the crowded ranges."""
    fit = partial(fit_forest, ExtraTreesClassifier)
    return (binned(fit, BINS) if ranks else fit)(data, stages, **settings)


def fit_tree(
    data: TrainingSet, _: Sequence[None], max_leaf_nodes: int = 8, min_samples_leaf: int = 5
) -> Iterator[Predictor]:
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=max_leaf_nodes,
        min_samples_leaf=min(min_samples_leaf, 1 + len(data.y) // 20),
        random_state=data.seed,
        monotonic_cst=data.directions(),
    )
    yield flatten([fit_weighted(tree, data)], data.shares)


def _work(shape: Shape) -> float:
    return shape.rows * min(shape.columns, MAX_COLUMNS) * max(1, shape.classes / FEW_CLASSES)


FOREST_SPACE = {"colsample": (0.1, 0.9), "min_samples_leaf": (1, 30, "log")}
_EXTRA_TREES = {"projections": 0, "whiten": False, "colsample": 0.3, "min_samples_leaf": 1, "ranks": False}

LEARNERS = [
    BuiltIn(
        "tree",
        fit_tree,
        {"max_leaf_nodes": (3, 16, "log"), "min_samples_leaf": (3, 100, "log")},
        keeps_monotone=True,
        seconds=lambda shape: 0.002 + 3e-7 * shape.cells,
        presets=[Preset(rank=240, settings={"max_leaf_nodes": 8, "min_samples_leaf": 5})],
    ),
    BuiltIn(
        "random_forest",
        oblique(partial(fit_forest, RandomForestClassifier)),
        PROJECTIONS | FOREST_SPACE,
        staged="trees",
        stages=TREES,
        keeps_monotone=True,
        seconds=lambda shape: 0.02 + 1.5e-6 * _work(shape),
        presets=[
            Preset(
                rank=200,
                settings={"projections": 0, "whiten": False, "colsample": 0.2, "min_samples_leaf": 3},
            )
        ],
    ),
    BuiltIn(
        "extra_trees",
        oblique(fit_extra_trees),
        {**PROJECTIONS, **FOREST_SPACE, "ranks": [False, True]},
        staged="trees",
        stages=(*TREES, 256),
        keeps_monotone=True,
        seconds=lambda shape: 0.015 + 6e-7 * _work(shape),
        presets=[
            Preset(rank=150, rank_if_many_rare=70, settings=dict(_EXTRA_TREES, ranks=True)),
            Preset(rank=40, rank_if_many_rare=210, prior=0.15, settings=_EXTRA_TREES),
            Preset(
                rank=90,
                rank_if_many_rare=210,
                prior=0.15,
                settings=dict(_EXTRA_TREES, projections=24, colsample=0.2, min_samples_leaf=2),
            ),
        ],
    ),
]
