"""Gradient boosting. One run is scored at several round counts, so no rows are held out to stop it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from autoimb.learners.base import BuiltIn, Task
from autoimb.learners.projections import PROJECTIONS, oblique
from autoimb.scoring.boosters import CatBoostBooster, LightGBMBooster, XGBoostBooster
from autoimb.scoring.predictors import Model, Opaque

ROUNDS = (25, 45, 75, 120, 190, 300, 480, 750)
#: A wide table's trees each see about this many columns.
MOST_COLUMNS = 150


def _column_share(task: Task, share: float) -> float:
    return float(share * min(1, 2 * MOST_COLUMNS / task.X.shape[1]))


def _per_row(task: Task, settings: dict[str, Any]) -> dict[str, Any]:
    """These penalties weigh against sums over rows."""
    penalties = settings.keys() & {"reg_lambda", "l2_leaf_reg", "min_child_weight"}
    return settings | {name: settings[name] * task.portion for name in penalties}


def _n_trees(task: Task, rounds: int) -> int:
    return rounds if task.n_classes == 2 else rounds * task.n_classes


def fit_lightgbm(
    task: Task, stages: Sequence[int], colsample: float = 0.6, min_child_samples: int = 10, **settings: Any
) -> Iterator[Model]:
    import lightgbm

    params = (
        {"objective": "binary"}
        if task.n_classes == 2
        else {"objective": "multiclass", "num_class": task.n_classes}
    )
    params |= {
        "feature_fraction": _column_share(task, colsample),
        "min_data_in_leaf": min(min_child_samples, 1 + len(task.y) // 20),
        "bagging_freq": 1,
        "max_bin": 127,
        "min_data_in_bin": 1,
        "bin_construct_sample_cnt": 20_000,
        "enable_bundle": False,
        "force_row_wise": True,
        "metric": "none",
        "num_threads": 1,
        "seed": task.seed,
        "verbose": -1,
        **_per_row(task, settings),
    }
    booster = lightgbm.Booster(params, lightgbm.Dataset(task.X, task.y, weight=task.weight, params=params))
    depth, done = math.log2(settings.get("num_leaves", 31)), 0
    for rounds in stages:
        while done < rounds and not (done and task.stop()):
            booster.update()
            done += 1
        yield LightGBMBooster(booster, booster.current_iteration(), 0.008 * depth * _n_trees(task, done))


def fit_xgboost(
    task: Task, stages: Sequence[int], colsample: float = 0.6, **settings: Any
) -> Iterator[Model]:
    import xgboost

    params: dict[str, Any] = {"objective": "binary:logistic"}
    if task.n_classes > 2:
        params = {"objective": "multi:softprob", "num_class": task.n_classes}
    params |= {
        "colsample_bytree": _column_share(task, colsample),
        "max_bin": 128,
        "nthread": 1,
        "seed": task.seed,
    }
    rows = xgboost.DMatrix(task.X, task.y, weight=task.weight, nthread=1)
    booster, done = xgboost.Booster(params | _per_row(task, settings), [rows]), 0
    for rounds in stages:
        while done < rounds and not (done and task.stop()):
            booster.update(rows, done)
            done += 1
        yield XGBoostBooster(booster, done, 0.0025 * settings.get("max_depth", 6) * _n_trees(task, done))


@dataclass
class _UntilStopped:
    task: Task

    def after_iteration(self, _: object) -> bool:
        return not self.task.stop()


def fit_catboost(
    task: Task, stages: Sequence[int], colsample: float = 0.6, **settings: Any
) -> Iterator[Model]:
    import catboost

    params = {
        "loss_function": "Logloss" if task.n_classes == 2 else "MultiClass",
        "learning_rate": 0.1,
        "rsm": _column_share(task, colsample),
        "border_count": 63,
        "leaf_estimation_iterations": 1,
        "thread_count": 1,
        "allow_writing_files": False,
        "logging_level": "Silent",
        **_per_row(task, settings),
    }
    rows = catboost.Pool(task.X.copy(order="F"), task.y, weight=task.weight, thread_count=1)
    booster, done = None, 0
    for rounds in stages:
        more = catboost.CatBoost(params | {"iterations": rounds - done, "random_seed": task.seed + done})
        booster = more.fit(rows, init_model=booster, callbacks=[_UntilStopped(task)])
        done = booster.tree_count_
        yield CatBoostBooster(booster, done, 0.2 + 0.001 * _n_trees(task, done))


def fit_hist_gradient_boosting(task: Task, stages: Sequence[int], **settings: Any) -> Iterator[Model]:
    model = HistGradientBoostingClassifier(
        early_stopping=False, warm_start=True, random_state=task.seed, **settings
    )
    weight = None if np.ptp(task.weight) == 0 else task.weight
    done = 0
    for rounds in stages:
        while done < rounds and not (done and task.stop()):
            done = min(rounds, done + ROUNDS[0])
            model.set_params(max_iter=done).fit(task.X, task.y, sample_weight=weight)
        # Each tree is a call of its own, which makes single rows so slow that it is priced by them.
        yield Opaque(model, cost=1.0 * _n_trees(task, done))


_COMMON = PROJECTIONS | {"learning_rate": (0.02, 0.2, "log"), "colsample": (0.2, 1.0)}

LEARNERS = [
    BuiltIn(
        "lightgbm",
        oblique(fit_lightgbm),
        _COMMON
        | {
            "num_leaves": (3, 128, "log"),
            "min_child_samples": (2, 100, "log"),
            "reg_lambda": (0.01, 30.0, "log"),
            "subsample": (0.5, 1.0),
            "extra_trees": [False, True],
        },
        staged="rounds",
        stages=ROUNDS,
        seconds=lambda shape: 0.004 * shape.outputs + 4e-8 * shape.cells * shape.outputs,
    ),
    BuiltIn(
        "xgboost",
        oblique(fit_xgboost),
        _COMMON
        | {
            "max_depth": (2, 11),
            "min_child_weight": (0.05, 10.0, "log"),
            "reg_lambda": (0.1, 30.0, "log"),
            "subsample": (0.5, 1.0),
        },
        staged="rounds",
        stages=ROUNDS,
        seconds=lambda shape: 0.008 * shape.outputs + 6e-8 * shape.cells * shape.outputs,
    ),
    BuiltIn(
        "catboost",
        oblique(fit_catboost),
        _COMMON | {"depth": (3, 8), "l2_leaf_reg": (0.3, 30.0, "log"), "random_strength": (0.1, 10.0, "log")},
        staged="rounds",
        stages=(75, 150, 300, 600),
        seconds=lambda shape: 0.04 * shape.outputs + 2e-7 * shape.cells * shape.outputs,
    ),
    BuiltIn(
        "hist_gradient_boosting",
        fit_hist_gradient_boosting,
        {
            "learning_rate": (0.03, 0.2, "log"),
            "max_leaf_nodes": (4, 32, "log"),
            "min_samples_leaf": (3, 60, "log"),
            "l2_regularization": (0.1, 30.0, "log"),
            "max_features": (0.3, 1.0),
        },
        staged="rounds",
        stages=(25, 50, 100, 200),
        seconds=lambda shape: 0.04 * shape.outputs + 3e-7 * shape.cells * shape.outputs,
    ),
]
