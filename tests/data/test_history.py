"""History columns agree with a brute-force loop, however the rows are handed over."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoimb import AutoImbWarning, History, InputError
from autoimb.data.columns import Column
from autoimb.data.history import store
from autoimb.data.history.events import EventFields
from autoimb.data.history.plan import HistoryColumn, HistoryPlan
from autoimb.data.history.statistics import STATISTICS
from autoimb.data.schema import Schema

NAMES = ["time", "who", "shop", "amount", "label"]
WIDTH, RECENT, GAP = 12, 4, 3
SOURCES = {"number": "amount", "level": "shop"}
PLAN = HistoryPlan(
    EventFields(
        Column("time", "number"),
        "label",
        {"no": 0.0, "yes": 1.0},
        (Column("amount", "number"),),
        ("who", "shop"),
    ),
    ("who",),
    tuple(
        HistoryColumn(name, name, "who", WIDTH, SOURCES.get(each.reads), RECENT if name == "trend" else None)
        for name, each in STATISTICS.items()
    ),
    GAP,
    stale_after=100,
)

rows = st.tuples(
    st.integers(0, 25),
    st.sampled_from(["a", "a", "b", 7, None]),
    st.sampled_from(["x", "y", None]),
    st.sampled_from([0.0, 1.0, 2.5, -4.0, 1e9, np.nan]),
    st.sampled_from(["no", "yes", None]),
).map(lambda cells: dict(zip(NAMES, cells, strict=True)))
logs = st.lists(rows, min_size=1, max_size=30)


def history_of(log, is_indexed=True):
    return History(PLAN, Schema((), tuple(NAMES)), log, is_indexed=is_indexed)


def mean(values):
    return np.mean(values) if len(values) else np.float64("nan")


@np.errstate(all="ignore")
def brute_force(row, log):
    if row["who"] is None:
        return [np.nan] * len(STATISTICS)
    now, amount = row["time"], np.float64(row["amount"])
    own = [each for each in log if each["who"] == row["who"] and each["time"] < now]
    window = [each for each in own if each["time"] >= now - WIDTH]
    times = [each["time"] for each in window]
    amounts = [(each["time"], each["amount"]) for each in window if not np.isnan(each["amount"])]
    labels = [
        (each["time"], each["label"] == "yes")
        for each in own
        if each["label"] and now - GAP - WIDTH <= each["time"] <= now - GAP
    ]

    def latest(pairs):
        return mean([value for time, value in pairs if time == max(pairs)[0]])

    usual = mean([value for _, value in amounts])
    spread = np.std([value for _, value in amounts], ddof=1) if len(amounts) > 1 else np.nan
    expected = {
        "count": len(window),
        "since last": now - max(times, default=now - WIDTH),
        "since first": now - min(times, default=now),
        "mean": usual,
        "spread": spread,
        "over mean": amount / usual,
        "z-score": (amount - usual) / spread,
        "trend": mean([value for time, value in amounts if time >= now - RECENT]) - usual,
        "change": amount - latest(amounts),
        "new level": all(each["shop"] != row["shop"] for each in window) if row["shop"] else np.nan,
        "rare share": mean([value for _, value in labels]),
        "last label": latest(labels),
    }
    return [expected[name] for name in STATISTICS]


def in_a_batch(history, new):
    return history.features(pd.DataFrame(new, dtype=object))[PLAN.names].to_numpy(float)


def one_by_one(history, new):
    return [[history.complete(row)[name] for name in PLAN.names] for row in new]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


@given(logs, st.booleans())
def test_a_batch_and_single_rows_agree_with_brute_force(log, is_indexed):
    expected = [brute_force(row, log) for row in log]
    assert_close(in_a_batch(history_of(log, is_indexed), log), expected)
    assert_close(one_by_one(history_of(log), log), expected)


@given(logs, logs)
def test_rows_may_be_added_one_by_one_in_any_order(log, added):
    history = history_of(log)
    for at, row in enumerate(added):
        assert_close(one_by_one(history, [row]), [brute_force(row, log + added[:at])])
        history.add(row)
    assert_close(in_a_batch(history, added), [brute_force(row, log + added) for row in added])


@given(logs, logs)
def test_rows_after_the_history_count_for_each_other_without_their_labels(log, new):
    end = max(row["time"] for row in log)
    seen = log + [row | {"label": None} for row in new if row["time"] > end]
    assert_close(in_a_batch(history_of(log), new), [brute_force(row, seen) for row in new])


@given(logs, logs, rows)
def test_later_rows_and_unripe_labels_change_nothing(log, others, row):
    now = row["time"]
    changed = [
        each | {"label": "yes"} if each["time"] > now - GAP else each for each in log if each["time"] < now
    ]
    changed += [each for each in others if each["time"] >= now]
    np.testing.assert_array_equal(in_a_batch(history_of(changed), [row]), in_a_batch(history_of(log), [row]))


@given(st.lists(rows, min_size=1, max_size=30, unique_by=lambda row: row["time"]))
def test_labels_may_follow_their_rows_and_survive_pickling(log):
    history = history_of([row | {"label": None} for row in log])
    history.label(log)
    assert_close(one_by_one(pickle.loads(pickle.dumps(history)), log), [brute_force(row, log) for row in log])


def steady_rows(n_rows):
    return [dict(zip(NAMES, (at // 5, at % 7, "x", float(at), "no"), strict=True)) for at in range(n_rows)]


def test_memory_stays_bounded_and_a_stray_date_drops_nothing(monkeypatch):
    monkeypatch.setattr(store, "MIN_ADDED", 100)
    log, history = steady_rows(3000), history_of([])
    for at, row in enumerate(log):
        history.add(row)
        if at == 2500:
            history.add(row | {"time": 10**9})
        assert len(history) < 500
    assert_close(one_by_one(history, log[-20:]), [brute_force(row, log) for row in log[-20:]])
    with pytest.warns(AutoImbWarning, match="dropped rows"):
        history.features(log[0])


def test_threads_lose_no_row(monkeypatch):
    monkeypatch.setattr(store, "MIN_ADDED", 50)
    log, history = [row | {"time": row["time"] % WIDTH} for row in steady_rows(600)], history_of([])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: (history.complete(row), history.add(row)), log))
    assert len(history) == len(log)
    assert_close(one_by_one(history, log[:60]), [brute_force(row, log) for row in log[:60]])


def test_an_id_is_the_same_however_it_is_typed():
    history = history_of(steady_rows(30))
    counts = [
        history.complete(steady_rows(30)[-1] | {"who": who})["count"] for who in (3, 3.0, "3", " 3", 30)
    ]
    assert counts == [4, 4, 4, 4, 0]


def test_a_stale_history_gets_a_warning():
    history, row = history_of(steady_rows(30)), steady_rows(1)[0]
    with warnings.catch_warnings(action="error"):
        history.features(row | {"time": 50})
    with pytest.warns(AutoImbWarning, match="ends 495 before"):
        history.features(row | {"time": 500})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"time": None}, "Give every row a time"),
        ({"label": "maybe"}, "'maybe'"),
        ({"amount": "lots"}, "'amount'"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_is_added(change, said):
    history, row = history_of(steady_rows(30)), steady_rows(1)[0]
    for bad in (row | change, [row, row | change]):
        with pytest.raises(InputError, match=said):
            history.add(bad)
    assert len(history) == 30
