"""Score autoimb, or FLAML beside it, on a folder of tables.

    python benchmarks/tables.py FOLDER --budget 3 [--system flaml] [--out splits.jsonl]

Each .parquet or .csv file is a table with its labels in `target`. A table is cut into three stratified folds,
of which only the first is run above 20,000 rows. A table in the order of a date column trains on its
first two thirds. The score is average precision, or macro F1 on several classes.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.model_selection import StratifiedKFold

CORES = 2


def autoimb(X, y, budget):
    """Each system returns its fitted model, and the part of it that would ship."""
    from autoimb import AutoImbalance

    metric = "average_precision" if y.max() == 1 else "f1_macro"
    model = AutoImbalance(metric, time_budget=budget, n_jobs=CORES, verbose=0).fit(X, y)
    return model, model.pipeline_


def flaml(X, y, budget):
    from flaml import AutoML

    metric = "ap" if y.max() == 1 else "macro_f1"
    model = AutoML(task="classification", metric=metric, time_budget=budget, n_jobs=CORES, seed=0, verbose=0)
    model.fit(X, y)
    return model, model.model


def read_tables(folder):
    """Each table's name, its rows and its labels as codes, smallest file first."""
    paths = [path for path in Path(folder).iterdir() if path.suffix in (".parquet", ".csv")]
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        if "target" in X:
            yield path.stem, X, pd.factorize(X.pop("target"), sort=True)[0]


def outer_splits(X, y):
    if any(dates.is_monotonic_increasing for _, dates in X.select_dtypes("datetime").items()):
        return [np.split(np.arange(len(y)), [len(y) * 2 // 3])]
    splits = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    return splits if len(y) <= 20_000 else splits[:1]


def stopwatch(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def measure(system, X, y, train, test, budget):
    (model, shipped), fit_seconds = stopwatch(system, X.iloc[train].reset_index(drop=True), y[train], budget)
    size = len(pickle.dumps(shipped))
    rows, truth = X.iloc[test].reset_index(drop=True), y[test]
    proba, batch_seconds = stopwatch(model.predict_proba, rows.copy())
    row_seconds = [stopwatch(model.predict_proba, rows.iloc[[at]].copy())[1] for at in range(9)]
    f1 = f1_score(truth, model.predict(rows), average="binary" if y.max() == 1 else "macro")
    return {
        "score": average_precision_score(truth, proba[:, 1]) if y.max() == 1 else f1,
        "f1": f1,
        "log_loss": log_loss(truth, proba.clip(1e-6, 1)),
        "fit_s": fit_seconds,
        "row_ms": 1e3 * np.median(row_seconds),
        "rows_per_s": len(test) / batch_seconds,
        "size_mb": size / 1e6,
    }


def main():
    systems = {system.__name__: system for system in (autoimb, flaml)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--system", choices=systems, default="autoimb")
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--folds", type=int, default=3, help="run only so many splits of each table")
    parser.add_argument("--out", help="also write each split's figures, as JSON lines")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    system, results = systems[args.system], []
    noise = np.random.default_rng(0).normal(size=(300, 5))
    system(
        pd.DataFrame(noise).add_prefix("x"), (noise[:, 0] + noise[:, 1] > 1).astype(int), 5
    )  # Pays for imports.
    for name, X, y in read_tables(args.folder):
        for fold, (train, test) in enumerate(outer_splits(X, y)[: args.folds]):
            key = {"system": args.system, "budget": args.budget, "data": name, "fold": fold}
            results.append(key | measure(system, X, y, train, test, args.budget))
    splits = pd.DataFrame(results)
    if args.out:
        splits.to_json(args.out, orient="records", lines=True)
    by_table = splits.drop(columns=["system", "budget", "fold"]).groupby("data").mean()
    print(pd.concat([by_table, by_table.agg(["mean", "median"])]).round(3).to_string())
    print(f"Longest fit over its budget: {splits['fit_s'].max() / args.budget:.3f}")


if __name__ == "__main__":
    main()
