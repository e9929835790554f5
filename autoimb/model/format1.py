"""The migration from model format 1. No other module knows that format's names.

Format 1 was a pickle of autoimb's own classes. Each of them is read as an `Old`, which only holds its fields,
and `migrate` turns those into today's model. Reading an XGBoost or a CatBoost member imports its library.
"""

import zlib
from dataclasses import replace
from functools import cache
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from autoimb import metrics
from autoimb.data.columns import Column
from autoimb.data.labels import Labels
from autoimb.data.parsing.spelling import category_key
from autoimb.data.profile import DataProfile
from autoimb.data.schema import Schema
from autoimb.features.categories import CategoryEncoder
from autoimb.features.encoder import Encoder
from autoimb.features.numbers import NumberEncoder
from autoimb.features.terms import TermEncoder
from autoimb.metrics.cost import LeastCost
from autoimb.metrics.counted import Rate
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import DecisionWeights, Rule, Threshold
from autoimb.metrics.scorer import Scorer
from autoimb.model.card import Member, ModelCard
from autoimb.model.model import Model
from autoimb.scoring.boosters import catboost_trees, lightgbm_nodes, xgboost_bias, xgboost_nodes
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.network import Network, RBFBasis, SplineBasis
from autoimb.scoring.predictors import Average, Predictor, Projected, Regrouped, SklearnPredictor
from autoimb.scoring.trees import Nodes, Trees
from autoimb.utils.threads import one_openmp_thread
from autoimb.validation.estimate import Estimate, estimates
from autoimb.validation.leakage import SplitLeakage
from autoimb.validation.oof_summary import OutOfFoldSummary
from autoimb.validation.operating_point import EXPECTED_RATES, OperatingPoint

PIPELINE = "autoimb.pipeline.fitted.FittedPipeline"
#: Its files record these as requirements, but a model needs them for this migration alone.
BOOSTERS = ("lightgbm", "xgboost", "catboost")
#: The allow-list: the classes in a model of format 1, by module.
_CLASSES = {
    "calibration": "Calibrator",
    "sample": "Sample",
    "columns.labels": "Labels",
    "columns.schema": "Column Schema",
    "decision.estimate": "Estimate",
    "decision.evidence": "Evidence",
    "decision.outlook": "Outlook",
    "decision.rules": "DecisionWeights LeastCost Threshold",
    "encoding.encoder": "CategoryEncoder Encoder NumberEncoder SparseEncoder",
    "metrics.constrained": (
        "PrecisionAtRecall RecallAtAlerts RecallAtFPR RecallAtPrecision SpecificityAtRecall"
    ),
    "metrics.cost": "Cost",
    "metrics.counted": "BalancedAccuracy F1 F1Macro F2 FBeta GMean Kappa MCC",
    "metrics.scored": "AveragePrecision Brier LogLoss RocAuc",
    "metrics.scorer": "Scorer",
    "models.base": "Mean Opaque Projected Regrouped",
    "models.boosters": "CatBoostBooster LightGBMBooster XGBoostBooster",
    "models.network": "Bumps Network Ramps",
    "models.trees": "Trees",
    "pipeline.card": "Card Flattery Member",
    "pipeline.drift": "Profile",
    "pipeline.fitted": "",
    "pipeline.steps": "Blending Calibration Decision Encoding",
}
#: What a whole estimator's pickle names besides. Only its model is kept.
_ESTIMATOR_CLASSES = {
    "columns.schema": "Column Schema Values",
    "fitting.run": "Run",
    "rows.table": "Reading Suspect Table",
    "search.options": "Options",
    "trials.blend": "Blend",
    "trials.recipe": "Recipe",
    "trials.trial": "Trial",
}


