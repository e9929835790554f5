"""Spy on what each fitted step receives. A column `tag` tells the rows apart, even once it is encoded."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupShuffleSplit

from autoimb import Learner, Resampler
from autoimb.validation import folds
from tests.conftest import fit_quietly, quick

N_ROWS, GAP = 600, 5


def tagged_table(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "tag": np.arange(N_ROWS) + 0.5,
            "x": rng.normal(size=N_ROWS),
            "city": rng.choice([f"city {n}" for n in range(25)], N_ROWS),
        }
    )
    y = (X["x"] + rng.normal(size=N_ROWS) > 1.5).to_numpy(int)
    return X, y, rng.integers(0, 60, N_ROWS), rng.integers(0, 100, N_ROWS)


@dataclass
class Seen:
    #: The rows of each encoder's fit, and its inner splits.
    encoder: list = field(default_factory=list)
    #: For each encoder, every row's encoded tag.
    tags: list = field(default_factory=list)
    sampler: list = field(default_factory=list)
    learner: list = field(default_factory=list)

    def rows(self, X):
        """The table's rows in an encoded matrix. A row that is synthetic, or encoded otherwise, fails."""
        tags = next(tags for tags in self.tags if np.isin(X[:, 0], tags).all())
        return np.searchsorted(tags, X[:, 0])


