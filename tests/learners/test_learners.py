"""One contract for every registered learner, and for a user's own."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from autoimb import Learner
from autoimb.features.training_set import TrainingSet
from autoimb.learners import LEARNERS
from autoimb.learners.balancing import majority_chunks
from autoimb.search.recipe import Recipe, train
from autoimb.utils.threads import no_warnings, one_core
from tests.conftest import fit_quietly, mixed_table, quick

OWN = [
    Learner("instance", RandomForestClassifier(10, max_depth=2), {"min_samples_leaf": (1, 5)}),
    Learner("class", LogisticRegression, {"C": (0.1, 10.0, "log")}),
    Learner("function", lambda **settings: LogisticRegression(**settings), {"fit_intercept": [True, False]}),
    Learner("no_weights", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)),
    Learner("no_proba", RidgeClassifier()),
    Learner("pipeline", make_pipeline(StandardScaler(copy=False), KNeighborsClassifier(15))),
]
ALL = [*LEARNERS.values(), *OWN]
every = pytest.mark.parametrize("learner", ALL, ids=lambda part: part.name)


def blobs(counts, seed=0):
    """Each class but the first lies out along an axis of its own."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = rng.normal(0, 0.5, (len(y), 4)) + 2 * np.eye(4)[y] * (y > 0)[:, None]
    return TrainingSet(X.astype(np.float32), y, rng.uniform(0.5, 2, len(y)), len(counts))


def first_model(learner, rows):
    """At its second stage, where a neural network has had time to learn."""
    return next(train(Recipe(learner, stage=learner.stages[:2][-1]), rows, seed=0).predictors)


@pytest.fixture(autouse=True)
def _as_in_a_search():
    with one_core(), no_warnings():
        yield


@every
@pytest.mark.parametrize("counts", [(200, 30), (200, 30, 20)], ids=["binary", "multiclass"])
def test_it_learns_the_same_way_each_time_and_changes_nothing(learner, counts):
    rows, new, state = blobs(counts), blobs(counts, seed=1), pickle.dumps(np.random.get_state())
    model = first_model(learner, rows)
    proba = model.predict(new.X.copy())
    np.testing.assert_allclose(proba.sum(axis=0), 1, atol=1e-5)
    assert min(roc_auc_score(new.y == code, proba[code]) for code in range(len(counts))) > 0.7
    np.testing.assert_array_equal(first_model(learner, rows).predict(new.X.copy()), proba)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(new.X), proba, atol=1e-6)
    np.testing.assert_array_equal(rows.X, blobs(counts).X)
    assert pickle.dumps(np.random.get_state()) == state


@every
@pytest.mark.parametrize("counts", [(40, 1), (40, 2), (40, 0, 2)])
def test_few_rare_rows_or_an_absent_class_keep_the_columns_aligned(learner, counts):
    rows = blobs(counts)
    proba = first_model(learner, rows).predict(rows.X.copy())
    assert proba.shape == (len(counts), len(rows.y))
    np.testing.assert_allclose(proba.sum(axis=0), 1, atol=1e-5)
    assert not proba[np.array(counts) == 0].any()


@pytest.mark.parametrize("learner", [p for p in ALL if p.name != "anomaly"], ids=lambda part: part.name)
def test_sample_weights_count(learner):
    """Two alike clusters. The rare rows weigh almost nothing in the one, and then in the other."""
    rng = np.random.default_rng(0)
    is_left, y = np.arange(400) % 2 == 0, (np.arange(400) < 120).astype(int)
    X, new = np.float32(np.where(is_left, -2, 2)[:, None] + rng.normal(0, 0.3, (2, 400, 2)))
    for is_light in (is_left, ~is_left):
        risk = first_model(learner, TrainingSet(X, y, np.where(is_light & (y == 1), 1e-3, 1), 2)).predict(
            new.copy()
        )[1]
        assert risk[is_light].mean() < risk[~is_light].mean() - 0.03


@every
def test_each_ships_alone_on_mixed_columns(learner):
    X, y = mixed_table(300, share=0.15)
    model = fit_quietly(quick(n_trials=1, learners=[learner], cv=2), X, y)
    assert [member.name for member in model.members_] == [learner.name]
    assert model.predict_risk(X).mean() == pytest.approx(0.15, abs=0.08)


@pytest.mark.parametrize("n_rare", [2, 3, None], ids=["2 rare rows", "3 rare rows", "multiclass"])
def test_all_work_in_one_search(n_rare):
    X, y = mixed_table(100, share=n_rare / 100) if n_rare else mixed_table(240, n_classes=3)
    model = quick(n_trials=len(ALL), learners=ALL, cv=None if n_rare else 2)
    board = fit_quietly(model, X, y, sample_weight=np.linspace(1, 2, len(y))).leaderboard_
    assert sorted(board["learner"]) == sorted(learner.name for learner in ALL)
    assert board[board["state"] == "failed"].set_index("learner")["reason"].to_dict() == {}
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_class_of_one_row_keeps_its_column():
    X, y = mixed_table(300, share=0.15)
    y[0] = "alone"
    model = fit_quietly(quick(learners=["linear", "lightgbm"], pos_label="fraud"), X, y)
    assert model.classes_.tolist() == ["alone", "fraud", "ok"]
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), [0, 0.15, 0.85], atol=0.05)


