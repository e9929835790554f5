"""Derived columns find what a learner cannot, and nothing in noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import autoimb
from autoimb.data.values import Values
from autoimb.features.crosses import Cross
from autoimb.features.derived import DerivedEncoder
from autoimb.features.numbers import fit_numbers
from autoimb.features.pairs import OPERATORS, Pair, level_means
from autoimb.features.targets import Targets
from autoimb.onnx import to_inputs, to_onnx
from autoimb.onnx.check import open_session
from autoimb.validation.splits import stratified_splits
from tests.conftest import fit_quietly, quick


def table(n_rows, seed):
    """Skewed numbers of which `spent` follows `usual`, and a price that depends on the shop."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(0, 2, (n_rows, 10))).add_prefix("x")
    shop = rng.integers(40, size=n_rows)
    X["usual"] = rng.lognormal(3, 2, n_rows)
    X["spent"] = X["usual"] * rng.lognormal(0, 0.2, n_rows)
    X["price"] = 1.2**shop * rng.lognormal(0, 0.1, n_rows)
    X["shop"] = [f"s{n}" for n in shop]
    home, place = rng.integers(14, size=(2, n_rows))
    X["home"], X["place"] = [f"c{n}" for n in home], [f"c{n}" for n in place]
    signals = {
        "spent / usual": X["spent"] / X["usual"] > 1.4,
        "price / its mean by shop": X["price"] / 1.2**shop > 1.18,
        "home with place": home == place,
    }
    return X, signals


X, SIGNALS = table(3000, 0)
NEW, NEW_SIGNALS = table(3000, 1)


def fit(X, y, learner="lightgbm", **options):
    return fit_quietly(quick(**{"n_trials": 1, "learners": [learner], **options}), X, y)


@pytest.mark.parametrize("name", SIGNALS)
def test_the_column_that_holds_the_signal_is_found_and_named(name):
    model = fit(X, SIGNALS[name], "xgboost")
    risk = model.predict_risk(NEW)
    score = average_precision_score(NEW_SIGNALS[name], risk)
    assert score > 0.85
    assert risk.mean() == pytest.approx(NEW_SIGNALS[name].mean(), rel=0.2)
    assert f"Derived     '{name}'" in model.summary()

    given_only = fit(X, SIGNALS[name], "xgboost", derive=False)
    assert average_precision_score(NEW_SIGNALS[name], given_only.predict_risk(NEW)) < min(0.77, score - 0.1)
    assert "Derived" not in given_only.summary()


def test_random_labels_give_next_to_no_columns_and_an_honest_estimate():
    labels = np.random.default_rng(0).random((6, len(X))) < 0.06
    models = [fit(X, y, metric="roc_auc") for y in labels]
    assert sum(len(model.pipeline_.model.encoder.derived_names) for model in models) <= 3
    assert np.mean([model.estimate_.value for model in models]) == pytest.approx(0.5, abs=0.03)


def test_a_wide_table_of_narrow_types_gets_them_too():
    flags = pd.DataFrame(np.zeros((len(X), 2001), np.int8)).add_prefix("flag")
    flags.iloc[:2] = 1
    rows = pd.concat([X[["spent", "usual"]].astype(np.float32), flags], axis=1)
    model = fit(rows, SIGNALS["spent / usual"], "linear")
    assert "spent / usual" in model.pipeline_.model.encoder.derived_names
    assert average_precision_score(SIGNALS["spent / usual"], model.predict_risk(rows)) > 0.9


def test_each_fold_finds_its_own_columns():
    """The signal is in the validated rows alone, so a fold that saw none of them cannot use it."""
    y = np.where(X.index < 1500, np.random.default_rng(0).random(len(X)) < 0.05, SIGNALS["spent / usual"])
    model = fit(X, y, cv=[(np.arange(1500), np.arange(1500, 3000))], metric="roc_auc")
    assert model.estimate_.value < 0.65


@pytest.fixture(scope="module")
def awkward():
    """Several classes, with missing values and zero divisors."""
    y = np.select(list(SIGNALS.values()), [1, 2, 3])
    rows = X.assign(usual=X["usual"].mask(X.index % 50 == 0, 0), spent=X["spent"].mask(X.index % 45 == 0))
    new = NEW[:300].copy()
    new.loc[:5, ["usual", "spent"]] = [
        [0, 0],
        [-0.0, 1],
        [0, 1],
        [np.inf, np.inf],
        [np.nan, 1],
        [1e-300, 1e300],
    ]
    new.loc[6:8, ["shop", "home"]] = [["new", "c1"], [None, None], ["s1", "new"]]
    return rows, y, new


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_they_give_the_same_answers_alone_from_a_file_and_in_onnx(awkward, learner, tmp_path):
    rows, y, new = awkward
    model = autoimb.load(fit(rows, y, learner).export(tmp_path / "model.joblib"))
    assert set(SIGNALS) <= set(model.model.encoder.derived_names)
    proba = model.predict_proba(new)
    alone = [model.predict_proba(row)[0] for row in new[:12].to_dict("records")]
    np.testing.assert_allclose(alone, proba[:12], atol=1e-9)
    for pack in (False, True):
        session = open_session(to_onnx(model, pack_numbers=pack))
        np.testing.assert_allclose(
            session.run(None, to_inputs(model, new, pack_numbers=pack))[1], proba, atol=1e-5
        )


