"""Check the estimate, intervals, constraints and probabilities on a grid of tables and ways to validate.

    python benchmarks/grid.py [--seeds 24] [--first-seed 0] [--kinds NAME ...] [--classes 2] [--out FILE]

The truth is measured on a large fresh sample. Fits take turns at the metric that they are fitted for, and get
the other metrics from `with_decision`.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from populations import DESIGNS, KINDS, draw_table
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score

from autoimb import AutoImbalance

TRAINING_ROWS, FRESH_ROWS, N_TRIALS = 5_000, 100_000, 4
#: The limit on alerts comes to 150 of the training rows.
CONSTRAINTS = ["recall@alerts=0.03", "recall@fpr=0.02", "specificity@recall=0.8", "recall@precision=0.4"]
FITTED_FOR = ["f1", "average_precision", "recall@alerts=0.03", "specificity@recall=0.8"]
COST = "cost:fp=5,fn=amount"
#: A constraint holds if it does to within this share of its value.
TOLERANCE = 0.03


def true_rates(y, flagged, weight):
    tn, fp, fn, tp = np.bincount(2 * y + flagged, weight, 4)
    return {
        "precision": tp / (tp + fp) if tp + fp else np.nan,
        "recall": tp / (tp + fn),
        "fpr": fp / (fp + tn),
        "specificity": tn / (fp + tn),
        "alerts": (tp + fp) / weight.sum(),
    }


def true_score(metric, X, y, weight, proba, decisions):
    is_binary = proba.shape[1] == 2
    truth, scores = (y, proba[:, 1]) if is_binary else (np.eye(proba.shape[1])[y], proba)
    if metric == "f1":
        return f1_score(y, decisions, average="binary" if is_binary else "macro", sample_weight=weight)
    if metric in ("average_precision", "roc_auc"):
        score = average_precision_score if metric == "average_precision" else roc_auc_score
        return score(truth, scores, sample_weight=weight)
    if metric == "log_loss":
        return log_loss(y, proba, sample_weight=weight)
    if metric == COST:
        return np.average((decisions != y) * np.where(y, X["amount"], 5), weights=weight)
    return true_rates(y, decisions, weight)[metric.split("@")[0]]


def usable_alerts(risk, weight, limit):
    """The largest share within the limit that a threshold can flag, as ties go together."""
    shares = pd.Series(weight / weight.sum()).groupby(risk).sum()[::-1].cumsum()
    return shares[shares <= limit].max()


def check(model, X, y, weight, proba):
    """The figures of one model under one metric."""
    metric, estimate = model.metric, model.estimate_
    decisions = (
        model.predict(X) if model.threshold_ is None else (proba[:, 1] >= model.threshold_).astype(int)
    )
    truth = true_score(metric, X, y, weight, proba, decisions)
    figures = {"error": estimate.value - truth, "covers": float(estimate.low <= truth <= estimate.high)}
    if model.constraint_met_:
        _, promised, limit = metric.replace("=", "@").split("@")
        used = true_rates(y, decisions, weight)[promised] / float(limit)
        figures["holds"] = float(
            used <= 1 + TOLERANCE if promised in ("alerts", "fpr") else used >= 1 - TOLERANCE
        )
        if promised == "alerts":
            figures["used"] = used * float(limit) / usable_alerts(proba[:, 1], weight, float(limit))
    return figures


def one_fit(kind, design, n_classes, seed):
    warnings.simplefilter("ignore")
    training, fresh = (draw_table(kind, design, n_classes, n, seed) for n in (TRAINING_ROWS, FRESH_ROWS))
    metrics = ["f1", "average_precision", "roc_auc", "log_loss"]
    if n_classes == 2:
        metrics += CONSTRAINTS + ([COST] if "amount" in fresh.X else [])
    choices = [metric for metric in FITTED_FOR if metric in metrics]
    fitted_for = choices[seed % len(choices)]
    model = AutoImbalance(
        fitted_for, n_trials=N_TRIALS, gap=training.gap, n_jobs=1, random_state=seed, verbose=0
    )
    model.fit(training.X, training.y, training.weight, training.groups, training.times)

    proba = model.predict_proba(fresh.X)
    case = {"kind": kind, "design": design, "classes": n_classes, "seed": seed}
    rows = [
        case
        | {
            "metric": "probability",
            "ratio": (1 - proba[:, 0]) @ fresh.weight / ((fresh.y > 0) @ fresh.weight),
        }
    ]
    for metric in metrics:
        source = "fit" if metric == fitted_for else "with_decision"
        adjusted = model if metric == fitted_for else model.with_decision(metric)
        rows.append(
            case
            | {"metric": metric, "source": source}
            | check(adjusted, fresh.X, fresh.y, fresh.weight, proba)
        )
    return rows


def summarise(results, by):
    """Means with their standard errors. A fit counts once in each, however many metrics it gave."""
    columns = {
        "F1 error": ("f1", "error"),
        "AP error": ("average_precision", "error"),
        "Intervals hold": (".", "covers"),
        "Constraints hold": (".", "holds"),
        "Alerts used": (".", "used"),
        "Probability ratio": (".", "ratio"),
    }
    table = {}
    for title, (metric, column) in columns.items():
        rows = results[results["metric"].str.match(metric)]
        fits = (
            rows.groupby(list(dict.fromkeys([*by, "kind", "design", "classes", "seed"])))[column]
            .mean()
            .groupby(by)
        )
        table[title] = fits.mean().map("{:.3f}".format) + fits.sem().map(" ± {:.3f}".format)
    return pd.DataFrame(table).replace("nan ± nan", "").fillna("")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--classes", nargs="+", type=int, choices=(2, 3), default=(2, 3))
    parser.add_argument("--out", help="also write each fit's figures, as CSV")
    args = parser.parse_args()
    cases = product(args.kinds, DESIGNS, args.classes, range(args.first_seed, args.first_seed + args.seeds))
    results = pd.DataFrame(
        [row for rows in Parallel(-1)(delayed(one_fit)(*case) for case in cases) for row in rows]
    )
    # Several classes have no constraints.
    results = results.reindex(columns=results.columns.union(["holds", "used"], sort=False))
    if args.out:
        results.to_csv(args.out, index=False)
    for by in (["kind", "design", "classes"], ["kind"], ["design"], ["classes"], ["metric", "source"]):
        print(summarise(results, by).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
