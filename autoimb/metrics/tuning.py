"""Threshold tuning: the decision rule that maximises a figure of the confusion matrix."""

from collections.abc import Callable

import numpy as np

from autoimb.metrics.counts import Counts, thresholds
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import DecisionWeights, Rule, Threshold
from autoimb.utils.arrays import Array, log, one_hot

#: A row counts this much as its calibrated probability, and the rest as its label, since the best threshold
#: for the labels alone overfits a few rows. Tuned on `benchmarks/simulate.py`.
SMOOTHING = 0.75
#: The logs of the decision weights tried for each class, and the passes over the classes.
LOG_WEIGHTS = np.linspace(-6, 6, 61)
PASSES = 2
#: Breaks ties in favour of the weight nearest to 1.
LOG_WEIGHT_PENALTY = 1e-4

Objective = Callable[[Counts], Array]


def tune_rule(objective: Objective, predictions: Predictions) -> Rule:
    if predictions.is_binary:
        return tune_threshold(objective, predictions)
    return tune_weights(objective, predictions)


def tune_threshold(objective: Objective, predictions: Predictions, smoothing: float = SMOOTHING) -> Threshold:
    """The best of all thresholds."""
    best = np.argmax(objective(Counts.by_threshold(predictions, smoothing)))
    return Threshold(float(thresholds(predictions)[best]))


def tune_weights(objective: Objective, predictions: Predictions) -> DecisionWeights:
    """Coordinate ascent on the classes' weights, from the smallest class to the largest."""
    labels = one_hot(predictions.y, predictions.n_classes)
    truth = predictions.weight * ((1 - SMOOTHING) * labels + SMOOTHING * predictions.proba)
    actual, log_proba = truth.sum(axis=1), log(predictions.proba)
    log_weights = np.zeros(predictions.n_classes)
    # A class with no row here has nothing to be tuned on, and keeps a weight of 1.
    tuned = [code for code in np.argsort(actual) if labels[code].any()]
    scores, winner = log_proba.copy(), log_proba.argmax(axis=0)
    for code in tuned * PASSES:
        # Only the rows that this class wins need a look at every other class.
        scores[code] = -np.inf
        rival = winner.copy()
        rival[winner == code] = scores[:, winner == code].argmax(axis=0)
        deficit = scores[rival, np.arange(len(rival))] - log_proba[code]
        counts = _counts_by_weight(predictions, truth, actual, code, rival, deficit)
        log_weights[code] = LOG_WEIGHTS[np.argmax(objective(counts) - LOG_WEIGHT_PENALTY * LOG_WEIGHTS**2)]
        scores[code] = log_proba[code] + log_weights[code]
        winner = np.where(log_weights[code] > deficit, code, rival)
    return DecisionWeights(np.exp(log_weights))


def _counts_by_weight(
    predictions: Predictions, truth: Array, actual: Array, code: int, rival: Array, deficit: Array
) -> Counts:
    """The confusion matrix under each of `LOG_WEIGHTS` for one class, in one pass.

    `rival` is each row's best other class, and `deficit` the log weight that it takes to draw level with it.
    """
    n_classes, n_steps = predictions.n_classes, len(LOG_WEIGHTS)
    won_at = np.searchsorted(LOG_WEIGHTS, deficit)

    def totals(if_lost: Array, if_won: Array) -> Array:
        lost = np.bincount(rival * (n_steps + 1) + won_at, if_lost, n_classes * (n_steps + 1))
        by_step = np.cumsum(lost.reshape(n_classes, -1)[:, :0:-1], axis=1)[:, ::-1]
        by_step[code] = np.cumsum(np.bincount(won_at, if_won, n_steps + 1))[:-1]
        return by_step

    hits = totals(truth[rival, np.arange(len(rival))], truth[code])
    predicted = totals(predictions.weight, predictions.weight)
    return Counts(hits, actual[:, None], predicted, predictions.rare)
