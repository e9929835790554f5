"""Train the selected members on all the rows, inside the budget, and check the split beside them."""

from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from autoimb.data.split_candidates import SplitCandidate
from autoimb.errors import SearchError
from autoimb.features.training_set import never
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.predictors import Predictor
from autoimb.search.budget import REFIT_MARGIN, TimeBudget
from autoimb.search.problem import Problem
from autoimb.search.recipe import train
from autoimb.search.selection import Blend, Selection
from autoimb.search.trial import Trial
from autoimb.utils.arrays import spaced
from autoimb.utils.threads import threads
from autoimb.validation.folds import encode_fold
from autoimb.validation.leakage import SplitLeakage, holdout_by, split_leakage

#: The share of the budget by which a refit may be late before it is given up.
LATENESS = 0.04
#: After Ctrl-C, members that would take longer than this to refit give way to quicker ones.
INTERRUPTED_SECONDS = 3.0
#: A check of the split takes about these seconds, plus this share of the heaviest member's refit.
CHECK_SECONDS, CHECK_SHARE = 0.02, 0.8
#: A member that trains on less than this share of the majority has its calibrator's offsets matched anew, on
#: so many rows and in so many steps.
HEAVILY_UNDERSAMPLED = 0.125
MATCHING_ROWS, MATCHING_STEPS = 20_000, 8


@dataclass(frozen=True)
class Refit:
    """The members that were trained, and what the checks beside them found."""

    selection: Selection
    ensemble: Ensemble
    split_leakage: SplitLeakage | None
    notes: list[str]


def refit_seconds(blend: Blend, problem: Problem) -> float:
    """How long the members' refits and the checks take, with the longest handed to the threads first."""
    seconds = [REFIT_MARGIN * problem.cv.refit_fraction * trial.fit_seconds for trial in blend.trials]
    seconds += [CHECK_SECONDS + CHECK_SHARE * seconds[0]] * len(problem.table.split_candidates)
    loads = np.zeros(problem.options.n_threads)
    for task in sorted(seconds, reverse=True):
        loads[loads.argmin()] += task
    return float(loads.max())


def refit_test(problem: Problem, budget: TimeBudget) -> Callable[[Blend], bool]:
    """A test of whether a blend can be refitted in the time that is left now."""
    left = max(budget.left(), 0) + LATENESS * (budget.seconds or 0)
    if budget.is_interrupted:
        left = min(left, INTERRUPTED_SECONDS)
    return lambda blend: refit_seconds(blend, problem) <= REFIT_MARGIN * left


def refit(selection: Selection, problem: Problem, budget: TimeBudget) -> Refit:
    """A member that fails, is late or is interrupted is dropped. The quickest goes on, so that one ships."""
    blend, interrupted = selection.blend, Event()

    def is_late() -> bool:
        return interrupted.is_set() or budget.left() < -LATENESS * (budget.seconds or 0)

    *slower, quickest = sorted(blend.trials, key=lambda trial: -trial.fit_seconds)
    with threads(problem.options.n_threads) as pool:
        fits = {trial: pool.submit(_refit_member, trial, problem, is_late) for trial in slower}
        fits[quickest] = pool.submit(_refit_member, quickest, problem, never)
        checks = [
            (candidate, pool.submit(_check_split, candidate, blend.trials[0], problem, is_late))
            for candidate in problem.table.split_candidates
        ]
        try:
            wait(fits.values())
            wait([check for _, check in checks])
        except KeyboardInterrupt:
            interrupted.set()
        is_fitted = np.array([fits[trial].exception() is None for trial in blend.trials])
        leakages = [check.result() for _, check in checks if not check.exception()]
    if not is_fitted.any():
        error = fits[quickest].exception()
        raise SearchError(f"{quickest.recipe} failed on all the rows: {error!r}. Allow other methods.")

    kept = Blend.of(blend.trials, blend.weights * is_fitted)
    predictors, calibrators = zip(*(fits[trial].result() for trial in kept.trials), strict=True)
    notes = [
        f"A split by {candidate.column!r} could not be tried. If it matters, pass it as {candidate.option}."
        for candidate, check in checks
        if check.exception()
    ]
    return Refit(
        Selection(kept, selection.nested_proba if is_fitted.all() else kept.proba),
        Ensemble(list(predictors), list(calibrators), kept.weights.tolist()),
        next(filter(None, leakages), None),
        notes,
    )


def _refit_member(
    trial: Trial, problem: Problem, should_stop: Callable[[], bool]
) -> tuple[Predictor, Calibrator]:
    if should_stop():
        raise TimeoutError
    training = train(trial.recipe, problem.all_rows, problem.options.seed, should_stop)
    predictor = next(training.predictors)
    if should_stop():
        raise TimeoutError
    before, after = training.counts["before"], training.counts["after"]
    majority = int(np.argmax(before))
    if after[majority] < HEAVILY_UNDERSAMPLED * before[majority]:
        return predictor, _matched_offsets(trial, predictor, majority, problem)
    return predictor, trial.calibrator


def _matched_offsets(trial: Trial, predictor: Predictor, majority: int, problem: Problem) -> Calibrator:
    """Shift the calibrator until the majority gets the mean probability that it got in validation.

    A model of a small sample of the majority has a scale that depends on which rows were drawn.
    """
    cv, calibrator = problem.cv, trial.calibrator
    rows = np.flatnonzero(cv.targets.y == majority)
    if not len(rows):
        return calibrator
    rows = rows[spaced(len(rows), MATCHING_ROWS)]
    weight = cv.targets.weight[rows]
    raw = predictor.predict(problem.all_rows.X[cv.positions[rows]])
    wanted = trial.proba[:, rows] @ weight
    for _ in range(MATCHING_STEPS):
        shift = np.log((wanted + 1) / (calibrator.apply(raw) @ weight + 1))
        calibrator = replace(calibrator, offsets=calibrator.offsets + shift)
    return calibrator


def _check_split(
    candidate: SplitCandidate, trial: Trial, problem: Problem, should_stop: Callable[[], bool]
) -> SplitLeakage | None:
    """Train a recipe once on a split by the column, and compare with its folds on the same rows."""
    table, cv, options = problem.table, problem.cv, problem.options
    is_held_out = holdout_by(candidate, table, options.seed)
    compared = np.flatnonzero(is_held_out[cv.positions])
    split = np.flatnonzero(~is_held_out), cv.positions[compared]
    if any(len(np.unique(table.y[side])) < 2 for side in split):
        return None
    fold = encode_fold(table, split, problem.splits)
    predictor = next(train(trial.recipe, fold.train, options.seed, should_stop).predictors)
    if should_stop():
        raise TimeoutError
    shuffled = cv.targets.scored(trial.proba).take(compared)
    apart = shuffled.scored(trial.calibrator.apply(predictor.predict(fold.valid)))
    return split_leakage(candidate, shuffled, apart, options.metric, trial.rule)
