"""Keep a big table's rare rows, and a weighted random sample of the rest."""

import numpy as np

from autoimb.utils.arrays import Array

#: Rows times columns to search on, and more for each second of budget. Tuned on the benchmark's tables.
#: A stored search resumes only on the same rows, so a change to these limits needs a migration.
CELLS, CELLS_PER_SECOND = 150_000, 400_000
#: A small table needs its rows more than it needs trials. So this many stay, if they come to no more than so
#: many cells for each second.
AMPLE_ROWS, MAX_CELLS_PER_SECOND = 6_000, 2_000_000
MIN_ROWS, MAX_ROWS = 1_000, 1_000_000
#: Each row costs about as much as this many columns, whatever its width, and so does each term of a text.
ROW_COST, TERM_COST = 12, 4
#: Of more columns than the first, each fold keeps the most relevant, and never fewer than the second.
MAX_SEARCHED_COLUMNS, MIN_SEARCHED_COLUMNS = 2_000, 200
#: Reading and screening a column costs this share of searching on it.
SCREENING_COST = 0.05
#: Beyond this many classes, a row's cost grows with them, as a model needs an output for each.
FEW_CLASSES = 3
#: Beyond this budget, more time goes as much to more trials as to more rows.
AMPLE_SECONDS = 5


def column_limit(n_columns: int) -> int:
    """How many columns a search should work on: fewer of a wider table, as more of its best are chance."""
    return int(min(n_columns, max(MIN_SEARCHED_COLUMNS, MAX_SEARCHED_COLUMNS**2 / max(n_columns, 1))))


def row_limit(seconds: float, n_columns: int, n_classes: int, other_cost: float = 0.0) -> int:
    """How many rows a search of this length should work on. `other_cost` is for a row's texts and history."""
    seconds = min(seconds, np.sqrt(seconds * AMPLE_SECONDS))
    n_searched = column_limit(n_columns)
    cost = n_searched + SCREENING_COST * (n_columns - n_searched) + other_cost + ROW_COST
    cost *= max(1, n_classes / FEW_CLASSES)
    least = np.clip(MAX_CELLS_PER_SECOND * seconds / cost, MIN_ROWS, AMPLE_ROWS)
    return int(np.clip((CELLS + CELLS_PER_SECOND * seconds) / cost, least, MAX_ROWS))


def class_cap(counts: Array, limit: int) -> float:
    """The most rows that each class may keep for all to come to `limit`: only the largest give any up."""
    if counts.sum() <= limit:
        return float(counts.max())
    ordered = np.sort(counts)
    # The cap if the classes before each position stay whole, and the others share what is left.
    caps = (limit - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return float(caps[np.argmax(caps < ordered)])


def keep_shares(counts: Array, limit: int) -> Array:
    """The share of each class that a search keeps."""
    return np.asarray(np.minimum(1, class_cap(counts, limit) / np.maximum(counts, 1)))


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
