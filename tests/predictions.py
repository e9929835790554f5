import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import softmax


def random_predictions(n_rows, n_classes=2, seed=0, weighted=False, sharpness=2.0, rarity=3.0):
    """Labels drawn from their own probabilities, so that these are calibrated. Every class occurs."""
    rng = np.random.default_rng(seed)
    logits = sharpness * rng.normal(size=(n_classes, n_rows))
    logits[0] = rarity
    proba = softmax(logits)
    y = (rng.random(n_rows) > proba.cumsum(axis=0)).sum(axis=0)
    y[:n_classes] = np.arange(n_classes)
    weight = rng.uniform(0.5, 3, n_rows) if weighted else np.ones(n_rows)
    costs = {"amount": rng.lognormal(3, 1, n_rows)}
    return Predictions(proba, y, weight, np.arange(n_classes), 1, np.arange(n_rows), costs)
