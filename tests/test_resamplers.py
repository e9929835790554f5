"""One contract for every registered resampler, and for a user's own."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn import FunctionSampler
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import OneSidedSelection, RandomUnderSampler

from autoimb import Resampler, SearchError, resamplers
from autoimb.features.training_set import TrainingSet
from autoimb.resamplers import RESAMPLERS, resample
from tests.conftest import fit_quietly, mixed_table, quick

CATEGORY, FLAG = slice(2, 5), slice(5, 6)
#: These make rows at the border between classes only, and may find none.
CHOOSY = ("borderline_smote", "adasyn")
OWN = [
    Resampler("instance", SMOTE(), {"k_neighbors": (2, 4)}),
    Resampler("class", RandomUnderSampler),
    Resampler("function", lambda: SMOTE(k_neighbors=2)),
    Resampler("smoothed", RandomOverSampler(shrinkage=0.5)),
    Resampler("combined", SMOTETomek()),
    Resampler("nested", SMOTEENN(smote=SMOTE(k_neighbors=2))),
    Resampler("cleaning", OneSidedSelection()),
]
every = pytest.mark.parametrize("resampler", [*RESAMPLERS.values(), *OWN], ids=lambda part: part.name)
built_in = pytest.mark.parametrize("name", RESAMPLERS)


def encoded(counts, apart=1.0):
    """Two numbers, a category of three levels and a flag. Each class has weights of its own."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    numbers = rng.normal(size=(len(y), 2)) + apart * y[:, None]
    X = np.column_stack([numbers, np.eye(3)[rng.integers(0, 3, len(y))], rng.random(len(y)) < 0.3])
    return TrainingSet(X.astype(np.float32), y, 1 + y + rng.random(len(y)), len(counts))


def balance(y):
    return np.bincount(y).min() / np.bincount(y).max()


@every
@pytest.mark.parametrize("counts", [(300, 30), (30, 300, 60)], ids=["binary", "multiclass"])
def test_rows_keep_whole_categories_and_their_own_weights(resampler, counts):
    data = encoded(counts)
    before = data.X.copy()
    after = resample(resampler, 0.5, {}, replace(data, discrete_spans=[CATEGORY, FLAG]))

    np.testing.assert_array_equal(data.X, before)
    assert set(np.unique(after.X[:, 2:])) == {0, 1}
    assert (after.X[:, CATEGORY].sum(axis=1) == 1).all()
    assert (np.floor(after.weight) == 1 + after.y).all()
    real = {tuple(row[:2]): (*row, weight) for row, weight in zip(data.X, data.weight, strict=True)}
    for row, weight in zip(after.X, after.weight, strict=True):
        assert real.get(tuple(row[:2])) in (None, (*row, weight))


@every
@pytest.mark.parametrize("counts", [(300, 30), (30, 300, 60)], ids=["binary", "multiclass"])
def test_the_ratio_is_reached_the_same_way_each_time(resampler, counts):
    data, state = encoded(counts), pickle.dumps(np.random.get_state())
    after, again = (resample(resampler, 0.5, {}, data) for _ in range(2))
    np.testing.assert_array_equal(after.X, again.X)
    assert pickle.dumps(np.random.get_state()) == state
    if resampler.name.endswith(("_enn", "_tomek", "combined", "nested", "adasyn")):
        assert 0.2 < balance(after.y) < 0.9
    elif resampler.uses_ratio:
        assert balance(after.y) == pytest.approx(0.5, abs=0.01)


@built_in
@pytest.mark.parametrize(("counts", "ratio"), [((110, 100), 1.0), ((300, 150), 0.1), ((200, 180, 20), 0.5)])
def test_no_class_is_pushed_further_from_balance(name, counts, ratio):
    data = encoded(counts, apart=0.3)
    try:
        after = resample(RESAMPLERS[name], ratio, {}, data)
    except ValueError:
        assert name in CHOOSY
        return
    assert balance(after.y) >= balance(data.y)
    assert np.bincount(after.y)[np.argmin(counts)] >= min(counts)
    assert np.bincount(after.y)[np.argmax(counts)] <= max(counts)


@pytest.mark.parametrize("name", [name for name in RESAMPLERS if name not in CHOOSY])
@pytest.mark.parametrize("counts", [(40, 1), (40, 2), (40, 3), (5, 2), (40, 1, 3)])
def test_neighbours_adapt_to_few_rare_rows(name, counts):
    after = resample(
        RESAMPLERS[name], 1.0, {"neighbours": 10}, replace(encoded(counts), discrete_spans=[CATEGORY, FLAG])
    )
    assert np.isfinite(after.X).all()
    assert np.bincount(after.y)[1] >= counts[1]


