"""The budget's logic, on a clock that only training moves."""

import pickle
from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from autoimb import Learner
from autoimb.search.budget import OVERLAP_SHARE, TimeBudget
from autoimb.validation.folds import encode_fold
from tests.conftest import fit_quietly, quick


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now

    def thread_time(self):
        return 0.0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("budget", "trial"):
        monkeypatch.setattr(f"autoimb.search.{module}.time", clock)
    return clock


def taking(clock, duration, name="timed", **options):
    """A learner that takes so long on all 800 rows, and less on fewer."""

    class Timed(LogisticRegression):
        def fit(self, X, y):
            clock.now += duration * len(y) / 800
            return super().fit(X, y)

    return Learner(name, Timed, {"C": (0.1, 10.0)}, **options)


def fit_within(budget, clock, table, learners):
    start = clock.now
    model = quick(time_budget=budget, n_trials=1000, learners=learners, resamplers=["none"], n_jobs=1)
    return fit_quietly(model, *table), clock.now - start


def test_the_search_stops_in_time_for_the_refit_and_the_closing_steps(clock):
    budget = TimeBudget(100, for_refit=20, for_closing=5)
    clock.now += 74
    assert (budget.left(), budget.is_up()) == (21, False)
    assert budget.is_up(own_refit=2 / OVERLAP_SHARE)
    clock.now += 1
    assert budget.is_up()


def test_without_seconds_only_an_interrupt_ends_it(clock):
    budget = TimeBudget(for_refit=1e9)
    clock.now += 1e9
    assert not budget.is_up()
    budget.interrupts.count += 1
    assert budget.is_up()


def test_a_worker_with_another_clock_has_the_same_time_left(clock):
    budget = TimeBudget(100)
    clock.now += 30
    sent = pickle.dumps(budget)
    clock.now = 7.0
    assert pickle.loads(sent).left() == 70


@pytest.mark.parametrize(("budget", "seconds"), [(100, 2), (100, 7), (3600, 150)])
def test_a_fit_uses_most_of_its_budget_and_no_more(clock, table, budget, seconds):
    model, elapsed = fit_within(budget, clock, table, [taking(clock, seconds)])
    assert 0.7 * budget < elapsed <= 1.05 * budget
    assert (model.leaderboard_["state"] == "complete").sum() > 1


def test_a_budget_too_short_for_any_trial_costs_one_trial_and_its_refit(clock, table):
    model, elapsed = fit_within(1, clock, table, [taking(clock, 10)])
    assert elapsed == pytest.approx(5 * 8 + 10)
    assert len(model.leaderboard_) == 1


def test_a_learner_known_to_be_too_slow_is_never_started(clock, table):
    slow = taking(clock, 500, "slow", seconds=lambda shape: 400.0)
    model, elapsed = fit_within(100, clock, table, [taking(clock, 5), slow])
    assert elapsed <= 105
    assert set(model.leaderboard_.query("state == 'complete'")["learner"]) == {"timed"}


@pytest.mark.parametrize(("budget", "first_seconds"), [(56, 0), (64, 0), (66, 4)])
def test_checks_of_the_split_do_not_cost_the_best_model_its_place(clock, budget, first_seconds):
    class Blind(DummyClassifier):
        def fit(self, X, y):
            clock.now += first_seconds * len(y) / 800
            return super().fit(X, y)

    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: pd.to_datetime(rng.integers(900, size=800), unit="D") for name in ("a", "b", "c")}
    )
    X["signal"] = rng.normal(size=800)
    y = X["signal"] + 0.3 * rng.normal(size=800) > 1.3
    model, elapsed = fit_within(budget, clock, (X, y), [Learner("blind", Blind), taking(clock, 10)])
    assert set(model.leaderboard_.query("weight > 0")["learner"]) == {"timed"}
    assert elapsed <= 1.05 * budget


def test_a_check_of_the_split_is_not_started_without_time_to_encode_it(clock, table, monkeypatch):
    def slow_encoding(*arguments):
        clock.now += 30
        return encode_fold(*arguments)

    monkeypatch.setattr("autoimb.search.split_check.encode_fold", slow_encoding)
    monkeypatch.setattr("autoimb.search.problem.time", SimpleNamespace(thread_time=count(step=30).__next__))
    days = np.random.default_rng(0).integers(900, size=(4, 800))
    X = pd.DataFrame(table[0]).assign(**{f"day_{at}": pd.to_datetime(days[at], unit="D") for at in range(4)})
    model, elapsed = fit_within(100, clock, (X, table[1]), [taking(clock, 2)])
    assert elapsed <= 105
    assert model.summary().count("could not be tried") == 4  # Of five, with the table's own date.
