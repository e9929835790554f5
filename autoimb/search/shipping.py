"""From the refitted blend to the fitted pipeline: calibrate, decide, estimate."""

import numpy as np
import pandas as pd

from autoimb.data.frames import match_names
from autoimb.fitted import FittedPipeline
from autoimb.metrics.predictions import Predictions
from autoimb.model.card import Member, ModelCard, versions
from autoimb.model.steps import Blending, Calibration, Decision, Encoding
from autoimb.scoring.boosters import Booster
from autoimb.scoring.predictors import Mean, Model, Projected, Regrouped
from autoimb.search.plan import Plan
from autoimb.search.refit import Refit
from autoimb.search.selection import Choice
from autoimb.utils.arrays import Array, Proba
from autoimb.validation.calibration import fit_calibrator
from autoimb.validation.oof_summary import MOST_AMOUNTS, OutOfFoldSummary
from autoimb.validation.operating_point import find_operating_point

#: Equal rows are pooled if they are this share of the table, or if it has no more than `FEW_PATTERNS` kinds.
COMMON_PATTERN, FEW_PATTERNS = 0.01, 64


def ship(choice: Choice, refitted: Refit, plan: Plan, method: str) -> tuple[FittedPipeline, Predictions]:
    """The pipeline, and its calibrated out-of-fold probabilities."""
    table, blend, blank = plan.table, refitted.blend, plan.problem.folds.blank
    blending = refitted.model
    calibrator = fit_calibrator(blend.proba, blank.y, blank.weight, plan.options.calibration)
    left_out = choice.nested_oof if len(blend.trials) == len(choice.blend.trials) else blend.proba
    plain = blank.scored(calibrator.apply(_pooled(plan, blending, blend.proba)))
    nested_oof = blank.scored(calibrator.apply(left_out))
    members = [
        Member(name, float(weight), _plain(trial.recipe.params))
        for name, weight, trial in zip(blending.names, blend.weights, blend.trials, strict=True)
    ]
    boosters = {library for model in blending.models for library in _boosters(model)}
    notes = [*plan.notes, *refitted.notes]
    card = ModelCard(
        versions(boosters),
        table.counts,
        members,
        method,
        table.left_out,
        notes,
        refitted.split_leakage,
        table.target,
    )
    decision = Decision(table.labels, find_operating_point(plan.options.metric, plain, nested_oof))
    steps = Encoding(plan.encoder), blending, Calibration(calibrator), decision
    evidence = OutOfFoldSummary.of(plain, nested_oof, *_amounts(plan))
    return FittedPipeline.assemble(steps, card=card, evidence=evidence, profile=plan.profile), plain


def _pooled(plan: Plan, blending: Blending, out_of_fold: Proba) -> Proba:
    """Give common equal rows the one score that the final model gives them.

    Each fold scores them differently, so a threshold could seem to take part of what is all or nothing.
    """
    X, positions = plan.rows.X, plan.problem.folds.positions
    pattern = pd.factorize(np.einsum("ij,j->i", X, np.random.default_rng(0).random(X.shape[1])))[0]
    sizes = np.bincount(pattern)
    least = 2 if len(sizes) <= FEW_PATTERNS else max(COMMON_PATTERN * len(X), 10)
    is_common, pooled = sizes[pattern[positions]] >= least, out_of_fold.astype(np.float64)
    if not is_common.any():
        return pooled
    _, first, which = np.unique(pattern[positions[is_common]], return_index=True, return_inverse=True)
    final = blending.proba(X[positions[is_common][first]])
    pooled[:, is_common] = final[:, which]
    return pooled


def _amounts(plan: Plan) -> tuple[Array, list[str]]:
    """The validation rows of the columns that could be costs, those that the metric names first."""
    names = [column.name for column in plan.table.schema.by_kind["number"]]
    numbers = plan.table.values.numbers[:, : len(names)]
    (usable,) = np.nonzero((numbers.min(axis=0) >= 0) & (numbers.max(axis=0) < 1e30))
    named = match_names(plan.options.metric.columns, names)
    chosen = sorted(usable, key=lambda at: at not in named)[:MOST_AMOUNTS]
    return numbers[:, chosen][plan.problem.folds.positions], [names[at] for at in chosen]


def _plain(params: dict[str, object]) -> dict[str, object]:
    """Settings that any process can unpickle."""
    return {
        name: value if isinstance(value, str | int | float | list | None) else repr(value)
        for name, value in params.items()
    }


def _boosters(model: Model) -> set[str]:
    if isinstance(model, Mean):
        return {library for part in model.models for library in _boosters(part)}
    if isinstance(model, Regrouped | Projected):
        return _boosters(model.model)
    return {model.library} if isinstance(model, Booster) else set()
