"""Whitening: each number, less what it shares with the others.

Among correlated numbers, what they share fills the distance between two rows. How each departs from the rest
hardly counts, though it may be what marks the rare class. Whitening gives the two an equal say.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import Fit
from autoimb.learners.relevance import relevance
from autoimb.scoring.predictors import Predictor, Whitened
from autoimb.utils.arrays import Array

WHITEN = {"whiten": [False, True]}
#: The most relevant numbers that are whitened together. These constants were tuned on the benchmark's tables.
MAX_NUMBERS = 48
#: A direction of less variance than this is damped, not stretched. So a number that copied another in
#: training does no harm when it is missing later.
DAMPED_VARIANCE = 5e-4
#: A whitened number that is more correlated than this with the number itself is nothing new to a tree.
MAX_CORRELATION = 0.95


def _numbers(data: TrainingSet) -> Array:
    """The most relevant features that vary, without flags, categories, derived and constrained columns."""
    is_number = np.ptp(data.X, axis=0) > 0
    derived = slice(data.X.shape[1] - data.n_derived, None)
    for span in (*data.discrete_spans, derived):
        is_number[span] = False
    is_number[list(data.monotone)] = False
    best_first = np.argsort(-relevance(data), kind="stable")
    return np.sort(best_first[is_number[best_first]][:MAX_NUMBERS])


def _zca(X: Array) -> tuple[Array, Array]:
    """Weights that give uncorrelated columns of unit variance, each as near to its own as can be.

    Also how near, as their correlation (Kessy, Lewin and Strimmer 2018).
    """
    covariance = np.cov(X.T)
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(0)
    weights = axes * (np.sqrt(variances) / (variances + DAMPED_VARIANCE)) @ axes.T
    weights /= np.maximum((X @ weights).std(axis=0), DAMPED_VARIANCE)
    return weights, (covariance @ weights).diagonal() / np.sqrt(covariance.diagonal())


def whitening_projections(data: TrainingSet) -> Array:
    """For trees, which keep the numbers too: weights of shape (features, whitened numbers that are new)."""
    numbers = _numbers(data)
    if len(numbers) < 2:
        return np.zeros((data.X.shape[1], 0))
    weights, correlations = _zca(data.X[:, numbers])
    projections = np.zeros((data.X.shape[1], len(numbers)))
    projections[numbers] = weights
    return projections[:, correlations < MAX_CORRELATION]


def whitening(fit: Fit) -> Fit:
    """The same learner with the setting `whiten`, which puts whitened numbers in place of its own."""
    return partial(_fit_whitened, fit)


def _fit_whitened(
    fit: Fit, data: TrainingSet, stages: Sequence[Any], whiten: bool = False, **settings: Any
) -> Iterator[Predictor]:
    if not whiten or len(numbers := _numbers(data)) < 2:
        return fit(data, stages, **settings)
    X = data.X.copy()
    weights, _ = _zca(X[:, numbers])
    X[:, numbers] = whitened = X[:, numbers] @ weights
    low, high = whitened.min(axis=0), whitened.max(axis=0)
    models = fit(replace(data, X=X), stages, **settings)
    return (Whitened(X.shape[1], numbers, weights, low, high, model) for model in models)
