"""Time a loaded model beside FLAML's, in one process, after the same budget to fit.

    python benchmarks/serving.py FOLDER --budget 6

Each table is fitted on its first split, and its test rows are predicted. `tables.py` describes the folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tables import autoimb, flaml, outer_splits, read_tables, stopwatch

from autoimb import load

SINGLE_ROWS, BATCH_ROWS, REPEATS = 50, 50_000, 7
BASELINE = [sys.executable, "-c", "import pandas, sklearn.pipeline"]
COMMAND = Path(sys.executable).with_name("autoimb")


def median_seconds(function, arguments):
    return np.median([stopwatch(function, argument)[1] for argument in arguments])


def run(command, **environment):
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def measure(X, y, budget, folder):
    train, test = outer_splits(X, y)[0]
    training = X.iloc[train].reset_index(drop=True), y[train], budget
    autoimb(*training)[1].export(folder / "model.joblib")
    ours, theirs = load(folder / "model.joblib"), flaml(*training)[0]

    batch = X.iloc[np.random.default_rng(0).choice(test, BATCH_ROWS)].reset_index(drop=True)
    singles = batch[:SINGLE_ROWS]
    singles.to_csv(folder / "rows.csv", index=False)
    predict = [COMMAND, "predict", folder / "model.joblib", folder / "rows.csv", "--out", folder / "out.csv"]

    # FLAML changes the frame that it is given, so every call gets a copy, made outside the timing.
    def row_us(model):
        return 1e6 * median_seconds(model.predict_proba, [singles.iloc[[at]].copy() for at in singles.index])

    def batch_ms(model):
        return 1e3 * stopwatch(model.predict_proba, batch.copy())[1]

    def one_round():
        return {
            "dict_us": 1e6 * median_seconds(ours.predict_proba, singles.to_dict("records")),
            "frame_us": row_us(ours),
            "flaml_frame_us": row_us(theirs),
            "batch_ms": batch_ms(ours),
            "flaml_batch_ms": batch_ms(theirs),
        }

    # The two take turns, as a shared core's speed changes from one second to the next.
    return pd.DataFrame([one_round() for _ in range(REPEATS)]).median().to_dict() | {
        "command_s": median_seconds(run, [predict] * 3),
        "import_s": median_seconds(run, [BASELINE] * 3),
    }


def compile_seconds(module, folder):
    """Importing a module of kernels with an empty cache, less importing them with a full one."""
    command = [sys.executable, "-c", f"import autoimb.{module}"]
    cold, warm = (stopwatch(lambda: run(command, NUMBA_CACHE_DIR=str(folder)))[1] for _ in range(2))
    return cold - warm


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--budget", type=float, default=6)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as scratch:
        for module in ("scoring.kernels", "features.derived_kernels"):
            print(f"Compiling {module}: {compile_seconds(module, Path(scratch)):.1f} s")
        results = {name: measure(X, y, args.budget, Path(scratch)) for name, X, y in read_tables(args.folder)}
    table = pd.DataFrame(results).T
    table["dict_speedup"] = table["flaml_frame_us"] / table["dict_us"]
    table["frame_speedup"] = table["flaml_frame_us"] / table["frame_us"]
    table["batch_speedup"] = table["flaml_batch_ms"] / table["batch_ms"]
    table["command_over_import"] = table["command_s"] / table["import_s"]
    print(pd.concat([table, table.agg(["median"])]).round(2).to_string())


if __name__ == "__main__":
    main()
