"""Gradient boosting. One run is scored at several round counts, so no rows are held out to stop it.

Each learner imports its library itself, so one that cannot load fails its own trials only.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import BuiltIn, Preset
from autoimb.learners.binning import binned
from autoimb.learners.projections import PROJECTIONS, oblique
from autoimb.scoring.blocks import Block, to_block
from autoimb.scoring.boosters import catboost_trees, lightgbm_nodes, xgboost_bias, xgboost_nodes
from autoimb.scoring.predictors import Predictor, SklearnPredictor
from autoimb.scoring.trees import Nodes, Trees, oblivious_cost
from autoimb.utils.arrays import Array, Matrix

# The first imports must come before any thread starts. They bring in Polars if it is installed, and
# scikit-learn fails in a thread that finds it half imported.
for _library in ("catboost", "lightgbm", "xgboost"):
    with suppress(Exception):
        import_module(_library)

ROUNDS = (25, 45, 75, 120, 190, 300, 480, 750)
#: Each library is allowed more bins than it is given, so that it merges none.
BINS = 128
#: On a wide table, `colsample` is a share of this many columns.
MAX_COLUMNS = 300
#: From this many training rows, reading a booster's trees and scoring the validation rows with the kernels is
#: quicker than asking the library. Timed on 30 columns. CatBoost's own scorer always wins.
LIGHTGBM_FLAT_ROWS, XGBOOST_FLAT_ROWS = 2_500, 15_000


@dataclass(frozen=True)
class _Native(Predictor):
    """A stage that its library scores during the search. What ships is always plain data."""

    logits: Callable[[Matrix], Array]
    #: Gives the cost that it would have as plain data.
    count_cost: Callable[[], float]
    are_logits = True

    def scores(self, block: Block) -> Array:
        return to_block(self.logits(block.T).reshape(block.shape[1], -1).T)

    @property
    def cost(self) -> float:
        return self.count_cost()


class _TreeReader:
    """Reads each round of a growing booster once, and only when its trees are asked for."""

    def __init__(self, read_rounds: Callable[[int, int], Nodes], read_bias: Callable[[], Array]) -> None:
        self._read_rounds, self._read_bias = read_rounds, read_bias
        self._parts: list[Nodes] = []
        self._n_rounds = 0

    def trees(self, n_rounds: int) -> Trees:
        if n_rounds > self._n_rounds:
            self._parts.append(self._read_rounds(self._n_rounds, n_rounds))
            self._n_rounds = n_rounds
        return Trees.of(Nodes.joined(self._parts), self._read_bias())

    def cost(self, n_rounds: int) -> float:
        return self.trees(n_rounds).cost


def _is_scored_natively(data: TrainingSet, stages: Sequence[int], flat_rows: float) -> bool:
    """Only a search asks for several stages, and it keeps none of their models."""
    return len(stages) > 1 and len(data.y) < flat_rows


def _column_share(data: TrainingSet, colsample: float) -> float:
    return float(colsample * min(1, MAX_COLUMNS / data.X.shape[1]))


def _scaled_penalties(data: TrainingSet, settings: dict[str, Any]) -> dict[str, Any]:
    """Penalties that weigh against a sum over rows are scaled by n_train / n_total."""
    penalties = settings.keys() & {"reg_lambda", "l2_leaf_reg", "min_child_weight"}
    return settings | {name: settings[name] * data.fraction for name in penalties}


def _every_bin(data: TrainingSet) -> Matrix:
    """Rows from which a booster learns our bins. Its own search of the data is slower, and could miss one."""
    return np.asarray(np.minimum(np.arange(BINS, dtype=np.float32)[:, None], data.X.max(axis=0)))


def _fit_lightgbm(
    data: TrainingSet,
    stages: Sequence[int],
    colsample: float = 0.6,
    min_child_samples: int = 10,
    **settings: Any,
) -> Iterator[Predictor]:
    import lightgbm

    n_outputs = data.shape.outputs
    params = {
        "objective": "binary" if n_outputs == 1 else "multiclass",
        "num_class": n_outputs,
        "feature_fraction": _column_share(data, colsample),
        "min_data_in_leaf": min(min_child_samples, 1 + len(data.y) // 20),
        "bagging_freq": 1,
        "max_bin": 2 * BINS,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "enable_bundle": False,
        "is_enable_sparse": False,
        "force_col_wise": True,
        "metric": "none",
        "num_threads": 1,
        "seed": data.seed,
        "verbose": -1,
        "monotone_constraints": data.directions(),
        **_scaled_penalties(data, settings),
    }
    reference = lightgbm.Dataset(_every_bin(data), params=params)
    rows = lightgbm.Dataset(data.X, data.y, reference=reference, weight=data.weight, params=params)
    booster = lightgbm.Booster(params, rows)
    reader = _TreeReader(
        lambda start, end: lightgbm_nodes(booster.model_to_string(end - start, start)),
        lambda: np.zeros(n_outputs),
    )
    n_updates = 0
    for rounds in stages:
        while n_updates < rounds and not (n_updates and data.should_stop()):
            booster.update()
            n_updates += 1
        n_rounds = booster.current_iteration()  # An update that finds no split adds no tree.
        if _is_scored_natively(data, stages, LIGHTGBM_FLAT_ROWS):
            logits = partial(booster.predict, num_iteration=n_rounds, raw_score=True, num_threads=1)
            yield _Native(logits, partial(reader.cost, n_rounds))
        else:
            yield reader.trees(n_rounds)


fit_lightgbm = binned(_fit_lightgbm, BINS)


def fit_xgboost(
    data: TrainingSet, stages: Sequence[int], colsample: float = 0.6, **settings: Any
) -> Iterator[Predictor]:
    import xgboost

    params: dict[str, Any] = {"objective": "binary:logistic"}
    if data.n_classes > 2:
        params = {"objective": "multi:softprob", "num_class": data.n_classes}
    params |= {
        "colsample_bytree": _column_share(data, colsample),
        "max_bin": 2 * BINS,
        "nthread": 1,
        "seed": data.seed,
        **_scaled_penalties(data, settings),
    }
    if directions := data.directions():
        params["monotone_constraints"] = tuple(directions)
    as_matrix = partial(xgboost.QuantileDMatrix, max_bin=params["max_bin"], nthread=1)
    rows = as_matrix(data.X, data.y, weight=data.weight, ref=as_matrix(_every_bin(data)))
    booster = xgboost.Booster(params, [rows])
    reader = _TreeReader(lambda start, end: xgboost_nodes(booster[start:end]), partial(xgboost_bias, booster))
    n_rounds = 0
    for rounds in stages:
        while n_rounds < rounds and not (n_rounds and data.should_stop()):
            booster.update(rows, n_rounds)
            n_rounds += 1
        if _is_scored_natively(data, stages, XGBOOST_FLAT_ROWS):
            options = {"iteration_range": (0, n_rounds), "predict_type": "margin", "validate_features": False}
            yield _Native(partial(booster.inplace_predict, **options), partial(reader.cost, n_rounds))
        else:
            yield reader.trees(n_rounds)


@dataclass
class _CatBoostStopper:
    data: TrainingSet

    def after_iteration(self, _: object) -> bool:
        return not self.data.should_stop()


def _catboost_logits(booster: Any, X: Matrix) -> Array:
    # CatBoost reads columns, and marks the array that it is given read-only.
    return np.asarray(booster.predict(X.copy(order="F"), "RawFormulaVal", thread_count=1))


def fit_catboost(
    data: TrainingSet, stages: Sequence[int], colsample: float = 0.6, depth: int = 6, **settings: Any
) -> Iterator[Predictor]:
    import catboost

    params = {
        "loss_function": "Logloss" if data.n_classes == 2 else "MultiClass",
        "learning_rate": 0.1,
        "depth": depth,
        "rsm": _column_share(data, colsample),
        "border_count": BINS,
        "leaf_estimation_iterations": 1,
        "thread_count": 1,
        "allow_writing_files": False,
        "logging_level": "Silent",
        **_scaled_penalties(data, settings),
    }
    if directions := data.directions():
        params |= {"monotone_constraints": directions, "model_shrink_rate": 0}
    rows = catboost.Pool(data.X.copy(order="F"), data.y, weight=data.weight, thread_count=1)
    booster, n_rounds = None, 0
    for rounds in stages:
        more = catboost.CatBoost(
            params | {"iterations": rounds - n_rounds, "random_seed": data.seed + n_rounds}
        )
        booster = more.fit(rows, init_model=booster, callbacks=[_CatBoostStopper(data)])
        n_rounds = booster.tree_count_
        if _is_scored_natively(data, stages, np.inf):
            cost = partial(oblivious_cost, n_rounds, depth, data.shape.outputs)
            yield _Native(partial(_catboost_logits, booster), cost)
        else:
            yield catboost_trees(booster)


def fit_hist_gradient_boosting(
    data: TrainingSet, stages: Sequence[int], **settings: Any
) -> Iterator[Predictor]:
    model = HistGradientBoostingClassifier(
        early_stopping=False,
        warm_start=True,
        random_state=data.seed,
        monotonic_cst=data.directions(),
        **settings,
    )
    weight = None if np.ptp(data.weight) == 0 else data.weight
    n_rounds = 0
    for rounds in stages:
        while n_rounds < rounds and not (n_rounds and data.should_stop()):
            n_rounds = min(rounds, n_rounds + ROUNDS[0])
            model.set_params(max_iter=n_rounds).fit(data.X, data.y, sample_weight=weight)
        yield SklearnPredictor(deepcopy(model))  # The next stage grows the model itself.


_SHARED_SPACE = PROJECTIONS | {"learning_rate": (0.02, 0.2, "log"), "colsample": (0.2, 1.0)}
#: What a booster's presets start from.
_LIGHTGBM = {
    "projections": 0,
    "whiten": False,
    "learning_rate": 0.1,
    "colsample": 0.7,
    "num_leaves": 24,
    "min_child_samples": 3,
    "reg_lambda": 1.0,
    "subsample": 0.9,
    "extra_trees": True,
}
_OBLIQUE_LIGHTGBM = dict(_LIGHTGBM, projections=24, colsample=0.5, num_leaves=16)
_XGBOOST = {
    "projections": 0,
    "whiten": False,
    "learning_rate": 0.08,
    "colsample": 0.5,
    "max_depth": 5,
    "min_child_weight": 0.5,
    "reg_lambda": 2.0,
    "subsample": 0.8,
}
_CATBOOST = {
    "projections": 0,
    "whiten": False,
    "learning_rate": 0.1,
    "colsample": 0.5,
    "depth": 5,
    "l2_leaf_reg": 3.0,
    "random_strength": 1.0,
}

LEARNERS = [
    BuiltIn(
        "lightgbm",
        oblique(fit_lightgbm),
        {
            **_SHARED_SPACE,
            "num_leaves": (3, 128, "log"),
            "min_child_samples": (2, 100, "log"),
            "reg_lambda": (0.01, 30.0, "log"),
            "subsample": (0.5, 1.0),
            "extra_trees": [False, True],
        },
        staged="rounds",
        keeps_monotone=True,
        stages=ROUNDS,
        seconds=lambda shape: 0.004 * shape.outputs + 4e-8 * shape.cells * shape.outputs,
        presets=[
            Preset(rank=10, prior=0.25, settings=_OBLIQUE_LIGHTGBM),
            Preset(
                rank=105, rank_if_many_rare=55, settings=dict(_OBLIQUE_LIGHTGBM, projections=0, whiten=True)
            ),
            Preset(rank=110, rank_if_few_rare=45, class_weight=0.5, settings=_OBLIQUE_LIGHTGBM),
            Preset(
                rank=120, rank_if_many_rare=205, rank_if_few_rare=65, resampler="smote", settings=_LIGHTGBM
            ),
            Preset(
                rank=None,
                rank_if_many_rare=16,
                settings=dict(
                    _LIGHTGBM,
                    learning_rate=0.07,
                    colsample=0.4,
                    num_leaves=60,
                    min_child_samples=20,
                    reg_lambda=2.0,
                    extra_trees=False,
                ),
            ),
        ],
    ),
    BuiltIn(
        "xgboost",
        oblique(binned(fit_xgboost, BINS)),
        {
            **_SHARED_SPACE,
            "max_depth": (2, 11),
            "min_child_weight": (0.05, 10.0, "log"),
            "reg_lambda": (0.1, 30.0, "log"),
            "subsample": (0.5, 1.0),
        },
        staged="rounds",
        keeps_monotone=True,
        stages=ROUNDS,
        seconds=lambda shape: 0.008 * shape.outputs + 6e-8 * shape.cells * shape.outputs,
        presets=[
            # Where the user names it, the first may ship alone. The next needs several telling columns.
            Preset(rank=None, settings=dict(_XGBOOST, projections=24, colsample=0.25, subsample=0.7)),
            Preset(rank=30, prior=0.15, settings=dict(_XGBOOST, whiten=True, colsample=0.25, subsample=0.7)),
            Preset(rank=80, rank_if_many_rare=35, settings=_XGBOOST, derived=False, tries_resamplers=True),
            Preset(
                rank=205,
                class_weight=0.5,
                settings=dict(_XGBOOST, projections=48, colsample=0.3, max_depth=3),
            ),
            Preset(
                rank=160,
                prior=0.15,
                settings=dict(
                    _XGBOOST,
                    projections=48,
                    learning_rate=0.035,
                    colsample=0.2,
                    min_child_weight=0.3,
                    reg_lambda=1.0,
                    subsample=0.6,
                ),
            ),
            Preset(
                rank=None, rank_if_many_rare=5, settings=dict(_XGBOOST, max_depth=6, min_child_weight=1.0)
            ),
        ],
    ),
    BuiltIn(
        "catboost",
        oblique(binned(fit_catboost, BINS // 2)),
        {
            **_SHARED_SPACE,
            "depth": (3, 8),
            "l2_leaf_reg": (0.3, 30.0, "log"),
            "random_strength": (0.1, 10.0, "log"),
        },
        staged="rounds",
        keeps_monotone=True,
        stages=(75, 150, 300, 600),
        seconds=lambda shape: 0.04 * shape.outputs + 2e-7 * shape.cells * shape.outputs,
        presets=[
            Preset(rank=60, rank_if_many_rare=25, prior=0.1, settings=dict(_CATBOOST, whiten=True)),
            Preset(
                rank=130,
                prior=0.15,
                settings=dict(_CATBOOST, projections=24, learning_rate=0.06, colsample=0.25, depth=6),
            ),
        ],
    ),
    BuiltIn(
        "hist_gradient_boosting",
        binned(fit_hist_gradient_boosting, BINS),
        {
            "learning_rate": (0.03, 0.2, "log"),
            "max_leaf_nodes": (4, 32, "log"),
            "min_samples_leaf": (3, 60, "log"),
            "l2_regularization": (0.1, 30.0, "log"),
            "max_features": (0.3, 1.0),
        },
        staged="rounds",
        keeps_monotone=True,
        stages=(25, 50, 100, 200),
        seconds=lambda shape: 0.04 * shape.outputs + 3e-7 * shape.cells * shape.outputs,
        presets=[
            Preset(
                rank=300,
                settings={
                    "learning_rate": 0.1,
                    "max_leaf_nodes": 8,
                    "min_samples_leaf": 10,
                    "l2_regularization": 1.0,
                    "max_features": 0.5,
                },
            )
        ],
        # No public API gives its trees, and it is 22 times slower with weights.
        is_default=False,
    ),
]
