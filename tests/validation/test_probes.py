"""What was validated is what ships."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from autoimb import AutoImbWarning
from autoimb.utils.arrays import softmax
from autoimb.validation.probes import make_probes, to_refit_scale
from tests.conftest import fit_quietly, quick


@given(seed=st.integers(0, 999), slope=st.floats(0.3, 3), shift=st.floats(-2, 2))
def test_the_map_recovers_a_change_of_scale_and_keeps_the_order(seed, slope, shift):
    rng = np.random.default_rng(seed)
    oof, probes = rng.uniform(-2, 2, (1, 200)), rng.uniform(-3, 3, (1, 500))
    (mapped,) = to_refit_scale(
        [softmax(oof)], softmax(probes), softmax(slope * probes + shift), rng.random(500)
    )
    np.testing.assert_allclose(mapped, softmax(slope * oof + shift), atol=1e-4)


def test_rows_that_the_refit_ties_are_tied():
    rng = np.random.default_rng(0)
    levels = np.repeat([[-3.0, 1.0]], 500, axis=1)
    oof, by_folds = (softmax(levels + rng.choice([-0.2, 0, 0.2], 1000)) for _ in range(2))
    (mapped,) = to_refit_scale([oof], by_folds, softmax(levels), np.ones(1000))
    assert np.isclose(mapped[1], softmax(levels)[1], atol=1e-4).mean() > 0.99


def shops(n_rows, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(80, size=n_rows)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "x": rng.normal(size=n_rows)})
    return X, rng.random(n_rows) < np.where(shop < 8, 0.45, 0.01)


@pytest.mark.parametrize("timestamps", [None, np.arange(6000)], ids=["shuffled", "time"])
def test_a_limit_on_alerts_holds_and_is_used_when_scores_are_lumpy(timestamps):
    fresh, rates = shops(40_000, 99)[0], []
    for seed in range(8):
        model = fit_quietly(quick("recall@alerts=0.05"), *shops(6000, seed), timestamps=timestamps)
        rates.append(model.predict(fresh).mean())
    assert np.sort(rates)[-2] < 0.0515
    assert np.mean(rates) > 0.04


@pytest.mark.parametrize("cv", [2, [(np.arange(3000), np.arange(3000, 4500))]], ids=["two folds", "holdout"])
def test_the_estimate_of_a_category_is_true_with_few_folds(cv):
    models, fresh = [fit_quietly(quick(cv=cv), *shops(4500, seed)) for seed in range(6)], shops(20_000, 99)
    errors = [model.estimate_.value - model.score(*fresh) for model in models]
    assert abs(np.mean(errors)) < 0.035


@pytest.mark.parametrize("calibration", ["auto", "isotonic"])
@pytest.mark.parametrize("order", [1, -1], ids=["late", "early"])
def test_a_class_that_occurs_only_late_or_early_is_predicted_and_named(order, calibration):
    rng = np.random.default_rng(0)

    def rows_of(y):
        return 5 * np.eye(3)[y] + rng.normal(size=(len(y), 3))

    y = np.append(rng.choice(2, 2700, p=[0.9, 0.1]), rng.choice(3, 300, p=[0.75, 0.1, 0.15]))
    with pytest.warns(AutoImbWarning, match="Class '2' .*only (early or only )?late"):
        model = quick("f1_macro", calibration=calibration).fit(
            rows_of(y), y, timestamps=order * np.arange(3000)
        )
    fresh = rng.choice(3, 5000, p=[0.8, 0.1, 0.1])
    assert f1_score(fresh, model.predict(rows_of(fresh)), average=None).min() > 0.9


def test_probes_cross_unrelated_numbers_and_keep_related_ones_together():
    rng = np.random.default_rng(0)
    level, change, other = rng.normal(size=(3, 2_000))
    X = pd.DataFrame({"before": level, "after": level + 0.05 * change, "other": other})
    table = fit_quietly(quick(n_trials=1), X, change > 1.5).record_.table
    numbers = make_probes(table, np.arange(len(X)), 5_000, seed=0).values.numbers
    probes = pd.DataFrame(numbers, columns=table.schema.number_names)
    assert (probes["after"] - probes["before"]).abs().max() <= 0.05 * np.abs(change).max() + 1e-6
    assert len(probes.merge(X)) / len(probes) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_keep_the_true_share_when_the_signal_is_a_small_difference(seed):
    def rows(n_rows, rng):
        level, changes = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, 6))
        risk = 1 / (1 + np.exp(3.5 - changes[:, 0] + 0.5 * changes[:, 1]))
        return pd.DataFrame(level + 0.1 * changes).add_prefix("x"), rng.random(n_rows) < risk

    rng = np.random.default_rng(seed)
    X, y = rows(6_000, rng)
    model = fit_quietly(quick(learners=["linear"], n_trials=1, derive=True), X, y)
    assert model.predict_risk(rows(20_000, rng)[0]).mean() == pytest.approx(y.mean(), rel=0.1)
