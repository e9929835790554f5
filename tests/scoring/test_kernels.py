"""The arithmetic kernels against their formulas in NumPy, and where their compiled code is kept."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import autoimb
from autoimb.scoring import kernels
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.layers import Affine
from autoimb.scoring.network import Network, RBFBasis, SplineBasis
from autoimb.scoring.predictors import Predictor, Projected

SEEDS = st.integers(0, 999)
N_ROWS = st.sampled_from([1, 5, 64, 700])


@given(
    seed=SEEDS, n_rows=N_ROWS, n_features=st.integers(1, 20), kind=st.sampled_from(["plain", "spline", "rbf"])
)
def test_a_network_follows_its_formula(seed, n_rows, n_features, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    basis, inputs = None, X
    if kind == "spline":
        basis = SplineBasis(rng.integers(n_features, size=9), rng.normal(size=9), rng.uniform(0.2, 5, 9))
        inputs = np.hstack([X, np.clip((X[:, basis.features] - basis.start) * basis.slope, 0, 1)])
    elif kind == "rbf":
        basis = RBFBasis(rng.random(n_features), rng.normal(size=(n_features, 9)))
        distances = np.square((X * basis.stretch)[:, :, None] - basis.centres).sum(axis=1)
        inputs = np.hstack([X, np.exp(-distances / 2)])
    weights = [rng.normal(size=(inputs.shape[1], 11)), rng.normal(size=(11, 3))]
    biases = [rng.normal(size=11), rng.normal(size=3)]
    logits = np.maximum(inputs @ weights[0] + biases[0], 0) @ weights[1] + biases[1]
    np.testing.assert_allclose(
        Network(basis, weights, biases).predict(X).T, softmax(logits, axis=1), atol=1e-10
    )


@given(
    seed=SEEDS,
    n_rows=N_ROWS,
    n_classes=st.integers(2, 5),
    spread=st.sampled_from([1, 40, 1000]),
    slope=st.sampled_from([0.02, 1.0, 60.0]),
    are_logits=st.booleans(),
)
def test_platt_scaling_follows_its_formula_for_any_form_of_scores(
    seed, n_rows, n_classes, spread, slope, are_logits
):
    rng = np.random.default_rng(seed)
    logits, offsets = spread * rng.normal(size=(n_classes, n_rows)), rng.normal(size=n_classes)
    proba = softmax(logits, axis=0)
    expected = 0.25 * softmax(slope * np.log(np.maximum(proba, 1e-15)) + offsets[:, None], axis=0)
    forms = [logits if are_logits else proba]
    if n_classes == 2 and (are_logits or spread == 1):
        forms.append(logits[1:] - logits[:1] if are_logits else proba[1:])
    for scores in forms:
        total = np.ones((n_classes, n_rows))
        Calibrator(slope, offsets).add_platt_scaled(scores.copy(), are_logits, 0.25, total)
        np.testing.assert_allclose(total - 1, expected, atol=1e-9)


class Features(Predictor):
    """Gives back the block that it gets."""

    cost = 0.0

    def scores(self, block):
        return block


@given(seed=SEEDS, n_rows=N_ROWS, n_features=st.integers(1, 20), share=st.sampled_from([0, 0.2, 1]))
def test_projections_follow_their_formula(seed, n_rows, n_features, share):
    rng = np.random.default_rng(seed)
    block = rng.normal(size=(n_features, n_rows)).astype(np.float32)
    weights = rng.normal(size=(n_features, 7)) * (rng.random((n_features, 7)) < share)
    expected = np.vstack([block, weights.T @ block])
    np.testing.assert_allclose(Projected(weights, Features()).scores(block), expected, rtol=1e-7, atol=1e-12)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Projected(np.ones((3, 2)), Features()).scores(np.ones((2, 5), np.float32))
    codes, zero = np.array([[7]], np.int32), np.zeros(1, np.int64)
    with pytest.raises(IndexError):
        kernels.look_up(codes, zero, zero, np.ones(3, np.float32), np.empty((1, 1), np.float32))
    with pytest.raises(ValueError, match="do not fit"):
        Affine(np.ones((3, 2)))(np.ones((4, 5)))
    with pytest.raises(ValueError, match="do not fit"):
        Calibrator(1.0, np.zeros(2)).apply(np.ones((3, 5)))


COUNT_COMPILED = """
import sys, numba.core.event, numpy as np

with numba.core.event.install_recorder("numba:compile") as recorder:
    import autoimb
    model = autoimb.load(sys.argv[1])
    print(autoimb.__file__, model.predict_risk(np.zeros((5000, 2)))[0], len(recorder.buffer))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It sets the cache folder as Linux does.")
def test_a_read_only_installation_compiles_once_and_works_with_no_folder_to_write_to(tmp_path):
    """A file in a folder's place cannot be written to, even by root."""
    package = Path(autoimb.__file__).parent
    shutil.copytree(package, tmp_path / "autoimb", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "autoimb" / "scoring" / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = autoimb.AutoImbalance(n_trials=2, verbose=0).fit(X, X[:, 0] + X[::-1, 1] > 1.5)
    model.export(tmp_path / "model.joblib")

    def has_compiled(home):
        env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        env |= {"XDG_CACHE_HOME": str(tmp_path / home)}
        command = [sys.executable, "-c", COUNT_COMPILED, "model.joblib"]
        location, risk, n_events = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()
        assert Path(location).is_relative_to(tmp_path)
        assert float(risk) == pytest.approx(model.predict_risk(np.zeros((1, 2)))[0])
        return int(n_events) > 0

    assert [has_compiled(home) for home in ("cache", "cache", "blocked")] == [True, False, True]
