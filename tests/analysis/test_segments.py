import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score

from tests.conftest import mixed_table


@pytest.fixture(scope="module")
def rows():
    return mixed_table(4000, seed=1)


def test_a_segment_is_measured_as_its_rows_alone_would_be(fitted, rows):
    X, y = rows
    segments = fitted.evaluate(X, y, by="channel").segments
    is_web = X["channel"] == "web"
    web, alone = segments.loc["web"], fitted.evaluate(X[is_web], y[is_web])
    assert segments.index.tolist() == ["phone", "shop", "web", "(missing)"]
    assert segments["rows"].sum() == len(X)
    assert web["rare"] == (y[is_web] == "fraud").sum()
    assert web["expected"] == pytest.approx(fitted.predict_risk(X[is_web]).sum())
    assert web["alerts"] == (fitted.predict(X[is_web]) == "fraud").sum()
    for name in ("recall", "precision", "f1"):
        assert web[name] == alone[name].value
        assert web[f"{name}_low"] == pytest.approx(alone[name].low, abs=0.02)


def test_dates_become_periods_and_quantities_quantiles(fitted, rows):
    X, y = rows
    weeks = (
        X["opened"]
        .dt.to_period("W")
        .dt.start_time.dt.strftime("week of %Y-%m-%d")
        .value_counts()
        .sort_index()
    )
    for by in (
        "opened",
        X["opened"].astype(str).to_numpy(),
        X["opened"].dt.tz_localize("Asia/Tokyo").rename("t"),
    ):
        assert fitted.evaluate(X, y, by=by).segments["rows"].to_dict() == weeks.to_dict()
    amounts = fitted.evaluate(X, y, by="amount").segments
    np.testing.assert_allclose(amounts["rows"], 800, atol=5)
    assert amounts.index[0].startswith(f"{X['amount'].min():.5g} to ")
    assert fitted.evaluate(X, y, by=X["opened"].dt.to_period("M")).segments.index[0] == "2025-01"
    assert len(fitted.evaluate(X, y, by=[f"{at % 30:05}" for at in range(4000)]).segments) == 30
    assert len(fitted.evaluate(X, y, by=np.arange(4000) % 3).segments) == 3
    assert (
        fitted.evaluate(X, y, by=[f"shop {at % 500}" for at in range(4000)]).segments.index[-1] == "(others)"
    )


def test_a_miscalibrated_segment_is_remarked_on(fitted, rows):
    X, y = rows
    by = pd.Series(np.where(X.index < 500, "changed", "same"))
    result = fitted.evaluate(X, y.mask((X.index < 500) & (X.index % 4 == 0), "fraud"), by=by)
    changed = next(line for line in repr(result).split("\n") if line.startswith("changed"))
    assert changed.endswith("too low")
    assert "too low" in result._repr_html_()


def test_negative_predictive_value(fitted, rows):
    X, y = rows
    assert fitted.evaluate(X, y)["npv"].value == pytest.approx(
        precision_score(y, fitted.predict(X), pos_label="ok")
    )
