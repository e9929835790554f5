import datetime

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

from autoimb import AutoImbalance, InputError, Learner, Resampler
from autoimb.data.arguments import read_arguments
from autoimb.options import read_options
from autoimb.search.study import Search
from tests.conftest import fit_quietly, quick

BAD = {
    "metric": ["f3x", 5, None],
    "time_budget": [0, -1, "60", np.nan, np.inf, True],
    "n_trials": [0, 2.5, "3", True],
    "cv": [1, 2.5, "5", 1000, KFold, True],
    "gap": ["7D"],
    "pos_label": ["absent", ["fraud"]],
    "drop": [["absent"], 99],
    "categorical": [["absent"]],
    "date_format": [5, ""],
    "learners": [[], "lgbm", ["linear", "linear"], [LogisticRegression()], RandomForestClassifier(), [None]],
    "resamplers": [[], ["smite"], SMOTE(), [Learner("own", LogisticRegression())]],
    "ratio": [0, 1.5, "auto", np.nan, [0.5]],
    "class_weight": ["auto", -1, 2, {"fraud": 0}, {"fraud": "x"}, {"absent": 2}, [1, 2], True],
    "entities": [["absent"], ["city"], 99],
    "derive": ["no", None, 1],
    "monotone": [["age"], {"age": 2}, {"age": "up"}, {"absent": 1}, {"channel": 1}, {"opened": -1}],
    "blend": ["no", None, 1],
    "calibration": ["platt", None, ["auto"]],
    "storage": [5, "", "sqlite:///search.db"],
    "scheduler": [8786, "", True],
    "n_jobs": [0, 1.5, "2"],
    "random_state": [-1, 0.5, "seed", np.random.default_rng(0)],
    "verbose": ["yes", -1, None],
}


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Search, "run", lambda *_: pytest.fail("The search started."))


def timed(has_dates):
    times = pd.date_range("2025-01-01", periods=2) if has_dates else [1, 2]
    return read_arguments([[0], [1]], [0, 1], timestamps=times)


def options(**given):
    return read_options(AutoImbalance(**given).get_params(deep=False))


def test_every_option_has_its_bad_values():
    assert BAD.keys() == AutoImbalance().get_params().keys()


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in BAD.items() for value in values]
)
def test_a_bad_option_is_named_before_any_training(table, name, value):
    with pytest.raises(InputError, match=f"(?i){name.removesuffix('s')}") as raised:
        quick(**{name: value}).fit(*table)
    assert isinstance(raised.value, ValueError)


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Learner("own", LinearRegression()), "no predict_proba or decision_function"),
        (Learner("own", LinearRegression), "no predict_proba or decision_function"),
        (Learner("own", "svm"), "no predict_proba or decision_function"),
        (Learner(LogisticRegression(), {}), "first argument is its name"),
        (Learner("own", LogisticRegression(), {"c": (1, 2)}), "no setting of 'own' called 'c'"),
        (Learner("own", LogisticRegression(), [("C", 1, 2)]), "dict of ranges"),
        (Learner("own", LogisticRegression(), {"C": (2, 1)}), "range of own.C"),
        (Learner("own", LogisticRegression(), {"C": (0, 1, "log")}), "range of own.C"),
        (Resampler("own", LogisticRegression()), "no fit_resample"),
    ],
)
def test_a_users_part_that_could_only_fail_is_refused(table, part, message):
    with pytest.raises(InputError, match=message):
        quick(**{"learners" if isinstance(part, Learner) else "resamplers": [part]}).fit(*table)


@pytest.mark.parametrize(
    ("gap", "has_dates", "expected"),
    [
        ("7D", True, 7 * 86_400),
        (datetime.timedelta(hours=2), True, 7_200),
        (pd.Timedelta("1min"), True, 60),
        (np.timedelta64(1, "D"), True, 86_400),
        (np.timedelta64(10**9, "ns"), True, 1),
        (0, True, 0),
        (2.5, False, 2.5),
        ("3", False, 3),
    ],
)
def test_a_gap_is_read_in_the_timestamps_units(gap, has_dates, expected):
    assert options(gap=gap).gap_in_units(timed(has_dates)) == expected


@pytest.mark.parametrize(
    ("gap", "has_dates"),
    [(7, True), ("7", True), ("soon", True), ("-1D", True), ("7D", False), (-1, False), ([1], True)],
)
def test_a_gap_in_other_units_is_refused(gap, has_dates):
    with pytest.raises(InputError, match="gap must be"):
        options(gap=gap).gap_in_units(timed(has_dates))


def test_there_is_a_clock_unless_trials_alone_are_counted():
    budgets = [
        options(**given).time_budget for given in ({}, {"n_trials": 5}, {"n_trials": 5, "time_budget": 9})
    ]
    assert budgets == [60, None, 9]


def test_names_may_come_alone_in_any_case_or_as_a_set():
    assert [part.name for part in options(learners=" LightGBM").learners] == ["lightgbm"]
    assert [part.name for part in options(learners={"tree", "mlp", "linear"}).learners] == [
        "linear",
        "mlp",
        "tree",
    ]


def test_numpys_numbers_are_numbers(table, tmp_path):
    given = {"n_trials": np.int64(1), "ratio": np.float32(0.5), "time_budget": np.int32(30), "cv": np.int8(2)}
    model = quick(learners="linear", resamplers="smote", storage=tmp_path / "search.log", **given)
    assert fit_quietly(model, *table).best_params_["ratio"] == 0.5
