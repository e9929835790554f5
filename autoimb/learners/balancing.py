"""Learners that deal with imbalance by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
)
from sklearn.cluster import KMeans
from sklearn.ensemble import AdaBoostClassifier, IsolationForest
from sklearn.tree import DecisionTreeClassifier

from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import BuiltIn, Preset, fit_weighted
from autoimb.learners.boosting import fit_lightgbm
from autoimb.learners.forests import FOREST_SPACE, TREES, flatten, forest_settings, grow
from autoimb.scoring.predictors import Average, Predictor, Regrouped
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array, draw_by_weight, one_hot, random_rows

#: A balanced sample keeps at least this many rows of each class that has them.
MIN_ROWS = 10
#: Rows enough to find a few clusters.
CLUSTERING_ROWS = 5_000
_BOOSTER: dict[str, Any] = {"learning_rate": 0.1, "reg_lambda": 1.0, "subsample": 0.8}


def _quotas(data: TrainingSet, majority: float = 1.0) -> dict[int, int]:
    """Rows of each class in one member's sample: at most `majority` times the smallest class's."""
    counts = np.bincount(data.y)
    most = max(MIN_ROWS, int(majority * counts.min()))
    return {code: min(int(count), most) for code, count in enumerate(counts)}


def _equal_shares(data: TrainingSet) -> Array:
    return np.full(data.n_classes, 1 / data.n_classes)


def fit_balanced_random_forest(
    data: TrainingSet,
    stages: Sequence[int],
    colsample: float = 0.3,
    min_samples_leaf: int = 1,
    majority: float = 2.0,
) -> Iterator[Predictor]:
    forest = BalancedRandomForestClassifier(
        sampling_strategy=_quotas(data, majority),
        replacement=True,
        bootstrap=False,
        warm_start=True,
        random_state=data.seed,
        **forest_settings(data, colsample, min_samples_leaf),
    )
    for trees in grow(forest, _unweighted(data), stages):
        yield flatten(trees, _equal_shares(data))


def fit_balanced_bagging(
    data: TrainingSet,
    stages: Sequence[int],
    colsample: float = 0.8,
    min_samples_leaf: int = 1,
    majority: float = 2.0,
) -> Iterator[Predictor]:
    bagging = BalancedBaggingClassifier(
        DecisionTreeClassifier(**forest_settings(data, colsample, min_samples_leaf)),
        sampling_strategy=_quotas(data, majority),
        replacement=True,
        bootstrap=False,  # The sampler draws with replacement, and never loses a class as a bootstrap may.
        warm_start=True,
        random_state=data.seed,
    )
    for members in grow(bagging, _unweighted(data), stages):
        yield flatten([member[-1] for member in members], _equal_shares(data))


def _unweighted(data: TrainingSet) -> TrainingSet:
    """Rows drawn by weight within each class, for ensembles whose samplers cannot carry weights."""
    if np.ptp(data.weight) == 0:
        return data
    members = [np.flatnonzero(data.y == code) for code in range(data.n_classes)]
    rows = np.concatenate([rows[draw_by_weight(data.weight[rows], data.seed)] for rows in members])
    return replace(data.take(rows), weight=np.ones(len(rows)))


def _votes(boosters: Sequence[Any], n_classes: int) -> Trees:
    """Fitted AdaBoost models as one set of trees, each leaf holding its weighted vote."""
    voters = [
        (tree.tree_, weight / booster.estimator_weights_.sum() * len(booster.estimators_))
        for booster in boosters
        for tree, weight in zip(booster.estimators_, booster.estimator_weights_, strict=False)
    ]
    values = [weight * one_hot(tree.value[:, 0].argmax(axis=1), n_classes).T for tree, weight in voters]
    return Trees.mean_of([tree for tree, _ in voters], values, are_logits=True)


def fit_easy_ensemble(
    data: TrainingSet, stages: Sequence[int], depth: int = 2, rounds: int = 12
) -> Iterator[Predictor]:
    data = _unweighted(data)
    ensemble = EasyEnsembleClassifier(
        estimator=AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=rounds),
        sampling_strategy=_quotas(data),
        warm_start=True,
        random_state=data.seed,
    )
    for members in grow(ensemble, data, stages):
        yield _votes([member[-1] for member in members], data.n_classes)


def fit_rusboost(
    data: TrainingSet, _: Sequence[None], depth: int = 3, rounds: int = 40, learning_rate: float = 0.2
) -> Iterator[Predictor]:
    booster = RUSBoostClassifier(
        DecisionTreeClassifier(max_depth=depth),
        n_estimators=rounds,
        learning_rate=learning_rate,
        sampling_strategy=_quotas(data),
        random_state=data.seed,
    )
    yield _votes([fit_weighted(booster, data)], data.n_classes)


def majority_chunks(y: Array, n_chunks: int, seed: int) -> list[Array]:
    """Rows for each model: the smaller classes, and a part of the largest, of sizes 1 : 2 : 3 and so on."""
    is_majority = y == np.bincount(y).argmax()
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(is_majority))
    ends = np.cumsum(np.arange(1, n_chunks + 1))
    parts = np.split(shuffled, len(shuffled) * ends[:-1] // ends[-1])
    return [np.append(np.flatnonzero(~is_majority), part) for part in parts if len(part)]


def fit_majority_chunks(
    data: TrainingSet, stages: Sequence[int], chunks: int = 4, num_leaves: int = 8
) -> Iterator[Predictor]:
    parts = [
        replace(data.take(rows), seed=data.seed + index)
        for index, rows in enumerate(majority_chunks(data.y, chunks, data.seed))
    ]
    runs = [fit_lightgbm(part, stages, num_leaves=num_leaves, **_BOOSTER) for part in parts]
    for models in zip(*runs, strict=True):
        yield Average(models)


def fit_majority_subclasses(
    data: TrainingSet, stages: Sequence[int], subclasses: int = 3, num_leaves: int = 8
) -> Iterator[Predictor]:
    """A booster whose classes are the smaller ones and the k-means clusters of the largest."""
    majority = np.bincount(data.y).argmax()
    rows = data.X[data.y == majority]
    clusters = KMeans(min(subclasses, len(rows)), n_init=1, max_iter=20, random_state=data.seed)
    found = clusters.fit(rows[random_rows(len(rows), CLUSTERING_ROWS)]).predict(rows)
    finer = data.y.astype(int) * subclasses
    finer[data.y == majority] += found
    kept, codes = np.unique(finer, return_inverse=True)
    membership = one_hot(kept // subclasses, data.n_classes).astype(float)
    for model in fit_lightgbm(
        replace(data, y=codes, n_classes=len(kept)), stages, num_leaves=num_leaves, **_BOOSTER
    ):
        yield Regrouped(model, membership)


def fit_anomaly(data: TrainingSet, _: Sequence[None], max_samples: int = 256) -> Iterator[Predictor]:
    """An isolation forest of the largest class. The sooner a row is isolated, the likelier the others."""
    majority = np.bincount(data.y).argmax()
    usual = data.y == majority
    forest = IsolationForest(
        n_estimators=64, max_samples=min(max_samples, usual.sum()), random_state=data.seed
    )
    forest.fit(data.X[usual], sample_weight=data.weight[usual])
    trees = [tree.tree_ for tree in forest.estimators_]
    is_majority = np.arange(data.n_classes) == majority
    # A leaf of n rows stands for a subtree about 2 ln(n) deep.
    depths = [tree.compute_node_depths() + 2 * np.log(tree.n_node_samples) for tree in trees]
    logits = [np.outer(depth - np.log2(max_samples), is_majority) for depth in depths]
    yield Trees.mean_of(trees, logits, are_logits=True)


_MAJORITY = {"majority": (1.0, 10.0, "log")}
_LEAVES = {"num_leaves": (4, 32, "log")}
_ROUNDS = (25, 50, 100, 200)

LEARNERS = [
    BuiltIn(
        "balanced_bagging",
        fit_balanced_bagging,
        FOREST_SPACE | _MAJORITY,
        staged="trees",
        stages=TREES[:3],
        seconds=lambda shape: 0.08 + 2e-7 * shape.cells + 1e-5 * shape.smallest * shape.columns,
        balances=True,
        presets=[Preset(rank=270, settings={"colsample": 0.7, "min_samples_leaf": 2, "majority": 3.0})],
    ),
    BuiltIn(
        "balanced_random_forest",
        fit_balanced_random_forest,
        FOREST_SPACE | _MAJORITY,
        staged="trees",
        stages=TREES,
        seconds=lambda shape: 0.06 + 1e-7 * shape.cells + 5e-6 * shape.smallest * shape.columns,
        balances=True,
        presets=[
            Preset(
                rank=210,
                rank_if_few_rare=105,
                settings={"colsample": 0.3, "min_samples_leaf": 1, "majority": 3.0},
            )
        ],
    ),
    BuiltIn(
        "easy_ensemble",
        fit_easy_ensemble,
        {"depth": (1, 4), "rounds": (6, 24, "log")},
        staged="members",
        stages=(4, 8, 16),
        seconds=lambda shape: 0.08 + 5e-8 * shape.cells + 2e-5 * shape.smallest * shape.columns,
        balances=True,
        presets=[Preset(rank=280, settings={"depth": 2, "rounds": 10})],
    ),
    BuiltIn(
        "rusboost",
        fit_rusboost,
        {"depth": (1, 5), "rounds": (15, 60, "log"), "learning_rate": (0.05, 0.5, "log")},
        seconds=lambda shape: 0.15 + 5e-7 * shape.cells + 2e-5 * shape.smallest * shape.columns,
        balances=True,
        presets=[Preset(rank=290, settings={"depth": 3, "rounds": 25, "learning_rate": 0.2})],
    ),
    BuiltIn(
        "majority_chunks",
        fit_majority_chunks,
        {"chunks": (2, 6)} | _LEAVES,
        staged="rounds",
        stages=_ROUNDS,
        seconds=lambda shape: (0.015 + 8e-8 * shape.cells) * shape.outputs,
        balances=True,
        presets=[Preset(rank=220, settings={"chunks": 3, "num_leaves": 8})],
    ),
    BuiltIn(
        "majority_subclasses",
        fit_majority_subclasses,
        {"subclasses": (2, 6)} | _LEAVES,
        staged="rounds",
        stages=_ROUNDS,
        seconds=lambda shape: (0.006 + 5e-8 * shape.cells) * (shape.classes + 3),
        balances=True,
        presets=[Preset(rank=230, settings={"subclasses": 3, "num_leaves": 8})],
    ),
    BuiltIn(
        "anomaly",
        fit_anomaly,
        {"max_samples": (64, 1024, "log")},
        seconds=lambda shape: 0.08 + 3e-8 * shape.cells,
        balances=True,
        presets=[Preset(rank=260, settings={"max_samples": 256})],
    ),
]
