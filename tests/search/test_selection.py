from dataclasses import replace

import numpy as np
import pytest

from autoimb.learners import LEARNERS
from autoimb.metrics import AveragePrecision, Brier, Cost
from autoimb.search.recipe import Recipe
from autoimb.search.selection import best_blend, select
from autoimb.search.trial import Trial, scored
from autoimb.utils.arrays import log, softmax
from tests.predictions import random_predictions

TRUTH = random_predictions(4000)
METRIC = AveragePrecision()


def noisy_trial(seed, noise=1.0, signal=1.0, **fields):
    logits = signal * np.diff(log(TRUTH.proba), axis=0) - 2 * (1 - signal)
    proba = softmax(logits + noise * np.random.default_rng(seed + 1).normal(size=len(TRUTH)))
    recipe = Recipe(list(LEARNERS.values())[seed % len(LEARNERS)])
    return scored(Trial(recipe, "complete", proba=proba, loss=noise, **fields), TRUTH, METRIC)


def test_a_blend_of_unlike_trials_beats_each_and_leaves_out_a_poor_one():
    good, poor = [noisy_trial(seed) for seed in range(3)], noisy_trial(3, noise=3, signal=0)
    blend, brier = best_blend([*good, poor], TRUTH)
    assert set(blend.trials) == set(good)
    assert brier == pytest.approx(Brier().value(TRUTH.scored(blend.proba), TRUTH.y), rel=1e-4)
    assert brier < min(Brier().value(TRUTH.scored(trial.proba), TRUTH.y) for trial in good)


def test_a_member_must_earn_its_prediction_time():
    quick, slow = noisy_trial(0, noise=0.3), noisy_trial(1, noise=0.3)
    assert len(best_blend([quick, slow], TRUTH)[0].trials) == 2
    assert best_blend([quick, replace(slow, cost=100)], TRUTH)[0].trials == [quick]


def test_a_member_with_no_time_to_refit_is_left_out():
    quick, slow = noisy_trial(0, fit_seconds=1), noisy_trial(1, noise=0.8, fit_seconds=50)
    assert select(
        [quick, slow], TRUTH, METRIC, True, lambda blend: slow not in blend.trials
    ).blend.trials == [quick]


def test_the_winner_ships_alone_if_the_metric_clearly_prefers_it():
    ranks_well = replace(noisy_trial(0, noise=0), proba=softmax(0.01 * np.diff(log(TRUTH.proba), axis=0)))
    others = [noisy_trial(seed, noise=0.7, signal=0.3) for seed in (1, 2)]
    assert select([*others, ranks_well], TRUTH, METRIC, True, lambda _: True).blend.trials == [ranks_well]


def test_the_luck_of_the_best_of_many_does_not_survive_leaving_rows_out():
    choice = select(
        [noisy_trial(seed, signal=0) for seed in range(150)], TRUTH, METRIC, False, lambda _: True
    )
    nested_oof = AveragePrecision().value(TRUTH.scored(choice.nested_proba), TRUTH.y)
    assert abs(nested_oof - TRUTH.y.mean()) < choice.blend.trials[0].score - TRUTH.y.mean()


def test_the_metric_steers_towards_the_member_that_is_right_where_it_matters():
    log_odds = np.diff(log(TRUTH.proba), axis=0)
    is_high = log_odds > -1.5
    noise = np.random.default_rng(0).normal(size=log_odds.shape)
    right_if_high, right_if_low = (
        replace(noisy_trial(seed), proba=softmax(log_odds + noise * is_noisy))
        for seed, is_noisy in enumerate([~is_high, is_high])
    )

    def weight_of_first(metric):
        trials = [scored(trial, TRUTH, metric) for trial in (right_if_high, right_if_low)]
        blend = select(trials, TRUTH, metric, True, lambda _: True).blend
        return blend.weights @ [trial is trials[0] for trial in blend.trials]

    assert weight_of_first(Cost(fp=1, fn=1)) > weight_of_first(Cost(fp=1, fn=20)) + 0.2
