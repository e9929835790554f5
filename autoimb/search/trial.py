"""Cross-validate one recipe."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sklearn

from autoimb.metrics.base import Metric
from autoimb.metrics.rules import Rule, Threshold
from autoimb.metrics.tuning import choose_rule, decide, is_met
from autoimb.search.budget import TimeBudget
from autoimb.search.recipe import Recipe, Training, train
from autoimb.utils.arrays import Proba
from autoimb.validation.calibration import Calibrator, fit_calibrator, log_loss
from autoimb.validation.folds import Folds

#: A stage must cut the loss by this share for the next to be run.
LEAST_GAIN = 0.002
#: And by this share more for each microsecond that it adds to predicting a row.
STAGE_PRICE = 0.001
#: A trial is hopeless if so many more gains like its last would still leave it this far behind the best.
GAINS_AHEAD, HOPELESS = 2.0, 0.1

OUT_OF_TIME = "out of time"


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe with its cross-validated result. Only a `complete` one has more than a state and a reason."""

    recipe: Recipe
    state: str
    reason: str = ""
    number: int = 0
    seconds: float = 0.0
    #: Calibrated out-of-fold probabilities.
    proba: Proba = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    calibrator: Calibrator = field(default_factory=lambda: Calibrator(1.0, np.zeros(1)))
    rule: Rule = field(default_factory=lambda: Threshold(np.nan))
    #: The metric, in its own units.
    score: float = np.nan
    #: The log loss: a steadier measure than most metrics.
    loss: float = np.inf
    #: Seconds that training the chosen stage took on all folds, and that scoring it took.
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    #: Microseconds to predict a row.
    cost: float = 0.0
    #: How far a blend should lean to it before seeing any row; see `portfolio.Entry`.
    trust: float = 0.0
    #: For each fold, the rows per class `before` and `after` resampling.
    counts: Sequence[Mapping[str, list[int]]] = ()


@dataclass(frozen=True)
class Problem:
    """What all trials share."""

    folds: Folds
    metric: Metric
    seed: int
    #: A refit's time over that of training on every fold.
    refit_share: float = 0.3


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    clock: TimeBudget = field(default_factory=TimeBudget)
    trust: float = 0.0
    #: The best loss so far, to tell a hopeless trial by.
    best_loss: float = np.inf
    #: The most seconds that further stages may take it to.
    allowance: float = np.inf
    #: Whether its first stage must give a result, as none exists yet.
    must_finish: bool = False


def run_trial(problem: Problem, job: Job) -> Trial:
    """Whatever a learner or sampler raises fails this trial only."""
    start = time.monotonic()
    try:
        with sklearn.config_context(assume_finite=True), np.errstate(all="ignore"):
            trial = _best_stage(problem, job, lambda: time.monotonic() - start)
            if trial.state == "complete":
                trial = scored(trial, problem)
    except Exception as error:
        trial = Trial(job.recipe, "failed", f"{type(error).__name__}: {error}")
    return replace(trial, seconds=time.monotonic() - start, trust=job.trust)


def _best_stage(problem: Problem, job: Job, elapsed: Callable[[], float]) -> Trial:
    """Take all folds through the learner's stages together, for as long as that helps.

    Every finished stage is a complete result, so running out of time loses the last stage only.
    """
    folds, recipe, blank = problem.folds.folds, job.recipe, problem.folds.blank
    best, previous = Trial(recipe, "pruned", OUT_OF_TIME), 0.0

    def stop() -> bool:
        if job.must_finish and best.state != "complete":
            return job.clock.stopped
        return job.clock.is_up(own_refit=elapsed() * problem.refit_share)

    trainings: list[Training] = []
    for stage in recipe.learner.stages if recipe.stage is None else [recipe.stage]:
        parts = []
        for index, fold in enumerate(folds):
            if index == len(trainings):
                trainings.append(train(recipe, fold.train, problem.seed, stop))
            model = next(trainings[index].models)
            if stop():
                return best
            parts.append(model.predict(fold.valid))
        fit_seconds, raw = elapsed(), np.concatenate(parts, axis=1)
        if not np.isfinite(raw).all():
            raise ValueError("the learner gave probabilities that are not finite")
        calibrator = fit_calibrator(raw, blank.y, blank.weight)
        proba = calibrator.apply(raw)
        loss = log_loss(proba, blank.y, blank.weight)
        gain = 1 - loss / best.loss - STAGE_PRICE * (model.cost - best.cost) * (best.state == "complete")
        if gain > LEAST_GAIN / 2:
            counts = [training.counts for training in trainings]
            best = Trial(
                replace(recipe, stage=stage), "complete", proba=proba, calibrator=calibrator, loss=loss
            )
            best = replace(best, fit_seconds=fit_seconds, cost=model.cost, counts=counts)
        if gain < LEAST_GAIN or 2 * fit_seconds - previous > job.allowance:
            break
        is_hopeless = loss * (1 - GAINS_AHEAD * gain) > (1 + HOPELESS) * job.best_loss
        if is_hopeless and not job.trust and stage != recipe.learner.stages[-1]:
            return Trial(best.recipe, "pruned", "far behind the best", loss=loss)
        previous = fit_seconds
    return best


def scored(trial: Trial, problem: Problem) -> Trial:
    """Add the metric under its best rule. A constraint that is not met earns nothing."""
    start, metric, sample = time.thread_time(), problem.metric, problem.folds.sample(trial.proba)
    rule = choose_rule(metric, sample)
    score = 0.0 if is_met(rule) is False else metric.value(sample, decide(rule, sample))
    if not np.isfinite(score):
        raise ValueError(f"the metric {metric} came to {score}")
    return replace(
        trial,
        proba=trial.proba.astype(np.float32),
        rule=rule,
        score=score,
        score_seconds=time.thread_time() - start,
    )
