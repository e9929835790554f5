"""History columns: what they add, and how fast they are built and served.

python benchmarks/history.py card_fraud FILE     # or machines, build, serve
"""

import sys
import tracemalloc
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from tables import stopwatch

from autoimb import AutoImbalance

SENSORS = ["temperature", "vibration", "pressure", "current"]


def back_test(log, timestamps, entities, gap, **options):
    """Train on the first two thirds, and score the rest with labels let in as they ripen."""
    past, new = log[: len(log) * 2 // 3], log[len(log) * 2 // 3 :]
    model = AutoImbalance("average_precision", entities=entities, gap=gap, verbose=0, **options)
    risk = model.fit(past, "target", timestamps=timestamps).predict_risk(new, history=log)
    score, ratio = average_precision_score(new["target"], risk), risk.mean() / new["target"].mean()
    print(f"AP {score:.3f}, estimated {model.estimate_.value:.3f}; probability ratio {ratio:.2f}")


def card_fraud(path):
    log = pd.read_parquet(path, columns=["tx_datetime", "customer_id", "terminal_id", "tx_amount", "target"])
    back_test(log, "tx_datetime", ["customer_id", "terminal_id"], "7D")


def machine_log(seed, n_machines=120, n_readings=700):
    """Readings every six hours. Each machine has its own levels, and faults follow days of drift or noise."""
    rng = np.random.default_rng(seed)
    shape = (n_machines, n_readings)
    wear = np.zeros(shape)
    for machine, end in zip(*np.nonzero(rng.random(shape) < 0.004), strict=True):
        length = min(end, rng.integers(8, 40))
        wear[machine, end - length : end] = np.linspace(0, 1, length)
    is_prone = rng.random((n_machines, 1)) < 0.1
    level, scale = rng.normal(50, 8, (4, n_machines, 1)), rng.lognormal(0, 0.4, (4, n_machines, 1))
    noise = rng.normal(size=(4, *shape))
    noise[0] += 2 * wear
    noise[1] *= 1 + 1.5 * wear
    noise[2] -= wear
    log = pd.DataFrame(dict(zip(SENSORS, (level + scale * noise).reshape(4, -1), strict=True)))
    log["machine"] = np.repeat([f"M{at}" for at in range(n_machines)], n_readings)
    log["time"] = np.tile(pd.date_range("2026-01-01", periods=n_readings, freq="6h"), n_machines)
    log["target"] = ((wear > 0.8) | (is_prone & (rng.random(shape) < 0.03))).ravel().astype(int)
    return log.sort_values("time", kind="stable", ignore_index=True)


def with_windows(log):
    """The columns that an engineer would write for this log. A day is four readings."""
    by_machine, columns = log.groupby("machine"), {}
    for sensor in SENSORS:
        before = by_machine[sensor].shift().groupby(log["machine"])
        mean, spread = (
            {days: before.rolling(4 * days, min_periods=1).agg(how).droplevel(0) for days in (1, 7, 30)}
            for how in ("mean", "std")
        )
        columns[f"{sensor} change"] = by_machine[sensor].diff()
        for days in mean:
            columns[f"{sensor} mean {days}"], columns[f"{sensor} spread {days}"] = mean[days], spread[days]
            columns[f"{sensor} z {days}"] = (log[sensor] - mean[days]) / spread[days]
        columns[f"{sensor} trend"] = mean[1] - mean[30]
    ripe = by_machine["target"].shift(8).groupby(log["machine"])
    for days in (7, 30):
        columns[f"faults {days}"] = ripe.rolling(4 * days, min_periods=1).mean().droplevel(0)
    return log[SENSORS].assign(**columns)


def machines():
    for seed in range(3):
        log = machine_log(seed)
        back_test(log, "time", ["machine"], "2D", time_budget=20)
        X, y, cut = with_windows(log), log["target"], len(log) * 2 // 3
        booster = lightgbm.LGBMClassifier(
            n_estimators=400, learning_rate=0.03, colsample_bytree=0.7, verbose=-1
        )
        risk = booster.fit(X[:cut], y[:cut]).predict_proba(X[cut:])[:, 1]
        print(f"  LightGBM on written windows: AP {average_precision_score(y[cut:], risk):.3f}")


def payments(n_rows):
    """Ninety days, with a hundred rows for each customer. A rare row is large for its customer."""
    rng = np.random.default_rng(0)
    customer, is_rare = rng.integers(n_rows // 100, size=n_rows), rng.random(n_rows) < 0.02
    usual = rng.lognormal(3, 1, n_rows // 100)[customer]
    log = pd.DataFrame({"customer": customer, "amount": usual * rng.lognormal(is_rare, 0.3)})
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(rng.uniform(0, 90, n_rows)), "D")
    return log.assign(time=times, target=is_rare.astype(int))


def payments_model(**options):
    model = AutoImbalance(time_budget=5, gap="7D", verbose=0, **options)
    return model.fit(payments(30_000), "target", timestamps="time").pipeline_


def rolling(log, plan):
    """The means, spreads and counts behind the plan's columns, each once, in the log's order."""
    needs = {"count": ["count"], "spread": ["std"], "z-score": ["mean", "std"]}
    wanted = {(column.width, how) for column in plan.columns for how in needs.get(column.statistic, ["mean"])}
    order, by_customer = np.argsort(log["customer"], kind="stable"), log.set_index("time").groupby("customer")
    columns = np.empty((len(wanted), len(log)))
    for own, (width, how) in zip(columns, wanted, strict=True):
        own[order] = by_customer["amount"].rolling(pd.Timedelta(seconds=width), closed="left").agg(how)
    return columns


def build():
    model = payments_model(entities=["customer"])
    plan = model.model.history_plan
    for n_rows in (1_000_000, 10_000_000):
        log = payments(n_rows)
        tracemalloc.start()
        ours = stopwatch(lambda log: len(model.history([]).features(log)), log)[1]
        peak = tracemalloc.get_traced_memory()[1] / n_rows
        tracemalloc.stop()
        theirs = stopwatch(lambda log: len(rolling(log, plan)), log)[1]
        print(
            f"{n_rows:,} rows, {len(plan.columns)} columns: {ours:.1f} s, {peak:.0f} bytes a row; "
            f"pandas {theirs:.1f} s"
        )


def serve():
    model, log = payments_model(entities=["customer"]), payments(1_020_000)
    history, rows = model.history(log[:1_000_000]), log[1_000_000:].to_dict("records")
    complete = history.features(log[1_000_000:]).to_dict("records")
    without = np.mean([stopwatch(model.predict_risk, row)[1] for row in complete])
    both = np.mean(
        [stopwatch(lambda row: (model.predict_risk(row, history), history.add(row)), row)[1] for row in rows]
    )
    print(f"{1e6 * both:.0f} µs with history, {1e6 * without:.0f} µs without: {both / without:.1f} times")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {study.__name__: study for study in (card_fraud, machines, build, serve)}[sys.argv[1]](*sys.argv[2:])
