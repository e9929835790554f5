from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from autoimb import InputError, load
from tests.columns import table_of_every_kind
from tests.conftest import fit_quietly, mixed_table, quick


def assert_adds_up(explanation, risk):
    np.testing.assert_allclose(explanation.baseline + explanation.values.sum(axis=1), logit(risk), atol=1e-4)


def test_values_add_up_in_the_users_own_columns(fitted, table, tmp_path):
    X = table[0][100:140]
    explanation = load(fitted.export(tmp_path / "m.joblib")).explain(X)
    assert explanation.values.columns.equals(X.columns)
    assert explanation.values.index.equals(X.index)
    assert_adds_up(explanation, fitted.predict_risk(X))


@settings(max_examples=10)
@given(st.integers(0, 29))
def test_a_row_alone_is_explained_as_in_a_batch(fitted, table, at):
    batch, alone = fitted.explain(table[0][:30]), fitted.explain(table[0].iloc[at].to_dict())
    np.testing.assert_allclose(alone.values.iloc[0], batch.values.iloc[at], atol=1e-5)
    assert alone.reasons(2).iloc[0].tolist() == batch.reasons(2).iloc[at].tolist()


@pytest.mark.parametrize(("n_columns", "error"), [(4, 1e-5), (8, 0.02)])
def test_values_match_the_definition(n_columns, error):
    X = np.random.default_rng(0).normal(size=(1000, n_columns))
    model = quick(n_trials=1, derive=False).fit(X, X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) > 2.5).pipeline_
    references = model.model.profile.reference_rows(model.model.read(X)).numbers

    def worth(coalition):
        return logit(
            model.predict_risk(np.where(np.isin(range(n_columns), coalition), X[0], references))
        ).mean()

    exact = [
        np.mean(
            [
                np.mean(
                    [
                        worth([*each, at]) - worth(each)
                        for each in combinations(set(range(n_columns)) - {at}, size)
                    ]
                )
                for size in range(n_columns)
            ]
        )
        for at in range(n_columns)
    ]
    np.testing.assert_allclose(model.explain(X[:1]).values.iloc[0], exact, atol=error)


def test_a_derived_columns_part_goes_to_its_sources():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(0, 1.5, (3000, 4)), columns=["debt", "income", "a", "b"])
    model = quick().fit(X, X["debt"] / X["income"] * rng.lognormal(0, 0.1, 3000) > 25)
    assert any("debt" in name for name in model.pipeline_.model.encoder.derived_names)
    explanation = model.explain({"debt": 42.0, "income": 0.25, "a": 1.0, "b": 1.0})
    assert set(explanation.values.iloc[0].nlargest(2).index) == {"debt", "income"}
    assert (
        explanation.reasons(1).iloc[0, 0] == f"debt is 42 (usually {X['debt'].sort_values().iloc[1500]:.5g})"
    )


def test_every_kind_of_column_and_every_class_adds_up():
    X, y = table_of_every_kind()[:2]
    model = fit_quietly(quick(n_trials=1), X, y)
    assert_adds_up(model.explain(X[:5]), model.predict_risk(X[:5]))
    assert model.explain(X[:5]).reasons(20).shape == (5, 20)
    assert model.explain(X[:0]).reasons().shape == (0, 3)

    X, y = mixed_table(n_classes=3)
    model = quick(n_trials=1).fit(X, y)
    assert_adds_up(model.explain(X[:5], label="ok"), model.predict_proba(X[:5])[:, 2])


def test_on_a_wide_table_the_strong_columns_keep_their_own_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 200))).add_prefix("x")
    model = quick(learners=["linear"], n_trials=1, derive=False).fit(X, X["x150"] - X["x7"] > 2)
    row = X[:1].assign(x150=3.0, x7=-2.0)
    assert_adds_up(model.explain(row), model.predict_risk(row))
    assert [reason.split()[0] for reason in model.explain(row).reasons(2).iloc[0]] == ["x150", "x7"]


def test_reference_rows_are_no_training_rows_but_keep_their_correlations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1)) + 0.2 * rng.normal(size=(1000, 4))
    model = fit_quietly(quick(n_trials=1), X, X[:, 0] > 1.5).pipeline_.model
    references = model.profile.reference_rows(model.read(X)).numbers
    assert not set(map(tuple, references)) & set(map(tuple, X))
    assert np.corrcoef(references.T).min() > 0.8


def test_it_displays_text_as_text(fitted, table):
    explanation = fitted.explain(table[0][:30].assign(city=["<b>"] * 29 + ["city 1"]))
    assert "<b>" not in explanation._repr_html_()
    assert "first 10 of 30 rows" in repr(explanation)
    with pytest.raises(InputError, match="number of reasons"):
        explanation.reasons(0)


def test_reasons_say_what_is_usual_only_where_the_row_differs(fitted, table):
    rows = table[0][:2].assign(is_new=[True, False], channel=[None, table[0]["channel"].mode()[0].upper()])
    explanation = fitted.explain(rows)
    assert [explanation.in_words(row, "is_new") for row in (0, 1)] == [
        "is_new is True (usually not)",
        "is_new is False",
    ]
    assert explanation.in_words(0, "channel").startswith("channel is missing (usually ")
    assert "usually" not in explanation.in_words(1, "channel")
