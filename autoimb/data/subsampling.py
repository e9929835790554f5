"""Keep a big table's rare rows, and a weighted sample of the rest."""

import numpy as np

from autoimb.utils.arrays import Array

#: No table is thinned below this many rows, whatever the budget.
MIN_ROWS = 6_000
#: Rows times columns to search on, and more for each second of budget; from the benchmark's largest tables.
CELLS, CELLS_PER_SECOND = 400_000, 160_000
#: Each row costs about as much as this many columns, whatever its width.
ROW_COST = 12
MAX_ROWS = 1_000_000
#: Beyond this budget, more time goes as much to more trials as to more rows.
AMPLE_SECONDS = 30


def row_limit(seconds: float, n_columns: int) -> int:
    """How many rows a search of this length should work on."""
    seconds = min(seconds, np.sqrt(seconds * AMPLE_SECONDS))
    return int(np.clip((CELLS + CELLS_PER_SECOND * seconds) / (n_columns + ROW_COST), MIN_ROWS, MAX_ROWS))


def keep_shares(counts: Array, limit: int) -> Array:
    """The share of each class to keep. The largest classes give way first, and none below half the limit."""
    if counts.sum() <= limit:
        return np.ones(len(counts))
    ordered = np.sort(counts)
    caps = (limit - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    cap = caps[np.argmax(caps < ordered)]
    return np.asarray(np.minimum(1, max(cap, limit / 2) / np.maximum(counts, 1)))


def thin(y: Array, usable: Array, limit: int, seed: int) -> tuple[Array, Array]:
    """The positions of the rows to keep, and how many usable rows each stands for."""
    counts = np.bincount(y[usable])
    quotas = np.ceil(counts * keep_shares(counts, limit)).astype(int)
    rng = np.random.default_rng(seed)
    kept = [
        rng.choice(np.flatnonzero(usable & (y == code)), min(quota, count), replace=False)
        for code, (quota, count) in enumerate(zip(quotas, counts, strict=True))
    ]
    positions = np.sort(np.concatenate(kept))
    return positions, (counts / np.maximum(np.minimum(quotas, counts), 1))[y[positions]]
