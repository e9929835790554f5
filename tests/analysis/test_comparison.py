import numpy as np
import pandas as pd
import pytest

from autoimb import InputError, compare
from tests.conftest import mixed_table, quick


@pytest.fixture(scope="module")
def weak(table):
    return quick(n_trials=1, drop=["channel"]).fit(*table)


def test_gains_are_the_differences_and_favour_the_better_model(fitted, weak):
    X, y = mixed_table(4000, seed=1)
    result, old, new = compare(weak, fitted.pipeline_, X, y), weak.evaluate(X, y), fitted.evaluate(X, y)
    assert list(result) == list(old)
    assert result["f1"].value == pytest.approx(new["f1"].value - old["f1"].value)
    assert result["log_loss"].value == pytest.approx(old["log_loss"].value - new["log_loss"].value)
    assert result.verdict.startswith("The challenger is better")
    assert compare(fitted, weak, X, y).verdict.startswith("The champion is better")
    same = compare(fitted, fitted, X, y)
    assert (same["f1"].low, same["f1"].high) == (0, 0)
    assert same.verdict.startswith("Neither")


@pytest.mark.parametrize("n_rows", [1500, 15_000])
def test_the_interval_is_as_wide_as_the_gain_varies(fitted, weak, n_rows):
    X, y = mixed_table(n_rows * 30, seed=2)
    parts = [slice(start, start + n_rows) for start in range(0, len(X), n_rows)]
    gains = [fitted.score(X[part], y[part]) - weak.score(X[part], y[part]) for part in parts]
    found = [compare(weak, fitted, X[part], y[part])["f1"] for part in parts[:4]]
    error = np.mean([(gain.high - gain.value) / 1.96 for gain in found])
    assert error == pytest.approx(np.std(gains, ddof=1), rel=0.35)


def test_copies_in_one_group_do_not_narrow_the_interval(fitted, weak):
    X, y = mixed_table(1000, seed=1)
    once = compare(weak, fitted, X, y)["f1"]
    copied = compare(weak, fitted, pd.concat([X] * 4), np.tile(y, 4), groups=np.tile(np.arange(1000), 4))[
        "f1"
    ]
    assert copied.low == pytest.approx(once.low, abs=0.015)


def test_mistakes_are_named(fitted, table):
    with pytest.raises(InputError, match="same classes"):
        compare(fitted, quick(n_trials=1).fit(table[0], table[1] == "fraud"), *table)
    with pytest.raises(InputError, match="fitted AutoImbalance"):
        compare(fitted, quick(), *table)
