"""Choose the rows that the search works on, and what each of them stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.arguments import FitArguments
from autoimb.data.duplicates import find_duplicates
from autoimb.data.subsampling import keep_shares, subsample
from autoimb.errors import InputError, listing
from autoimb.utils.arrays import Array, is_minority
from autoimb.utils.statistics import effective_size

#: The last gap lacks its labels if its odds of a rare row are under this much of those before it, with a
#: p-value under the second. Labels that arrive evenly over the gap give one half.
PENDING_ODDS_RATIO, PENDING_P_VALUE = 0.75, 0.001
#: In a table of counts, at least this share of the rare rows have the columns of a row of another class.
MIN_SHARED = 0.1


@dataclass(frozen=True)
class KeptRows:
    #: Positions among the user's rows. A table of counts has each as often as it counts.
    positions: Array
    weight: Array
    stands_for: Array
    notes: Sequence[str]


def select_rows(arguments: FitArguments, hashes: Array, gap: float, limit: int, seed: int) -> KeptRows:
    """Leave out duplicates and rows whose labels are pending, and then subsample to about `limit` rows."""
    y, ones = arguments.y, np.ones(len(arguments.y))
    weight = ones if arguments.weight is None else arguments.weight
    stands_for = ones if arguments.stands_for is None else arguments.stands_for
    _check_weighted_classes(arguments, weight)
    is_duplicate = find_duplicates(hashes, y, has_groups=arguments.groups is not None)
    is_pending = _lacks_labels(arguments.times, gap, y, weight * stands_for)
    notes = _notes(arguments, is_duplicate, is_pending)

    usable = np.flatnonzero(~is_duplicate & ~is_pending & (weight > 0))
    y, weight, stands_for = y[usable], weight[usable], stands_for[usable]
    if _is_table_of_counts(hashes[usable], y, weight):
        chosen, factors = _expand(y, weight * stands_for, limit, seed)
        return KeptRows(usable[chosen], np.ones(len(chosen)), factors, notes)
    counts = np.bincount(y)
    chosen, factors = subsample(y, np.ceil(counts * keep_shares(counts, limit)), seed, weight)
    return KeptRows(usable[chosen], weight[chosen], stands_for[chosen] * factors, notes)


def _check_weighted_classes(arguments: FitArguments, weight: Array) -> None:
    has_weight = np.bincount(arguments.y, weight) > 0
    if has_weight.sum() < 2 <= len(has_weight):
        raise InputError(
            f"Every row of class {listing(arguments.classes[~has_weight])} has a sample weight of zero, "
            "which leaves one class. Give those rows a weight above zero."
        )


def _lacks_labels(times: Array | None, gap: float, y: Array, weight: Array) -> Array:
    """Mark the last `gap` of rows, if they have plainly fewer rare labels than the rows before them."""
    from scipy.special import betainc  # Slow to import, and a loaded model imports this module.

    none = np.zeros(len(y), dtype=bool)
    if times is None or not gap:
        return none
    age = times.max() - times
    is_rare = is_minority(y, weight)
    periods = age < gap, (age >= gap) & (age < 2 * gap), age >= gap
    last, previous, earlier = (np.bincount(is_rare[rows], weight[rows], 2) for rows in periods)
    if not earlier.all():
        return none
    # Each period's totals are (others, rare). The previous one guards against a slow fall in the rate.
    is_lower = all(
        last[1] * before[0] <= PENDING_ODDS_RATIO * before[1] * last[0] for before in (previous, earlier)
    )
    # A binomial test of the last gap's share of the rare rows, against its share of the others.
    n_rare = effective_size(weight[is_rare])
    n_last = n_rare * last[1] / (last[1] + earlier[1])
    p_value = betainc(n_rare - n_last, n_last + 1, earlier[0] / (last[0] + earlier[0]))
    return np.asarray(periods[0]) if is_lower and p_value < PENDING_P_VALUE else none


def _is_table_of_counts(hashes: Array, y: Array, weight: Array) -> bool:
    """Whether there is one row for each pattern and label, with a whole number as its weight.

    A fold that validated such a row would train on the same pattern with only its other labels.
    """
    if weight.max() <= 1 or (weight != np.round(weight)).any():
        return False
    rows = pd.DataFrame({"pattern": hashes, "label": y})
    is_shared = rows["pattern"].duplicated(keep=False).to_numpy()
    is_rare = is_minority(y, weight)
    return (
        not rows.duplicated().any() and weight[is_rare & is_shared].sum() > MIN_SHARED * weight[is_rare].sum()
    )


def _expand(y: Array, counts: Array, limit: int, seed: int) -> tuple[Array, Array]:
    """Each row as often as it counts, or a random sample of those rows; and what each stands for."""
    totals = np.bincount(y, counts)
    quotas = np.minimum(np.ceil(totals * keep_shares(totals, limit)), np.ceil(totals))
    repeats, rng = np.round(counts).astype(np.int64), np.random.default_rng(seed)
    for code in np.flatnonzero(quotas < totals):
        repeats[y == code] = rng.multinomial(int(quotas[code]), counts[y == code] / totals[code])
    positions = np.repeat(np.arange(len(y)), repeats)
    return positions, (totals / np.maximum(np.bincount(y, repeats), 1))[y[positions]]


def _notes(arguments: FitArguments, is_duplicate: Array, is_pending: Array) -> list[str]:
    notes = []
    if is_duplicate.any():
        duplicated = arguments.classes[np.unique(arguments.y[is_duplicate])]
        notes.append(
            f"{is_duplicate.sum():,} rows of class {listing(duplicated)} are copies, as after oversampling "
            "or appending a table twice. They are left out, so probabilities and the estimate stay true."
        )
    if is_pending.any():
        notes.append(
            f"The {is_pending.sum():,} rows in the last gap have far fewer rare labels than earlier rows, "
            "as if those had not arrived yet. They are left out, so probabilities stay true."
        )
    return notes
