"""What each part of the search adds, on the first split of each table.

    python benchmarks/ablation.py FOLDER --budget 6 [--most-rows 12000]

`tables.py` describes the folder. Only tables of two classes are used.
"""

import argparse
import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from optuna.samplers import RandomSampler
from tables import CORES, outer_splits, read_tables

from autoimb import AutoImbalance
from autoimb.search.sampler import LearnerwiseTPE
from autoimb.search.study import Search


def portfolio_alone():
    start = Search._start

    def start_presets(search, entry):
        if "resampler" in entry.params:
            start(search, entry)
        elif not search.exploring:
            search.n_too_slow = np.inf  # Ends the search.
        else:
            start(search, search.exploring.popleft())

    return patch.object(Search, "_start", start_presets)


def random_search():
    return patch.object(LearnerwiseTPE, "sample_independent", RandomSampler(0).sample_independent)


def no_whitening():
    return patch("autoimb.learners.whitening.MAX_NUMBERS", 0)


#: Each variant's change to the search, and its options.
VARIANTS = {
    "portfolio alone": (portfolio_alone, {}),
    "plus random search": (random_search, {}),
    "plus TPE (the default)": (nullcontext, {}),
    "no resamplers or weights": (nullcontext, {"resamplers": ["none"], "class_weight": "none"}),
    "no derived columns": (nullcontext, {"derive": False}),
    "no whitening": (no_whitening, {}),
}
STEERED = ["recall@fpr=0.01", "cost:fp=1,fn=loss"]


def measure(X, y, budget):
    train, test = outer_splits(X, y)[0]

    def fit(rows, metric, **options):
        model = AutoImbalance(metric, time_budget=budget, n_jobs=CORES, verbose=0, **options)
        return model.fit(rows.iloc[train], y[train])

    scores = {}
    for name, (change, options) in VARIANTS.items():
        with change():
            scores[name] = fit(X, "average_precision", **options).score(X.iloc[test], y[test])

    # A miss costs a made-up amount, such that flagging nobody costs as much as flagging everybody.
    loss = np.random.default_rng(0).lognormal(0, 1, len(y))
    rows = X.assign(loss=loss / loss.mean() * (1 - y.mean()) / y.mean())
    default = fit(rows, "f1")
    for metric in STEERED:
        for way, model in (("searched", fit(rows, metric)), ("with_decision", default.with_decision(metric))):
            scores[f"{metric}, {way}"] = abs(model.score(rows.iloc[test], y[test]))
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--budget", type=float, default=6)
    parser.add_argument("--most-rows", type=int, default=12_000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    tables = [
        each for each in read_tables(args.folder) if each[2].max() == 1 and len(each[2]) <= args.most_rows
    ]
    scores = pd.DataFrame({name: measure(X, y, args.budget) for name, X, y in tables}).T
    references = dict.fromkeys(VARIANTS, "plus TPE (the default)")
    references |= {f"{metric}, searched": f"{metric}, with_decision" for metric in STEERED}
    changes = pd.DataFrame({name: scores[name] - scores[other] for name, other in references.items()})
    print(scores.T.round(3).to_string())
    print(
        pd.DataFrame({"mean": scores.mean(), "change": changes.mean(), "±": changes.sem()})
        .round(4)
        .to_string()
    )


if __name__ == "__main__":
    main()