def spy(monkeypatch, X, y, cv=None, gap=None, **arguments):
    seen, fit_encoder = Seen(), folds.fit_encoder

    def spying_encoder(schema, values, codes, weight, make_splits):
        rows = values.numbers[:, 0].astype(int)
        encoded = fit_encoder(schema, values, codes, weight, make_splits)
        seen.encoder.append((rows, [(rows[train], rows[valid]) for train, valid in make_splits()]))
        seen.tags.append(encoded[0].transform(schema.read(X))[:, 0])
        return encoded

    class Sampler(RandomOverSampler):
        def fit_resample(self, X, y):
            seen.sampler.append(seen.rows(X))
            return super().fit_resample(X, y)

    class Model(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            self.seen_ = {"fit": seen.rows(X), "y": y, "weight": sample_weight, "predict": []}
            seen.learner.append(self.seen_)
            return super().fit(X, y, sample_weight)

        def predict_proba(self, X):
            self.seen_["predict"].append(seen.rows(X))
            return super().predict_proba(X)

    monkeypatch.setattr(folds, "fit_encoder", spying_encoder)
    parts = {"learners": [Learner("spy", Model)], "resamplers": [Resampler("spy_over", Sampler)]}
    model = quick(n_trials=1, ratio=1, class_weight="none", n_jobs=1, cv=cv, gap=gap, **parts)
    return fit_quietly(model, X, y, **arguments), seen


@pytest.mark.parametrize("rules", ["plain", "groups", "timestamps", "groups and timestamps", "splitter"])
def test_every_step_sees_training_rows_only_and_every_split_obeys_the_rules(monkeypatch, rules):
    X, y, groups, times = tagged_table()
    splitter = GroupShuffleSplit(3, test_size=0.3, random_state=0) if rules == "splitter" else None
    is_grouped, is_timed = "groups" in rules or rules == "splitter", "timestamps" in rules
    model, seen = spy(
        monkeypatch,
        X,
        y,
        cv=splitter,
        gap=GAP if is_timed else None,
        groups=groups if is_grouped else None,
        timestamps=times if is_timed else None,
    )
    splits = list(splitter.split(X, y, groups)) if splitter else model.record_.splits
    training_sets = sorted([list(range(N_ROWS)), *(train.tolist() for train, _ in splits)])
    assert sorted(rows.tolist() for rows, _ in seen.encoder) == training_sets
    assert sorted(rows.tolist() for rows in seen.sampler) == training_sets
    assert sorted(np.unique(calls["fit"]).tolist() for calls in seen.learner) == training_sets

    for calls, (train, valid) in zip(seen.learner, splits, strict=False):
        assert np.bincount(calls["y"]).tolist() == [(y[train] == 0).sum()] * 2
        # The later calls score probes, which are made of training rows.
        assert calls["predict"][0].tolist() == valid.tolist()
        assert set(np.concatenate(calls["predict"][1:])) <= set(train)
    inner = [split for _, inner_splits in seen.encoder for split in inner_splits]
    assert len(inner) > len(splits)
    for train, valid in [*splits, *inner]:
        assert not set(train) & set(valid)
        assert not (is_grouped and set(groups[train]) & set(groups[valid]))
        assert not is_timed or times[train].max() + GAP < times[valid].min()


def test_weights_and_groups_follow_rows_by_position_whatever_the_index(monkeypatch):
    X, y, groups, _ = tagged_table()
    rng = np.random.default_rng(1)
    weight = rng.uniform(1, 5, N_ROWS)

    def indexed(values):
        return pd.Series(values, index=rng.integers(0, 50, N_ROWS))

    X.index = rng.integers(0, 50, N_ROWS)
    _, seen = spy(monkeypatch, X, indexed(y), sample_weight=indexed(weight), groups=indexed(groups))
    for calls in seen.learner:
        rows = calls["fit"]
        np.testing.assert_array_equal(calls["y"], y[rows])
        np.testing.assert_allclose(calls["weight"], weight[rows] / weight[rows].mean())
    assert not any(set(groups[c["fit"]]) & set(groups[c["predict"][0]]) for c in seen.learner[:-1])


def test_scores_and_calibration_are_weighted():
    X, y, _, _ = tagged_table()
    weight = np.where(y == 1, 3.0, 1.0) * np.random.default_rng(0).uniform(0.5, 1.5, N_ROWS)
    model = quick("average_precision", n_trials=1, learners=["linear"]).fit(X, y, sample_weight=weight)
    rows = np.concatenate([valid for _, valid in model.record_.splits])
    expected = average_precision_score(y[rows], model.record_.trials[0].proba[1], sample_weight=weight[rows])
    assert model.leaderboard_["score"][0] == pytest.approx(expected, abs=1e-3)
    assert np.average(model.predict_risk(X), weights=weight) == pytest.approx(
        np.average(y, weights=weight), rel=0.1
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_labels_score_near_the_base_rate(seed):
    """Oversampling or encoding a category of many levels before the split would each score far higher."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1500, 4))).assign(code=rng.integers(0, 400, 1500))
    y = rng.random(1500) < 0.1
    options = {"learners": ["linear", "lightgbm"], "resamplers": ["random_over", "smote"], "ratio": 1}
    model = fit_quietly(quick("average_precision", n_trials=4, categorical=["code"], **options), X, y)
    assert model.leaderboard_["score"].max() < y.mean() + 0.05
    assert model.estimate_.value == pytest.approx(y.mean(), abs=0.04)


def test_groups_that_share_a_label_teach_nothing():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 6)
    X = rng.normal(size=(200, 4))[groups] + rng.normal(0, 0.01, (1200, 4))
    y = (rng.random(200) < 0.2)[groups]
    model = quick("roc_auc", n_trials=1, learners=["extra_trees"])
    assert fit_quietly(model, X, y).estimate_.value > 0.9
    assert fit_quietly(model, X, y, groups=groups).estimate_.value < 0.65


def test_no_figure_rests_on_the_refits_scores_for_its_own_rows():
    """Each group is one row many times over, and its label is random. A forest knows them all by heart."""
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(50), rng.integers(15, 25, 50))
    X, y = rng.normal(size=(50, 6))[groups], (np.arange(50) < 14)[groups]
    model = fit_quietly(
        quick("recall@precision=0.7", n_trials=1, learners=["extra_trees"]), X, y, groups=groups
    )
    assert not model.constraint_met_
    assert model.with_decision("roc_auc").estimate_.value < 0.7
