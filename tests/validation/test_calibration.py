import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from autoimb.utils.arrays import log, shift_prior, softmax
from autoimb.validation.calibration import fit_calibrator
from tests.conftest import mixed_table, quick
from tests.predictions import random_predictions


@pytest.mark.parametrize("n_classes", [2, 4])
def test_known_probabilities_come_back_from_rebalanced_and_sharpened_scores(n_classes):
    sample = random_predictions(40_000, n_classes)
    raw = softmax(2.5 * log(shift_prior(sample.proba, 1 / sample.shares)))
    np.testing.assert_allclose(
        fit_calibrator(raw, sample.y, sample.weight).apply(raw), sample.proba, atol=0.03
    )


def test_the_sigmoid_is_logistic_regression_on_the_log_odds():
    sample = random_predictions(3000, weighted=True)
    raw = softmax(0.4 * log(sample.proba))
    odds = np.diff(log(raw), axis=0).T
    reference = LogisticRegression(C=1e6, tol=1e-8).fit(odds, sample.y, sample.weight).predict_proba(odds)
    np.testing.assert_allclose(
        fit_calibrator(raw, sample.y, sample.weight).apply(raw).T, reference, atol=1e-3
    )


@given(
    seed=st.integers(0, 500), method=st.sampled_from(["sigmoid", "isotonic"]), labels=st.sampled_from("=~!|")
)
def test_binary_calibration_is_strictly_increasing(seed, method, labels):
    sample, rng = random_predictions(80, seed=seed), np.random.default_rng(seed)
    separable = (sample.risk > np.quantile(sample.risk, 0.9)).astype(int)
    y = {"=": sample.y, "~": rng.permutation(sample.y), "!": 1 - separable, "|": separable}[labels]
    grid = np.quantile(sample.risk, np.linspace(0, 0.92, 200))
    risk = fit_calibrator(sample.proba, y, sample.weight, method).apply(np.array([1 - grid, grid]))[1]
    assert (np.diff(risk) > 0).all()


def test_auto_takes_isotonic_only_where_a_sigmoid_is_clearly_wrong():
    sample = random_predictions(30_000)
    odds = np.diff(log(sample.proba), axis=0)
    assert fit_calibrator(sample.proba, sample.y, sample.weight, "auto").method == "sigmoid"
    assert (
        fit_calibrator(softmax(np.sinh(odds / 2 + 1)), sample.y, sample.weight, "auto").method == "isotonic"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"resamplers": ["random_under"], "ratio": 1.0, "learners": ["xgboost"]},
        {"resamplers": ["smote"], "ratio": 1.0, "learners": ["linear"]},
        {"class_weight": "balanced", "learners": ["lightgbm"], "calibration": "isotonic"},
        {"learners": ["balanced_random_forest"]},
    ],
)
def test_rebalancing_inflates_neither_probabilities_nor_alerts(options):
    model = quick(n_trials=1, **options).fit(*mixed_table(4000, share=0.06))
    X, _ = mixed_table(20_000, seed=1, share=0.06)
    assert model.predict_risk(X).mean() == pytest.approx(0.06, rel=0.15)
    assert np.mean(model.predict(X) == "fraud") == pytest.approx(
        model.pipeline_.model.operating_point.rates["alerts"], rel=0.2
    )
