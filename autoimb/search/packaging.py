"""The last steps of a fit: the final calibration, and the records that ship with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.frames import match_names
from autoimb.data.table import Table
from autoimb.metrics.predictions import Predictions
from autoimb.model.card import Member, ModelCard
from autoimb.model.versions import current_versions
from autoimb.options import Options
from autoimb.scoring.calibrator import Calibrator
from autoimb.search.problem import Problem
from autoimb.search.refit import Refit
from autoimb.search.selection import Blend
from autoimb.search.trial import OUT_OF_TIME, Trial
from autoimb.utils.arrays import Proba, Split
from autoimb.utils.text import counted, stable_repr
from autoimb.validation.calibration import fit_calibrator
from autoimb.validation.oof_summary import MAX_COST_COLUMNS, OutOfFoldSummary

#: Equal rows are pooled if they are this share of the table and at least this many, or if the table has no
#: more than `FEW_PATTERNS` distinct rows.
COMMON_SHARE, COMMON_ROWS, FEW_PATTERNS = 0.01, 10, 64


@dataclass(frozen=True)
class FitRecord:
    """What the estimator keeps for its report. It holds training rows, and is never exported."""

    options: Options
    table: Table
    splits: Sequence[Split]
    #: In the order in which they finished.
    trials: Sequence[Trial]
    blend: Blend
    #: The shipped model's out-of-fold predictions.
    oof: Predictions


def calibrate(refitted: Refit, problem: Problem) -> tuple[Calibrator, Predictions, Predictions]:
    """The blend's calibrator, and under it the out-of-fold and the nested out-of-fold predictions."""
    selection, targets = refitted.selection, problem.cv.targets
    calibrator = fit_calibrator(selection.blend.proba, targets.y, targets.weight, problem.options.calibration)
    oof = targets.scored(calibrator.apply(_pooled(refitted, problem)))
    return calibrator, oof, targets.scored(calibrator.apply(selection.nested_proba))


def _pooled(refitted: Refit, problem: Problem) -> Proba:
    """The out-of-fold probabilities, with one score for each common row: the one that the refit gives it.

    Each fold scores equal rows differently, so a threshold could seem to split what it flags whole or not.
    """
    X, positions = problem.all_rows.X, problem.cv.positions
    pattern = pd.factorize(np.einsum("ij,j->i", X, np.random.default_rng(0).random(X.shape[1])))[0]
    sizes = np.bincount(pattern)
    min_size = 2 if len(sizes) <= FEW_PATTERNS else max(COMMON_SHARE * len(X), COMMON_ROWS)
    is_common = sizes[pattern[positions]] >= min_size
    pooled = refitted.selection.blend.proba.astype(np.float64)
    if is_common.any():
        common = positions[is_common]
        _, first, which = np.unique(pattern[common], return_index=True, return_inverse=True)
        pooled[:, is_common] = refitted.ensemble.predict(X[common[first]])[:, which]
    return pooled


def summarise_oof(oof: Predictions, nested_oof: Predictions, problem: Problem) -> OutOfFoldSummary:
    """It sketches the columns that could be costs, those that the metric names first."""
    table = problem.table
    names = [column.name for column in table.schema.by_kind["number"]]
    numbers = table.values.numbers[:, : len(names)]
    usable = np.flatnonzero((numbers.min(axis=0) >= 0) & (numbers.max(axis=0) < 1e30))
    named = match_names(problem.options.metric.columns, names)
    chosen = sorted(usable, key=lambda at: at not in named)[:MAX_COST_COLUMNS]
    validated = numbers[:, chosen][problem.cv.positions]
    return OutOfFoldSummary.of(oof, nested_oof, validated, [names[at] for at in chosen])


def write_card(
    refitted: Refit, trials: Sequence[Trial], problem: Problem, was_interrupted: bool
) -> ModelCard:
    table, blend = problem.table, refitted.selection.blend
    members = [
        Member(str(trial.recipe), float(weight), _plain(trial.recipe.params))
        for trial, weight in zip(blend.trials, blend.weights, strict=True)
    ]
    return ModelCard(
        versions=current_versions([*refitted.ensemble.estimators, problem.options.metric.exported()]),
        counts=table.counts,
        members=members,
        method=_describe_method(trials, problem, was_interrupted),
        left_out=table.left_out,
        notes=[*problem.notes, *refitted.notes],
        split_leakage=refitted.split_leakage,
        target=table.target,
    )


def _describe_method(trials: Sequence[Trial], problem: Problem, was_interrupted: bool) -> str:
    table = problem.table
    n_trials = counted(sum(trial.reason != OUT_OF_TIME for trial in trials), "trial")
    parts = [f"{n_trials} until interrupted" if was_interrupted else n_trials]
    if problem.options.reading.has_splitter:
        parts.append(f"{len(problem.splits)} folds of your splitter")
    else:
        parts.append(f"{len(problem.splits)} folds")
        if table.times is not None:
            parts.append("trained on the past")
        if table.groups is not None:
            parts.append("groups kept whole")
    if table.stands_for.max() > 1:
        parts.append(f"on {len(table.y):,} rows with the majority subsampled")
    return ", ".join(parts)


def _plain(params: Mapping[str, object]) -> dict[str, object]:
    """Settings as JSON's own values. Any other is put in words, without the address that `repr` may hold."""

    def plain(value: object) -> object:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, np.generic):
            return plain(value.item())
        return value if value is None or type(value) in (str, bool, int, float) else stable_repr(value)

    return {name: plain(value) for name, value in params.items()}
