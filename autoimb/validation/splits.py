"""Split a table into folds, once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoimb.errors import InputError
from autoimb.utils.arrays import Array, Split, is_minority

FOLDS = 5
#: With this many rare rows, three folds judge as well as five on the benchmark's tables, in half the time.
PLENTY_OF_RARE_ROWS = 700
#: With timestamps, this earliest share of the rare rows is only ever trained on.
FIRST_SHARE = 0.4
#: With timestamps and groups, each period is validated for this many sets of groups in turn.
GROUP_SETS = 3
#: After a gap, a fold must train on this share of the rare rows, or on this many. With fewer it says little
#: about the final model. Tuned on `benchmarks/grid.py`.
MIN_TRAINING_SHARE, ENOUGH_RARE_ROWS = 0.25, 300
#: Cross-fitting under time encodes the rows from each of these quantiles on by the rows before it.
WINDOW_QUANTILES = np.array([0.04, 0.1, 0.18, 0.28, 0.4, 0.55, 0.7, 0.85])


def make_splits(
    y: Array,
    n_folds: int | None,
    seed: int,
    groups: Array | None = None,
    times: Array | None = None,
    gap: float = 0,
    is_warm: Array | bool = True,
) -> list[Split]:
    """Training and validation positions for each fold.

    With times, a fold trains on rows earlier than its own by more than `gap`. A group is never on both sides.
    Only rows that are warm count towards what a fold must have to learn from.
    """
    counts = np.bincount(y)
    # Classes of one row cannot be validated at all, so they have no say.
    scarcest = int(np.argmin(np.where(counts > 1, counts, np.inf)))
    group_of = np.arange(len(y)) if groups is None else groups
    if times is not None:
        times = times.astype(float)
        starts = _period_starts(y, scarcest, n_folds or (FOLDS - 1 if groups is None else 2), times, gap)
        splits = _expanding_window(starts, y, seed, groups, times, gap)
        if gap:
            n_sets = 1 if groups is None else GROUP_SETS
            splits = _with_enough_to_learn(usable(splits, y), is_minority(y) & is_warm, n_sets)
    else:
        n_rare = len(np.unique(group_of[y == scarcest]))
        if n_rare < 2 and len(counts) == 2:
            raise InputError(
                "All the rows of one class are in the same group, so no fold can both learn and validate it. "
                "Collect that class from more groups, or pass finer groups."
            )
        if n_folds is None:
            n_folds = 3 if n_rare >= PLENTY_OF_RARE_ROWS else FOLDS
            n_folds = min(n_folds, n_rare) if len(counts) == 2 else n_folds
        splits = stratified_splits(y, group_of, n_folds, seed)
    return usable(splits, y)


def stratified_splits(y: Array, group_of: Array, n_folds: int, seed: int) -> list[Split]:
    fold_of = assign_folds(y, group_of, n_folds, seed)
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in np.unique(fold_of)]


def assign_folds(y: Array, group_of: Array, n_folds: int, seed: int) -> Array:
    """A fold for each row, stratified by class with groups kept whole.

    Groups are ordered by their rarest class, then by their rows of it, and handed to the folds in turn.
    scikit-learn's `StratifiedGroupKFold` can leave a fold with no rare row.
    """
    rng = np.random.default_rng(seed)
    n_groups = group_of.max() + 1
    rank_of_class = np.argsort(np.argsort(np.bincount(y), kind="stable"))
    rarest = np.full(n_groups, len(rank_of_class))
    np.minimum.at(rarest, group_of, rank_of_class[y])
    size = np.bincount(group_of, rank_of_class[y] == rarest[group_of], n_groups)
    order = np.lexsort((rng.random(n_groups), -size, rarest))
    # The order snakes (0, 1, 2, 2, 1, 0), so that no fold gets the larger group of every round. Each class
    # starts the pattern anew, or a small one could meet the turn and have all its rows in one fold.
    turns = np.append(np.arange(n_folds), np.arange(n_folds)[::-1])
    first = np.searchsorted(rarest[order], rarest[order])
    fold_of_group = np.empty(n_groups, dtype=int)
    fold_of_group[order] = (first + turns[(np.arange(n_groups) - first) % len(turns)]) % n_folds
    return np.asarray(fold_of_group[group_of])


def inner_splits(y: Array, groups: Array | None, times: Array | None, gap: float) -> list[Split]:
    """Splits of some training rows for cross-fitting, under the same rules as the folds."""
    if times is None:
        splits = stratified_splits(y, np.arange(len(y)) if groups is None else groups, FOLDS, seed=0)
    else:
        starts = np.unique(np.quantile(times, WINDOW_QUANTILES, method="higher"))
        splits = _expanding_window(starts, y, 0, groups, times, gap)
    return [(train, valid) for train, valid in splits if len(train) and len(valid)]


def _expanding_window(
    starts: Array, y: Array, seed: int, groups: Array | None, times: Array, gap: float
) -> list[Split]:
    """The period from each start to the next, trained on what came before it."""
    set_of = np.zeros(len(y)) if groups is None else assign_folds(y, groups, GROUP_SETS, seed)
    splits = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=False):
        for chosen in np.unique(set_of):
            valid = (times >= start) & (times < end) & (set_of == chosen)
            train = times < start - gap
            if groups is not None:
                train &= ~np.isin(groups, groups[valid])
            splits.append((np.flatnonzero(train), np.flatnonzero(valid)))
    return splits


def _with_enough_to_learn(splits: Sequence[Split], is_rare: Array, n_sets: int) -> list[Split]:
    """Leave out the folds that the gap starves. The last period's folds always stay."""
    enough = min(MIN_TRAINING_SHARE * is_rare.sum(), ENOUGH_RARE_ROWS)
    kept = [(train, valid) for train, valid in splits[:-n_sets] if is_rare[train].sum() >= enough]
    return [*kept, *splits[-n_sets:]]


