"""Names for the arrays that travel between modules, and the arithmetic on probabilities that they share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
#: Encoded rows: float32, one row per table row, with no missing or infinite value.
type Matrix = NDArray[Any]
#: Probabilities of shape (classes, rows). NumPy reduces over a short first axis far faster than a short last.
type Proba = NDArray[Any]
#: The positions of a fold's training rows, and of its validation rows.
type Split = tuple[Array, Array]

#: The least probability, so that logarithms stay finite.
TINY = 1e-15


def log(proba: Array) -> Array:
    logs: Array = np.log(np.maximum(proba, TINY, dtype=np.float64))
    return logs


def softmax(logits: Array) -> Proba:
    """Probabilities from one row of logits per class, or from the second class's log-odds alone."""
    if len(logits) == 1:
        logits = np.concatenate([np.zeros_like(logits), logits])
    odds = np.exp(logits - logits.max(axis=0), dtype=np.float64)
    proba: Proba = odds / odds.sum(axis=0)
    return proba


def shift_prior(proba: Proba, factors: Array) -> Proba:
    """Bayes' rule for classes that have each become so many times as common (Saerens et al. 2002)."""
    odds = proba * factors[:, None]
    return np.asarray(odds / odds.sum(axis=0))


def one_hot(y: Array, n_classes: int) -> Proba:
    truth: Proba = y == np.arange(n_classes)[:, None]
    return truth


def is_minority(y: Array, weight: Array | None = None) -> Array:
    """Whether each row is outside the largest class."""
    return np.asarray(y != np.bincount(y, weight).argmax())


def divide(above: Any, below: Any) -> Array:
    """The ratio, or zero where the divisor is zero."""
    return np.asarray(above * (below != 0) / np.where(below != 0, below, 1))


def random_rows(n_rows: int, most: int) -> Array | slice:
    """All the rows, or a seeded random `most` of them in order. Every k-th row could fall in with a cycle."""
    if n_rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def draw_by_weight(weight: Array, seed: int) -> Array:
    """As many positions as weights, by systematic resampling, in which mild weights lose few rows."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weight))
    marks = (rng.random() + np.arange(len(weight))) * weight.mean()
    return np.asarray(order[np.searchsorted(np.cumsum(weight[order])[:-1], marks, side="right")])
