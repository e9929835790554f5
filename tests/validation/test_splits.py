import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from autoimb import InputError
from autoimb.validation.splits import from_splitter, inner_splits, make_splits

seeds = st.integers(0, 1000)
class_counts = st.lists(st.integers(2, 40), min_size=2, max_size=7)


def labels(counts, seed):
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))


def random_groups(n_rows, n_groups, seed):
    return pd.factorize(np.random.default_rng(seed + 1).integers(0, n_groups, n_rows))[0]


@given(class_counts, st.sampled_from([None, 2, 3, 5, 10]), seeds)
def test_each_row_is_validated_once_by_a_fold_that_has_learnt_every_class(counts, n_folds, seed):
    y = labels(counts, seed)
    splits = make_splits(y, n_folds, seed)
    assert sorted(np.concatenate([valid for _, valid in splits])) == list(range(len(y)))
    for train, valid in splits:
        assert sorted([*train, *valid]) == list(range(len(y)))
        assert set(y[train]) == set(y)
    per_fold = [np.bincount(y[valid], minlength=len(counts)) for _, valid in splits]
    assert np.ptp(per_fold, axis=0).max() <= 1


def test_several_classes_of_two_rows_are_each_split():
    y = labels([2, 2, 2, 2, 2, 50], seed=0)
    assert all(set(y[train]) == set(y) for train, _ in make_splits(y, None, 0))


@pytest.mark.parametrize(("n_rare", "n_folds"), [(2, 2), (3, 3), (4, 4), (60, 5)])
def test_folds_adapt_to_few_rare_rows(n_rare, n_folds):
    y = labels([300, n_rare], seed=0)
    splits = make_splits(y, None, 0)
    assert len(splits) == n_folds
    assert all(y[valid].any() for _, valid in splits)


@given(st.integers(2, 12), st.integers(12, 40), seeds)
def test_groups_stay_whole_and_folds_adapt_to_few_rare_groups(n_rare_groups, n_groups, seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), rng.integers(2, 15, n_groups))
    y = ((groups < n_rare_groups) & (rng.random(len(groups)) < 0.5)).astype(int)
    y[np.searchsorted(groups, np.arange(n_rare_groups))] = 1
    y = np.append(y, np.zeros(y.sum(), dtype=int))
    groups = np.append(groups, np.full(len(y) - len(groups), n_groups - 1))
    splits = make_splits(y, None, seed, groups)
    assert len(splits) >= 2
    for train, valid in splits:
        assert not set(groups[train]) & set(groups[valid])
        assert y[train].any()
        assert y[valid].any()


def test_a_class_in_one_group_is_refused():
    with pytest.raises(InputError, match="same group"):
        make_splits(np.array([1, 1, 0, 0, 0, 0]), None, 0, np.array([0, 0, 1, 1, 2, 2]))


@settings(max_examples=300)
@given(class_counts, st.integers(3, 60), st.sampled_from([0, 1, 5]), st.booleans(), seeds)
def test_folds_train_on_the_past_and_keep_equal_times_together(counts, n_times, gap, is_grouped, seed):
    y = labels([counts[0] * 5, *counts[1:]], seed)
    times = np.random.default_rng(seed + 2).integers(0, n_times, len(y)).astype(float)
    groups = random_groups(len(y), 30, seed) if is_grouped else None
    try:
        splits = make_splits(y, None, seed, groups, times, gap)
    except InputError:
        splits = []
    cuts = [(y[times < cut - gap], y[times >= cut]) for cut in np.unique(times)]
    is_possible = any(len(set(past)) > 1 and len(set(future)) > 1 for past, future in cuts)
    if len(counts) == 2 and not is_grouped:
        assert bool(splits) == is_possible
    validated = [row for _, valid in splits for row in valid]
    assert len(validated) == len(set(validated))
    for train, valid in splits:
        assert times[train].max() + gap < times[valid].min()
        if is_grouped:
            assert not set(groups[train]) & set(groups[valid])
        else:
            assert set(np.flatnonzero(np.isin(times, times[valid]) & np.isin(y, y[train]))) == set(valid)


def test_a_long_gap_moves_the_first_period_and_does_not_fail():
    times = np.arange(120.0)
    y = ((times < 20) & (times % 2 == 1) | (times == 100)).astype(int)
    ((train, valid),) = make_splits(y, None, 0, times=times, gap=50)
    assert (train.max(), valid.min()) == (49, 100)


@given(seeds)
def test_an_inner_split_obeys_the_outer_rules(seed):
    y, groups = labels([200, 40], seed), random_groups(240, 40, seed)
    inner = inner_splits(y, groups, None, 0)
    assert sorted(np.concatenate([valid for _, valid in inner])) == list(range(240))
    for train, valid in inner:
        assert not set(groups[train]) & set(groups[valid])


def test_a_fold_that_the_gap_starves_is_not_used():
    y, days = np.arange(4000) % 20 == 0, np.linspace(0, 20, 4000)
    trained_days = [days[train].max() for train, _ in make_splits(y.astype(int), None, 0, times=days, gap=7)]
    assert trained_days == pytest.approx([7, 10], abs=0.2)


def test_a_splitter_that_parts_a_group_is_refused():
    y, groups = labels([150, 50], 0), random_groups(200, 20, 0)
    with pytest.raises(InputError, match="puts a group on both sides"):
        from_splitter([(np.arange(100), np.arange(100, 200))], y[:, None], y, groups, np.arange(200))


@pytest.mark.parametrize("splitter", [GroupKFold(3), TimeSeriesSplit(3)], ids=type)
def test_a_splitters_folds_follow_the_rows_that_are_kept(splitter):
    y, groups, kept = labels([150, 50], 0), random_groups(200, 20, 0), np.arange(0, 200, 2)
    groups = groups if isinstance(splitter, GroupKFold) else None
    found = from_splitter(splitter, y[:, None], y, groups, kept)
    for ours, theirs in zip(found, splitter.split(y, y, groups), strict=True):
        for side, expected in zip(ours, theirs, strict=True):
            assert kept[side].tolist() == [row for row in expected if row % 2 == 0]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([(np.arange(30), np.arange(20, 40))], "both sides"),
        ([(np.arange(30), np.arange(30, 99))], "could not split"),
        ([1, 2], "could not split"),
        (GroupKFold(3), "could not split.*groups"),
        ([], "No fold"),
    ],
)
def test_a_splitter_that_leaks_or_fails_is_refused(cv, message):
    y = np.arange(40) % 2
    with pytest.raises(InputError, match=message):
        from_splitter(cv, y[:, None], y, None, np.arange(40))
