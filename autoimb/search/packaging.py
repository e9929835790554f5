"""The last steps of a fit: the final calibration, and the records that ship with the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoimb.data.arguments import FitArguments
from autoimb.data.table import Table
from autoimb.data.values import Values
from autoimb.metrics.predictions import Predictions
from autoimb.model.card import Member, ModelCard, Provenance
from autoimb.model.model import Model
from autoimb.model.versions import current_versions
from autoimb.options import Options
from autoimb.scoring.calibrator import Calibrator
from autoimb.search.odd_classes import match_odd_classes
from autoimb.search.problem import Problem
from autoimb.search.provenance import plain
from autoimb.search.refit import Refit
from autoimb.search.selection import Blend
from autoimb.search.trial import OUT_OF_TIME, Trial
from autoimb.search.trial_store import TrialStore
from autoimb.utils.arrays import Array, Split, random_rows
from autoimb.utils.text import counted
from autoimb.validation.calibration import fit_calibrator
from autoimb.validation.oof_summary import MAX_COST_COLUMNS, OutOfFoldSummary
from autoimb.validation.operating_point import find_operating_point
from autoimb.validation.probes import to_refit_scale

#: The training rows whose scores `drift` is told of.
REFERENCE_ROWS = 5_000
#: A column that is negative in this share of the rows is not an amount.
MAX_REFUNDS = 0.2


@dataclass(frozen=True)
class FitRecord:
    """What the estimator keeps for its report. It holds training rows, and is never exported."""

    options: Options
    #: With every column that a fold may choose from, and then the values of those that the model reads.
    table: Table
    values: Values
    splits: Sequence[Split]
    #: In the order in which they finished.
    trials: Sequence[Trial]
    blend: Blend
    #: The shipped model's out-of-fold predictions.
    oof: Predictions
    #: The number of the user's rows, unless they came in partitions.
    n_rows: int | None

    @classmethod
    def of(
        cls, problem: Problem, store: TrialStore, refitted: Refit, oof: Predictions, arguments: FitArguments
    ) -> FitRecord:
        return cls(
            problem.options,
            problem.unscreened,
            problem.table.values,
            problem.splits,
            store.trials,
            refitted.selection.blend,
            oof,
            len(arguments.y) if arguments.stands_for is None else None,
        )

    def oof_by_row(self) -> Array:
        """Shape (the user's rows, classes). The mean if a row was validated twice, and NaN if never."""
        if self.n_rows is None:
            raise AttributeError("oof_proba_ exists only after fitting on rows in memory")
        rows = self.table.positions[np.concatenate([valid for _, valid in self.splits])]
        return np.asarray(pd.DataFrame(self.oof.proba.T).groupby(rows).mean().reindex(range(self.n_rows)))


def package(
    refitted: Refit, problem: Problem, card: ModelCard, n_jobs: int | None
) -> tuple[Model, Predictions]:
    """Calibrate the blend and choose its rule. Gives the model, and its out-of-fold predictions."""
    calibrator, oof, nested_oof = _calibrate(refitted, problem)
    model = Model(
        problem.encoder,
        refitted.ensemble,
        calibrator,
        problem.table.labels,
        find_operating_point(problem.options.metric, oof, nested_oof),
        _summarise_oof(oof, nested_oof, _drift_references(oof, calibrator, refitted, problem), problem),
        problem.profile,
        card,
        n_jobs,
        problem.table.history,
    )
    return model, oof


def _calibrate(refitted: Refit, problem: Problem) -> tuple[Calibrator, Predictions, Predictions]:
    """The blend's calibrator, and under it the out-of-fold and the nested out-of-fold predictions."""
    selection, targets = refitted.selection, problem.cv.targets
    calibrator = fit_calibrator(selection.blend.proba, targets.y, targets.weight, problem.options.calibration)
    calibrator = match_odd_classes(calibrator, refitted.ensemble.predict, problem)
    both = [calibrator.apply(proba) for proba in (selection.blend.proba, selection.nested_proba)]
    by_folds, by_refit = calibrator.apply(refitted.by_folds), calibrator.apply(refitted.by_refit)
    if targets.is_binary:
        both = to_refit_scale(both, by_folds, by_refit, problem.probe_weight)
    squared = ((by_refit - by_folds) ** 2).sum(axis=0) @ problem.probe_weight
    distance = float(squared / (1 - targets.shares @ targets.shares))
    oof, nested_oof = (replace(targets, proba=proba, refit_distance=distance) for proba in both)
    return calibrator, oof, nested_oof


def _drift_references(
    oof: Predictions, calibrator: Calibrator, refitted: Refit, problem: Problem
) -> list[Predictions]:
    """How unseen rows score, and how the training rows do. Rows count alike, as a batch has no weights."""
    table = problem.table
    rows = table.usual_rows[random_rows(len(table.usual_rows), REFERENCE_ROWS)]
    proba = calibrator.apply(refitted.ensemble.predict(problem.encoder.transform(table.values.take(rows))))
    trained_on = Predictions(
        proba, table.y[rows], table.stands_for[rows], oof.classes, oof.rare, np.arange(len(rows))
    )
    return [replace(oof, weight=oof.weight / table.weight[problem.cv.positions]), trained_on]


def _summarise_oof(
    oof: Predictions, nested_oof: Predictions, references: Sequence[Predictions], problem: Problem
) -> OutOfFoldSummary:
    """It sketches the metric's own cost columns, and the other columns that could be costs."""
    table = problem.table
    schema, numbers = table.schema, table.values.numbers
    is_usable = ((numbers < 0).mean(axis=0) < MAX_REFUNDS) & (numbers.max(axis=0) < 1e30)
    names = [column.name for column in schema.groups["plain"]]
    usable = {names[at]: numbers[:, at] for at in np.flatnonzero(is_usable[: len(names)])[:MAX_COST_COLUMNS]}
    costs = {name: each[problem.cv.positions].clip(min=0) for name, each in {**usable, **table.costs}.items()}
    return OutOfFoldSummary.of(oof, nested_oof, references, costs)


def write_card(
    refitted: Refit, store: TrialStore, problem: Problem, provenance: Provenance, was_interrupted: bool
) -> ModelCard:
    table, blend = problem.table, refitted.selection.blend
    members = [
        Member(str(trial.recipe), float(weight), plain(trial.recipe.params))
        for trial, weight in zip(blend.trials, blend.weights, strict=True)
    ]
    return ModelCard(
        versions=current_versions([*refitted.ensemble.estimators, problem.options.metric.exported()]),
        counts=table.counts,
        members=members,
        method=_describe_method(store.trials, problem, was_interrupted),
        left_out=table.left_out,
        notes=[*problem.notes, *store.notes, *refitted.notes],
        split_leakage=refitted.split_leakage,
        target=table.target,
        recurring_ids=table.recurring_ids,
        provenance=provenance,
        weighted_share=_weighted_share(table),
    )


def _weighted_share(table: Table) -> float | None:
    if not np.ptp(table.weight):
        return None
    return float(np.average(table.y == table.labels.rare, weights=table.true_weight))


def _describe_method(trials: Sequence[Trial], problem: Problem, was_interrupted: bool) -> str:
    table = problem.table
    n_trials = counted(sum(trial.reason != OUT_OF_TIME for trial in trials), "trial")
    parts = [f"{n_trials} until interrupted" if was_interrupted else n_trials]
    if table.pinned_derived is not None:
        parts = ["none: an earlier model refitted"]
    if problem.options.reading.has_splitter:
        parts.append(f"{counted(len(problem.splits), 'fold')} of your splitter")
    else:
        parts.append(counted(len(problem.splits), "fold"))
        if table.times is not None:
            parts.append("trained on the past")
        if table.groups is not None:
            parts.append("groups kept whole")
    if table.stands_for.max() > 1:
        parts.append(f"on {len(table.y):,} rows with the majority subsampled")
    n_used, n_read = (
        len(each.schema.columns) - len(each.schema.added) for each in (table, problem.unscreened)
    )
    if n_used < n_read:
        parts.append(f"on the {n_used:,} most relevant of {n_read:,} columns")
    return ", ".join(parts)