@pytest.mark.parametrize(
    ("class_weight", "resampler", "expected"),
    [
        ("none", "none", 1),
        ("balanced", "none", 9),
        (0.5, "none", 3),
        ({"rare": 5}, "none", 5),
        ("balanced", "random_over", 2),
    ],
)
def test_pinned_class_weights_reach_the_learner_after_resampling(class_weight, resampler, expected):
    found = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            found.append(1 if sample_weight is None else sample_weight[y == 1][0] / sample_weight[y == 0][0])
            return super().fit(X, y, sample_weight)

    rows = blobs((180, 20))
    options = {"class_weight": class_weight, "resamplers": [resampler], "ratio": 0.5}
    model = quick(n_trials=3, learners=[Learner("spy", Spy)], **options)
    fit_quietly(model, rows.X, np.array(["common", "rare"])[rows.y])
    np.testing.assert_allclose(found, expected)


def test_a_users_settings_stay_in_range_and_hide_none_of_the_recipes():
    space = {"C": (0.5, 2.0, "log"), "class_weight": [None, "balanced"]}
    model = quick(n_trials=5, learners=[Learner("own", LogisticRegression(), space)], class_weight=0.25)
    board = fit_quietly(model, *mixed_table(300)).leaderboard_
    assert (board["class_weight"] == 0.25).all()
    assert all(0.5 <= s["C"] <= 2 and s["own.class_weight"] in (None, "balanced") for s in board["settings"])


@pytest.mark.parametrize("n_chunks", [2, 4, 6])
def test_majority_chunks_are_disjoint_and_of_differing_sizes(n_chunks):
    y = blobs((30, 300, 10)).y
    parts = majority_chunks(y, n_chunks, seed=0)
    assert all(sorted(rows[y[rows] != 1]) == np.flatnonzero(y != 1).tolist() for rows in parts)
    assert sorted(row for rows in parts for row in rows if y[row] == 1) == np.flatnonzero(y == 1).tolist()
    assert len({len(rows) for rows in parts}) == n_chunks


@pytest.mark.parametrize(
    ("learner", "resampler", "n_classes"),
    [("linear", "none", 2), ("lightgbm", "smote", 3), (OWN[0], "random_under", 2)],
)
def test_the_unfitted_pipeline_clones_fits_and_cross_validates(learner, resampler, n_classes):
    X, y = mixed_table(600, n_classes=n_classes)
    model = fit_quietly(quick(n_trials=1, learners=[learner], resamplers=[resampler]), X, y)
    pipeline = model.unfitted_pipeline()
    assert resampler in repr(pipeline)
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc_ovr", error_score="raise").mean() > 0.75

    retrained = pickle.loads(pickle.dumps(clone(pipeline).fit(X, y)))
    assert retrained.classes_.tolist() == model.classes_.tolist()
    assert (retrained.predict(X) == y).mean() > 0.75


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=lambda part: part.name)
def test_each_preset_gives_every_setting_a_value_in_its_range(learner):
    assert learner.presets
    for preset in learner.presets:
        assert preset.settings.keys() == learner.space.keys()
        for name, value in preset.settings.items():
            allowed = learner.space[name]
            assert value in allowed if isinstance(allowed, list) else allowed[0] <= value <= allowed[1]


def slanted(n_rows, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, 8)).astype(np.float32)
    return TrainingSet(X, (X.sum(axis=1) > 4.5).astype(int), np.ones(n_rows), 2)


def test_projections_let_trees_follow_a_slanted_boundary():
    data, new = slanted(800, 0), slanted(5000, 1)

    def score(n_projections):
        (predictor,) = LEARNERS["xgboost"].fit(data, {"projections": n_projections}, [50])
        return average_precision_score(new.y, predictor.predict(new.X)[1])

    assert score(24) > score(0) + 0.15


@pytest.mark.parametrize("n_rows", [300, 16_000], ids=["scored by the library", "scored by the kernels"])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "extra_trees", "mlp"])
def test_a_refit_to_one_stage_is_the_model_that_was_scored_on_the_way(name, n_rows):
    learner, data, X = LEARNERS[name], slanted(n_rows, 0), slanted(300, 1).X
    on_the_way = [(each.predict(X), each.cost) for each in learner.fit(data, {}, learner.stages[:2])]
    (refitted,) = learner.fit(data, {}, learner.stages[1:2])
    np.testing.assert_allclose(refitted.predict(X), on_the_way[1][0], atol=1e-6)
    assert refitted.cost == pytest.approx(on_the_way[1][1])
    assert not np.allclose(on_the_way[0][0], on_the_way[1][0])


@pytest.mark.parametrize("name", ["spline", "kernel"])
def test_subsampling_a_big_expansion_keeps_the_class_shares(name, monkeypatch):
    monkeypatch.setattr("autoimb.learners.smooth.MAX_CELLS", 1)
    data = slanted(20_000, 0)
    risk = next(LEARNERS[name].fit(data, {}, [10.0])).predict(data.X)[1]
    assert risk.mean() == pytest.approx(data.y.mean(), rel=0.15)
    assert average_precision_score(data.y, risk) > 0.95


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_booster_holds_less_than_one_copy_of_its_rows_between_stages(name):
    X = np.random.default_rng(0).standard_normal((20_000, 40), dtype=np.float32)
    data = TrainingSet(X, (X[:, 0] > 1).astype(int), np.ones(len(X)), n_classes=2)
    next(LEARNERS[name].fit(data, {}, [1]))  # Imports the library.
    tracemalloc.start()
    try:
        stages = LEARNERS[name].fit(data, {"projections": 8}, [1, 2])
        next(stages)
        assert tracemalloc.get_traced_memory()[0] < X.nbytes
    finally:
        tracemalloc.stop()
