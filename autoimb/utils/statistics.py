"""Statistics that several packages need."""

from typing import Any

import numpy as np

from autoimb.utils.arrays import Array, divide

#: Standard errors on either side of a 95% interval.
Z_95 = 1.96


def design_effect(groups: Array, values: Array) -> float:
    """The variance of the groups' sums over that of independent rows (Kish 1965)."""
    centred = values - values.mean()
    return float(divide((np.bincount(groups, centred) ** 2).sum(), centred @ centred))


def wilson_interval(successes: Any, n: Any, z: float = Z_95) -> tuple[Array, Array]:
    """The score interval for a proportion (Wilson 1927). The counts need not be whole."""
    centre = successes + z**2 / 2
    reach = z * np.sqrt(divide(np.maximum(successes * (n - successes), 0), n) + z**2 / 4)
    return np.clip((centre - reach) / (n + z**2), 0, 1), np.clip((centre + reach) / (n + z**2), 0, 1)


def effective_size(weight: Array, n_merged: Array | float = 1.0) -> float:
    """The number of equally weighted rows that would tell as much: sum(w)² / sum(w²) (Kish 1965).

    Each weight may be the sum of `n_merged` equal ones.
    """
    return float(divide(weight.sum() ** 2, weight @ (weight / n_merged)))
