"""Made-up populations for `grid.py`: kinds of table, each under several designs of sampling.

A kind gives its columns and two risk scores, from a source of normal noise. A design decides how that
noise is shared between rows. About 4% of the rows are rare, and as many again are of a third class.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

DESIGNS = ("shuffled", "groups", "time", "time with gap", "weights")
#: A group's mean number of rows, and the share of each column's variance that its rows have in common.
GROUP_ROWS, SHARED_VARIANCE = 6, 0.6
DAYS, GAP_DAYS = 60, 10


def numeric(noise, world):
    x = np.array([noise() for _ in range(8)])
    X = (
        pd.DataFrame(x.T + 0.4 * np.roll(x, 1, axis=0).T)
        .add_prefix("x")
        .assign(amount=np.exp(3 + 1.3 * x[1]))
    )
    return X, [1.8 * x[0] + x[1] + 0.8 * x[2] * x[3] - 5, 1.8 * x[4] - 1.2 * np.abs(x[5]) - 3.4]


def categorical(noise, world):
    """A hundred shops, one in ten of them risky; and 300 products, each with a small effect."""
    shop, product, x = (ndtr(noise()) * 100).astype(int), (ndtr(noise()) ** 2 * 300).astype(int), noise()
    shop_risk, product_risk = world.permutation(100) < 10, world.normal(0, 0.7, 300)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "product": pd.Categorical(product), "x": x})
    X["amount"] = np.exp(3 + noise())
    return X, [
        4.5 * shop_risk[shop] + product_risk[product] + 0.4 * x - 5.2,
        1.5 * product_risk[product] + 1.5 * x - 4.4,
    ]


def few_patterns(noise, world):
    """Five yes/no columns, so 32 kinds of row."""
    flags = np.array([noise() > cut for cut in (1.3, 1.1, 0.8, 0.5, 0.0)])
    return pd.DataFrame(flags.T, columns=list("abcde")), [
        np.array([3, 2.4, 1.6, 1, 0.3]) @ flags - 5.6,
        np.array([0, -1, 2.8, 0.5, 1.8]) @ flags - 5.5,
    ]


def claims(noise, world):
    """Correlated and skewed numbers, missing values, regions and sharp rules. Keep it out of tuning."""
    size, age, habit = noise(), noise(), noise()
    region = (ndtr(noise()) ** 1.5 * 40).astype(int)
    n_earlier = np.floor(np.exp(0.8 * habit)).astype(int)
    is_unknown = noise() > 1.3
    X = pd.DataFrame(
        {
            "amount": np.exp(3.2 + size).round(2),
            "insured": np.exp(6 + 0.8 * size + 0.6 * noise()).round(),
            "age": np.where(is_unknown, np.nan, (45 + 12 * age).round()),
            "n_earlier": n_earlier,
            "region": pd.Categorical(region),
        }
    )
    overclaim = np.log(X["amount"] / X["insured"]).to_numpy() + 2.8
    first = (
        2.2 * overclaim + 2.5 * ((n_earlier > 1) & (age < 0)) + is_unknown + world.normal(0, 0.6, 40)[region]
    )
    return X, [first - 4.8, 3.5 * (age > 1.2) * ~is_unknown + size - 4.6]


KINDS = {kind.__name__: kind for kind in (numeric, categorical, few_patterns, claims)}


@dataclass(frozen=True)
class Drawn:
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None
    gap: float | None


def draw_table(kind, design, n_classes, n_rows, seed):
    """Tables with the same seed and other sizes are independent samples of one population."""
    rng = np.random.default_rng([seed, n_rows, n_classes, DESIGNS.index(design), list(KINDS).index(kind)])
    groups = rng.integers(n_rows // GROUP_ROWS, size=n_rows) if design == "groups" else None

    def noise():
        own = rng.normal(size=n_rows)
        if groups is None:
            return own
        return SHARED_VARIANCE**0.5 * rng.normal(size=n_rows)[groups] + (1 - SHARED_VARIANCE) ** 0.5 * own

    X, risks = KINDS[kind](noise, np.random.default_rng(seed))
    # Gumbel noise makes the labels follow a softmax. In groups it is shared too, so their labels cluster.
    utilities = [risk - np.log(-np.log(ndtr(noise()))) for risk in [0, *risks[: n_classes - 1]]]
    weight = rng.lognormal(0.3 * (risks[0] > -3), 0.6) if design == "weights" else np.ones(n_rows)
    times = np.linspace(0, DAYS, n_rows) if design.startswith("time") else None
    return Drawn(
        X, np.argmax(utilities, axis=0), weight, groups, times, GAP_DAYS if "gap" in design else None
    )
