"""Active learning: pick the unlabelled rows most worth labelling."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus

from autoimb.errors import InputError
from autoimb.model.model import Model
from autoimb.utils.arrays import Array, Matrix, Proba

#: The varied pick is made among this many times as many of the most uncertain rows.
SHORTLIST = 2
#: Beyond this many rows a pick is varied by its size alone.
MAX_VARIED = 2_000


def suggest_labels(model: Model, X: Any, n: int) -> Array:
    """Uncertainty sampling, then k-means++ seeding for variety."""
    if not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be a whole number of rows, 1 or more, not {n!r}.")
    values = model.read_some(X)
    rows = _most_uncertain(model.proba(values), 2 * SHORTLIST * n)
    return np.asarray(rows[_pick_varied(model.encoder.transform(values.take(rows)), n)])


def _most_uncertain(proba: Proba, n: int) -> Array:
    """Rows by falling Gini impurity: the first `n`, and one for each of the first `n` distinct scores.

    Without the second part, many equal rows could fill the list.
    """
    impurity = 1 - (proba**2).sum(axis=0)
    order = np.argsort(-impurity, kind="stable")
    is_new_score = np.diff(impurity[order], prepend=np.inf) != 0
    return np.asarray(order[np.union1d(np.arange(len(order))[:n], np.flatnonzero(is_new_score)[:n])])


def _pick_varied(X: Matrix, n: int) -> Array:
    """Positions of `n` shortlisted rows that lie far apart. Equal rows are taken last."""
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])[: SHORTLIST * n]
    if n < len(distinct) and n <= MAX_VARIED:
        distinct = np.unique(distinct[kmeans_plusplus(X[distinct], n, random_state=0)[1]])
    return np.append(distinct, np.setdiff1d(np.arange(len(X)), distinct))[:n]
