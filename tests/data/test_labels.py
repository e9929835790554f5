import numpy as np
import pandas as pd
import pytest

from autoimb import InputError
from tests.conftest import quick

X = np.random.default_rng(0).normal(size=(200, 2))
IS_RARE = X[:, 0] + X[:, 1] > 1.6
CLEAR = np.array([[3.0, 3.0], [-3.0, -3.0]])


def fit(y, **options):
    return quick(n_trials=1, learners=["linear"], **options).fit(X, y)


@pytest.mark.parametrize(
    ("rare", "usual", "dtype"),
    [
        ("yes", "no", "string"),
        ("bad", "good", "category"),
        ("NA", "None", object),
        ("1", "0", object),
        (True, False, "boolean"),
        (False, True, bool),
        (1, 2, "Int64"),
        (-1, 1, "int8[pyarrow]"),
        (0.0, 1.0, float),
    ],
)
def test_the_rare_class_is_positive_and_keeps_its_label(rare, usual, dtype):
    model = fit(pd.Series([rare if flag else usual for flag in IS_RARE], dtype=dtype))
    assert model.classes_.tolist() == sorted([rare, usual])
    assert repr(model.pos_label_) == repr(rare)
    assert repr(model.predict(CLEAR).tolist()) == repr([rare, usual])
    assert model.predict_risk(CLEAR)[0] == model.predict_proba(CLEAR)[0, int(rare > usual)] > 0.9


@pytest.mark.parametrize("pos_label", [False, 0, "false", "0"])
def test_pos_label_overrules_the_counts(pos_label):
    model = fit(IS_RARE, pos_label=pos_label)
    assert model.pos_label_ is False
    assert model.predict_risk(CLEAR)[1] > 0.9


def test_near_balance_one_is_the_rare_class():
    assert fit((X[:, 0] + X[:, 1] > -0.3).astype(int)).pos_label_ == 1


def test_case_and_spacing_make_no_new_class():
    y = np.where(IS_RARE, "Yes", "No").astype(object)
    y[np.flatnonzero(IS_RARE)[:3]], y[np.flatnonzero(~IS_RARE)[:2]] = ["YES", " yes ", "yes."], ["no", "NO "]
    model = fit(y)
    assert model.classes_.tolist() == ["No", "Yes"]
    assert list(model.pipeline_.card.counts) == [(~IS_RARE).sum(), IS_RARE.sum()]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (X[:, 0], "continuous"),
        (X[:, 0].astype("float32"), "continuous"),
        (np.arange(200) % 101, "limit is 100 classes"),
        ([f"id {n}" for n in range(200)], "limit is 100 classes"),
        (["a"] * 200, "one class only, 'a'"),
        (["a"] * 199 + ["b"], "'b' has 1 sample"),
        ([0, 1] * 99 + [None, np.nan], "missing .* 2 rows, the first being row 199"),
        (["a", "b"] * 99 + [" ", "a"], "missing .* row 199"),
        ([0, 1] * 50, "200 rows but y has 100"),
        (np.zeros((200, 2)), "one label per row"),
        (None, "requires y"),
        ("label", "no target column 'label'"),
    ],
)
def test_a_bad_target_is_refused_before_any_training(monkeypatch, y, message):
    monkeypatch.delattr("autoimb.estimator.search_and_select")
    with pytest.raises(InputError, match=message):
        fit(y)


def test_whole_amounts_in_a_small_table_are_no_classes():
    with pytest.raises(InputError, match="50 different values in 60 rows"):
        quick().fit(X[:60], np.arange(60) % 50 * 100)


def test_unknown_labels_are_named():
    with pytest.raises(InputError, match="pos_label called 'fraud'"):
        fit(IS_RARE, pos_label="fraud")
    with pytest.raises(InputError, match="no class '2'"):
        fit(IS_RARE).score(CLEAR, [1, 2])
