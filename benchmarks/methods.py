"""Seconds for each public method and command, at several sizes of a made-up table.

python benchmarks/methods.py [--rows 5000 50000 500000]
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir

import numpy as np
import pandas as pd
from generators import draw, mixed
from tables import stopwatch

import autoimb

COMMANDS = [
    "fit rows.csv --target y --time-budget 3 --verbose 0",
    "predict model.joblib rows.csv --out out.csv",
    "evaluate model.joblib rows.csv",
    "refit model.joblib rows.csv --out refitted.joblib",
    "compare model.joblib refitted.joblib rows.csv",
    "adjust model.joblib --metric f2 --out new.joblib",
    "suggest model.joblib rows.csv",
    "drift model.joblib rows.csv",
    "inspect model.joblib",
    "--help",
]


def run(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def measure(n_rows):
    X, y = draw(mixed, n_rows // 50, n_rows - n_rows // 50, np.random.default_rng(0))
    X.assign(y=y).to_csv("rows.csv", index=False)
    model = autoimb.AutoImbalance(time_budget=3, verbose=0)
    calls = {
        "fit, budget 3": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "score": lambda: model.score(X, y),
        "evaluate": lambda: model.evaluate(X, y),
        "evaluate by": lambda: model.evaluate(X, y, by=X.columns[0]),
        "compare": lambda: autoimb.compare(model, model.with_threshold(0.5), X, y),
        "refit": lambda: autoimb.refit(model, X, y),
        "explain 1,000 rows": lambda: model.explain(X[:1000]).reasons(3),
        "with_threshold": lambda: model.with_threshold(0.1),
        "with_decision": lambda: model.with_decision("recall@precision=0.5"),
        "with_prevalence": lambda: model.with_prevalence(0.01),
        "suggest_labels": lambda: model.suggest_labels(X, 100),
        "drift": lambda: model.drift(X),
        "summary": model.summary,
        "export .joblib": lambda: model.export("model.joblib"),
        "export .onnx": lambda: model.export("model.onnx"),
        "load": lambda: autoimb.load("model.joblib"),
        "report": lambda: model.report("report.html"),
        "report on held-out rows": lambda: model.report("held_out.html", X, y),
        "python -c 'import autoimb'": lambda: run("-c", "import autoimb"),
    }
    seconds = {name: stopwatch(call)[1] for name, call in calls.items()}
    return seconds | {
        f"autoimb {c.split()[0]}": stopwatch(run, "-m", "autoimb", *c.split())[1] for c in COMMANDS
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 50_000, 500_000])
    sizes = parser.parse_args().rows
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(pd.DataFrame({n_rows: measure(n_rows) for n_rows in sizes}).round(3).to_string())
