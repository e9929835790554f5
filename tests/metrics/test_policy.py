"""Thresholds set by hand, and costs under a limit on alerts."""

import numpy as np
import onnxruntime
import pytest

from autoimb import InputError, load
from autoimb.metrics import Cost, get_metric
from autoimb.onnx import to_inputs, to_onnx
from tests.conftest import mixed_table, quick

LIMITED = "cost:fp=5,tp=5,fn=amount@alerts=0.03"


@pytest.fixture(scope="module")
def model():
    return quick(LIMITED).fit(*mixed_table(6000))


@pytest.fixture(scope="module")
def rows():
    return mixed_table(20_000, seed=1)


@pytest.mark.parametrize("name", [LIMITED, "cost:fp=1,fn=20@alerts=0.1", "cost:[[0,1],[9,0]]@alerts=0.1"])
def test_a_cost_is_read_back_from_its_name(name):
    assert get_metric(name).name == name


def test_costs_are_read_in_any_order_and_bad_ones_refused():
    assert get_metric("cost: FN = a, b, tp=2, fp=1 @ alerts = 0.5") == Cost(1, "a, b", tp=2, alerts=0.5)
    for bad in ("cost:fp=1,tp=1", "cost:fp=1,fn=2,fn=3", "cost:fp=1,fn=2@alerts=2", "cost:fp=1,fn=2,tp=-1"):
        with pytest.raises(InputError):
            get_metric(bad)


def test_alerts_go_by_expected_saving_and_keep_the_limit(model, rows, tmp_path):
    X, y = rows
    is_flagged = load(model.export(tmp_path / "m.joblib")).predict(X) == "fraud"
    savings = model.predict_risk(X) * X["amount"] - 5
    assert savings[is_flagged].min() > savings[~is_flagged].max() > 0
    assert 0.02 < is_flagged.mean() <= 0.03
    result = model.evaluate(X, y)
    assert result[LIMITED].value == pytest.approx(
        np.where(is_flagged, 5, X["amount"] * (y == "fraud")).mean()
    )
    assert result.constraint_met
    assert model.estimate_.low < result[LIMITED].value < model.estimate_.high
    assert 0.02 < (model.with_decision(LIMITED).predict(X) == "fraud").mean() <= 0.032


def test_fixed_costs_give_a_threshold(model, rows):
    assert model.with_decision("cost:fp=2,tp=2,fn=20").threshold_ == pytest.approx(0.1)
    assert model.with_decision("cost:fp=2,tp=2,fn=20@alerts=0.9").threshold_ == pytest.approx(0.1)
    limited = model.with_decision("cost:fp=2,tp=2,fn=20@alerts=0.03")
    assert limited.threshold_ == pytest.approx(model.with_decision("recall@alerts=0.03").threshold_)


def test_a_refund_has_nothing_at_stake_in_onnx_too(model, rows):
    X = rows[0][:2000].assign(amount=rows[0]["amount"] * np.tile([1, -1], 10_000))
    decisions = model.predict(X)
    assert (decisions[1::2] == "ok").all()
    session = onnxruntime.InferenceSession(to_onnx(model.pipeline_))
    np.testing.assert_array_equal(session.run(None, to_inputs(model.pipeline_, X))[0], decisions)


def test_a_threshold_set_by_hand_has_its_own_estimate(model, rows):
    X, y = rows
    fixed = model.with_decision("recall@precision=0.9").with_threshold(0.1)
    np.testing.assert_array_equal(fixed.predict(X) == "fraud", model.predict_risk(X) >= 0.1)
    assert fixed.estimate_.value == pytest.approx(fixed.score(X, y), abs=0.05)
    assert fixed.constraint_met_ is None
    assert "cannot be met" not in fixed.summary()
    for bad in (0, 1.5, "0.1", np.nan):
        with pytest.raises(InputError, match="threshold"):
            model.with_threshold(bad)
