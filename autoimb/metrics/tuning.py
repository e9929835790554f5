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
    log_proba = log(predictions.proba)
    log_weights = np.zeros(predictions.n_classes)
    # A class with no row here has nothing to be tuned on, and keeps a weight of 1.
    tuned = [code for code in np.argsort(truth.sum(axis=1)) if labels[code].any()]
    for code in tuned * PASSES:
        log_weights[code] = 0
        counts = _counts_by_weight(predictions, truth, log_proba + log_weights[:, None], code)
        log_weights[code] = LOG_WEIGHTS[np.argmax(objective(counts) - LOG_WEIGHT_PENALTY * LOG_WEIGHTS**2)]
    return DecisionWeights(np.exp(log_weights))


def _counts_by_weight(predictions: Predictions, truth: Array, scores: Array, code: int) -> Counts:
    """The confusion matrix with each of `LOG_WEIGHTS` added to one class's scores, in one pass."""
    n_classes, n_steps = predictions.n_classes, len(LOG_WEIGHTS)
    rows = np.arange(len(predictions))
    rivals = scores.copy()
    rivals[code] = -np.inf
    rival = rivals.argmax(axis=0)
    # A row goes to its best other class before this step of the grid, and to this class from then on.
    won_at = np.searchsorted(LOG_WEIGHTS, rivals[rival, rows] - scores[code])

    def totals(if_lost: Array, if_won: Array) -> Array:
        lost = np.bincount(rival * (n_steps + 1) + won_at, if_lost, n_classes * (n_steps + 1))
        by_step = np.cumsum(lost.reshape(n_classes, -1)[:, :0:-1], axis=1)[:, ::-1]
        by_step[code] = np.cumsum(np.bincount(won_at, if_won, n_steps + 1))[:-1]
        return by_step

    hits = totals(truth[rival, rows], truth[code])
    predicted = totals(predictions.weight, predictions.weight)
    return Counts(hits, truth.sum(axis=1)[:, None], predicted, predictions.rare)
