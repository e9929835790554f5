"""Oblique splits for trees: extra features, each a linear combination of a few of the others.

A tree needs many rare rows to follow a slanted boundary in steps. With the slant as a feature, it takes
one split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import Fit
from autoimb.learners.relevance import class_means, relevance
from autoimb.learners.whitening import WHITEN, whitening_weights
from autoimb.scoring.predictors import Predictor, Projected
from autoimb.utils.arrays import Array, Matrix, random_rows

PROJECTIONS = {"projections": [0, 24, 48], **WHITEN}
#: How many features each projection combines, in turn. All come from the `SIZES[-1]` most relevant. These
#: constants were tuned on the benchmark's tables.
SIZES = (2, 3, 4, 6, 10, 2, 64)
#: One projection in this many has a random direction, for variety.
RANDOM_EVERY = 4
COVARIANCE_ROWS = 3_000


def _directions(data: TrainingSet, n_projections: int) -> Array:
    """Shrunken Fisher discriminants between two classes, each on a random few of the features."""
    rng = np.random.default_rng(data.seed)
    odds = relevance(data) + 0.05
    best = np.argsort(-odds, kind="stable")[: SIZES[-1]]
    X = data.X[:, best]
    means = class_means(data, X)
    covariance = np.atleast_2d(np.cov(X[random_rows(len(X), COVARIANCE_ROWS)].T))
    directions = np.zeros((data.X.shape[1], n_projections))
    for index in range(n_projections):
        # Sampling without replacement, in proportion to the odds (Efraimidis and Spirakis 2006).
        chosen = np.argsort(rng.exponential(size=len(best)) / odds[best])[: SIZES[index % len(SIZES)]]
        one, other = means[rng.permutation(data.n_classes)[:2]][:, chosen]
        is_random = (index + 1) % RANDOM_EVERY == 0
        difference = rng.normal(size=len(chosen)) if is_random else one - other
        among = covariance[np.ix_(chosen, chosen)]
        shrinkage = among.diagonal().mean() * 10 ** rng.uniform(-2.5, 0) + 1e-9
        direction = np.linalg.solve(among + shrinkage * np.eye(len(chosen)), difference)
        directions[best[chosen], index] = direction / (np.abs(direction).max() + 1e-12)
    directions[list(data.monotone)] = 0  # A split on a mix could go either way in a constrained feature.
    return directions


def with_projections(X: Matrix, weights: Array) -> Matrix:
    """The matrix that a `Projected` predictor trains on."""
    return np.concatenate([X, X @ weights], axis=1, dtype=np.float32)


def oblique(fit: Fit) -> Fit:
    """The same learner, with the settings `projections` and `whiten`, which both add features."""
    return partial(_fit_projected, fit)


def _fit_projected(
    fit: Fit,
    data: TrainingSet,
    stages: Sequence[Any],
    projections: int = 0,
    whiten: bool = False,
    **settings: Any,
) -> Iterator[Predictor]:
    weights = _directions(data, projections) if projections else np.zeros((data.X.shape[1], 0))
    if whiten:
        weights = np.hstack([weights, whitening_weights(data)[1]])
    if not weights.size:
        return fit(data, stages, **settings)
    models = fit(replace(data, X=with_projections(data.X, weights)), stages, **settings)
    return (Projected(weights, model) for model in models)
