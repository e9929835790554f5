import pandas as pd
import pytest

from autoimb import InputError
from tests.conftest import mixed_table, quick


@pytest.mark.parametrize(("n_rows", "n"), [(1, 1), (5, 100), (30, 29), (800, 1), (800, 50), (800, 800)])
def test_positions_are_distinct_and_valid(table, fitted, n_rows, n):
    positions = fitted.suggest_labels(table[0][:n_rows].set_axis([7] * n_rows), n).tolist()
    assert len(positions) == len(set(positions)) == min(n, n_rows)
    assert set(positions) <= set(range(n_rows))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_model_errs_far_more_on_the_rows_it_suggests(n_classes):
    model = quick(n_trials=1, learners=["linear"]).fit(*mixed_table(n_classes=n_classes))
    X, y = mixed_table(3000, seed=1, n_classes=n_classes)
    is_wrong = model.predict(X) != y.to_numpy()
    assert is_wrong[model.suggest_labels(X, 60)].mean() > 2 * is_wrong.mean()


def test_equal_rows_are_suggested_once_while_others_remain(table, fitted):
    X = table[0]
    doubtful = X.iloc[fitted.suggest_labels(X, 1)]
    pool = pd.concat([doubtful] * 500 + [X])
    assert not pool.iloc[fitted.suggest_labels(pool, 20)].duplicated().any()
    assert sorted(fitted.suggest_labels(pool[:5], 5)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("n", [0, -1, 2.5, "3"])
def test_n_must_be_a_count(table, fitted, n):
    with pytest.raises(InputError, match="whole number"):
        fitted.suggest_labels(table[0], n)