def test_a_row_made_between_two_parents_takes_the_nearer_ones_category():
    X = np.array([[0, 1, 0], [10, 0, 1], *[[50, 1, 0]] * 40], dtype=np.float32)
    data = TrainingSet(X, np.array([1, 1] + [0] * 40), np.ones(42), 2, [slice(1, 3)])
    made = resample(RESAMPLERS["smote"], 1.0, {}, data).X[42:]
    np.testing.assert_array_equal(made[:, 2], made[:, 0] > 5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_all_work_in_one_search_and_record_their_rows(n_classes):
    X, y = mixed_table(500, n_classes=n_classes)
    parts, weight = [*RESAMPLERS.values(), *OWN], np.linspace(1, 2, len(y))
    model = quick(n_trials=len(parts), learners=["tree"], resamplers=parts, ratio=0.6, cv=2)
    board = fit_quietly(model, X, y, sample_weight=weight).leaderboard_.set_index("resampler")
    assert sorted(board.index) == sorted(part.name for part in parts)
    assert (board["state"] == "complete").all(), board["reason"]

    codes = np.unique(y, return_inverse=True)[1]
    before = [np.bincount(codes[train]).tolist() for train, _ in model.record_.splits]
    assert all(rows == before for rows in board["rows_before"])
    assert board["rows_after"]["none"] == before
    assert [min(rows) for rows in board["rows_after"]["smote"]] == [round(0.6 * max(b)) for b in before]
    assert (board["ratio"][["smote", "combined", "class"]] == 0.6).all()
    assert (board["ratio"][["none", "tomek", "cleaning"]] < 0.2).all()


@built_in
def test_each_ships_alone_without_its_sampler(name):
    X, y = mixed_table(400, share=0.12)
    model = fit_quietly(quick(n_trials=1, learners=["linear"], resamplers=[name], cv=2), X, y)
    assert model.members_[0].params["resampler"] == name
    assert model.predict_risk(X).mean() == pytest.approx(0.12, abs=0.05)
    assert b"imblearn" not in pickle.dumps(model.pipeline_)
    assert b"resamplers" not in pickle.dumps(model.pipeline_)


@pytest.mark.parametrize("name", CHOOSY)
def test_a_sampler_that_finds_nothing_to_make_fails_its_trial_only(name):
    data = encoded((200, 30), apart=50)
    model = fit_quietly(quick(learners=["linear"], resamplers=[name, "none"]), data.X, data.y)
    board = model.leaderboard_.set_index("resampler")
    assert board["state"].to_dict() == {"none": "complete", name: "failed"}
    assert "Error: " in board["reason"][name]


def test_a_missing_value_stays_a_signal_through_smote():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.1
    X = rng.normal(size=(600, 3))
    X[rng.random(600) < np.where(y, 0.9, 0.05), 0] = np.nan
    model = quick("roc_auc", n_trials=1, learners=["linear"], resamplers=["smote"], ratio=1).fit(X, y)
    assert model.estimate_.value > 0.85


def test_a_table_of_categories_alone_gets_only_rows_of_real_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("abcd"), 500) for name in "uvwxyz"})
    y = (X["u"] == "a") & (rng.random(500) < 0.5)
    model = quick(n_trials=1, learners=["linear"], resamplers=["smote"], ratio=1).fit(X, y)
    encoding, sampler, _ = (step for _, step in model.unfitted_pipeline().steps)
    seen, labels = sampler.fit_resample(encoding.fit_transform(X, y), y)
    assert labels.mean() == 0.5
    assert set(np.unique(seen)) == {0, 1}
    assert (seen.to_numpy().reshape(len(seen), 6, 4).sum(axis=2) == 1).all()


def test_the_ratio_is_bounded_by_the_rows_it_would_make(monkeypatch):
    monkeypatch.setattr(resamplers, "MAX_NEW_CELLS", 600)
    data = encoded((1000, 20))
    model = quick(n_trials=5, learners=["tree"], resamplers=["random_over"]).fit(data.X, data.y)
    made = np.sum(model.leaderboard_["rows_after"].tolist(), axis=2) - 816
    assert 0 < made.max() <= 600 / 6


def test_a_users_sampler_cannot_change_the_rows_of_other_trials():
    def wipe(X, y):
        X[:] = 0
        return X, y

    data = encoded((50, 10))
    resample(Resampler("wipe", FunctionSampler(func=wipe)), 1.0, {}, data)
    np.testing.assert_array_equal(data.X, encoded((50, 10)).X)


def test_a_sampler_that_removes_a_class_fails():
    purge = Resampler("purge", FunctionSampler(func=lambda X, y: (X[y == 0], y[y == 0])))
    with pytest.raises(SearchError, match="purge removed every row of a class"):
        quick(learners=["linear"], resamplers=[purge]).fit(*mixed_table(300))


@pytest.mark.parametrize("name", ["smote", "adasyn", "cluster_centroids"])
def test_a_synthetic_row_has_only_counts_that_real_rows_have(name):
    data = encoded((300, 30))
    data.X[:, 0] = np.random.default_rng(0).poisson(1 + data.y)
    assert set(resample(RESAMPLERS[name], 1.0, {}, data).X[:, 0]) <= set(data.X[:, 0])
