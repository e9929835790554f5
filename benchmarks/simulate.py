"""Check what autoimb promises against the truth of a very large fresh sample.

python benchmarks/simulate.py estimates|random-labels|probabilities|copies|suggestions [--seeds N]
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from generators import GENERATORS, clusters, draw, mixed, shifted
from joblib import Parallel, delayed
from sklearn.metrics import average_precision_score, f1_score

from autoimb import AutoImbalance
from autoimb.resamplers import RESAMPLERS

#: Rare rows expected in training, and their share.
CASES = [(30, 0.002), (30, 0.05), (50, 0.01), (50, 0.1), (100, 0.01)]
CASES += [(100, 0.05), (200, 0.03), (500, 0.05), (500, 0.1), (1000, 0.1)]
CONSTRAINTS = ["recall@precision=0.6", "precision@recall=0.7", "specificity@recall=0.9"]
CONSTRAINTS += ["recall@fpr=0.02", "recall@alerts=0.05"]
FRESH_RARE, FRESH_OTHERS = 10_000, 150_000


def fit(X, y, seed, metric="f1", **options):
    warnings.simplefilter("ignore")
    return AutoImbalance(metric, **{"n_trials": 6, **options}, n_jobs=1, random_state=seed, verbose=0).fit(
        X, y
    )


def population(generator, n_rare, share, seed):
    """Training rows, and fresh rows with the weights that restore the true share."""
    rng = np.random.default_rng([seed, GENERATORS.index(generator), n_rare, int(1000 * share)])
    n_rows = int(n_rare / share)
    drawn = rng.binomial(n_rows, share)
    training, (X, y) = (
        draw(generator, drawn, n_rows - drawn, rng),
        draw(generator, FRESH_RARE, FRESH_OTHERS, rng),
    )
    return training, X, y, np.where(y, share / FRESH_RARE, (1 - share) / FRESH_OTHERS)


def true_rates(risk, y, weight):
    """Each rate at each distinct risk, taken as the threshold."""
    rates = pd.DataFrame({"tp": weight * y, "fp": weight * (1 - y)}).groupby(risk).sum()[::-1].cumsum()
    tp, fp = rates["tp"], rates["fp"]
    recall, fpr = tp / tp.max(), fp / fp.max()
    return pd.DataFrame(
        {"precision": tp / (tp + fp), "recall": recall, "fpr": fpr, "specificity": 1 - fpr, "alerts": tp + fp}
    )


def check_constraint(model, name, rates):
    objective, promised, limit = name.replace("=", "@").split("@")
    slack = (rates[promised] / float(limit) - 1) * (-1 if promised in ("fpr", "alerts") else 1)
    adjusted = model.with_decision(name)
    flagged = rates.index[rates.index >= adjusted.threshold_]
    if not adjusted.constraint_met_ or not len(flagged):
        return {"constraint": name, "met": False}
    lost = 1 - rates[objective][flagged[-1]] / rates[objective][slack >= 0].max()
    return {"constraint": name, "met": True, "holds": float(slack[flagged[-1]] >= -0.03), "caution": lost}


def one_estimate(generator, n_rare, share, seed):
    training, X, y, weight = population(generator, n_rare, share, seed)
    model = fit(*training, seed, metric=("f1", "average_precision")[seed % 2])
    risk, case = model.predict_risk(X), {"generator": generator.__name__, "rare": n_rare}
    truths = {
        "f1": f1_score(y, risk >= model.threshold_, sample_weight=weight),
        "average_precision": average_precision_score(y, risk, sample_weight=weight),
    }
    rows = []
    for metric, truth in truths.items():
        found = (model if metric == model.metric else model.with_decision(metric)).estimate_
        rows.append(
            case
            | {
                "metric": metric,
                "error": found.value - truth,
                "covers": float(found.low <= truth <= found.high),
            }
        )
    if n_rare in (50, 500):
        rates = true_rates(risk, y, weight)
        rows += [case | check_constraint(model, name, rates) for name in CONSTRAINTS]
    return rows


def estimates(seeds):
    found = run(
        one_estimate, [(g, *case, seed) for seed, g, case in product(range(seeds), GENERATORS, CASES)]
    )
    for by in (["metric"], ["metric", "generator"], ["metric", "rare"]):
        show(found, by, ["error", "covers"])
    show(found, ["rare", "constraint"], ["met", "holds", "caution"])


def one_random(seed):
    rng = np.random.default_rng(seed)
    X, y = pd.DataFrame(rng.normal(size=(1000, 8))), rng.permutation(1000) < 50
    found = fit(X, y, seed, "average_precision", n_trials=100).estimate_
    return [{"labels": "random", "estimate": found.value, "covers": float(found.low <= 0.05 <= found.high)}]


def random_labels(seeds):
    show(run(one_random, [(seed,) for seed in range(2 * seeds)]), ["labels"], ["estimate", "covers"])


def one_probability(resampler, class_weight, seed):
    generator = (mixed, clusters, shifted)[seed % 3]
    learner = ("xgboost", "linear", "extra_trees", "lightgbm", "kernel")[seed % 5]
    training, X, _, weight = population(generator, 250, 0.05, seed)
    pins = {"learners": [learner], "resamplers": [resampler], "ratio": 1.0, "class_weight": class_weight}
    ratio = fit(*training, seed, n_trials=1, **pins).predict_risk(X) @ weight / 0.05
    return [{"resampler": resampler, "class_weight": class_weight, "ratio": ratio}]


def probabilities(seeds):
    found = run(one_probability, product(RESAMPLERS, ["none", "balanced"], range(seeds)))
    show(found, ["resampler", "class_weight"], ["ratio"])
    print(f"Single fits: {found['ratio'].min():.3f} to {found['ratio'].max():.3f}")


def one_copied(generator, seed):
    X, y = draw(generator, 60, 3000, np.random.default_rng(seed))
    copied = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(y)), np.where(y, 10, 1)))
    clean, after = (
        fit(X.iloc[rows], y[rows], seed, "roc_auc").estimate_.value for rows in (np.arange(len(y)), copied)
    )
    return [{"generator": generator.__name__, "difference": after - clean, "distance": abs(after - clean)}]


def copies(seeds):
    show(run(one_copied, product(GENERATORS, range(seeds))), ["generator"], ["difference", "distance"])


def one_suggestion(generator, seed):
    """From 1,000 labelled rows, label 100 more of 20,000, twice."""
    rng = np.random.default_rng(seed)
    (X, y), (X_fresh, y_fresh) = draw(generator, 420, 20_580, rng), draw(generator, 600, 29_400, rng)
    scores = {}
    for way in ("suggested", "random"):
        known = np.arange(1000)
        for _ in range(2):
            rest = np.setdiff1d(np.arange(len(y)), known)
            model = fit(X.iloc[known], y[known], seed, "average_precision", n_trials=4)
            picks = (
                model.suggest_labels(X.iloc[rest], 100)
                if way == "suggested"
                else rng.permutation(len(rest))[:100]
            )
            known = np.append(known, rest[picks])
        scores[way] = fit(X.iloc[known], y[known], seed, "average_precision", n_trials=4).score(
            X_fresh, y_fresh
        )
    return [{"generator": generator.__name__, **scores, "gain": scores["suggested"] - scores["random"]}]


def suggestions(seeds):
    found = run(one_suggestion, product([shifted, clusters, mixed], range(seeds)))
    show(found, ["generator"], ["suggested", "random", "gain"])


def run(function, cases):
    return pd.DataFrame(
        [row for rows in Parallel(-1)(delayed(function)(*case) for case in cases) for row in rows]
    )


def show(found, by, columns):
    """Means with their standard errors."""
    groups = found.dropna(subset=by).astype(dict.fromkeys(columns, float)).groupby(by)[columns]
    table = groups.mean().map("{:.3f}".format) + groups.sem().map(" ± {:.3f}".format)
    print(table.assign(fits=groups.size()).to_string(), end="\n\n")


if __name__ == "__main__":
    studies = {
        f.__name__.replace("_", "-"): f
        for f in (estimates, random_labels, probabilities, copies, suggestions)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.seeds)
