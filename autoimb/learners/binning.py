"""Rank encoding for trees: they train on each value's bin, and their splits are then put back into values.

A booster's own bins lie at quantiles of all rows, so one can be as large as the whole rare class, and where
they fall changes with its release. These bins resolve the rare class's range too, and depend on nothing but
the order of the values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import Fit
from autoimb.scoring.binned import Binned
from autoimb.scoring.bins import to_bins
from autoimb.scoring.blocks import to_block
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Array, random_rows
from autoimb.utils.compiled import compiled

#: Rows enough to place the edges: of all classes together, and of the smaller classes.
SAMPLE_ROWS, MINORITY_ROWS = 5_000, 2_000
#: This share of the edges follows the smaller classes, if that leaves each bin this many of their rows.
#: Both were tuned on the benchmark's tables.
MINORITY_SHARE, MIN_MINORITY_ROWS = 0.5, 2


def binned(fit: Fit, n_bins: int) -> Fit:
    """The same learner, trained on the bins. `n_bins` is a power of two, up to 256."""
    return partial(_fit_binned, fit, n_bins)


def _fit_binned(
    fit: Fit, n_bins: int, data: TrainingSet, stages: Sequence[Any], **settings: Any
) -> Iterator[Predictor]:
    """It returns, as a generator would keep the unbinned copies of every fold through all the stages."""
    block = to_block(data.X.T, np.float32)
    edges = bin_edges(block, data.y, n_bins)
    models = fit(replace(data, X=to_bins(block, edges).astype(np.uint8).T), stages, **settings)
    return (Binned(edges, model).simplified() for model in models)


def bin_edges(block: Array, y: Array, n_bins: int) -> Array:
    """For each feature, rising edges that each lie halfway between two values, padded with infinity."""
    counts = np.bincount(y)
    smaller = [np.flatnonzero(y == code) for code in np.argsort(counts)[:-1]]
    size = min(len(smaller[-1]), 1 + MINORITY_ROWS // len(smaller))
    minority = np.concatenate([np.resize(rows[random_rows(len(rows), size)], size) for rows in smaller])
    # The extremes join the sample, so that a flag which is set in a handful of rows gets its edge.
    extremes = block.min(axis=1, keepdims=True), block.max(axis=1, keepdims=True)
    sample = np.hstack([block[:, random_rows(len(y), SAMPLE_ROWS)], *extremes])
    share = min(MINORITY_SHARE, (len(y) - counts.max()) / (MIN_MINORITY_ROWS * n_bins))
    edges = np.full((len(block), n_bins - 1), np.inf, dtype=np.float32)
    ordered = (np.sort(np.ascontiguousarray(each), axis=1) for each in (sample, block[:, minority]))
    _place_edges(*ordered, share, edges)
    return edges


@compiled("void(f4[:, ::1], f4[:, ::1], f8, f4[:, ::1])")
def _place_edges(sample: Array, minority: Array, share: float, edges: Array) -> None:
    """Cut the mixture of two sorted samples into bins of equal mass. A value that fills a bin has its own."""
    n_sample, n_minority, n_edges = sample.shape[1], minority.shape[1], edges.shape[1]
    values, masses = np.empty(n_sample + n_minority, np.float32), np.empty(n_sample + n_minority)
    for feature in range(len(edges)):
        n_values = i = j = 0
        total = 0.0
        while i < n_sample:  # The sample ends with the largest value of all.
            value = sample[feature, i]
            if j < n_minority:
                value = min(value, minority[feature, j])
            mass = 0.0
            while i < n_sample and not sample[feature, i] > value:
                mass += (1 - share) / n_sample
                i += 1
            while j < n_minority and not minority[feature, j] > value:
                mass += share / n_minority
                j += 1
            values[n_values], masses[n_values] = value, min(mass, 1 / n_edges)
            total += masses[n_values]
            n_values += 1

        step = total / n_edges if n_values > n_edges + 1 else 0.0
        n_placed, filled = 0, 0.0
        for at in range(n_values - 1):
            filled += masses[at]
            is_before_spike = masses[at + 1] >= 1 / n_edges
            if (filled >= step or is_before_spike) and n_placed < n_edges:
                halfway = np.float32(values[at] / 2 + values[at + 1] / 2)
                edges[feature, n_placed] = halfway if halfway < values[at + 1] else values[at]
                n_placed, filled = n_placed + 1, 0.0
