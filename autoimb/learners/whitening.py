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
#: A number takes part only if the others explain this share of its variance. One that stands alone would
#: gain nothing, and have its commonest value blurred by chance correlations.
MIN_R_SQUARED = 0.15


def _correlated_numbers(data: TrainingSet) -> Array:
    """Positions in the matrix. Flags, categories, constants, and derived and constrained columns stay out."""
    is_number = np.ptp(data.X, axis=0) > 0
    derived = slice(data.X.shape[1] - data.n_derived, None)
    for span in (*data.discrete_spans, derived):
        is_number[span] = False
    is_number[list(data.monotone)] = False
    best_first = np.argsort(-relevance(data), kind="stable")
    numbers = np.sort(best_first[is_number[best_first]][:MAX_NUMBERS])
    if len(numbers) < 2:
        return numbers[:0]
    correlation = np.corrcoef(data.X[:, numbers].T) + DAMPED_VARIANCE * np.eye(len(numbers))
    is_explained = 1 - 1 / np.linalg.inv(correlation).diagonal() > MIN_R_SQUARED
    return numbers[is_explained] if is_explained.sum() > 1 else numbers[:0]


def _zca(X: Array) -> Array:
    """Weights that give uncorrelated columns of unit variance, each as near to its own as can be.

    This is ZCA whitening (Kessy, Lewin and Strimmer 2018).
    """
    variances, axes = np.linalg.eigh(np.cov(X.T))
    variances = variances.clip(0)
    weights = axes * (np.sqrt(variances) / (variances + DAMPED_VARIANCE)) @ axes.T
    return np.asarray(weights / np.maximum((X @ weights).std(axis=0), DAMPED_VARIANCE))


def whitening_weights(data: TrainingSet) -> tuple[Array, Array]:
    """The numbers to whiten, and weights of shape (features, those numbers) that do it. There may be none."""
    numbers = _correlated_numbers(data)
    weights = np.zeros((data.X.shape[1], len(numbers)))
    if len(numbers):
        weights[numbers] = _zca(data.X[:, numbers])
    return numbers, weights


def whitening(fit: Fit) -> Fit:
    """The same learner with the setting `whiten`, which puts whitened numbers in place of its own."""
    return partial(_fit_whitened, fit)


def _fit_whitened(
    fit: Fit, data: TrainingSet, stages: Sequence[Any], whiten: bool = False, **settings: Any
) -> Iterator[Predictor]:
    if not whiten:
        return fit(data, stages, **settings)
    numbers, weights = whitening_weights(data)
    if not len(numbers):
        return fit(data, stages, **settings)
    X = data.X.copy()
    X[:, numbers] = X[:, numbers] @ weights[numbers]
    low, high = X.min(axis=0)[numbers], X.max(axis=0)[numbers]
    models = fit(replace(data, X=X), stages, **settings)
    return (Whitened(numbers, weights, low, high, model) for model in models)
