"""Oblique splits for trees: extra columns that each mix a few of the table's.

A tree needs many rare rows to follow a slanted boundary in steps. With the slant as a column, one split does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoimb.learners.base import Task
from autoimb.scoring.predictors import Model, Projected, with_projections
from autoimb.utils.arrays import Array, divide, one_hot, spaced

PROJECTIONS = {"projections": [0, 24, 48]}
#: How many columns each projection mixes, in turn. All come from the `SIZES[-1]` most relevant.
SIZES = (2, 3, 4, 6, 10, 2, 64)
#: Every so many, a projection points anywhere, for variety.
RANDOM_EVERY = 4
COVARIANCE_ROWS = 3_000

Fit = Callable[..., Iterator[Model]]


def class_means(task: Task, X: Array) -> Array:
    members = one_hot(task.y, task.n_classes).astype(np.float32)
    return np.asarray(members / members.sum(axis=1, keepdims=True) @ X)


def relevance(task: Task) -> Array:
    """How much each column alone says about the class, from 0 to 1, by its mean and its spread in each."""
    means = class_means(task, task.X)
    variances = np.maximum(class_means(task, np.square(task.X)) - means**2, 0)
    spread = variances.mean(axis=0) + means.var(axis=0)
    return np.sqrt(divide(means.var(axis=0) + np.sqrt(variances).var(axis=0), spread))


def _directions(task: Task, n_projections: int) -> Array:
    """Shrunken linear discriminants between two classes, each on a random few of the columns."""
    rng, odds = np.random.default_rng(task.seed), relevance(task) + 0.05
    best = np.argsort(-odds, kind="stable")[: SIZES[-1]]
    X = task.X[:, best]
    means, covariance = class_means(task, X), np.atleast_2d(np.cov(X[spaced(len(X), COVARIANCE_ROWS)].T))
    directions = np.zeros((task.X.shape[1], n_projections))
    for index in range(n_projections):
        chosen = np.argsort(rng.exponential(size=len(best)) / odds[best])[: SIZES[index % len(SIZES)]]
        one, other = means[rng.permutation(task.n_classes)[:2]][:, chosen]
        apart = one - other if (index + 1) % RANDOM_EVERY else rng.normal(size=len(chosen))
        among = covariance[np.ix_(chosen, chosen)]
        shrinkage = among.diagonal().mean() * 10 ** rng.uniform(-2.5, 0) + 1e-9
        direction = np.linalg.solve(among + shrinkage * np.eye(len(chosen)), apart)
        directions[best[chosen], index] = direction / (np.abs(direction).max() + 1e-12)
    return directions


def oblique(fit: Fit) -> Fit:
    """The same learner, with the setting `projections`."""
    return partial(_fit_projected, fit)


def _fit_projected(
    fit: Fit, task: Task, stages: Sequence[Any], projections: int = 0, **settings: Any
) -> Iterator[Model]:
    if not projections:
        yield from fit(task, stages, **settings)
        return
    weights = _directions(task, projections)
    for model in fit(replace(task, X=with_projections(task.X, weights)), stages, **settings):
        yield Projected(weights, model)
