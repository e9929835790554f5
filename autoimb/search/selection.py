"""Choose what ships: a blend by ensemble selection (Caruana et al. 2004), or the single best trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.search.steering import price_scale, steered_weights
from autoimb.search.trial import Trial, ranked
from autoimb.utils.arrays import Array, Proba, one_hot
from autoimb.validation.calibration import log_loss
from autoimb.validation.splits import assign_folds

#: Picks with replacement, so that weights are multiples of one over this. It and the constants below were
#: tuned on the benchmark's tables.
PICKS = 12
#: The share of the Brier score that a member must save to join, and again for each unit of its `slowness`.
MEMBER_PRICE, SLOWNESS_PRICE = 0.002, 0.06
#: The strengths of the diversity penalty and of the portfolio's prior, each over the number of rare rows.
DIVERSITY_PENALTY, PRIOR_STRENGTH = 5.0, 12.0
#: The best trials of each learner that may join.
CANDIDATES_PER_LEARNER = 6
#: Folds of the nested cross-validation of the selection itself.
NESTED_FOLDS = 8


@dataclass(frozen=True)
class Blend:
    """Trials with weights that sum to one, the heaviest first."""

    trials: Sequence[Trial]
    weights: Array

    @classmethod
    def of(cls, trials: Sequence[Trial], weights: Array) -> Blend:
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        return cls([trials[at] for at in order], weights[order] / weights.sum())

    @classmethod
    def of_one(cls, trial: Trial) -> Blend:
        return cls([trial], np.ones(1))

    @cached_property
    def proba(self) -> Proba:
        """Its out-of-fold probabilities."""
        return np.asarray(
            sum(weight * trial.proba for weight, trial in zip(self.weights, self.trials, strict=True))
        )


@dataclass(frozen=True)
class Selection:
    blend: Blend
    #: The out-of-fold probabilities of the blend that would have been selected without each row.
    nested_proba: Proba
    #: Each learner's best trial that is no member, best first, in case every member fails on all the rows.
    reserves: Sequence[Trial] = ()

    def cut_down_to(self, blend: Blend, targets: Predictions) -> Selection:
        """With only the members that could be refitted. The estimate takes the worse of two views of them."""
        nested = max(
            self.nested_proba, blend.proba, key=lambda proba: log_loss(proba, targets.y, targets.weight)
        )
        return Selection(blend, nested)


def best_blend(trials: Sequence[Trial], targets: Predictions) -> tuple[Blend, float]:
    """The blend with the least Brier score, and that score. Cheap enough to ask after every trial."""
    candidates = _candidates(trials)
    residuals = _residuals(candidates, targets)
    gram = (residuals @ residuals.T).astype(np.float64)
    weights = _ensemble_selection(gram, candidates, targets)
    return Blend.of(candidates, weights), float(weights @ gram @ weights)


def select(
    trials: Sequence[Trial],
    targets: Predictions,
    metric: Metric,
    may_blend: bool,
    has_time_for: Callable[[Blend], bool],
) -> Selection:
    """The blend, unless the user's metric clearly prefers the single best trial.

    Members are chosen by the Brier score, with the rows weighted towards those that matter to the metric.
    `has_time_for` says whether a blend can still be refitted.
    """
    trials = ranked(trials, metric)
    fold_of = assign_folds(targets.y, targets.group, NESTED_FOLDS, seed=0)
    single = Blend.of_one(trials[0])
    selection = _select_blend(trials, targets, metric, fold_of, has_time_for) if may_blend else None
    if selection is None or (
        has_time_for(single) and _clearly_beats(trials[0], targets.scored(selection.blend.proba), metric)
    ):
        selection = Selection(single, _nested_best_trial(trials, targets, metric, fold_of))
    best_of = {trial.recipe.learner.name: trial for trial in reversed(trials)}
    reserves = [
        trial for trial in trials if trial in best_of.values() and trial not in selection.blend.trials
    ]
    return replace(selection, reserves=reserves)


def _select_blend(
    trials: Sequence[Trial],
    targets: Predictions,
    metric: Metric,
    fold_of: Array,
    has_time_for: Callable[[Blend], bool],
) -> Selection:
    candidates = _candidates(trials)
    reference = targets.scored(best_blend(candidates, targets)[0].proba)
    steered = replace(targets, weight=steered_weights(metric, reference))
    residuals = _residuals(candidates, steered).reshape(len(candidates), -1, len(targets))
    by_fold = [residuals[:, :, fold_of == fold].reshape(len(candidates), -1) for fold in range(NESTED_FOLDS)]
    grams = np.array([part @ part.T for part in by_fold], dtype=np.float64)

    def blend_for(gram: Array) -> Blend:
        return Blend.of(candidates, _ensemble_selection(gram, candidates, targets))

    blend = blend_for(grams.sum(axis=0))
    while len(candidates) > 1 and not has_time_for(blend):
        seconds_per_weight = np.array([trial.fit_seconds for trial in blend.trials]) / blend.weights
        dropped = blend.trials[int(seconds_per_weight.argmax())]
        kept = [at for at, trial in enumerate(candidates) if trial is not dropped]
        candidates, grams = [candidates[at] for at in kept], grams[:, kept][:, :, kept]
        blend = blend_for(grams.sum(axis=0))

    nested = np.empty(targets.proba.shape)
    for fold, gram_without_fold in enumerate(grams.sum(axis=0) - grams):
        nested[:, fold_of == fold] = blend_for(gram_without_fold).proba[:, fold_of == fold]
    return Selection(blend, nested)


def _candidates(trials: Sequence[Trial]) -> list[Trial]:
    """The best few trials of each learner, and those that the portfolio has a prior for."""
    by_learner: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.loss):
        if trial.is_complete:
            by_learner.setdefault(trial.recipe.learner.name, []).append(trial)
    return [
        trial
        for best_first in by_learner.values()
        for rank, trial in enumerate(best_first)
        if rank < CANDIDATES_PER_LEARNER or trial.prior
    ]


def _residuals(trials: Sequence[Trial], targets: Predictions) -> Array:
    """Each trial's weighted residuals. With their Gram matrix G, a blend's Brier score is w @ G @ w."""
    classes = slice(1, None) if targets.is_binary else slice(None)
    truth = one_hot(targets.y, targets.n_classes)[classes]
    root_weight = np.sqrt(targets.weight / targets.weight.sum()).astype(np.float32)
    return np.array([((trial.proba[classes] - truth) * root_weight).ravel() for trial in trials])


def _ensemble_selection(gram: Array, trials: Sequence[Trial], targets: Predictions) -> Array:
    """Greedy forward selection with replacement. Returns the best weights met on the way.

    It minimises the Brier score relative to the best trial's, plus a diversity penalty on weight that is
    concentrated in one trial or one learner, plus the members' prices, less the portfolio's prior.
    """
    n_rare, learners = targets.n_minority, np.array([trial.recipe.learner.name for trial in trials])
    similarity = (np.eye(len(trials)) + (learners == learners[:, None])) / 2
    quadratic = gram / max(gram.diagonal().min(), 1e-12) + similarity * DIVERSITY_PENALTY / n_rare
    price = MEMBER_PRICE + SLOWNESS_PRICE * np.array([trial.slowness for trial in trials])
    price *= price_scale(min(trial.loss for trial in trials), targets.no_skill_loss)
    prior = np.array([trial.prior for trial in trials]) * PRIOR_STRENGTH / n_rare

    picks = np.zeros(len(trials))
    best_objective, best_weights = np.inf, picks
    for n_picks in range(1, PICKS + 1):
        # The objective if each trial in turn were picked next.
        overlap = quadratic @ picks
        objective = (picks @ overlap + 2 * overlap + quadratic.diagonal()) / n_picks**2
        objective += price * (picks == 0) + price @ (picks > 0) - (prior @ picks + prior) / n_picks
        picks[objective.argmin()] += 1
        if objective.min() < best_objective:
            best_objective, best_weights = objective.min(), picks / n_picks
    return best_weights


def _clearly_beats(trial: Trial, blended: Predictions, metric: Metric) -> bool:
    """By more than the luck of being the best of many: about one standard error of the metric."""
    score = metric.value(blended, metric.choose_rule(blended).apply(blended))
    standard_error = max(abs(score), 0.3) / np.sqrt(blended.n_minority)
    return bool(metric.sign * (trial.score - score) > standard_error)


def _nested_best_trial(
    trials: Sequence[Trial], targets: Predictions, metric: Metric, fold_of: Array
) -> Proba:
    """For each fold's rows, the probabilities of the trial that is best on the other folds."""
    without_fold = targets.weight * (fold_of != np.arange(NESTED_FOLDS)[:, None])
    scores = np.zeros((len(trials), NESTED_FOLDS))
    for index, trial in enumerate(trials):
        if trial.rule.met is not False:
            oof = targets.scored(trial.proba)
            scores[index] = metric.sign * metric.measure(oof, trial.rule.apply(oof), without_fold)
    nested = np.empty(targets.proba.shape)
    for fold, best in enumerate(np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)):
        nested[:, fold_of == fold] = trials[best].proba[:, fold_of == fold]
    return nested
