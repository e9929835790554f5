"""A column's information reaches the model, whatever its odd cells, its order or its name."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

from autoimb import InputError
from tests.conftest import fit_quietly, quick

RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.normal(size=(2, 3000))
Y = RNG.random(3000) < expit(2.5 * SIGNAL - 3.5)
BEST = roc_auc_score(Y[2000:], SIGNAL[2000:])
DAYS = pd.Series(pd.Timestamp("1975-01-01") + pd.to_timedelta((2500 * SIGNAL).round(), "D"))
TREES = ["lightgbm", "xgboost", "catboost", "extra_trees", "random_forest"]


def fit(X, y, learner="linear", **arguments):
    return fit_quietly(quick(n_trials=1, learners=[learner], n_jobs=1), X, y, **arguments)


def held_out_auc(cells, learner="linear", name="c", order=slice(2000)):
    X = pd.DataFrame({"noise": NOISE, name: cells})
    return roc_auc_score(Y[2000:], fit(X.iloc[order], Y[order], learner).predict_risk(X[2000:]))


def with_cells(values, *cells, share=0.0):
    """The first rows, and a share of the others, hold these cells instead."""
    values = pd.Series(values, dtype=object)
    is_odd = (np.arange(3000) < len(cells)) | (np.random.default_rng(1).random(3000) < share)
    values[is_odd] = np.resize(np.array(cells, dtype=object), is_odd.sum())
    return values.infer_objects()


ODD_COLUMNS = {
    "no-data marker": with_cells(500 + 100 * SIGNAL, -3.4e38),
    "both ends of the floats": with_cells(SIGNAL, -1.7e308, 1.7e308, np.inf),
    "NaN cast to int64": with_cells((5e4 + 1e4 * SIGNAL).astype(int), -(2**63)),
    "a long number in text": with_cells((5e4 + 1e4 * SIGNAL).round(2).astype(str), "9" * 20),
    "a leading zero in text": with_cells((1e4 * np.exp(SIGNAL)).astype(int).astype(str), "007"),
    "huge": 1e300 * SIGNAL,
    "tiny": 1e-290 * SIGNAL,
    "p-values": np.exp(-200 * expit(SIGNAL)),
    "far from zero": 1e12 + SIGNAL,
    "remarks among numbers": with_cells(SIGNAL, "see note", "pending", "n.d.", share=0.02),
    "remarks among dates": with_cells(DAYS.dt.strftime("%d/%m/%Y"), "not recorded", "00/00/0000", share=0.02),
    "remarks among durations": with_cells(pd.to_timedelta((9e3 + 900 * SIGNAL).round(), "s"), "long"),
    "two-digit years": DAYS.dt.strftime("%d/%m/%y"),
    "twelve-hour times": (pd.Timestamp(0) + pd.to_timedelta(12 + 2.5 * SIGNAL, "h")).strftime("%I:%M %p"),
    "lists": np.column_stack([NOISE[::-1], SIGNAL]).tolist(),
    "lists in text": [str(row) for row in np.column_stack([NOISE[::-1], SIGNAL])],
    "bytes": SIGNAL.astype(bytes),
    "levels of many words": [f"Line A Station {n}" for n in (40 * expit(SIGNAL)).astype(int)],
}


@pytest.mark.parametrize("learner", ["linear", "xgboost"])
@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_an_odd_column_gives_its_signal(name, learner):
    assert held_out_auc(ODD_COLUMNS[name], learner) > BEST - 0.04


@pytest.mark.parametrize("learner", ["spline", "lightgbm"])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_common_sentinel_leaves_the_other_values_apart(share, learner):
    X = pd.DataFrame({"c": with_cells(SIGNAL, -99_999_999.0, share=share)})
    is_real = X["c"] > -99
    assert roc_auc_score(Y[is_real], fit(X, Y, learner).predict_risk(X[is_real])) > BEST - 0.03


CURVES = st.sampled_from(
    [np.exp, np.cbrt, lambda x: np.exp(40 * x), lambda x: x**9, lambda x: x + 1e9 * (x > 0)]
)


@settings(max_examples=15)
@given(st.sampled_from(TREES), CURVES, st.sampled_from([1e-85, 1, 1e100]))
def test_a_rising_change_of_a_number_leaves_a_tree_learners_score(learner, curve, scale):
    assert held_out_auc(scale * curve(SIGNAL), learner) == pytest.approx(
        held_out_auc(SIGNAL, learner), abs=0.015
    )


@settings(max_examples=15)
@given(
    st.sampled_from([SIGNAL, (1e7 * SIGNAL).round(), DAYS]),
    st.sampled_from([np.argsort(SIGNAL[:2000]), np.argsort(-SIGNAL[:2000]), np.argsort(Y[:2000])]),
    st.sampled_from(["c", "a", "created_at", "customer", "Amount (EUR)"]),
)
def test_sorting_the_rows_or_renaming_a_column_leaves_a_tree_learners_score(cells, order, name):
    assert held_out_auc(cells, "xgboost", name, order) == pytest.approx(
        held_out_auc(cells, "xgboost"), abs=0.015
    )


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "catboost", "hist_gradient_boosting"])
def test_no_bin_swallows_the_rare_class(learner):
    amount = np.random.default_rng(0).gamma(2, 25, 60_000)[:, None]
    y = amount[:, 0] > 220
    model = fit(amount[:30_000], y[:30_000], learner)
    assert average_precision_score(y[30_000:], model.predict_risk(amount[30_000:])) > 0.85


@pytest.mark.parametrize(
    "cells",
    [
        np.where(Y, 100 + np.arange(3000), np.nan),
        np.where(Y, [f"R-{n}" for n in range(3000)], None),
        np.where(Y, None, [f"R-{n}" for n in range(3000)]),
        np.where(Y, [f"case {n} was reopened" for n in range(3000)], "-"),
    ],
)
@pytest.mark.parametrize("name", ["c", "dispute_id"])
def test_whether_a_sparse_reference_is_present_is_a_signal(cells, name):
    assert held_out_auc(cells, name=name) > 0.99


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("n_ids", "risk", "has_times", "is_used"),
    [(100, 0.5, False, True), (100, 1, False, False), (900, 0.5, False, False), (900, 0.5, True, True)],
)
def test_a_shops_id_is_a_category_and_a_persons_is_not(n_ids, risk, has_times, is_used, as_text):
    ids = np.random.default_rng(1).integers(n_ids, size=3000)
    y = np.random.default_rng(2).random(3000) < risk * (ids % 10 == 0)
    X = pd.DataFrame({"noise": NOISE, "merchant_id": [f"m{n}" for n in ids] if as_text else ids})
    schema = fit(X, y, timestamps=np.arange(3000) if has_times else None).pipeline_.schema
    assert schema.kinds.get("merchant_id") == ("category" if is_used else None)


def test_one_off_sentences_are_never_stored():
    X = pd.DataFrame(
        {"c": SIGNAL, "note": with_cells([None] * 3000, *(f"secret of case {n}" for n in range(9)))}
    )
    assert b"secret" not in pickle.dumps(fit(X, Y).pipeline_.schema)


def test_remarks_are_flagged_and_quoted():
    X = pd.DataFrame(
        {"c": pd.Series(NOISE, dtype=object).mask(SIGNAL > 1.2, "Too high").mask(SIGNAL < -2, "low")}
    )
    model = fit(X, SIGNAL > 1.2)
    assert "remarks such as 'Too high'" in model.summary()
    assert model.predict({"c": ["too high", "low", 0.3, None]}).tolist() == [True, False, False, False]
    assert np.isfinite(model.predict_risk({"c": "never seen"}))


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ([[n] * (2 + n % 3) for n in range(3000)], "lists of differing lengths"),
        ([{"size": n, "colour": "red"} for n in range(3000)], "nested lists or records"),
        ([f"{n % 700} kg" for n in range(3000)], "'c' is not read as numbers"),
    ],
)
def test_what_cannot_be_used_is_named(cells, said):
    assert said in fit(pd.DataFrame({"x": SIGNAL, "c": cells}), Y).summary()


def test_a_list_of_another_length_is_refused():
    model = fit(pd.DataFrame({"c": ODD_COLUMNS["lists"]}), Y)
    with pytest.raises(InputError, match="'c' must hold lists of 2 numbers, but row 2"):
        model.predict([{"c": [1, 2]}, {"c": [1, 2, 3]}])


def test_the_season_and_the_distance_between_dates_are_learnt():
    def table(start, years, seed):
        rng = np.random.default_rng(seed)
        paid = pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.uniform(0, 365 * years, 4000)), "D")
        opened = paid - pd.to_timedelta(rng.exponential(300, 4000), "D")
        y = ((paid - opened).days < 10) | (paid.month == 12) | (paid.day == 1)
        return pd.DataFrame({"paid": paid, "opened": opened}), y

    X, y = table("2024-01-01", 1, seed=1)
    model = fit(*table("2020-01-01", 4, seed=0), "xgboost", timestamps="paid")
    assert average_precision_score(y, model.predict_risk(X)) > 0.98
    assert "paid (month)" not in fit(X, y).pipeline_.schema.number_names


def test_the_smallest_classes_get_target_encodings_first():
    rng = np.random.default_rng(0)
    y = rng.choice(20, 9000, p=[0.06] * 16 + [0.01] * 4)
    X = pd.DataFrame({"code": [f"c{n}" for n in 5 * y + rng.integers(5, size=9000)]})
    assert recall_score(y, fit(X, y).predict(X), average=None)[16:].min() > 0.9
