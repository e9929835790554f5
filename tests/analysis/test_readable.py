import ast
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from autoimb.analysis.readable import write_out
from tests.conftest import fit_quietly, mixed_table, quick


def single(learner, X, y, **options):
    options = {"learners": [learner], "resamplers": ["none"], "blend": False, "n_trials": 1, **options}
    return fit_quietly(quick(class_weight="none", derive=False, **options), X, y)


def explained(model):
    return write_out(model.pipeline_.model)


def effects(model):
    return {text: float(number) for number, text in (line.split(None, 1) for line in explained(model)[1])}


def at_both_ends(row, text):
    """A row twice, with a column at each end of the step that the text names."""
    name, *ends = re.fullmatch(r"(.+) from (\S+) to (\S+)", text).groups()
    return pd.DataFrame([{**row, name: float(end)} for end in ends])


@pytest.mark.parametrize("labels", [("common", "rare"), ("usual", "odd")])
def test_coefficients_match_a_plain_regression_wherever_the_rare_class_sorts(labels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(50, 10, 6000), "smoker": rng.random(6000) < 0.3})
    X["site"] = rng.choice(["north", "south"], 6000, p=[0.7, 0.3])
    risk = expit(-3 + 0.1 * (X["dose"] - 50) + 1.5 * X["smoker"] - (X["site"] == "south"))
    is_rare = rng.random(6000) < risk
    found = effects(single("linear", X, np.array(labels)[is_rare.astype(int)]))
    plain = LogisticRegression(C=1e4, max_iter=500).fit(X.assign(site=X["site"] == "south"), is_rare)
    (dose,) = (text for text in found if text.startswith("dose"))
    per_dose = found[dose] / np.ptp(at_both_ends({}, dose)["dose"])
    stated = [per_dose, found["smoker from 0 to 1"], found["site = south"]]
    assert stated == pytest.approx(plain.coef_[0], rel=0.15)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_step_is_what_the_model_does_between_those_values(n_classes):
    X, y = mixed_table(n_classes=n_classes)
    X = X.drop(columns="opened").assign(stamp=1e9 + np.arange(len(X)) % 7)
    model = single("linear", X, y)
    steps = {text: effect for text, effect in effects(model).items() if " from " in text}
    assert len(steps) == 4 * (1 if n_classes == 2 else 3)
    for text, effect in steps.items():
        label, _, step = text.rpartition(": ")
        rows = at_both_ends(X.iloc[0].to_dict(), step)
        if n_classes == 2:
            odds = logit(model.predict_risk(rows))
        else:
            logs, is_own = np.log(model.predict_proba(rows)), model.classes_ == ast.literal_eval(label)
            odds = logs[:, is_own][:, 0] - logs[:, ~is_own].mean(axis=1)
        assert odds[1] - odds[0] == pytest.approx(effect, abs=0.006)
        assert len(rows.drop_duplicates()) == 2


def passes(X, condition):
    """Read a condition as a person would."""
    if found := re.fullmatch(r"\((.+) or missing\)", condition):
        return passes(X, found[1]) | X[re.search("[a-z_]+", found[1])[0]].isna()
    if found := re.fullmatch(r"(\w+) is (missing|known)", condition):
        return X[found[1]].isna() == (found[2] == "missing")
    if found := re.fullmatch(r"(\w+) is (not )?(?:one of )?(.+)", condition):
        return X[found[1]].fillna("(missing)").isin(ast.literal_eval(f"[{found[3]}]")) != bool(found[2])
    return X.eval(condition.replace(" = ", " == "), engine="python")


@pytest.mark.parametrize("seed", range(4))
def test_each_row_meets_one_rule_and_gets_its_probability(seed):
    X, y = mixed_table(1500, seed, share=0.15)
    X = X.drop(columns="opened")
    y[X["city"].isin(["city 3", "city 7"]) & (X["amount"] > 12)] = "fraud"
    y[X["age"].isna() & X["is_new"] | (seed % 2 == 1) & X["channel"].isna()] = "fraud"
    model = single("tree", X, y, n_trials=4)
    met, risk = np.zeros(len(X)), model.predict_risk(X)
    for line in explained(model)[1]:
        percent, rule = re.fullmatch(r" *(\S+)% fraud  if (.+)", line).groups()
        rows = np.all([passes(X, condition) for condition in rule.split(" and ")], axis=0)
        assert risk[rows] == pytest.approx(float(percent) / 100, abs=0.00051)
        met += rows
    assert (met == 1).all()


def test_repeated_tests_of_a_column_merge_into_one_range():
    X = pd.DataFrame({"size": np.tile(np.arange(100.0), 5), "noise": np.random.default_rng(0).random(500)})
    model = single("tree", X, np.where(X["size"].between(40, 49), "hit", "none"))
    assert explained(model)[1][0].endswith("hit  if 39.5 < size <= 49.5")
    assert "39.5 < size <= 49.5" in model.summary()


def test_missing_values_are_named_where_they_decide():
    X = pd.DataFrame({"age": np.random.default_rng(0).normal(40, 9, 400)})
    X.loc[:39, "age"] = np.nan
    rules = [line.split("if ")[1] for line in explained(single("tree", X, X["age"].isna()))[1]]
    assert rules == ["age is missing", "age is known"]


@pytest.mark.parametrize("learner", ["spline", "extra_trees"])
def test_other_learners_are_not_written_out(table, learner):
    assert explained(single(learner, *table)) is None
