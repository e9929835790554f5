"""Families: numbers that rise and fall together, such as nearby sensors or an amount in several months.

What tells may be how far they disagree, or the worst of them, which a tree would have to learn for each in
turn. So a family's aggregates are features. They are taken over its encoded numbers, which share a scale and
have no missing value.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from autoimb.features.derived import Family
from autoimb.utils.arrays import Array, Matrix

#: Clusters are cut at each of these mean correlations, so that tight families lie inside loose ones.
CORRELATIONS = (0.3, 0.6, 0.85)
#: Two numbers are a pair, and no family.
MIN_MEMBERS, MAX_FAMILIES = 3, 8
CORRELATION_ROWS = 3_000
#: Aggregates slow every trial. Families times rows may come to this many for each of a screen's seconds.
FAMILY_ROWS_PER_SECOND = 500_000


def family_limit(n_rows: int, seconds: float) -> int:
    """How many families a search on so many rows can afford, by the seconds of one screen."""
    return min(MAX_FAMILIES, int(FAMILY_ROWS_PER_SECOND * seconds / n_rows))


def find_families(matrix: Matrix, numbers: Array, limit: int) -> list[Family]:
    """The largest clusters of some of the matrix's columns, by average linkage on its first rows."""
    if len(numbers) < MIN_MEMBERS or not limit:
        return []
    correlation = np.nan_to_num(np.corrcoef(matrix[:CORRELATION_ROWS, numbers].T))
    tree = linkage(squareform(1 - correlation, checks=False), "average")
    cuts = [fcluster(tree, 1 - least, "distance") for least in CORRELATIONS]
    clusters = dict.fromkeys(tuple(numbers[cut == each].tolist()) for cut in cuts for each in np.unique(cut))
    families: list[Family] = [cluster for cluster in clusters if len(cluster) >= MIN_MEMBERS]
    return sorted(families, key=len, reverse=True)[:limit]
