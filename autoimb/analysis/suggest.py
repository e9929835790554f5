"""Pick the unlabelled rows most worth labelling."""

import numpy as np
from sklearn.cluster import kmeans_plusplus

from autoimb.utils.arrays import Array, Matrix, Proba

#: The varied pick is made among this many times as many of the most doubtful rows.
SHORTLIST = 2
#: Beyond this many rows a pick is varied by its size alone.
MOST_VARIED = 2_000


def doubt(proba: Proba) -> Array:
    """The chance that two draws from a row's probabilities disagree."""
    return np.asarray(1 - (proba**2).sum(axis=0))


def shortlist(proba: Proba, n: int) -> Array:
    """The rows that the model is least sure of, the most doubtful first."""
    doubts, most = doubt(proba), 2 * SHORTLIST * n
    order = np.argsort(-doubts, kind="stable")
    # The first row of each score joins them, or many equal rows could fill the list.
    is_first = np.diff(doubts[order], prepend=np.inf) != 0
    return np.asarray(order[np.union1d(np.arange(len(order))[:most], np.flatnonzero(is_first)[:most])])


def pick_varied(X: Matrix, n: int) -> Array:
    """Positions of `n` shortlisted rows that lie far apart. Equal rows are taken last."""
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])[: SHORTLIST * n]
    if n < len(distinct) and n <= MOST_VARIED:
        distinct = np.unique(distinct[kmeans_plusplus(X[distinct], n, random_state=0)[1]])
    return np.append(distinct, np.setdiff1d(np.arange(len(X)), distinct))[:n]
