"""Big tables, streaming and a cluster, on seeded rows of 30 numbers. Each command prints JSON lines.

python benchmarks/scale.py {big,parquet,predict,workers,read} --help
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.metrics import average_precision_score

N_COLUMNS, BLOCK_ROWS, FLAML_ROWS = 30, 1_000_000, 300_000
AUTOIMB = [sys.executable, "-m", "autoimb"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def make_rows(n_rows, seed, share=0.001, dtype=np.float64):
    """Normal columns. A rare row is shifted along five, or in a cluster, or has two that move together."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N_COLUMNS, n_rows), dtype=dtype).T
    y = rng.random(n_rows) < share
    shifted, clustered, coupled = np.array_split(rng.permutation(np.flatnonzero(y)), 3)
    X[shifted, :5] += 1.8
    X[clustered, 5:9] = 0.5 * X[clustered, 5:9] + [1.8, -1.8, 1.5, -1.5]
    X[coupled, 9:12] = 0.6 * X[coupled, 9:12] + 2.0 * rng.choice([-1, 1], (len(coupled), 1))
    return pd.DataFrame(X, columns=[f"x{at}" for at in range(N_COLUMNS)], copy=False), y.astype(np.int8)


def fresh_score(predict_proba, n_rows):
    X, y = make_rows(n_rows, seed=999_999)
    return average_precision_score(y, predict_proba(X)[:, 1])


