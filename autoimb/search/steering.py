"""How far the user's metric steers the choice of stages, members and settings.

A metric of a few dozen rare rows is mostly noise, so choices rest on proper scores. The more rare rows there
are, the more those scores are weighted towards the rows that matter to the metric.
"""

import numpy as np

from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, Proba, divide, one_hot

#: The metric has at most this share of the say, and half of that with so many rare rows.
MAX_SAY, HALF_SAY_ROWS = 0.8, 80
#: Prices are shares of a loss, and hold in full once a model removes this share of the no-skill loss.
FULL_SKILL = 0.5


def metric_say(targets: Predictions) -> float:
    return MAX_SAY * targets.n_minority / (targets.n_minority + HALF_SAY_ROWS)


def stake_weights(metric: Metric, reference: Predictions) -> Array:
    """The rows' weights times their stakes, scaled to leave the reference's expected Brier score as it is."""
    weight = reference.weight * metric.stakes(reference)
    expected = weight @ reference.variance
    return (
        np.asarray(weight * divide(reference.weight @ reference.variance, expected))
        if expected
        else reference.weight
    )


def steered_weights(metric: Metric, reference: Predictions) -> Array:
    say = metric_say(reference)
    return np.asarray((1 - say) * reference.weight + say * stake_weights(metric, reference))


def squared_error(proba: Proba, y: Array, weight: Array) -> float:
    return float(((proba - one_hot(y, len(proba))) ** 2).sum(axis=0) @ weight)


def price_scale(loss: float, no_skill_loss: float) -> float:
    """Where labels are mostly noise, a tiny share of the loss is much of all that can be learnt."""
    return float(np.clip((1 - loss / no_skill_loss) / FULL_SKILL, 0.05, 1))
