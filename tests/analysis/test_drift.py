import json

import numpy as np
import pandas as pd
import pytest

from autoimb import InputError
from tests.conftest import fit_quietly, quick


def source(n_rows, seed):
    rng = np.random.default_rng(seed)
    words = np.char.add("word", (rng.zipf(1.3, (n_rows, 8)) % 3000).astype(str))
    X = pd.DataFrame(
        {
            "normal": rng.normal(size=n_rows),
            "skewed": rng.lognormal(0, 2, n_rows),
            "count": rng.poisson(0.4, n_rows),
            "flag": rng.random(n_rows) < 0.03,
            "gappy": np.where(rng.random(n_rows) < 0.3, np.nan, rng.random(n_rows)),
            "channel": rng.choice(["web", "shop", "phone"], n_rows, p=[0.7, 0.29, 0.01]),
            "town": np.char.add("t", rng.integers(0, 150, n_rows).astype(str)),
            "shop": np.char.add("s", (rng.zipf(1.2, n_rows) % 5000).astype(str)),
            "note": [" ".join(row) for row in words],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 70 * 86400, n_rows), "s"),
        }
    )
    return X, (1.5 * X["normal"] + X["count"] + rng.logistic(size=n_rows) > 4).to_numpy()


def fit(n_rows, seed=100):
    return fit_quietly(quick(n_trials=1, learners=["linear"]), *source(n_rows, seed))


@pytest.fixture(scope="module")
def model():
    return fit(2500)


@pytest.fixture(scope="module")
def fresh():
    return source(6000, 0)[0]


def alarms(model, fresh):
    batches = [fresh.sample(n_rows, random_state=seed) for n_rows in (1, 8, 40, 300) for seed in range(4)]
    return [str(found) for found in map(model.drift, [*batches, fresh]) if found]


@pytest.mark.parametrize(("n_rows", "seed"), [(300, 1), (300, 2), (600, 3), (2500, 4)])
def test_fresh_rows_raise_no_alarm(fresh, n_rows, seed):
    assert alarms(fit(n_rows, seed), fresh) == []


def test_a_subsampled_table_is_profiled_at_its_true_shares(fresh, monkeypatch):
    monkeypatch.setattr("autoimb.data.table.row_limit", lambda *_: 1000)
    subsampled = fit(5000)
    assert "subsampled" in subsampled.summary()
    assert alarms(subsampled, fresh) == []


MOVES = {
    "normal": lambda cells: cells + 0.7,
    "skewed": lambda cells: cells * 5,
    "count": lambda cells: cells + 1,
    "flag": lambda cells: cells | (cells.index % 5 == 0),
    "gappy": lambda cells: cells.fillna(0.5),
    "channel": lambda cells: cells.replace("shop", "app"),
    "town": lambda cells: "new " + cells,
    "shop": lambda cells: cells.replace("s1", "s2"),
    "note": lambda cells: cells.str.replace("word", "mot"),
    "day": lambda cells: cells.dt.normalize(),
}


@pytest.mark.parametrize("name", MOVES)
def test_the_column_that_moved_is_named_alone(model, fresh, name):
    found = model.drift(fresh[:500].assign(**{name: MOVES[name](fresh[name][:500])}))
    assert found.moved == [name]
    assert str(found).splitlines()[1].startswith(name)


def test_later_dates_are_no_news(model, fresh):
    assert not model.drift(fresh.assign(day=fresh["day"] + pd.Timedelta(weeks=10)))


def test_scores_and_alerts_follow_a_column_that_matters(model, fresh):
    rows = fresh.assign(normal=fresh["normal"] + 1.5)
    found = json.loads(json.dumps(model.drift(rows).to_dict()))
    assert found["scores_moved"] is found["alerts_moved"] is True
    assert found["alert_rate"] == model.predict(rows).mean()


def test_no_rows_are_an_error(model, fresh):
    with pytest.raises(InputError, match="no rows"):
        model.drift(fresh[:0])


@pytest.mark.parametrize("learner", ["extra_trees", "lightgbm"])
@pytest.mark.parametrize("role", [None, "sample_weight", "timestamps"])
def test_the_training_rows_have_not_drifted(learner, role):
    X, y = source(3000, 0)
    per_row = {"sample_weight": np.where(y, 15.0, 1.0), "timestamps": X["day"]}
    model = fit_quietly(
        quick(n_trials=1, learners=[learner]), X, y, **({role: per_row[role]} if role else {})
    )
    assert not model.drift(X)
    assert not model.with_decision("cost:fp=1,fn=skewed").drift(X)


@pytest.fixture(scope="module")
def linear():
    return fit_quietly(quick(n_trials=1, learners=["linear"]), *source(3000, 0))


@pytest.mark.parametrize("hours", [2, 30, 200])
def test_a_short_batch_of_later_dates_has_not_drifted(linear, hours):
    later = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.linspace(0, hours, 1000), "h")
    assert not linear.drift(source(1000, 1)[0].assign(day=later))


@pytest.mark.parametrize(
    ("name", "value"), [("flag", False), ("normal", 0.0), ("town", "t7"), ("day", pd.Timestamp("2025-01-01"))]
)
def test_a_column_that_has_stuck_is_named(linear, name, value):
    assert linear.drift(source(1000, 1)[0].assign(**{name: value})).moved == [name]
