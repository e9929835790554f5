"""Whitened numbers show learners how a row departs from a correlation, and are the same everywhere."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import autoimb
from autoimb.features.training_set import TrainingSet
from autoimb.learners import LEARNERS
from autoimb.learners.whitening import whitening_weights
from autoimb.onnx import to_inputs, to_onnx
from autoimb.onnx.check import open_session
from autoimb.search.recipe import Recipe
from autoimb.search.unfitted import unfitted_pipeline
from tests.conftest import fit_quietly, quick


def gauges(n_rows, seed):
    """Eight readings of three quantities. In a rare row the first is a little off, in either direction."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.08).astype(int)
    X = rng.normal(size=(n_rows, 3)) @ np.random.default_rng(0).normal(size=(3, 8))
    X = X / X.std(axis=0) + 0.05 * rng.normal(size=X.shape)
    X[:, 0] += 0.25 * y * rng.choice([-1, 1], n_rows)
    return TrainingSet(X.astype(np.float32), y, np.ones(n_rows), 2)


def train(name, data, stage, **settings):
    return next(LEARNERS[name].fit(data, settings, [stage]))


@pytest.mark.parametrize(("name", "stage"), [("kernel", 7.0), ("mlp", 16), ("lightgbm", 50)])
def test_a_learner_sees_a_small_departure_from_a_correlation(name, stage):
    data, new = gauges(1500, 0), gauges(4000, 1)

    def score(whiten):
        return average_precision_score(new.y, train(name, data, stage, whiten=whiten).predict(new.X)[1])

    assert score(True) > max(0.8, score(False) + 0.2)


@given(seed=st.integers(0, 999), n_columns=st.integers(2, 8))
def test_whitened_numbers_are_uncorrelated_and_of_unit_variance(seed, n_columns):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(300, 1)) + 0.4 * rng.normal(size=(300, n_columns))).astype(np.float32)
    whitened = X @ whitening_weights(TrainingSet(X, np.arange(300) % 2, np.ones(300), 2))[1]
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(n_columns), atol=0.02)


def test_uncorrelated_numbers_are_left_as_they_are():
    X = np.random.default_rng(0).normal(size=(1000, 5)).astype(np.float32)
    assert whitening_weights(TrainingSet(X, np.arange(1000) % 2, np.ones(1000), 2))[1].shape == (5, 0)


def test_flags_constants_and_constrained_and_derived_columns_stay_out():
    data = replace(gauges(500, 0), discrete_spans=[slice(1, 3)], monotone={3: 1}, n_derived=1)
    data.X[:, 4] = 2
    assert np.flatnonzero(whitening_weights(data)[1].any(axis=1)).tolist() == [0, 5, 6]


def test_a_copy_that_goes_missing_later_does_no_harm():
    X = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)[:, [0, 1, 2, 3, 3]]
    y = (X[:, 0] ** 2 + X[:, 1] ** 2 > 5).astype(int)
    model = train("kernel", TrainingSet(X, y, np.ones(len(y)), 2), 7.0, whiten=True)
    assert average_precision_score(y, model.predict(X * np.float32([1, 1, 1, 1, 0]))[1]) > 0.95


def test_a_row_that_breaks_a_correlation_stays_within_the_range_of_training():
    data = gauges(500, 0)
    model = train("mlp", data, 6, whiten=True)
    off = np.float32([[3, 0, 0, 0, 0, 0, 0, 0]])
    np.testing.assert_array_equal(model.predict(100 * off), model.predict(1000 * off))


def test_they_give_the_same_answers_alone_from_a_file_and_in_onnx(tmp_path):
    data = gauges(800, 0)
    X = pd.DataFrame(data.X).add_prefix("gauge").assign(is_new=np.arange(800) % 3 == 0)
    fitted = fit_quietly(quick(n_trials=1, learners=["kernel"]), X, data.y)
    model = autoimb.load(fitted.export(tmp_path / "model.joblib"))
    assert model.members_[0].params["whiten"]
    new = X[:200].copy()
    new.iloc[:2, :3] = [[np.nan, 0, 1], [np.inf, -np.inf, 0]]
    proba = model.predict_proba(new)
    np.testing.assert_array_equal(proba, fitted.predict_proba(new))
    alone = [model.predict_proba(row)[0] for row in new[:12].to_dict("records")]
    np.testing.assert_allclose(alone, proba[:12], atol=1e-9)
    in_onnx = open_session(to_onnx(model)).run(None, to_inputs(model, new))[1]
    np.testing.assert_allclose(in_onnx, proba, atol=1e-5)


def test_the_unfitted_pipeline_whitens_no_category():
    data = gauges(400, 0)
    X, y = pd.DataFrame(data.X).add_prefix("gauge"), data.y
    X["band"] = pd.cut(X["gauge1"], 3, labels=["low", "middle", "high"])
    encoder = fit_quietly(quick(n_trials=1), X, y).pipeline_.model.encoder
    recipe = Recipe(LEARNERS["kernel"], {"whiten": True}, stage=1.5)
    whitened = unfitted_pipeline(recipe, encoder, 0).fit(X, y)["model"].predictor_.features
    assert encoder.categories
    assert whitened.tolist() == list(range(8))