def write_csv(frame, path, n_rows):
    """The frame's rows, again and again until there are enough."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with pyarrow.csv.CSVWriter(path, table.schema) as writer:
        for start in range(0, n_rows, len(frame)):
            writer.write(table.slice(0, n_rows - start))


def report(**figures):
    print(json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in figures.items()}), flush=True)


def run_watched(command, others):
    """Run a command. Returns its seconds, and the peak memory in MB of it and of the other processes."""
    import psutil

    start, process = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    watched = {"driver": process, **others}
    peaks = dict.fromkeys(watched, 0)
    while process.poll() is None:
        peaks = {name: max(peaks[name], one.memory_info().rss >> 20) for name, one in watched.items()}
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peaks


@contextmanager
def cluster(n_workers, folder):
    """A scheduler and workers of one thread, on loopback. Yields the address and the processes by name."""
    import psutil
    from distributed import Client

    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, f"--scheduler-file={file}", *LOOPBACK]
            process = stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        file = Path(tempfile.mkdtemp(dir=folder), "scheduler.json")
        processes = {"scheduler": start("scheduler", "--port=0")}
        for at in range(n_workers):
            processes[f"worker {at}"] = start("worker", "--nthreads=1", "--no-nanny", "--memory-limit=0")
        with Client(scheduler_file=file, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(n_workers, timeout=120)
            address = client.scheduler.address
        yield address, processes


def big(args, _):
    """Fit a table in memory: seconds, average precision on fresh rows, and peak memory."""
    if args.system == "flaml":
        from flaml import AutoML

        model, settings = AutoML(), {"task": "classification", "metric": "ap", "estimator_list": ["lgbm"]}
        settings |= {"time_budget": 2 * (args.budget or 60), "seed": 0, "verbose": 0}
    else:
        from autoimb import AutoImbalance

        model, settings = AutoImbalance(time_budget=args.budget or None, verbose=0), {}
    X, y = make_rows(args.rows, seed=0)
    table = int(X.memory_usage().sum())
    if args.system == "flaml":  # Its refit on millions of rows ignores the budget.
        is_kept = (y == 1) | (np.arange(len(y)) < FLAML_ROWS)
        X, y = X[is_kept], y[is_kept]
    start = time.perf_counter()
    model.fit(X, y, **settings)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    report(
        system=args.system,
        rows=args.rows,
        fit_s=seconds,
        average_precision=fresh_score(model.predict_proba, args.fresh_rows),
        table_mb=table >> 20,
        peak_mb=peak >> 20,
        peak_over_table=peak / table,
    )


def parquet(args, folder):
    """Fit a folder of Parquet files on a cluster: the peak memory of every process."""
    import autoimb

    (parts := folder / "rows").mkdir()
    for seed, start in enumerate(range(0, args.rows, BLOCK_ROWS)):
        X, y = make_rows(min(BLOCK_ROWS, args.rows - start), seed, dtype=np.float32)
        X.assign(label=y).to_parquet(parts / f"{seed}.parquet", compression=None, use_dictionary=False)
    with cluster(2, folder) as (address, processes):
        flags = [f"--scheduler={address}", f"--time-budget={args.budget}", f"--out={folder}/model.joblib"]
        seconds, peaks = run_watched(
            [*AUTOIMB, "fit", parts, "--target=label", "--verbose=0", *flags], processes
        )
    score = fresh_score(autoimb.load(folder / "model.joblib").predict_proba, args.fresh_rows)
    on_disk = sum(part.stat().st_size for part in parts.iterdir()) >> 20
    report(rows=args.rows, disk_mb=on_disk, seconds=seconds, average_precision=score, peak_mb=peaks)


def predict(args, folder):
    """`autoimb predict` on a CSV, and on one ten times as long: seconds and peak memory."""
    from autoimb import AutoImbalance

    model = AutoImbalance(n_trials=args.trials, verbose=0).fit(*make_rows(20_000, seed=0, share=0.02))
    path, block = model.export(folder / "model.joblib"), make_rows(min(args.rows, BLOCK_ROWS), 1)[0].round(3)
    for n_rows in (args.rows, 10 * args.rows):
        write_csv(block, folder / "new.csv", n_rows)
        seconds, peaks = run_watched(
            [*AUTOIMB, "predict", path, folder / "new.csv", f"--out={folder}/out.csv"], {}
        )
        report(rows=n_rows, seconds=seconds, peak_mb=peaks["driver"])


def workers(args, folder):
    """The same trials on one worker and on two, and what each costs the driver and the scheduler."""
    from autoimb import AutoImbalance

    X, y = make_rows(args.rows, seed=0, share=0.02)
    for n_workers in (1, 2):
        with cluster(n_workers, folder) as (address, processes):
            model = AutoImbalance(learners=["lightgbm"], resamplers=["none"], scheduler=address, verbose=0)
            model.set_params(n_trials=2 * n_workers).fit(X, y)  # The workers import their libraries.
            model.set_params(n_trials=args.trials)  # With no clock, both clusters run the very same trials.
            start = time.perf_counter()
            scheduler_before, driver_before = sum(processes["scheduler"].cpu_times()[:2]), time.thread_time()
            board = model.fit(X, y).leaderboard_
            seconds = time.perf_counter() - start
            driver = (time.thread_time() - driver_before) / len(board)
            scheduler = (sum(processes["scheduler"].cpu_times()[:2]) - scheduler_before) / len(board)
        report(
            workers=n_workers,
            trials_per_s=len(board) / seconds,
            trial_s=board["seconds"].mean(),
            busy_share=board["seconds"].sum() / n_workers / seconds,
            driver_cpu_ms_per_trial=1000 * driver,
            scheduler_cpu_ms_per_trial=1000 * scheduler,
            workers_kept_busy=board["seconds"].mean() / max(driver, scheduler),
        )


def read(args, folder):
    """Reading a CSV of numbers and text, against `pandas.read_csv`: the best of three."""
    from autoimb.cli.frames import read_table

    X, y = make_rows(min(args.rows, BLOCK_ROWS), seed=0)
    text = {"shop": (X.pop("x28") * 10).astype(int).map("shop {}".format), "label": np.where(y, "yes", "no")}
    write_csv(X.round(3).assign(**text), folder / "rows.csv", args.rows)

    def seconds(reader):
        start = time.perf_counter()
        reader(folder / "rows.csv")
        return time.perf_counter() - start

    ours, theirs = np.min([[seconds(read_table), seconds(pd.read_csv)] for _ in range(3)], axis=0)
    report(rows=args.rows, autoimb_s=ours, pandas_s=theirs, ratio=ours / theirs)


#: Each command's options, with their defaults. A budget of 0 is the estimator's own default.
COMMANDS = {
    big: {"rows": 5_000_000, "fresh-rows": 2_000_000, "budget": 0, "system": "autoimb"},
    parquet: {"rows": 50_000_000, "fresh-rows": 2_000_000, "budget": 60},
    predict: {"rows": 1_000_000, "trials": 6},
    workers: {"rows": 10_000, "trials": 32},
    read: {"rows": 1_000_000},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command, defaults in COMMANDS.items():
        options = commands.add_parser(command.__name__, help=command.__doc__)
        options.set_defaults(command=command)
        for name, default in defaults.items():
            choices = ["autoimb", "flaml"] if name == "system" else None
            options.add_argument(
                f"--{name}", type=type(default), default=default, choices=choices, help=str(default)
            )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.command(args, Path(folder))


if __name__ == "__main__":
    main()
