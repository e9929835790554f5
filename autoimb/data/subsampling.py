"""Keep a big table's rare rows, and a weighted random sample of the rest."""

import numpy as np

from autoimb.utils.arrays import Array

#: No table is subsampled below this many rows, whatever the budget, and none keeps more than the second.
MIN_ROWS, MAX_ROWS = 6_000, 1_000_000
#: Rows times columns to search on, and more for each second of budget. Tuned on the benchmark's tables.
CELLS, CELLS_PER_SECOND = 400_000, 160_000
#: Each row costs about as much as this many columns, whatever its width.
ROW_COST = 12
#: Beyond this budget, more time goes as much to more trials as to more rows.
AMPLE_SECONDS = 30


def row_limit(seconds: float, n_columns: int) -> int:
    """How many rows a search of this length should work on."""
    seconds = min(seconds, np.sqrt(seconds * AMPLE_SECONDS))
    return int(np.clip((CELLS + CELLS_PER_SECOND * seconds) / (n_columns + ROW_COST), MIN_ROWS, MAX_ROWS))


def class_cap(counts: Array, limit: int) -> float:
    """The most rows that each class may keep for all to come to `limit`: only the largest give any up."""
    if counts.sum() <= limit:
        return float(counts.max())
    ordered = np.sort(counts)
    # The cap if the classes before each position stay whole, and the others share what is left.
    caps = (limit - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return float(caps[np.argmax(caps < ordered)])


def keep_shares(counts: Array, limit: int) -> Array:
    """The share of each class that a search keeps. No class is cut below half the limit."""
    cap = max(class_cap(counts, limit), limit / 2)
    return np.asarray(np.minimum(1, cap / np.maximum(counts, 1)))


def subsample(y: Array, quotas: Array, seed: int, weight: Array | None = None) -> tuple[Array, Array]:
    """At most its quota of random rows from each class: their positions, and what each stands for."""
    counts = np.bincount(y, minlength=len(quotas))
    rng = np.random.default_rng(seed)
    stands_for = np.zeros(len(y))
    for code, size in enumerate(np.minimum(quotas, counts).astype(int)):
        rows = np.flatnonzero(y == code)
        if weight is not None and size < len(rows) and np.ptp(weight[rows]):
            chosen, factors = _priority_sample(weight[rows], size, rng)
            stands_for[rows[chosen]] = factors
        else:
            stands_for[rng.choice(rows, size, replace=False)] = len(rows) / max(size, 1)
    positions = np.flatnonzero(stands_for)
    return positions, stands_for[positions]


def _priority_sample(weight: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Heavy rows are all kept, and light ones by their weight (Duffield, Lund and Thorup 2007)."""
    priority = weight / (1 - rng.random(len(weight)))
    order = np.argpartition(-priority, size)
    chosen, cut = order[:size], priority[order[size]]
    factors = np.maximum(1, cut / weight[chosen])
    return chosen, factors * weight.sum() / (factors @ weight[chosen])