def _period_starts(y: Array, rare: int, n_periods: int, times: Array, gap: float) -> Array:
    """Periods hold like numbers of rare rows. None starts before there are two classes to train on."""
    anchors = np.sort(times[y == rare] if y.max() == 1 else times)
    second_class_seen = times[y != y[times.argmin()]].min(initial=np.inf)
    earliest = np.searchsorted(anchors - gap, second_class_seen, side="right")
    if earliest == len(anchors):
        return np.empty(0)
    shares = FIRST_SHARE + (1 - FIRST_SHARE) * np.arange(n_periods) / n_periods
    ranks = np.ceil(shares * len(anchors)).astype(int)
    starts = np.unique(anchors[np.clip(ranks, earliest, len(anchors) - 1)])
    # Classes that begin after the last start get one more period, from halfway through their rows.
    late_times = times[~np.isin(y, y[times < starts[-1] - gap])]
    if len(late_times) and (halfway := np.median(late_times)) > max(starts[-1], late_times.min() + gap):
        return np.append(starts, halfway)
    return starts


def from_splitter(splitter: Any, X: Any, y: Array, groups: Array | None, kept: Array) -> list[Split]:
    """A user's splits of the whole table, as positions among the rows kept."""
    try:
        pairs = list(splitter.split(X, y, groups) if hasattr(splitter, "split") else splitter)
        everything = np.arange(len(y))
        splits = [(everything[np.asarray(train)], everything[np.asarray(valid)]) for train, valid in pairs]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"The splitter in cv could not split this table: {error}") from error
    if any(np.isin(valid, train).any() for train, valid in splits):
        raise InputError(
            "The splitter in cv puts a row on both sides of a fold. Use one that keeps them apart."
        )
    if groups is not None:
        codes = pd.factorize(groups)[0]
        if any(np.isin(codes[valid], codes[train]).any() for train, valid in splits):
            raise InputError(
                "The splitter in cv puts a group on both sides of a fold, though groups were passed. Use "
                "one that keeps groups whole, such as StratifiedGroupKFold, or leave out cv or groups."
            )
    among_kept = [
        (np.flatnonzero(np.isin(kept, train)), np.flatnonzero(np.isin(kept, valid)))
        for train, valid in splits
    ]
    return usable(among_kept, y[kept])


def usable(splits: Sequence[Split], y: Array) -> list[Split]:
    """The folds that have something to learn and to validate. Each validates only classes that it learnt."""
    splits = [(train, valid[np.isin(y[valid], y[train])]) for train, valid in splits]
    splits = [(train, valid) for train, valid in splits if len(valid) and len(np.unique(y[train])) > 1]
    if not splits or len(np.unique(y[np.concatenate([valid for _, valid in splits])])) < 2:
        raise InputError(
            "No fold has two classes to train on and two to validate. With timestamps, the rare class must "
            "occur at two times further apart than the gap; with groups, in two groups. Collect more of it, "
            "shorten the gap, or pass another cv."
        )
    return splits
