"""Choose what ships: a blend of a few trials, or the single winner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.tuning import choose_rule, decide
from autoimb.search.trial import Problem, Trial
from autoimb.utils.arrays import Array, Proba, one_hot
from autoimb.validation.splits import assign_folds

#: Picks with replacement, so that weights are multiples of one over this.
PICKS = 12
#: The share of the Brier score that a member must save to join, and again for each microsecond a row.
MEMBER_PRICE, MICROSECOND_PRICE = 0.0003, 0.0006
#: The pulls towards unlike members and towards trusted recipes, each over the number of rare rows.
EVENNESS, TRUST = 2.5, 12.0
#: The best trials of each learner that may join.
POOL_PER_LEARNER = 6
#: Parts of the rows, each left out of the choice in turn, to see what choosing is worth on new rows.
PARTS = 8


@dataclass(frozen=True)
class Blend:
    """Trials with weights that sum to one, the heaviest first."""

    trials: Sequence[Trial]
    weights: Array

    @classmethod
    def of(cls, trials: Sequence[Trial], weights: Array) -> "Blend":
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        return cls([trials[at] for at in order], weights[order] / weights.sum())

    @cached_property
    def proba(self) -> Proba:
        return np.asarray(
            sum(weight * trial.proba for weight, trial in zip(self.weights, self.trials, strict=True))
        )


@dataclass(frozen=True)
class Choice:
    blend: Blend
    #: Out-of-fold probabilities of the blend that would have been chosen without each row.
    nested_oof: Proba


def ranked(trials: Sequence[Trial], metric: Metric) -> list[Trial]:
    """The complete trials, best first."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return sorted(complete, key=lambda trial: (-metric.sign * trial.score, trial.loss))


def best_blend(trials: Sequence[Trial], blank: Predictions) -> tuple[Blend, float]:
    """The blend with the least Brier score, and that score. Cheap enough to ask after every trial."""
    pool = _pool(trials)
    errors = _errors(pool, blank)
    gram = (errors @ errors.T).astype(np.float64)
    weights = _greedy(gram, pool, blank)
    return Blend.of(pool, weights), float(weights @ gram @ weights)


def choose(
    trials: Sequence[Trial], problem: Problem, may_blend: bool, fits: Callable[[Blend], bool]
) -> Choice:
    """The blend, unless the user's metric clearly prefers the single winner.

    Members are chosen by the Brier score, which is far steadier than a metric of a few dozen rare rows.
    `fits` says whether there is time to refit a blend.
    """
    blank, metric = problem.folds.blank, problem.metric
    trials = ranked(trials, metric)
    part_of = assign_folds(blank.y, blank.unit, PARTS, seed=0)
    winner = Blend([trials[0]], np.ones(1))
    if may_blend:
        choice = _choose_blend(trials, blank, part_of, fits)
        if not (fits(winner) and _clearly_beats(trials[0], blank.scored(choice.blend.proba), metric)):
            return choice
    return Choice(winner, _unchosen_winner(trials, blank, metric, part_of))


def _choose_blend(
    trials: Sequence[Trial], blank: Predictions, part_of: Array, fits: Callable[[Blend], bool]
) -> Choice:
    pool = _pool(trials)
    errors = _errors(pool, blank).reshape(len(pool), -1, len(blank))
    by_part = [errors[:, :, part_of == part].reshape(len(pool), -1) for part in range(PARTS)]
    grams = np.array([part @ part.T for part in by_part], dtype=np.float64)
    while True:
        blend = Blend.of(pool, _greedy(grams.sum(axis=0), pool, blank))
        if fits(blend) or len(pool) == 1:
            break
        worst = blend.trials[int(np.argmax([trial.fit_seconds for trial in blend.trials] / blend.weights))]
        kept = [at for at, trial in enumerate(pool) if trial is not worst]
        pool, grams = [pool[at] for at in kept], grams[:, kept][:, :, kept]
    nested_oof = np.empty(blank.proba.shape)
    for part, gram in enumerate(grams.sum(axis=0) - grams):
        nested_oof[:, part_of == part] = Blend.of(pool, _greedy(gram, pool, blank)).proba[:, part_of == part]
    return Choice(blend, nested_oof)


def _pool(trials: Sequence[Trial]) -> list[Trial]:
    by_learner: dict[str, list[Trial]] = {}
    for trial in sorted(
        (trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss
    ):
        by_learner.setdefault(trial.recipe.learner.name, []).append(trial)
    ranks = (enumerate(best) for best in by_learner.values())
    return [trial for rank, trial in chain(*ranks) if rank < POOL_PER_LEARNER or trial.trust]


def _errors(pool: Sequence[Trial], blank: Predictions) -> Array:
    """Each trial's weighted errors. Their Gram matrix gives the Brier score of any blend."""
    held = slice(1, None) if blank.is_binary else slice(None)
    truth = one_hot(blank.y, blank.n_classes)[held]
    root = np.sqrt(blank.weight / blank.weight.sum()).astype(np.float32)
    return np.array([((trial.proba[held] - truth) * root).ravel() for trial in pool])


def _greedy(gram: Array, pool: Sequence[Trial], blank: Predictions) -> Array:
    """Keep adding the trial that most lowers the Brier score, after paying for its prediction time."""
    learners = np.array([trial.recipe.learner.name for trial in pool])
    alike = (np.eye(len(pool)) + (learners == learners[:, None])) / 2
    gram = gram / max(gram.diagonal().min(), 1e-12) + alike * EVENNESS / blank.n_minority
    price = MEMBER_PRICE + MICROSECOND_PRICE * np.array([trial.cost for trial in pool])
    bonus = np.array([trial.trust for trial in pool]) * TRUST / blank.n_minority
    picks, best = np.zeros(len(pool)), (np.inf, np.zeros(0))
    for n_picks in range(1, PICKS + 1):
        shared = gram @ picks
        totals = (picks @ shared + 2 * shared + gram.diagonal()) / n_picks**2
        totals += price * (picks == 0) + price @ (picks > 0) - (bonus @ picks + bonus) / n_picks
        picks[totals.argmin()] += 1
        if totals.min() < best[0]:
            best = totals.min(), picks / n_picks
    return best[1]


def _clearly_beats(winner: Trial, blended: Predictions, metric: Metric) -> bool:
    """By more than the luck of being the best of many: about one standard error of the metric."""
    score = metric.value(blended, decide(choose_rule(metric, blended), blended))
    return bool(metric.sign * (winner.score - score) > max(abs(score), 0.3) / np.sqrt(blended.n_minority))


def _unchosen_winner(trials: Sequence[Trial], blank: Predictions, metric: Metric, part_of: Array) -> Proba:
    without_part = blank.weight * (part_of != np.arange(PARTS)[:, None])
    samples = (blank.scored(trial.proba) for trial in trials)
    scores = np.array(
        [
            metric.sign
            * metric.measure(sample, decide(trial.rule, sample), without_part)
            * (trial.score != 0)
            for trial, sample in zip(trials, samples, strict=True)
        ]
    )
    nested_oof = np.empty(blank.proba.shape)
    for part, best in enumerate(np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)):
        nested_oof[:, part_of == part] = trials[best].proba[:, part_of == part]
    return nested_oof
