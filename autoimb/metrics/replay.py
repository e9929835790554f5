"""A stand-in classifier, so that a scikit-learn scorer can measure stored predictions."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array


class Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Its answers are known already, and its X is a column of the rows' positions."""

    def __init__(self, predictions: Predictions, decisions: Array) -> None:
        self.predictions = predictions
        self.decisions = decisions
        self.classes_ = predictions.classes

    def predict(self, X: Array) -> Array:
        return np.asarray(self.classes_[self.decisions[X[:, 0]]])

    def predict_proba(self, X: Array) -> Array:
        return self.predictions.proba.T[X[:, 0]]
