"""Train the chosen members on all the rows, inside the budget."""

from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from autoimb.errors import SearchError
from autoimb.model.card import SplitLeakage
from autoimb.model.steps import Blending
from autoimb.scoring.predictors import Model
from autoimb.search.budget import TimeBudget
from autoimb.search.plan import LATENESS, Plan
from autoimb.search.recipe import train
from autoimb.search.selection import Blend
from autoimb.search.trial import Trial
from autoimb.utils.arrays import spaced
from autoimb.utils.threads import threads
from autoimb.validation.calibration import Calibrator
from autoimb.validation.leakage import check_split

#: A member that trains on less than this share of the majority has not seen most of it.
MOSTLY_UNSEEN = 0.125
ANCHOR_ROWS, ANCHOR_STEPS = 20_000, 8


@dataclass(frozen=True)
class Refit:
    """The members that were trained, and what the checks beside them found."""

    blend: Blend
    model: Blending
    split_leakage: SplitLeakage | None
    notes: list[str]


def refit(blend: Blend, plan: Plan, clock: TimeBudget) -> Refit:
    """A member that fails, is late or is interrupted is dropped. The quickest goes on, so that one ships."""
    interrupted = Event()

    def is_late() -> bool:
        return interrupted.is_set() or clock.left() < -LATENESS * (clock.budget or 0)

    *slower, quickest = sorted(blend.trials, key=lambda trial: -trial.fit_seconds)
    with threads(plan.options.n_jobs) as pool:
        fits = {trial: pool.submit(_refit_one, trial, plan, is_late) for trial in slower}
        fits[quickest] = pool.submit(_refit_one, quickest, plan, bool)
        arguments = blend.trials[0], plan.table, plan.splits, plan.problem, is_late
        checks = [
            (suspect, pool.submit(check_split, suspect, *arguments)) for suspect in plan.split_candidates
        ]
        try:
            wait(fits.values())
            wait([check for _, check in checks])
        except KeyboardInterrupt:
            interrupted.set()
        is_fitted = [fits[trial].exception() is None for trial in blend.trials]
        found = [check.result() for _, check in checks if not check.exception()]
    if not any(is_fitted):
        error = fits[quickest].exception()
        raise SearchError(f"{quickest.recipe} failed on all the rows: {error!r}. Allow other methods.")
    kept = Blend.of(blend.trials, blend.weights * is_fitted)
    models, calibrators = zip(*(fits[trial].result() for trial in kept.trials), strict=True)
    model = Blending([str(trial.recipe) for trial in kept.trials], models, calibrators, kept.weights)
    notes = [
        f"A split by {suspect.column!r} could not be tried. If it matters, pass it as {suspect.option}."
        for suspect, check in checks
        if check.exception()
    ]
    return Refit(kept, model, next(filter(None, found), None), notes)


def _refit_one(trial: Trial, plan: Plan, stop: Callable[[], bool]) -> tuple[Model, Calibrator]:
    if stop():
        raise TimeoutError
    training = train(trial.recipe, plan.rows, plan.problem.seed, stop)
    model = next(training.models)
    if stop():
        raise TimeoutError
    majority = int(np.argmax(training.counts["before"]))
    if training.counts["after"][majority] < MOSTLY_UNSEEN * training.counts["before"][majority]:
        return model, _anchored(trial, model, majority, plan)
    return model, trial.calibrator


def _anchored(trial: Trial, model: Model, majority: int, plan: Plan) -> Calibrator:
    """Shift the calibrator until the majority gets the mean probability that it got in validation.

    A model of a small sample of the majority has a scale that depends on the sample's luck.
    """
    folds = plan.problem.folds
    rows = np.flatnonzero(folds.blank.y == majority)
    rows = rows[spaced(len(rows), ANCHOR_ROWS)]
    calibrator, weight = trial.calibrator, folds.blank.weight[rows]
    if not len(rows):
        return calibrator
    raw, wanted = model.predict(plan.rows.X[folds.positions[rows]]), trial.proba[:, rows] @ weight
    for _ in range(ANCHOR_STEPS):
        shift = np.log((wanted + 1) / (calibrator.apply(raw) @ weight + 1))
        calibrator = replace(calibrator, offsets=calibrator.offsets + shift)
    return calibrator
