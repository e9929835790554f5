import json

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.conftest import mixed_table


@pytest.fixture(scope="module")
def fresh():
    return mixed_table(2000, seed=1)


def wilson(successes, n_rows):
    return pytest.approx(tuple(binomtest(successes, n_rows).proportion_ci(method="wilson")), abs=0.02)


def test_a_segment_with_no_rare_row_and_no_alert(fitted, fresh):
    X, y = fresh
    rows = np.flatnonzero((y == "ok") & (fitted.predict(X) == "ok"))[:60]
    found = fitted.with_decision("f1").evaluate(X.iloc[rows], y.iloc[rows])
    assert (found["specificity"].low, found["specificity"].high) == wilson(60, 60)
    assert (found["alerts"].low, found["alerts"].high) == wilson(0, 60)
    assert found["log_loss"].high > 1.5 * found["log_loss"].value
    for name in ("recall", "precision", "f1", "roc_auc", "mcc", "balanced_accuracy"):
        assert str(found[name]) == "undefined"
        assert name not in found.to_flat_dict()
    json.dumps(found.to_flat_dict(), allow_nan=False)


def test_a_constraint_is_not_judged_where_its_rate_is_undefined(fitted, fresh):
    X, y = fresh
    found = fitted.with_decision("precision@recall=0.5").evaluate(X[y == "ok"], y[y == "ok"])
    assert found.constraint_met is None


def test_recall_on_a_few_rare_rows_has_wilsons_interval(fitted, fresh):
    X, y = fresh
    is_rare, is_flagged = y == "fraud", fitted.predict(X) == "fraud"
    rows = [*np.flatnonzero(is_rare & is_flagged)[:3], *np.flatnonzero(is_rare & ~is_flagged)[:2]]
    found = fitted.evaluate(X.iloc[rows], y.iloc[rows])
    assert (found["recall"].low, found["recall"].high) == wilson(3, 5)
    assert str(found["specificity"]) == "undefined"


def test_no_wrong_decision_in_a_few_rows_does_not_make_a_cost_certain(fitted, fresh):
    X, y = fresh
    model = fitted.with_decision("cost:fp=1,fn=5")
    rows = np.flatnonzero(model.predict(X) == y)[:30]
    cost = model.evaluate(X.iloc[rows], y.iloc[rows])["cost:fp=1,fn=5"]
    assert cost.value == 0
    assert cost.high > 0.05
