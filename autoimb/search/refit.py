"""Train the selected members on all the rows, inside the budget, and check the split beside them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from autoimb.data.split_candidates import SplitCandidate
from autoimb.errors import SearchError
from autoimb.features.training_set import never
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.predictors import Predictor
from autoimb.search.budget import REFIT_MARGIN, TimeBudget
from autoimb.search.odd_classes import match_odd_classes
from autoimb.search.problem import Problem
from autoimb.search.recipe import train
from autoimb.search.selection import Blend, Selection
from autoimb.search.split_check import check_split
from autoimb.search.trial import Trial, checked_finite
from autoimb.utils.arrays import TINY, Proba
from autoimb.utils.threads import threads
from autoimb.validation.leakage import SplitLeakage
from autoimb.validation.probes import match_means

#: After Ctrl-C, members that would take longer than this to refit give way to quicker ones.
INTERRUPTED_SECONDS = 3.0
#: A check of the split encodes a fold, and then takes this share of the heaviest member's refit.
CHECK_SHARE = 0.8
#: No time is kept for a further check once they come to this share of the budget.
CHECKS_BUDGET_SHARE = 0.1
#: An offset that gives a class no probability.
NEVER = -100.0


@dataclass(frozen=True)
class FittedMember:
    predictor: Predictor
    calibrator: Calibrator
    #: The probes' probabilities by its fold models, and by itself.
    by_folds: Proba
    by_refit: Proba


@dataclass(frozen=True)
class Refit:
    """The members that were trained, and what the checks beside them found."""

    selection: Selection
    ensemble: Ensemble
    #: The probes' probabilities by the blend of the fold models, and by the ensemble.
    by_folds: Proba
    by_refit: Proba
    split_leakage: SplitLeakage | None
    notes: list[str]


def refit_seconds(blend: Blend, problem: Problem, with_checks: bool = True) -> float:
    """How long the members' refits and the checks take, with the longest handed to the threads first."""
    seconds = [
        REFIT_MARGIN * problem.cv.refit_fraction * trial.fit_seconds
        + 2 * trial.probe_seconds  # For the probes, and for the training rows that `drift` is told of.
        for trial in blend.trials
    ]
    if with_checks:
        check = REFIT_MARGIN * _check_seconds(blend, problem)
        allowed = CHECKS_BUDGET_SHARE * problem.options.reading.seconds * problem.options.n_threads
        seconds += [check] * min(len(problem.table.split_candidates), ceil(allowed / max(check, TINY)))
    loads = np.zeros(problem.options.n_threads)
    for task in sorted(seconds, reverse=True):
        loads[loads.argmin()] += task
    return float(loads.max())


def _check_seconds(blend: Blend, problem: Problem) -> float:
    return problem.encoding_seconds + CHECK_SHARE * problem.cv.refit_fraction * blend.trials[0].fit_seconds


def refit_test(problem: Problem, budget: TimeBudget) -> Callable[[Blend], bool]:
    """A test of whether a blend can be refitted in the time that is left now.

    The checks may cost a blend its extra members, but never the last one: a quicker model may be far worse.
    """
    left = max(budget.left(), 0) + budget.lateness
    if budget.is_interrupted:
        left = min(left, INTERRUPTED_SECONDS)

    def has_time_for(blend: Blend) -> bool:
        return refit_seconds(blend, problem, with_checks=len(blend.trials) > 1) <= REFIT_MARGIN * left

    return has_time_for


def refit(selection: Selection, problem: Problem, budget: TimeBudget) -> Refit:
    """A member that fails, is late or is interrupted is dropped. The quickest goes on, so that one ships."""
    blend, n_interrupts = selection.blend, budget.interrupts.count

    def is_late(after: float = 0.0) -> bool:
        left = budget.left() - after
        return budget.interrupts.count > n_interrupts or left < -budget.lateness

    def check_in_time(candidate: SplitCandidate) -> SplitLeakage | None:
        if is_late(after=_check_seconds(blend, problem)):
            raise TimeoutError
        return check_split(candidate, blend.trials[0], problem, is_late)

    *slower, quickest = sorted(blend.trials, key=lambda trial: -trial.fit_seconds)
    with threads(problem.options.n_threads) as pool:
        fits = {trial: pool.submit(_refit_member, trial, problem, is_late) for trial in slower}
        fits[quickest] = pool.submit(_refit_member, quickest, problem, never)
        checks = [
            (candidate, pool.submit(check_in_time, candidate)) for candidate in problem.table.split_candidates
        ]
        errors = {trial: error for trial, fit in fits.items() if (error := fit.exception())}
        leakages = [check.result() for _, check in checks if not check.exception()]
    notes = [_dropped_note(trial, error) for trial, error in errors.items()]

    if len(errors) == len(fits):
        if not selection.reserves:
            raise SearchError(
                f"{quickest.recipe} failed on all the rows: {errors[quickest]!r}. Allow other methods."
            )
        reserve, *others = selection.reserves
        fallback = replace(selection.cut_down_to(Blend.of_one(reserve), problem.cv.targets), reserves=others)
        refitted = refit(fallback, problem, budget)
        return replace(refitted, notes=notes + refitted.notes)
    if errors:
        blend = Blend.of(blend.trials, blend.weights * [trial not in errors for trial in blend.trials])
        selection = selection.cut_down_to(blend, problem.cv.targets)

    members = [fits[trial].result() for trial in blend.trials]
    return Refit(
        selection,
        Ensemble(
            [member.predictor for member in members],
            [member.calibrator for member in members],
            blend.weights.tolist(),
        ),
        np.average([member.by_folds for member in members], axis=0, weights=blend.weights),
        np.average([member.by_refit for member in members], axis=0, weights=blend.weights),
        max(filter(None, leakages), key=lambda leakage: leakage.drop, default=None),
        notes + [candidate.untried_note for candidate, check in checks if check.exception()],
    )


def _dropped_note(trial: Trial, error: BaseException) -> str:
    cause = (
        "was not refitted in time"
        if isinstance(error, TimeoutError)
        else f"failed on all the rows ({error!r})"
    )
    return f"{trial.recipe} was selected, but {cause}. The model and its estimate are without it."


def _refit_member(trial: Trial, problem: Problem, should_stop: Callable[[], bool]) -> FittedMember:
    if should_stop():
        raise TimeoutError
    predictor = next(train(trial.recipe, problem.all_rows, problem.options.seed, should_stop).predictors)
    if should_stop():
        raise TimeoutError

    # The calibrator was fitted to the fold models. The refit's scale differs by which rows were drawn, and by
    # how sharp its target encodings are, so its offsets are matched to give the same mean probabilities.
    is_validated = problem.cv.is_validated
    calibrator = replace(trial.calibrator, offsets=np.where(is_validated, trial.calibrator.offsets, NEVER))
    wanted = trial.probe_proba @ problem.probe_weight
    raw = checked_finite(predictor.predict(problem.probes))
    calibrator = match_means(calibrator, raw, problem.probe_weight, wanted, is_validated)
    calibrator = match_odd_classes(calibrator, predictor.predict, problem)
    return FittedMember(predictor, calibrator, trial.probe_proba, calibrator.apply(raw))