class Old:
    """An instance of a class of format 1, with its fields as attributes. Its class has the old name."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} of format 1 has no {name}")


@cache
def _stand_in(name: str) -> type:
    return type(name, (Old,), {})


def old_class(name: str) -> type | None:
    """What to unpickle a class of format 1 as, given its full name. None if the format had no such class."""
    module, _, attribute = name.removeprefix("autoimb.").rpartition(".")
    is_known = name.startswith("autoimb.") and attribute in _CLASSES.get(module, "").split()
    return _stand_in(attribute) if is_known else None


def find_old_module(name: str, pipeline_class: type) -> ModuleSpec | None:
    """A module of stand-ins, for a plain `joblib.load` that imports one of format 1's modules.

    The old pipeline's name leads to today's class, whose `__setstate__` calls `migrate`.
    """
    modules, module = _CLASSES | _ESTIMATOR_CLASSES, name.removeprefix("autoimb.")
    is_package = any(known.startswith(f"{module}.") for known in modules)
    if module not in modules and not is_package:
        return None

    class StandIns(Loader):
        def exec_module(self, made: ModuleType) -> None:
            vars(made).update({each: _stand_in(each) for each in modules.get(module, "").split()})
            if PIPELINE.startswith(f"{name}.Fitted"):
                vars(made)["FittedPipeline"] = pipeline_class

    return ModuleSpec(name, StandIns(), is_package=is_package)


def migrate(state: dict[str, Any]) -> Model:
    """Today's model, from the pickled state of a pipeline of format 1."""
    encoding, blending, calibration, decision = (step for _, step in state["steps"])
    evidence, outlook = state["evidence"], decision.outlook
    ensemble = Ensemble(
        [_predictor(old) for old in blending.models],
        [Calibrator(**vars(old)) for old in blending.calibrators],
        blending.weights.tolist(),
    )
    summary = OutOfFoldSummary(
        _predictions(evidence.plain), _predictions(evidence.unchosen), evidence.amounts
    )
    metric, rule = _metric(outlook.metric), _rule(outlook.rule)
    expected = {}
    if summary.has_costs_of(metric):
        both = (summary.with_costs_of(metric, each) for each in (summary.oof, summary.nested_oof))
        found = estimates([Rate(name) for name in EXPECTED_RATES], metric, rule, *both)
        expected = dict(zip(EXPECTED_RATES, found, strict=True))
    operating_point = OperatingPoint(
        metric,
        rule,
        Estimate(**vars(outlook.estimate)),
        outlook.baselines,
        outlook.confusion,
        outlook.rates,
        expected,
    )
    return Model(
        _encoder(encoding.encoder),
        ensemble,
        Calibrator(**vars(calibration.calibrator)),
        Labels(**vars(decision.labels)),
        operating_point,
        summary,
        DataProfile(**vars(state["profile"])),
        _card(state["card"]),
    )


def _encoder(old: Old) -> Encoder:
    schema = Schema(**vars(old.schema) | {"columns": tuple(map(_column, old.schema.columns))})
    numbers = old.numbers
    # Only a binary column was centred on its fill value, with its lower bound one unit below that.
    is_binary = (numbers.fill == numbers.mean) & (numbers.fill - numbers.scale == numbers.low)
    return Encoder(
        schema,
        NumberEncoder(
            fill=numbers.fill,
            low=numbers.low,
            high=numbers.high,
            asinh_columns=numbers.bent,
            origin=numbers.origin,
            unit=numbers.unit,
            mean=numbers.mean,
            scale=numbers.scale,
            had_missing=numbers.flagged,
            is_binary=is_binary,
        ),
        [CategoryEncoder(each.table, each.marked) for each in old.categories],
        [TermEncoder(each.picked, each.scale, each.coef, each.intercept) for each in old.sparse],
    )


def _column(old: Old) -> Column:
    """Format 1 took every zone to UTC, and knew a level of bytes by its `repr`."""
    spellings = reversed(old.levels.items())
    of_bytes = {category_key(text): code for text, code in spellings if text.startswith("b'")}
    return replace(
        Column(**vars(old)), zone="UTC" if old.kind == "date" else None, levels=of_bytes | old.levels
    )


