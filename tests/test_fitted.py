import numpy as np
import pytest
from sklearn import metrics as sk

from autoimb import AutoImbWarning, InputError
from autoimb.metrics import Cost
from tests.conftest import mixed_table, quick


@pytest.fixture(scope="module")
def model():
    return quick(n_trials=3).fit(*mixed_table(4000))


@pytest.fixture(scope="module")
def fresh():
    return mixed_table(30_000, seed=1)


def test_another_decision_keeps_the_probabilities_and_the_original(model, fresh):
    X, y = fresh
    before, adjusted = model.threshold_, model.with_decision("precision@recall=0.9")
    np.testing.assert_array_equal(adjusted.predict_proba(X), model.predict_proba(X))
    assert (model.threshold_, model.metric, model.constraint_met_) == (before, "f1", None)
    assert adjusted.constraint_met_ is True
    assert 0.9 <= sk.recall_score(y, adjusted.predict(X), pos_label="fraud") < 0.97
    assert adjusted.estimate_.low < adjusted.score(X, y) < adjusted.estimate_.high


def test_the_same_metric_again_gives_the_same_rule_and_estimate(model):
    again = model.pipeline_.with_decision("f1")
    assert again.threshold_ == pytest.approx(model.threshold_, rel=0.03)
    assert again.estimate_.value == pytest.approx(model.estimate_.value, abs=0.01)


def test_an_unmet_constraint_is_said_with_the_nearest_point(table):
    with pytest.warns(AutoImbWarning, match="cannot be met.*nearest point"):
        model = quick("recall@precision=0.999").fit(*table)
    assert model.constraint_met_ is False
    assert model.summary().startswith("The constraint cannot be met")


@pytest.mark.parametrize("from_the_start", [True, False])
def test_per_row_costs(model, fresh, from_the_start):
    (X, y), name = fresh, "cost:fp=40,fn=amount"
    costed = quick(name, n_trials=3).fit(*mixed_table(4000)) if from_the_start else model.with_decision(name)
    risk, is_fraud = costed.predict_risk(X), y == "fraud"
    flagged = risk * X["amount"] > (1 - risk) * 40
    cost = np.mean(40 * (flagged & ~is_fraud) + X["amount"] * (~flagged & is_fraud))
    np.testing.assert_array_equal(costed.predict(X) == "fraud", flagged)
    assert costed.threshold_ is None
    assert costed.score(X, y) == pytest.approx(-cost)
    assert costed.estimate_.low < cost < costed.estimate_.high
    assert "flagging nobody" in costed.summary()
    for bad in (np.nan, np.inf):
        with pytest.raises(InputError, match="'amount' is missing or infinite"):
            costed.predict(X.head(3).assign(amount=bad))


def test_a_cost_column_must_be_a_feature_with_no_gaps(model):
    with pytest.raises(InputError, match="'age' cannot be a cost"):
        model.with_decision("cost:fp=1,fn=age")


def test_another_prevalence_suits_rows_with_that_share(model, fresh):
    X, y = fresh
    rarer = (y == "ok") | (np.arange(len(y)) % 8 == 0)
    X, y = X[rarer], y[rarer]
    share = float(np.mean(y == "fraud"))
    adjusted = model.with_prevalence(share)
    assert adjusted.predict_risk(X).mean() == pytest.approx(share, rel=0.15)
    assert adjusted.score(X, y) > model.score(X, y) + 0.05
    assert adjusted.estimate_.low < adjusted.score(X, y) < adjusted.estimate_.high
    np.testing.assert_allclose(
        adjusted.with_prevalence(0.08).predict_risk(X), model.predict_risk(X), rtol=1e-6
    )


@pytest.mark.parametrize("share", [0, 1, 5, "0.1"])
def test_a_prevalence_must_be_a_share(model, share):
    with pytest.raises(InputError, match="between 0 and 1"):
        model.with_prevalence(share)


def test_evaluate_matches_scikit_learn(model, fresh):
    X, y = fresh
    found, decisions, risk = model.evaluate(X, y), model.predict(X), model.predict_risk(X)
    expected = {
        "precision": sk.precision_score(y, decisions, pos_label="fraud"),
        "recall": sk.recall_score(y, decisions, pos_label="fraud"),
        "average_precision": sk.average_precision_score(y == "fraud", risk),
        "log_loss": sk.log_loss(y == "fraud", risk),
    }
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert all(figure.low < figure.value < figure.high for figure in found.values())
    assert found.to_frame().loc["recall", "value"] == found["recall"].value
    np.testing.assert_array_equal(found.confusion_matrix, sk.confusion_matrix(y, decisions))


def test_a_scorer_is_optimised_and_only_its_name_is_exported(table):
    X, y = table
    scorer = sk.make_scorer(lambda y, p: sk.fbeta_score(y, p, beta=4, pos_label="fraud"))
    model = quick(scorer).fit(X, y)
    assert model.score(X, y) == scorer(model, X, y)
    assert model.threshold_ < model.with_decision("f1").threshold_
    assert model.pipeline_.model.operating_point.metric.function is None
    assert "f1" in model.pipeline_.evaluate(X, y)


def test_several_classes_take_a_cost_matrix_but_no_constraint():
    X, y = mixed_table(1500, n_classes=3)
    matrix = np.array([[0, 2, 10], [2, 0, 40], [1, 1, 0]])
    model = quick(Cost(matrix=matrix)).fit(X, y)
    np.testing.assert_array_equal(
        model.predict(X), model.classes_[(model.predict_proba(X) @ matrix).argmin(axis=1)]
    )
    assert model.threshold_ is None
    for metric, remedy in [("recall@precision=0.9", "needs two classes"), ("cost:fp=1,fn=5", "matrix")]:
        with pytest.raises(InputError, match=remedy):
            model.with_decision(metric)


@pytest.mark.parametrize("option", ["drop", "categorical"])
def test_a_cost_column_need_not_be_a_numeric_feature(option, table):
    X, y = table[0].assign(amount=table[0]["amount"].round(-1)), table[1]
    model = quick("cost:fp=5,fn=amount", **{option: ["amount"]}).fit(X, y)
    assert not model.drift(X).alerts_moved
    assert model.with_prevalence(0.3).predict_risk(X).mean() > model.predict_risk(X).mean()
