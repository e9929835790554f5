"""What a model keeps of the columns that could be costs, so that it can take such a cost after the fit.

Each class is cut into bands of risk. A column's values in a band are sketched by the means of a few
quantile groups. No mean is a single row's value.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide, random_rows

#: Where each class's bands end, in quantiles of its risk. False alarms come from the top of the other class.
RARE_EDGES = (0.1, 0.2, 0.35, 0.5, 0.75)
OTHER_EDGES = (0.5, 0.8, 0.93, 0.98, 0.995)
#: Where a band's quantile groups end. They narrow towards the top, as costs have long tails.
GROUP_EDGES = np.array([0, 0.25, 0.5, 0.7, 0.83, 0.91, 0.96, 0.99, 1])
BAND_ROWS = 1_000


def sketch(predictions: Predictions, columns: Mapping[str, Array]) -> dict[str, Array]:
    """From these rows' values in each column, an array of shape (classes, bands, groups)."""
    numbers = np.column_stack(list(columns.values()))
    means = np.zeros((numbers.shape[1], 2, len(RARE_EDGES) + 1, len(GROUP_EDGES) - 1), dtype=np.float32)
    for code in (0, 1):
        for band, in_band in enumerate(_bands(predictions, code, means.shape[2])):
            # A band of one row takes its class, or all the rows.
            choices = in_band, np.flatnonzero(predictions.y == code), np.arange(len(predictions))
            rows = next(rows for rows in choices if len(rows) >= 2)
            rows = rows[random_rows(len(rows), BAND_ROWS)]
            means[:, code, band] = _quantile_means(numbers[rows], predictions.weight[rows])
    return dict(zip(columns, means, strict=True))


def _quantile_means(numbers: Array, weight: Array) -> Array:
    """For each column. Neighbours in order are first averaged, and the result keeps the weighted mean."""
    ordered = np.sort(numbers, axis=0)
    pairs = (ordered[:-1] + ordered[1:]) / 2
    # How much of each pair's range of quantiles (columns) lies in each group (rows).
    overlap = np.diff(np.clip(GROUP_EDGES[:, None] * len(pairs) - np.arange(len(pairs)), 0, 1), axis=0)
    means = overlap @ pairs / overlap.sum(axis=1, keepdims=True)
    return np.asarray((means * divide(np.average(numbers, axis=0, weights=weight), pairs.mean(axis=0))).T)


def with_costs(predictions: Predictions, sketches: Mapping[str, Array]) -> Predictions:
    """Split each entry into parts, one for each of its band's means."""
    if not sketches:
        return predictions
    _, n_bands, n_means = next(iter(sketches.values())).shape
    band_of = np.empty(len(predictions), dtype=int)
    for code in (0, 1):
        for band, rows in enumerate(_bands(predictions, code, n_bands)):
            band_of[rows] = band
    # Model format 1 had fewer groups, of equal size.
    shares = np.diff(GROUP_EDGES) if n_means == len(GROUP_EDGES) - 1 else np.full(n_means, 1 / n_means)
    shares = np.tile(shares, len(predictions))
    parts = predictions.take(np.arange(len(predictions)).repeat(n_means))
    return replace(
        parts,
        weight=parts.weight * shares,
        merged=parts.n_merged * shares,
        group=parts.group if predictions.is_grouped else np.arange(len(parts)),
        costs={name: means[predictions.y, band_of].ravel().astype(float) for name, means in sketches.items()},
    )


def _bands(predictions: Predictions, code: int, n_bands: int) -> list[Array]:
    """A class's rows, in bands of rising risk. Model format 1 had fewer bands, of equal weight."""
    edges = np.array(RARE_EDGES if code == predictions.rare else OTHER_EDGES)
    if n_bands != len(edges) + 1:
        edges = np.arange(1, n_bands) / n_bands
    rows = np.flatnonzero(predictions.y == code)
    rows = rows[np.argsort(predictions.risk[rows], kind="stable")]
    weight = predictions.weight[rows]
    return np.split(rows, np.searchsorted(np.cumsum(weight) - weight / 2, weight.sum() * edges))
