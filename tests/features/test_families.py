"""The aggregates of correlated numbers are found where they tell, and are the same everywhere."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import autoimb
from autoimb.features.derived_kernels import Aggregates
from autoimb.features.families import find_families
from autoimb.onnx import to_inputs, to_onnx
from autoimb.onnx.check import open_session
from tests.conftest import fit_quietly, quick

NAME = "aggregates of sensor0, sensor1, sensor2 and 9 more"


def sensors(n_rows, seed):
    """Twelve readings of one quantity, which disagree more in a faulty machine, and two unrelated numbers."""
    rng = np.random.default_rng(seed)
    is_faulty = rng.random(n_rows) < 0.06
    noise = rng.normal(size=(n_rows, 12)) * np.where(is_faulty, 0.25, 0.1)[:, None]
    X = pd.DataFrame(rng.normal(size=(n_rows, 1)) + noise).add_prefix("sensor")
    return X.assign(age=rng.random(n_rows), load=rng.random(n_rows)), is_faulty


X, Y = sensors(3000, 0)
NEW, NEW_Y = sensors(3000, 1)


def fit(X, y, learner="lightgbm", **options):
    return fit_quietly(quick(n_trials=1, learners=[learner], **options), X, y)


def names(model):
    return model.pipeline_.model.encoder.derived_names


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


def test_disagreement_among_sensors_is_found_and_named(model):
    assert NAME in model.summary()
    assert average_precision_score(NEW_Y, model.predict_risk(NEW)) > 0.93
    assert average_precision_score(NEW_Y, fit(X, Y, derive=False).predict_risk(NEW)) < 0.85


def test_a_family_that_tells_nothing_is_left_out():
    y = X["age"] + np.random.default_rng(2).random(len(X)) > 1.6
    assert NAME not in names(fit(X, y))


def test_a_constrained_number_is_in_no_family():
    assert "aggregates of sensor1, sensor2, sensor3 and 8 more" in names(fit(X, Y, monotone={"sensor0": 1}))


def test_a_refit_keeps_them(model):
    assert NAME in names(autoimb.refit(model, NEW[NEW.columns[::-1]], NEW_Y))


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_they_give_the_same_answers_alone_from_a_file_and_in_onnx(learner, tmp_path):
    rows = X.assign(sensor3=X["sensor3"].mask(X.index % 200 == 0))
    model = autoimb.load(fit(rows, Y, learner).export(tmp_path / "model.joblib"))
    assert NAME in model.model.encoder.derived_names
    new = NEW[:300].copy()
    new.iloc[:3, :3] = [[np.nan, 0, 1], [np.inf, -np.inf, 0], [1e300, 0, 0]]
    new.iloc[3] = np.nan
    proba = model.predict_proba(new)
    alone = [model.predict_proba(row)[0] for row in new[:12].to_dict("records")]
    np.testing.assert_allclose(alone, proba[:12], atol=1e-9)
    in_onnx = open_session(to_onnx(model)).run(None, to_inputs(model, new))[1]
    np.testing.assert_allclose(in_onnx, proba, atol=1e-5)


def test_tight_families_lie_inside_loose_ones_and_a_constant_is_in_none():
    rng = np.random.default_rng(0)
    shared, first, second = rng.normal(size=(3, 2000, 1))
    related = shared + np.hstack([first.repeat(3, axis=1), second.repeat(4, axis=1)])
    matrix = np.hstack(
        [related + 0.1 * rng.normal(size=related.shape), rng.normal(size=(2000, 3)), 0 * shared]
    )
    with np.errstate(invalid="ignore"):
        assert find_families(matrix, np.arange(11), 8) == [(0, 1, 2, 3, 4, 5, 6), (3, 4, 5, 6), (0, 1, 2)]
        assert find_families(matrix, np.arange(11), 1) == [(0, 1, 2, 3, 4, 5, 6)]


def test_a_search_that_cannot_afford_them_has_none(monkeypatch):
    monkeypatch.setattr("autoimb.features.families.FAMILY_ROWS_PER_SECOND", 1_000)
    assert NAME not in names(fit(X, Y))


@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([1, 5, 64, 3000]),
    families=st.lists(st.lists(st.integers(0, 8), min_size=3, max_size=9), min_size=1, max_size=4),
)
def test_aggregates_follow_their_formulas(seed, n_rows, families):
    matrix = np.random.default_rng(seed).normal(size=(n_rows, 9)).astype(np.float32)
    members = [matrix[:, family].astype(np.float64) for family in families]
    expected = [
        aggregate(each, axis=1) for each in members for aggregate in (np.mean, np.std, np.min, np.max)
    ]
    np.testing.assert_allclose(Aggregates(families).transform(matrix).T, expected, rtol=1e-7)


def test_a_family_of_features_that_the_rows_lack_is_refused():
    with pytest.raises(ValueError, match="the rows lack"):
        Aggregates([[0, 1, 2]]).transform(np.ones((4, 2), np.float32))
