"""Write a made-up log of card payments, in which fraud shows only against the past.

python examples/make_log.py [log.csv] [rows] [seed]
"""

import sys

import numpy as np
import pandas as pd

DAYS = 120


def make_log(n_rows=12_000, seed=0):
    """A stolen card pays several times its usual amount, and a tampered terminal stays so for weeks."""
    rng = np.random.default_rng(seed)
    n_customers, n_terminals = n_rows // 40, n_rows // 80
    day = np.sort(rng.uniform(0, DAYS, n_rows))
    customer, terminal = rng.integers(n_customers, size=n_rows), rng.integers(n_terminals, size=n_rows)
    usual_amount = rng.lognormal(3.6, 1.0, n_customers)[customer]
    is_stolen = rng.random(n_rows) < 0.02
    tampered_from = np.where(rng.random(n_terminals) < 0.15, rng.uniform(-30, DAYS, n_terminals), np.inf)
    is_tampered = (day > tampered_from[terminal]) & (day < tampered_from[terminal] + 30)
    return pd.DataFrame(
        {
            "paid_at": pd.Timestamp("2026-01-01") + pd.to_timedelta((day * 86400).round(), "s"),
            "customer_id": customer + 1000,
            "terminal_id": [f"T{each}" for each in terminal],
            "amount": (usual_amount * rng.lognormal(0, 0.3, n_rows) * np.where(is_stolen, 4, 1)).round(2),
            "fraud": np.where(is_stolen | (is_tampered & (rng.random(n_rows) < 0.6)), "yes", "no"),
        }
    )


if __name__ == "__main__":
    make_log(*map(int, sys.argv[2:])).to_csv(sys.argv[1] if sys.argv[1:] else "log.csv", index=False)