def test_a_blend_may_hold_members_with_and_without_them(tmp_path):
    y = SIGNALS["spent / usual"] | (X["x0"] > 40)
    model = fit(X, y, "xgboost", n_trials=3)
    assert set(model.leaderboard_["derived"]) == {True, False}
    assert model.export(tmp_path / "model.onnx").exists()
    retrained = model.unfitted_pipeline().fit(X, y)
    truth = NEW_SIGNALS["spent / usual"] | (NEW["x0"] > 40)
    assert average_precision_score(truth, retrained.predict_proba(NEW)[:, 1]) > 0.9


@pytest.mark.parametrize(
    ("learner", "line"), [("tree", "if spent / usual > 1.4"), ("linear", "spent / usual from")]
)
def test_a_readable_model_and_the_report_name_them(learner, line, tmp_path):
    model = fit(X[["spent", "usual", "x0"]], SIGNALS["spent / usual"], learner)
    assert line in model.summary().replace("1.39", "1.4")
    assert "from yours: “spent / usual”" in model.report(tmp_path / "report.html").read_text()


@given(st.lists(st.tuples(st.integers(-1, 3), st.floats(-9, 9) | st.just(np.nan)), min_size=2, max_size=12))
def test_a_levels_mean_for_a_training_row_is_that_of_the_other_rows(rows):
    codes, column = (np.array(each) for each in zip(*rows, strict=True))
    overall = np.nan_to_num(column).sum() / max(np.isfinite(column).sum(), 1)
    _, of_others = level_means(column, codes, 4, np.ones(len(rows)))
    for at, code in enumerate(codes):
        others = column[(codes == code) & (code >= 0) & (np.arange(len(rows)) != at) & np.isfinite(column)]
        has_mean = len(others) + np.isfinite(column[at]) > 1  # A level's single value is not stored.
        assert of_others[at] == pytest.approx(others.mean() if has_mean else overall, abs=1e-4)


def derived_block(values, pairs=(), crosses=()):
    """The pairs share one encoding, of numbers from -5 to 5."""
    numbers = fit_numbers(
        np.tile(np.linspace(-5, 5, 99)[:, None], len(pairs)), np.ones(99), np.ones(99, bool)
    )
    encoder = DerivedEncoder(pairs, numbers, crosses)
    out = np.empty((encoder.n_features, len(values)), np.float32)
    encoder.kernels.encode(values, out, 0)
    return out


OPERANDS = st.floats() | st.sampled_from([0.0, -0.0, 1.0, -2.0, 3.0])


@given(st.lists(st.tuples(OPERANDS, OPERANDS), min_size=1, max_size=9))
def test_a_pair_is_computed_for_new_rows_as_for_training(rows):
    pairs, codes = [Pair(0, name, 1) for name in OPERATORS], np.empty((0, len(rows)), np.int32)
    values = Values(np.array(rows), codes, [])
    values.numbers.setflags(write=False)
    with np.errstate(all="ignore"):
        results = [pair.fit(values, np.ones(len(rows)), [])[1] for pair in pairs]
    as_given = Values(np.column_stack([*results, np.zeros(len(rows))]), codes, [])
    expected = derived_block(as_given, [Pair(at, "+", len(pairs)) for at in range(len(pairs))])
    np.testing.assert_array_equal(derived_block(values, pairs), expected)


@settings(max_examples=30)
@given(st.integers(0, 1000))
def test_a_cross_stores_no_single_row_and_shows_no_row_its_label(seed):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(-1, 9, size=(2, 200), dtype=np.int32), (rng.random(200) < 0.3).astype(int)
    splits = stratified_splits(y, np.arange(200), 5, 0)

    def fitted(labels):
        return Cross.fit(0, 1, codes, Targets(labels[None] == 1, np.ones(200)), splits)

    cross, features = fitted(y)
    is_single = ~pd.DataFrame(codes.T).duplicated(keep=False).to_numpy()
    encoded = derived_block(Values(np.empty((200, 0)), codes, []), crosses=[cross])
    assert not encoded[:, is_single].any()
    assert encoded[0, ~is_single].all()
    assert len(cross.keys) - 1 == len(np.unique(codes[:, ~is_single], axis=1).T)
    assert (fitted(np.append(1 - y[0], y[1:]))[1][0] == features[0]).all()
