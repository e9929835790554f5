"""Reasons, monotone constraints, refits and a limit on alerts.

    python benchmarks/review.py reasons FOLDER     # or width, monotone, refits, alerts

`tables.py` describes the folder. `reasons` needs shap.
"""

import sys
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logit
from tables import outer_splits, read_tables, stopwatch

import autoimb
from autoimb import AutoImbalance
from autoimb.analysis import shapley

N_ROWS = 40


def splits_of(folder, name):
    ((X, y),) = [(X, y) for each, X, y in read_tables(folder) if each == name]
    return [(X.iloc[train], y[train], X.iloc[test], y[test]) for train, test in outer_splits(X, y)]


def beside_shap(X, y):
    import shap

    pipeline = AutoImbalance(time_budget=3, verbose=0).fit(X, y).pipeline_
    rows, model = X.sample(N_ROWS, random_state=0), pipeline.model
    names = [column.name for column in model.schema.groups["plain"]]
    references = model.profile.reference_rows(model.read(rows)).numbers
    explainer = shap.PermutationExplainer(
        lambda cells: logit(pipeline.predict_risk(pd.DataFrame(cells, columns=names))), references, seed=0
    )
    explainer(rows[names].to_numpy(float)[:1])  # Compiles.
    theirs, their_seconds = stopwatch(lambda: explainer(rows[names].to_numpy(float), silent=True).values)
    pipeline.explain(rows[:1])
    ours, our_seconds = stopwatch(lambda: pipeline.explain(rows).values[names].to_numpy())
    with patch.object(shapley, "_design", shapley._Design.exact):
        exact = pipeline.explain(rows).values[names].to_numpy()
    return {
        "columns": len(names),
        "ms": 1e3 * our_seconds / N_ROWS,
        "times as fast": their_seconds / our_seconds,
        "error": np.abs(ours - exact).mean(),
        "SHAP's error": np.abs(theirs - exact).mean(),
    }


def reasons(folder):
    """On the first ten numbers of each smaller table of two classes."""
    numeric = {
        name: (X.select_dtypes("number").iloc[:, :10].astype(float), y)
        for name, X, y in read_tables(folder)
        if y.max() == 1 and len(y) < 12_000 and X.shape[1] < 50
    }
    table = pd.DataFrame({name: beside_shap(X, y) for name, (X, y) in numeric.items()}).T
    print(pd.concat([table, table.agg(["median"])]).round(4).to_string())


def width(_):
    for n_columns in (10, 30, 100, 300, 1000, 3000):
        X = np.random.default_rng(0).normal(size=(1000, n_columns))
        model = AutoImbalance(n_trials=1, verbose=0).fit(X, X[:, :5].sum(axis=1) > 3)
        print(f"{n_columns} columns: {1e3 * stopwatch(model.explain, X[:20])[1] / 20:.1f} ms a row")


def monotone(folder):
    ways, scores, n_violations = {"annual_inc": -1, "int_rate": 1, "revol_util": 1}, [], 0
    for X, y, X_test, y_test in splits_of(folder, "lending_club"):
        models = [
            AutoImbalance("roc_auc", time_budget=6, monotone=each, verbose=0).fit(X, y)
            for each in (None, ways)
        ]
        scores.append([model.score(X_test, y_test) for model in models])
        for column, way in ways.items():
            grid = X[column].quantile(np.linspace(0, 1, 50))
            risks = [models[1].predict_risk(X_test.assign(**{column: value})) for value in grid]
            n_violations += (way * np.diff(risks, axis=0) < 0).sum()
    print("ROC AUC, free and constrained:", np.mean(scores, axis=0).round(4), "violations:", n_violations)


def refits(folder):
    for name in ("churn", "crash_death", "campaign"):
        X, y, *_ = splits_of(folder, name)[0]
        model, searching = stopwatch(AutoImbalance(time_budget=20, verbose=0).fit, X, y)
        print(f"{name}: search {searching:.1f} s, refit {stopwatch(autoimb.refit, model, X, y)[1]:.1f} s")


def alerts(folder):
    ((X, y, X_test, y_test),) = splits_of(folder, "card_fraud")
    cost = "cost:fp=5,tp=5,fn=tx_amount@alerts=0.005"
    model, lost = (
        AutoImbalance(cost, time_budget=10, verbose=0).fit(X, y, timestamps="tx_datetime"),
        y_test * X_test["tx_amount"],
    )
    for each in (model.with_decision("recall@alerts=0.005"), model):
        is_flagged = each.predict(X_test) == 1
        print(f"{each.metric}: flags {is_flagged.mean():.2%}, money {lost @ is_flagged / lost.sum():.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {study.__name__: study for study in (reasons, width, monotone, refits, alerts)}[sys.argv[1]](sys.argv[2])
