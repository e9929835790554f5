"""Export each table's winning model to ONNX, check it on the real rows, and time one row.

python benchmarks/onnx_latency.py FOLDER [--time-budget SECONDS] [--tables NAME ...]
"""

import argparse
import statistics
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from autoimb import AutoImbalance, AutoImbWarning, FittedPipeline
from autoimb.onnx import to_inputs, to_onnx
from autoimb.onnx.check import open_session

CHECKED_ROWS, TIMED_ROWS = 20_000, 500


def measure(pipeline: FittedPipeline, X: pd.DataFrame, packed: bool) -> tuple[float, int, float]:
    """The largest difference in a probability, the decisions that differ, and a row's median microseconds."""
    session = open_session(to_onnx(pipeline, pack_numbers=packed))
    inputs = to_inputs(pipeline, X, pack_numbers=packed)
    predictions, proba = session.run(None, inputs)
    expected, expected_proba = pipeline.predict_both(X)
    # Different rows, so that they take different paths through the trees.
    rows = [{name: cells[[at]] for name, cells in inputs.items()} for at in range(min(len(X), TIMED_ROWS))]
    seconds = [timeit.timeit(lambda row=row: session.run(None, row), number=1) for row in rows * 3]
    gap = np.abs(proba - expected_proba).max()
    return gap, np.count_nonzero(predictions != expected), statistics.median(seconds) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of .parquet tables, each with the label column target")
    parser.add_argument("--time-budget", type=float, default=10, help="seconds for each fit")
    parser.add_argument("--tables", nargs="+", help="names without .parquet; by default all")
    arguments = parser.parse_args()
    paths = [arguments.folder / f"{name}.parquet" for name in arguments.tables or []]
    paths = paths or sorted(arguments.folder.glob("*.parquet"))
    if not paths:
        parser.error(f"there is no .parquet table in {arguments.folder}")

    print("| Table | Columns | Members | Largest difference | Other decisions | One row, µs | Packed, µs |")
    print("|---|---|---|---|---|---|---|")
    latencies = []
    for path in paths:
        X = pd.read_parquet(path)
        y = X.pop("target")
        with warnings.catch_warnings(action="ignore", category=AutoImbWarning):
            pipeline = AutoImbalance(time_budget=arguments.time_budget, verbose=0).fit(X, y).pipeline_
        rows = X.sample(min(len(X), CHECKED_ROWS), random_state=0)
        gaps, n_differ, times = zip(
            *(measure(pipeline, rows, packed) for packed in (False, True)), strict=True
        )
        latencies.append(times)
        cells = path.stem, X.shape[1], len(pipeline.members_), f"{max(gaps):.1e}", max(n_differ)
        print("|", " | ".join([*map(str, cells), *(f"{time:.0f}" for time in times)]), "|", flush=True)
    by_column, packed = np.median(latencies, axis=0)
    print(f"\nMedian over {len(paths)} tables: {by_column:.0f} µs, and {packed:.0f} µs packed")


if __name__ == "__main__":
    main()
