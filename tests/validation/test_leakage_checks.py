import numpy as np
import pandas as pd
import pytest

from autoimb import AutoImbWarning
from tests.conftest import fit_quietly, mixed_table, quick


def model():
    return quick("average_precision", n_trials=1, learners=["lightgbm"])


def events(seed, drifts):
    """A log in which, if it drifts, rare rows come in bursts that a slow sensor's reading identifies."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.integers(0, 100, 1500))
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"),
            "sensor": rng.normal(size=100)[day],
            "x": rng.normal(size=1500),
        }
    )
    chance = np.where(rng.random(100) < 0.15, 0.8, 0.01)[day] if drifts else 0.6 * (X["x"] > 1) + 0.01
    return X, rng.random(1500) < chance


def visits(seed, is_memorised):
    """Customers with several rows each. Their risk is either theirs alone, or shows in a column."""
    rng = np.random.default_rng(seed)
    who = rng.integers(0, 200, 1500)
    trait = rng.normal(size=(200, 2))
    is_risky = rng.random(200) < 0.15 if is_memorised else trait[:, 0] > 1
    X = pd.DataFrame({"customer_id": 1000 + who, "height": trait[who, 0], "income": trait[who, 1]})
    return X.assign(x=rng.normal(size=1500)), rng.random(1500) < np.where(is_risky, 0.8, 0.01)[who]


@pytest.mark.parametrize(
    ("make", "column", "option"), [(events, "when", "timestamps"), (visits, "customer_id", "groups")]
)
def test_flattery_leads_the_summary_until_the_option_is_passed(make, column, option):
    X, y = make(0, True)
    with pytest.warns(AutoImbWarning, match=f"{option}='{column}'"):
        shuffled = model().fit(X, y)
    found = shuffled.pipeline_.card.split_leakage
    assert f"{option}='{column}'" in shuffled.summary().splitlines()[0]
    assert found.score < 0.7 * found.shuffled

    honest = fit_quietly(model(), X, y, **{option: column})
    assert honest.pipeline_.card.split_leakage is None
    assert honest.estimate_.value < 0.7 * shuffled.estimate_.value


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [events, visits])
def test_a_date_or_an_id_that_the_model_does_not_live_on_raises_no_alarm(make, seed):
    fitted = fit_quietly(model(), *make(seed, False))
    assert fitted.record_.table.split_candidates
    assert fitted.pipeline_.card.split_leakage is None
    assert "could not be tried" not in fitted.summary()


def test_the_check_runs_whatever_kind_of_whole_number_the_folds_are():
    assert fit_quietly(model().set_params(cv=np.int64(3)), *visits(0, True)).pipeline_.card.split_leakage


@pytest.mark.parametrize("spell", [lambda is_rare: is_rare * 10.0 + np.linspace(0, 1, len(is_rare)), str])
def test_a_column_that_gives_the_answer_away_is_named(spell):
    X, y = mixed_table()
    is_rare = y == "fraud"
    X["refund"] = is_rare.map({True: "paid back", False: "kept"}) if spell is str else spell(is_rare)
    with pytest.warns(AutoImbWarning, match="'refund' alone separates"):
        model().fit(X, y)


def test_honest_columns_are_not_named(fitted):
    assert "alone separates" not in fitted.summary()


def test_every_date_is_checked_even_with_missing_values():
    X, y = events(0, True)
    born = pd.Timestamp("1970-01-01") + pd.to_timedelta(
        np.random.default_rng(1).integers(9000, size=1500), "D"
    )
    X = X.assign(a_birthday=born, when=X["when"].mask(np.arange(1500) % 50 == 0))
    assert fit_quietly(model(), X, y).pipeline_.card.split_leakage.column == "when"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_date_or_a_grade_with_a_real_effect_is_not_taken_for_leakage(sign, seed):
    rng = np.random.default_rng(seed)
    age, grade = rng.normal(size=4000), rng.integers(35, size=4000)
    X = pd.DataFrame(
        {
            "born": pd.Timestamp("1975-01-01") + pd.to_timedelta((3000 * age).round(), "D"),
            "grade": [f"G{level}" for level in grade],
        }
    )
    y = sign * 2.5 * age + grade / 12 + rng.logistic(size=4000) > 5.5
    assert fit_quietly(model(), X, y).pipeline_.card.split_leakage is None