def _predictor(old: Old) -> Predictor:
    match type(old).__name__:
        case "Mean":
            return Average([_predictor(each) for each in old.models])
        case "Regrouped":
            return Regrouped(_predictor(old.model), old.belongs)
        case "Projected":
            return Projected(old.weights, _predictor(old.model))
        case "Opaque":
            return SklearnPredictor(old.estimator)
        case "Network":
            return Network(_basis(old.basis), old.weights, old.biases)
        case "Trees":
            return _forest(old)
        case "LightGBMBooster":
            return _lightgbm(zlib.decompress(old.model).decode())
        case "XGBoostBooster":
            return _xgboost(zlib.decompress(old.model))
        case "CatBoostBooster":
            return _catboost(zlib.decompress(old.model))
    raise ValueError(f"format 1 has no model called {type(old).__name__}")


def _basis(old: Old | None) -> SplineBasis | RBFBasis | None:
    if old is None:
        return None
    if type(old).__name__ == "Ramps":
        return SplineBasis(old.columns, old.start, old.slope)
    return RBFBasis(old.stretch, old.centres)


def _forest(old: Old) -> Trees:
    """Format 1 held the roots of all the trees first, gave their mean, and counted no rows at a node."""
    is_split = old.left != np.arange(len(old.left))
    tree, share = np.zeros(len(old.left), dtype=int), np.ones(len(old.left))
    tree[old.roots] = np.arange(len(old.roots))
    level = old.roots
    while len(parents := np.unique(level[is_split[level]])):
        level = np.concatenate([old.left[parents], old.left[parents] + 1])
        if (level <= np.tile(parents, 2)).any():
            raise ValueError("a tree has a cycle")
        tree[level], share[level] = np.tile(tree[parents], 2), np.tile(share[parents] / 2, 2)
    # In each tree, splits were numbered in the order of their children.
    order = np.lexsort((np.where(is_split, old.left, len(tree)), tree))
    within_tree = np.argsort(order) - np.searchsorted(tree[order], tree)
    nodes = Nodes(
        sizes=np.bincount(tree),
        left=np.where(is_split, within_tree[old.left], -1)[order],
        right=within_tree[old.left + is_split][order],
        feature=old.feature[order],
        threshold=old.threshold[order],
        weight=share[order],
        value=old.value.T[order].astype(np.float64) / len(old.roots),
    )
    return Trees.of(nodes, np.zeros(len(old.value)), old.are_logits)


def _lightgbm(dump: str) -> Trees:
    n_outputs = int(dump.partition("\nnum_tree_per_iteration=")[2].partition("\n")[0])
    return Trees.of(lightgbm_nodes(dump), np.zeros(n_outputs))


def _xgboost(stored: bytes) -> Trees:
    import xgboost

    # XGBoost would load on every core, and OpenMP's threads hang in a forked child.
    with one_openmp_thread(xgboost.Booster), xgboost.config_context(nthread=1):
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(stored))
        return Trees.of(xgboost_nodes(booster), xgboost_bias(booster))


def _catboost(stored: bytes) -> Predictor:
    import catboost

    return catboost_trees(catboost.CatBoost().load_model(blob=stored))


def _metric(old: Any) -> metrics.Metric:
    """Plain `joblib.load` finds today's metrics under their old names, and a user's own as it is."""
    if not isinstance(old, Old):
        return old  # type: ignore[no-any-return]
    name = type(old).__name__
    if name == "Scorer":
        return Scorer(old.label)
    settings = {} if name in ("F1", "F2") else vars(old)
    return getattr(metrics, name)(**settings)  # type: ignore[no-any-return]


def _rule(old: Old) -> Rule:
    match type(old).__name__:
        case "Threshold":
            return Threshold(old.value, old.met)
        case "DecisionWeights":
            return DecisionWeights(old.weights)
    cost: Any = _metric(old.cost)
    return LeastCost(cost)


def _predictions(old: Old) -> Predictions:
    return Predictions(old.proba, old.y, old.weight, old.classes, old.rare, old.unit, old.costs, old.merged)


def _card(old: Old) -> ModelCard:
    card = ModelCard(
        {name: version for name, version in old.versions.items() if name not in BOOSTERS},
        old.counts,
        [Member(**vars(member)) for member in old.members],
        old.method,
        old.left_out,
        old.notes,
        target=old.target,
        prevalence=old.prevalence,
    )
    return card if old.flattery is None else replace(card, split_leakage=SplitLeakage(**vars(old.flattery)))
