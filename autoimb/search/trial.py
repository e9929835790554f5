"""Cross-validate one recipe."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sklearn

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.predictors import Predictor
from autoimb.search.budget import REFIT_MARGIN, TimeBudget
from autoimb.search.recipe import Recipe, Training, train
from autoimb.search.steering import metric_say, price_scale, squared_error, stake_weights
from autoimb.utils.arrays import TINY, Array, Proba, log, softmax
from autoimb.validation.calibration import fit_calibrator, log_loss
from autoimb.validation.folds import CrossValidation

#: Early stopping: a stage must cut the log loss by this share for the next to be run, and by the second
#: share more for each unit of `slowness` that it adds. Tuned on the benchmark's tables.
MIN_GAIN, STAGE_PRICE = 0.002, 0.05
#: Pruning: a trial stops if so many more gains like its last would still leave it this far behind the best.
GAINS_AHEAD, PRUNING_MARGIN = 2.0, 0.1
#: A trial that leads may take this many times its allowance, since it is the likeliest to ship.
LEADER_ALLOWANCE = 2.0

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
    #: The same for each fold's probes.
    probe_proba: Proba = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    calibrator: Calibrator = field(default_factory=lambda: Calibrator(1.0, np.zeros(1)))
    rule: Rule = field(default_factory=lambda: Threshold(np.nan))
    #: The metric, in its own units.
    score: float = np.nan
    #: The log loss: a steadier measure than most metrics.
    loss: float = np.inf
    #: Seconds that training the chosen stage took on all folds, and that scoring it took.
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    #: Seconds that predicting the probes took. The refit predicts them too.
    probe_seconds: float = 0.0
    #: Microseconds to predict a row.
    cost: float = 0.0
    #: Its `Preset.prior`, if it came from the portfolio.
    prior: float = 0.0
    #: For each fold, the rows per class `before` and `after` resampling.
    counts: Sequence[Mapping[str, list[int]]] = ()

    @property
    def is_complete(self) -> bool:
        return self.state == "complete"

    @property
    def raw_proba(self) -> Proba:
        """What its learner gave, by undoing its Platt scaling."""
        return softmax((log(self.proba) - self.calibrator.offsets[:, None]) / self.calibrator.slope)

    @property
    def slowness(self) -> float:
        """What prediction time is priced by: the cost for each output, logarithmic if that is large."""
        n_outputs = len(self.proba) if len(self.proba) > 2 else 1
        return math.log1p(self.cost / n_outputs)


@dataclass(frozen=True)
class Job:
    """All that a worker needs for one trial, besides the folds."""

    recipe: Recipe
    metric: Metric
    seed: int = 0
    budget: TimeBudget = field(default_factory=TimeBudget)
    prior: float = 0.0
    #: The best loss so far, to prune by.
    best_loss: float = np.inf
    #: The most seconds that further stages may take it to.
    allowance: float = np.inf
    #: Whether its first stage must give a result, as none exists yet.
    must_finish: bool = False
    #: Whether it may give the second result. Its first stage then goes on for as long as it could ship alone.
    may_be_second: bool = False


def ranked(trials: Sequence[Trial], metric: Metric) -> list[Trial]:
    """The complete trials, best first."""
    complete = [trial for trial in trials if trial.is_complete]
    return sorted(complete, key=lambda trial: (-metric.sign * trial.score, trial.loss))


def run_trial(cv: CrossValidation, job: Job) -> Trial:
    """Whatever a learner or sampler raises fails this trial only."""
    start = time.monotonic()
    try:
        with sklearn.config_context(assume_finite=True), np.errstate(all="ignore"):
            trial, predictors = _best_stage(cv, job, start)
            if trial.is_complete:
                trial = scored(_with_probes(trial, predictors, cv), cv.targets, job.metric)
    except Exception as error:
        trial = Trial(job.recipe, "failed", f"{type(error).__name__}: {error}")
    return replace(trial, seconds=time.monotonic() - start, prior=job.prior)


def _best_stage(cv: CrossValidation, job: Job, start: float) -> tuple[Trial, list[Predictor]]:
    """Take all folds through the learner's stages together, for as long as that helps.

    Every finished stage is a complete result, so running out of time loses the last stage only. The
    best stage comes with each fold's predictor.
    """
    recipe = job.recipe
    best = Trial(recipe, "pruned", OUT_OF_TIME)

    def should_stop() -> bool:
        budget, own_refit = job.budget, cv.refit_fraction * (time.monotonic() - start)
        if job.must_finish and not best.is_complete:
            return budget.is_interrupted
        if job.may_be_second and not best.is_complete:
            return budget.is_up() or own_refit > budget.left() + budget.lateness
        return budget.is_up(own_refit=REFIT_MARGIN * own_refit)

    trainings: list[Training] = []
    best_predictors: list[Predictor] = []
    seconds_before, stakes = 0.0, None
    for stage in recipe.stages:
        parts, predictors = [], []
        for index, fold in enumerate(cv.folds):
            if index == len(trainings):
                trainings.append(train(recipe, fold.train, job.seed, should_stop))
            predictor = next(trainings[index].predictors)
            if should_stop():
                return best, best_predictors
            predictors.append(predictor)
            parts.append(predictor.predict(fold.valid))
        seconds = time.monotonic() - start
        latest = _calibrated(replace(recipe, stage=stage), np.concatenate(parts, axis=1), cv.targets)
        counts = [training.counts for training in trainings]
        latest = replace(latest, fit_seconds=seconds, cost=predictor.cost, counts=counts)

        if stakes is None:
            stakes = stake_weights(job.metric, cv.targets.scored(latest.proba))
        gain = _gain(best, latest, cv.targets, stakes) if best.is_complete else 1
        # A stage that adds no prediction time, such as a weaker penalty, is taken for any gain.
        if gain > (MIN_GAIN / 2 if latest.cost > best.cost else 0):
            best, best_predictors = latest, predictors
        seconds_after_next = seconds + (seconds - seconds_before)
        allowance = job.allowance * (LEADER_ALLOWANCE if latest.loss < job.best_loss else 1)
        if gain < MIN_GAIN or seconds_after_next > allowance:
            break
        is_far_behind = latest.loss * (1 - GAINS_AHEAD * gain) > (1 + PRUNING_MARGIN) * job.best_loss
        if is_far_behind and not job.prior and stage != recipe.learner.stages[-1]:
            return Trial(best.recipe, "pruned", "far behind the best", loss=latest.loss), []
        seconds_before = seconds
    return best, best_predictors


def _gain(before: Trial, after: Trial, targets: Predictions, stakes: Array) -> float:
    """The share of the loss that a stage saves, less the price of its prediction time."""
    errors = [squared_error(trial.proba, targets.y, stakes) + TINY for trial in (before, after)]
    say = metric_say(targets) / 2  # The log loss tells best when a learner starts to overfit.
    saved = 1 - (1 - say) * after.loss / before.loss - say * errors[1] / errors[0]
    scale = price_scale(after.loss, targets.no_skill_loss)
    return saved / scale - STAGE_PRICE * (after.slowness - before.slowness)


def _with_probes(trial: Trial, predictors: Sequence[Predictor], cv: CrossValidation) -> Trial:
    start = time.thread_time()
    raw = cv.score_probes(predictors)
    if raw is None:
        return trial
    probe_proba = trial.calibrator.apply(checked_finite(raw)).astype(np.float32)
    return replace(trial, probe_proba=probe_proba, probe_seconds=time.thread_time() - start)


def checked_finite(raw: Proba) -> Proba:
    if not np.isfinite(raw).all():
        raise ValueError("the learner gave probabilities that are not finite")
    return raw


def _calibrated(recipe: Recipe, raw: Proba, targets: Predictions) -> Trial:
    calibrator = fit_calibrator(checked_finite(raw), targets.y, targets.weight)
    proba = calibrator.apply(raw)
    loss = log_loss(proba, targets.y, targets.weight)
    return Trial(recipe, "complete", proba=proba, calibrator=calibrator, loss=loss)


def scored(trial: Trial, targets: Predictions, metric: Metric) -> Trial:
    """Add the metric under its best rule. A constraint that is not met earns nothing."""
    start = time.thread_time()
    oof = targets.scored(trial.proba)
    rule = metric.choose_rule(oof)
    score = 0.0 if rule.met is False else metric.value(oof, rule.apply(oof))
    if not np.isfinite(score):
        raise ValueError(f"the metric {metric} came to {score}")
    proba = trial.proba.astype(np.float32)
    return replace(trial, proba=proba, rule=rule, score=score, score_seconds=time.thread_time() - start)
