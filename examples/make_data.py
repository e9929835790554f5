"""Write a made-up table of card payments, in which about 3% are fraud.

python examples/make_data.py [payments.csv] [rows] [seed]
"""

import sys

import numpy as np
import pandas as pd


def make_payments(n_rows=6000, seed=0):
    """Numbers, categories, a truth value, a date and an id, with missing values among them."""
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(3.6, 1.1, n_rows).round(2)
    account_days = rng.exponential(600, n_rows).round()
    channel = rng.choice(["shop", "web", "phone"], n_rows, p=[0.55, 0.38, 0.07])
    country = rng.choice(["DE", "FR", "GB", "NA", "US"], n_rows, p=[0.3, 0.2, 0.2, 0.05, 0.25])
    new_device = rng.random(n_rows) < 0.15
    attempts = rng.poisson(0.4, n_rows)
    paid_at = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 180 * 86400, n_rows)), "s")
    log_odds = (
        -8.0
        + 1.5 * np.log(amount / 36).clip(0)
        + 2.6 * (account_days < 90)
        + 3.2 * (new_device & (channel != "shop"))
        + 1.5 * attempts
        + 2.0 * (paid_at.hour < 5)
    )
    return pd.DataFrame(
        {
            "payment_id": np.arange(n_rows) + 100_000,
            "paid_at": paid_at,
            "amount": amount,
            "channel": np.where(rng.random(n_rows) < 0.02, None, channel),
            "country": country,
            "new_device": new_device,
            "attempts": attempts,
            "account_days": np.where(rng.random(n_rows) < 0.05, np.nan, account_days),
            "fraud": np.where(rng.random(n_rows) < 1 / (1 + np.exp(-log_odds)), "yes", "no"),
        }
    )


if __name__ == "__main__":
    make_payments(*map(int, sys.argv[2:])).to_csv(
        sys.argv[1] if sys.argv[1:] else "payments.csv", index=False
    )
