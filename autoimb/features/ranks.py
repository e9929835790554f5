"""Rank encoding, for a column whose sentinels or scale would leave no room between its ordinary values."""

import numpy as np

from autoimb.utils.arrays import Array

#: Knots lie at this many quantiles of all rows and of the smaller classes, and round this many widest gaps.
N_QUANTILES, N_GAPS = 48, 8
#: The share of the scale that is spread evenly over the knots, which keeps any two of them apart.
EVEN_SHARE = 0.05
#: Nearer values are equal but for rounding: relative to their size, and absolutely.
ROUNDING, NARROWEST = 1e-14, 1e-300
#: Magnitudes will do if they keep neighbouring quantiles this far apart, which float32 resolves a hundred
#: times over, and give the middle 80% of the distinct values this much room. A normal column has 1.3.
MIN_STEP, MIN_ROOM = 1e-5, 0.25


def are_apart(ordered: Array) -> Array:
    """Whether each value differs from the next along the last axis."""
    return np.asarray(np.diff(ordered) > ROUNDING * np.abs(ordered[..., 1:]) + NARROWEST)


def keeps_quantiles_apart(ordered: Array, encoded: Array) -> Array:
    """For each sorted row of values and its encoding."""
    at = np.unique(np.linspace(0, ordered.shape[1] - 1, N_QUANTILES).astype(int))
    return np.asarray((~are_apart(ordered[:, at]) | (np.diff(encoded[:, at]) > MIN_STEP)).all(axis=1))


def has_room(ordered: Array, encoded: Array) -> Array:
    """For each sorted row of values and its encoding. A sentinel is one value, however many rows have it."""
    n_below = np.cumsum(are_apart(ordered), axis=1)
    n_gaps = n_below[:, -1:]
    is_middle = (n_below > n_gaps // 10) & (n_below <= n_gaps - n_gaps // 10)
    return np.asarray(((np.diff(encoded) * is_middle).sum(axis=1) > MIN_ROOM) | (n_gaps[:, 0] == 0))


def fit_ranks(column: Array, weight: Array, is_minority: Array) -> tuple[Array, Array]:
    """The knots (x, y) of a rising line from a value to half its normal score (van der Waerden 1952)."""
    from scipy.special import ndtri  # Slow to import, and a loaded model imports this module.

    is_known = ~np.isnan(column)
    values, positions = np.unique(column[is_known], return_inverse=True)
    mass = np.bincount(positions, weight[is_known])
    midranks = (np.cumsum(mass) - mass / 2) / mass.sum()

    widest = np.argsort(np.diff(values))[-N_GAPS:]
    chosen = [np.array([0, len(values) - 1]), widest, widest + 1]
    for rows in (positions, positions[is_minority[is_known]]):
        if len(rows):
            chosen.append(np.quantile(rows, np.linspace(0, 1, N_QUANTILES), method="nearest"))
    knots = np.unique(np.concatenate(chosen))
    knots = knots[np.append(True, are_apart(values[knots]))]
    even = (np.arange(len(knots)) + 0.5) / len(knots)
    return values[knots], ndtri((1 - EVEN_SHARE) * midranks[knots] + EVEN_SHARE * even) / 2
