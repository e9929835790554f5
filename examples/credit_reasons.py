"""A credit model that a reviewer can accept: monotone in its main columns, with reasons for each refusal."""

import numpy as np
import pandas as pd

from autoimb import AutoImbalance


def make_loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10.8, 0.5, n_rows).round(-2),
            "utilisation": rng.beta(2, 3, n_rows).round(2),
            "late_payments": rng.poisson(0.3, n_rows),
            "purpose": rng.choice(["car", "home", "business"], n_rows, p=[0.5, 0.35, 0.15]),
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
        }
    )
    log_odds = -5.5 - 1.5 * np.log(loans["income"] / 50_000) + 4 * loans["utilisation"]
    log_odds += 0.9 * loans["late_payments"] + 0.8 * (loans["purpose"] == "business")
    return loans.assign(default=rng.random(n_rows) < 1 / (1 + np.exp(-log_odds)))


past, held_out = make_loans(8000, seed=0), make_loans(4000, seed=1)

monotone = {"income": -1, "utilisation": 1, "late_payments": 1}
model = AutoImbalance("roc_auc", monotone=monotone, drop=["region"], time_budget=3).fit(past, "default")
model = model.with_threshold(0.15)

print(model.evaluate(held_out, "default", by="region"))
refused = held_out[model.predict(held_out)]
print(model.explain(refused.head()).reasons(2).to_string())
model.report("credit.html", held_out, "default", by="region")
