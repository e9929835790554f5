"""Made-up populations from which any number of fresh rows can be drawn."""

import numpy as np
import pandas as pd


def shifted(rng, n, is_rare):
    """Ten correlated normal columns, three of them shifted in the rare class."""
    X = rng.normal(size=(n, 10)) + is_rare * np.array([1.8, 1.3, 0.9] + [0] * 7)
    return pd.DataFrame(X + 0.4 * np.roll(X, 1, axis=1)).add_prefix("x")


def clusters(rng, n, is_rare):
    """The rare class lies in three tight clusters at the edge of the rest."""
    X = rng.normal(size=(n, 6))
    if is_rare:
        centres = np.array([[2, 2, 0], [-2, 1.5, 1.5], [0, -2, -2]])
        X[:, :3] = 0.55 * X[:, :3] + centres[rng.integers(3, size=n)]
    return pd.DataFrame(X).add_prefix("x")


def mixed(rng, n, is_rare):
    """Skewed numbers, counts, a category and missing values."""
    shop_odds = np.arange(1, 21) ** (1.5 if is_rare else -0.7)
    return pd.DataFrame(
        {
            "amount": rng.lognormal(3 + 1.2 * is_rare, 1, n),
            "attempts": rng.poisson(0.4 + 1.1 * is_rare, n),
            "age": np.where(
                rng.random(n) < 0.05 + 0.2 * is_rare, np.nan, rng.normal(45, 10 + 12 * is_rare, n)
            ),
            "shop": pd.Categorical.from_codes(
                rng.choice(20, n, p=shop_odds / shop_odds.sum()), list("abcdefghijklmnopqrst")
            ),
            "noise": rng.random(n),
        }
    )


def four_flags(rng, n, is_rare):
    """Four yes/no columns, so just sixteen kinds of row."""
    shares = [0.75, 0.7, 0.6, 0.5] if is_rare else [0.06, 0.12, 0.2, 0.35]
    return pd.DataFrame(rng.random((n, 4)) < shares, columns=list("abcd"))


GENERATORS = [shifted, clusters, mixed, four_flags]


def draw(generator, n_rare, n_others, rng):
    """Rows and labels, shuffled."""
    X = pd.concat([generator(rng, n_rare, True), generator(rng, n_others, False)], ignore_index=True)
    order = rng.permutation(len(X))
    return X.iloc[order].reset_index(drop=True), (order < n_rare).astype(int)
