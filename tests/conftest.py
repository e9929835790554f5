import os
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from autoimb import AutoImbalance, AutoImbWarning

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def mixed_table(n_rows=800, seed=0, share=0.08, n_classes=2):
    """Numbers, categories, a flag and a date, with missing values. Returns the rows and their labels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(3, 1, n_rows).round(2),
            "age": rng.normal(45, 12, n_rows).round(),
            "channel": rng.choice(["shop", "web", "phone"], n_rows),
            "city": rng.choice([f"city {n}" for n in range(24)], n_rows),
            "is_new": rng.random(n_rows) < 0.3,
            "opened": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 10**7, n_rows), "s"),
        }
    )
    signal = 1.5 * np.log(X["amount"]) + 2 * (X["channel"] == "web") + 1.5 * X["is_new"] - X["age"] / 15
    signal += rng.logistic(0, 0.6, n_rows)
    cuts = np.quantile(signal, 1 - share * np.arange(n_classes - 1, 0, -1) ** 1.5)
    X.loc[rng.random(n_rows) < 0.05, "age"] = np.nan
    X.loc[rng.random(n_rows) < 0.05, "channel"] = None
    names = np.array(
        ["ok", "fraud"] if n_classes == 2 else ["ok", *(f"fault {n}" for n in range(1, n_classes))]
    )
    return X, pd.Series(names[np.searchsorted(cuts, signal)], name="label")


def quick(*args, **options):
    """An estimator that fits in a fraction of a second, and the same way every time."""
    return AutoImbalance(*args, **{"n_trials": 2, "verbose": 0, **options})


def fit_quietly(model, *args, **kwargs):
    with warnings.catch_warnings(action="ignore", category=AutoImbWarning):
        return model.fit(*args, **kwargs)


@pytest.fixture(scope="session")
def table():
    return mixed_table()


@pytest.fixture(scope="session")
def fitted(table):
    """A fitted estimator that tests must not change."""
    return quick(n_trials=5).fit(*table)


@pytest.fixture(scope="session")
def log():
    return runpy.run_path(Path(__file__).parents[1] / "examples" / "make_log.py")["make_log"]()


@pytest.fixture(scope="session")
def log_model(log):
    """Fitted with entities on the first 9,000 rows of the log."""
    model = quick("average_precision", entities=["customer_id", "terminal_id"], gap="7D")
    return model.fit(log[:9000], "fraud", timestamps="paid_at")
