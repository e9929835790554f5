"""A floor on each learner's quality, so that a new release of its library cannot lower it unseen."""

import numpy as np
import pytest

from autoimb.learners import LEARNERS
from tests.conftest import fit_quietly, quick

#: Average precision, 0.03 under the lowest of the newest and the oldest dependencies.
FLOORS = {
    "linear": 0.26,
    "spline": 0.62,
    "kernel": 0.65,
    "mlp": 0.65,
    "tree": 0.74,
    "random_forest": 0.76,
    "extra_trees": 0.7,
    "lightgbm": 0.73,
    "xgboost": 0.72,
    "catboost": 0.74,
    "hist_gradient_boosting": 0.75,
    "balanced_bagging": 0.76,
    "balanced_random_forest": 0.74,
    "easy_ensemble": 0.7,
    "rusboost": 0.71,
    "majority_chunks": 0.75,
    "majority_subclasses": 0.74,
    "anomaly": 0.15,
}


def payments(n_rows, seed):
    """Rare rows lie in the far tail of an amount, in a mostly-zero share, and where two columns meet."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    X[:, 0] = np.exp(1.5 * X[:, 0])
    X[:, 1] = rng.random(n_rows) * (rng.random(n_rows) < 0.03)
    is_risky = (X[:, 0] > 40) | (X[:, 1] > 0.75) | ((X[:, 2] > 1.2) & (X[:, 3] < -1.2))
    return X, rng.random(n_rows) < np.where(is_risky, 0.85, 0.002)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_is_as_good_as_it_was(name):
    model = quick("average_precision", learners=[name], n_trials=1, cv=2, derive=False)
    assert fit_quietly(model, *payments(5000, 0)).score(*payments(40_000, 1)) > FLOORS[name]
