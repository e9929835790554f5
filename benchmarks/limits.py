"""The budget and the memory on a table that is big in one way. It prints a JSON line.

python benchmarks/limits.py {classes,columns,texts} [--budget 10]
"""

import argparse
import resource
import sys
import warnings

import numpy as np
import pandas as pd
from scale import report
from tables import stopwatch

from autoimb import AutoImbalance


def classes(rng, n_rows=100_000):
    """100 classes, whose sizes follow Zipf's law."""
    odds = 1 / np.arange(1, 101)
    y = rng.choice(100, n_rows, p=odds / odds.sum())
    centres = 1.5 * np.random.default_rng(1).normal(size=(100, 10))
    return pd.DataFrame(centres[y] + rng.normal(size=(n_rows, 10))), y


def columns(rng, n_rows=1_500):
    """20,000 columns, of which two matter."""
    X = rng.standard_normal((n_rows, 20_000), dtype=np.float32)
    return pd.DataFrame(X, copy=False), X[:, 7] + X[:, 15_000] + rng.normal(0, 0.5, n_rows) > 2


def texts(rng, n_rows=8_000):
    """Texts of 500 words. A rare one has four from a list of twenty."""
    vocabulary, odds = np.array([f"word{at}" for at in range(30_000)], dtype=object), 1 / np.arange(1, 30_001)
    y = rng.random(n_rows) < 0.05
    words = rng.choice(len(odds), (n_rows, 500), p=odds / odds.sum())
    words[y, :4] = rng.integers(500, 520, (y.sum(), 4))
    return pd.DataFrame({"text": [" ".join(vocabulary[row]) for row in words]}), y


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    tables = {make.__name__: make for make in (classes, columns, texts)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=tables)
    parser.add_argument("--budget", type=float, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    rng = np.random.default_rng(0)
    AutoImbalance(n_trials=8, verbose=0).fit(rng.normal(size=(300, 3)), rng.random(300) < 0.2)  # The imports.
    before = peak_bytes()
    X, y = tables[args.table](rng)
    model = AutoImbalance("average_precision", time_budget=args.budget, verbose=0)
    seconds, peak = stopwatch(model.fit, X, y)[1], peak_bytes() - before
    report(
        fit_s=seconds,
        table_mb=int(X.memory_usage(deep=True).sum()) // 10**6,
        peak_mb_with_table=peak // 10**6,
        estimate=model.estimate_.value,
        score=model.score(*tables[args.table](rng)),
    )


if __name__ == "__main__":
    main()
