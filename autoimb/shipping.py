"""From the chosen blend to the fitted pipeline: refit, calibrate, decide, estimate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.arrays import Proba
from autoimb.blend import Blend, Choice
from autoimb.calibration import fit_calibrator
from autoimb.card import Card, Flattery, Member, versions
from autoimb.checks import check_split
from autoimb.clock import Clock
from autoimb.errors import SearchError
from autoimb.evidence import MOST_AMOUNTS, Evidence
from autoimb.frames import match_names
from autoimb.models.base import Mean, Model, Projected, Regrouped
from autoimb.models.boosters import Booster
from autoimb.outlook import find_outlook
from autoimb.pipeline import FittedPipeline
from autoimb.plan import LATENESS, Plan
from autoimb.recipe import train
from autoimb.sample import Sample
from autoimb.steps import Blending, Calibration, Decision, Encoding
from autoimb.trial import Trial
from autoimb.threads import threads

#: Equal rows are pooled if they are this share of the table, or if it has no more than `FEW_PATTERNS` kinds.
COMMON_PATTERN, FEW_PATTERNS = 0.01, 64


@dataclass(frozen=True)
class Refit:
    """The members that were trained on all rows, and what the checks beside them found."""

    blend: Blend
    models: list[Model]
    flattery: Flattery | None
    notes: list[str]


def refit(blend: Blend, plan: Plan, clock: Clock) -> Refit:
    """A member that fails or runs out of time is dropped. The quickest is never stopped, so one always ships."""
    quickest = min(blend.trials, key=lambda trial: trial.fit_seconds)

    def is_late() -> bool:
        return clock.left() < -LATENESS * (clock.budget or 0)

    suspects = plan.table.suspects if plan.options.cv is None or isinstance(plan.options.cv, int) else ()
    with threads(plan.options.n_jobs) as pool:
        longest_first = sorted(blend.trials, key=lambda trial: -trial.fit_seconds)
        fits = {
            t: pool.submit(_refit_one, t, plan, bool if t is quickest else is_late) for t in longest_first
        }
        arguments = blend.trials[0], plan.table, plan.splits, plan.problem, is_late
        checks = [pool.submit(check_split, suspect, *arguments) for suspect in suspects]
        errors = {trial: fits[trial].exception() for trial in blend.trials}
        unchecked = [suspect for suspect, check in zip(suspects, checks, strict=True) if check.exception()]
    if all(errors.values()):
        raise SearchError(
            f"{quickest.recipe} failed on all the rows: {errors[quickest]!r}. Allow other methods."
        )
    kept = Blend.of(blend.trials, blend.weights * [error is None for error in errors.values()])
    found = (check.result() for check in checks if not check.exception())
    notes = [
        f"A split by {s.column!r} could not be tried. If it matters, pass it as {s.option}."
        for s in unchecked
    ]
    return Refit(
        kept, [fits[trial].result() for trial in kept.trials], next(filter(None, found), None), notes
    )


def _refit_one(trial: Trial, plan: Plan, stop: Callable[[], bool]) -> Model:
    if not stop():
        model = next(train(trial.recipe, plan.rows, plan.problem.seed, stop).models)
        if not stop():
            return model
    raise TimeoutError


def ship(choice: Choice, refitted: Refit, plan: Plan, method: str) -> tuple[FittedPipeline, Sample]:
    """The pipeline, and its calibrated out-of-fold probabilities."""
    table, blend, blank = plan.table, refitted.blend, plan.problem.folds.blank
    names = [str(trial.recipe) for trial in blend.trials]
    blending = Blending(names, refitted.models, [trial.calibrator for trial in blend.trials], blend.weights)
    calibrator = fit_calibrator(blend.proba, blank.y, blank.weight, plan.options.calibration)
    left_out = choice.unchosen if len(blend.trials) == len(choice.blend.trials) else blend.proba
    plain = blank.scored(calibrator.apply(_pooled(plan, blending, blend.proba)))
    unchosen = blank.scored(calibrator.apply(left_out))
    members = [
        Member(name, float(weight), _plain(trial.recipe.params))
        for name, weight, trial in zip(names, blend.weights, blend.trials, strict=True)
    ]
    boosters = {library for model in refitted.models for library in _boosters(model)}
    notes = [*plan.notes, *refitted.notes]
    card = Card(
        versions(boosters),
        table.counts,
        members,
        method,
        table.left_out,
        notes,
        refitted.flattery,
        table.target,
    )
    decision = Decision(table.labels, find_outlook(plan.options.metric, plain, unchosen))
    steps = Encoding(plan.encoder), blending, Calibration(calibrator), decision
    evidence = Evidence.of(plain, unchosen, *_amounts(plan))
    return FittedPipeline.assemble(steps, card=card, evidence=evidence, profile=plan.profile), plain


def _pooled(plan: Plan, blending: Blending, out_of_fold: Proba) -> Proba:
    """Give common equal rows the one score that the final model gives them.

    Each fold scores them differently, so a threshold could seem to take part of what is all or nothing.
    """
    X, positions = plan.rows.X, plan.problem.folds.positions
    pattern = pd.factorize(np.einsum("ij,j->i", X, np.random.default_rng(0).random(X.shape[1])))[0]
    sizes = np.bincount(pattern)
    is_common = (sizes >= (2 if len(sizes) <= FEW_PATTERNS else max(COMMON_PATTERN * len(X), 10)))[
        pattern[positions]
    ]
    _, first, which = np.unique(pattern[positions][is_common], return_index=True, return_inverse=True)
    final = (
        blending.proba(X[positions[is_common][first]]) if len(first) else np.empty((plan.rows.n_classes, 0))
    )
    pooled = out_of_fold.astype(np.float64)
    pooled[:, is_common] = final[:, which]
    return pooled


def _amounts(plan: Plan) -> tuple[np.ndarray, list[str]]:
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
