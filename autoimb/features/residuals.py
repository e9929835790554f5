"""A quick model's out-of-fold residuals, and how much of them a column explains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from autoimb.scoring.binned import to_bins
from autoimb.scoring.blocks import to_block
from autoimb.utils.arrays import Array, Matrix
from autoimb.utils.compiled import compiled

#: A column is cut into this many bins, at the quantiles of so many first rows.
N_BINS, EDGE_ROWS = 16, 256
#: The L2 penalty on a bin's Newton step, the gain that a column needs for a step, and the most steps.
STEP_PENALTY, MIN_GAIN, MAX_STEPS = 2.0, 4.0, 12
#: The cells that the quick model may train on for each of the screen's seconds.
CELLS_PER_SECOND, MIN_COLUMNS = 2_000_000, 64
_ROUNDS = 30
_PARAMS: dict[str, Any] = {
    "objective": "binary",
    "learning_rate": 0.15,
    "num_leaves": 8,
    "min_data_in_leaf": 8,
    "lambda_l2": 3.0,
    "feature_fraction": 0.6,
    "max_bin": 31,
    "force_col_wise": True,
    "metric": "none",
    "num_threads": 1,
    "verbose": -1,
}


def quick_model(X: Matrix, y: Array, halves: Array, seconds: float) -> tuple[Array, Array]:
    """Each row's log-odds by a small booster of the other half, and each feature's total gain in both."""
    import lightgbm

    n_columns = max(MIN_COLUMNS, int(CELLS_PER_SECOND * seconds / len(y)))
    separation = np.abs(X[y].mean(axis=0) - X[~y].mean(axis=0))
    used = np.sort(np.argsort(-separation, kind="stable")[:n_columns])
    logits, usage = np.empty(len(y)), np.zeros(X.shape[1])
    for is_held_out in (halves == 0, halves == 1):
        rows = lightgbm.Dataset(X[~is_held_out][:, used], y[~is_held_out], params=_PARAMS)
        booster = lightgbm.train(_PARAMS, rows, _ROUNDS, keep_training_booster=True)
        logits[is_held_out] = booster.predict(X[is_held_out][:, used], raw_score=True, num_threads=1)
        usage[used] += booster.feature_importance("gain")
    return logits, usage


@dataclass(frozen=True)
class Residuals:
    y: Array
    logits: Array

    @property
    def losses(self) -> Array:
        return np.asarray(np.logaddexp(0, np.where(self.y, -self.logits, self.logits)))

    def gains(self, columns: Array) -> Array:
        """For each row of `columns`, the log-likelihood that its best run of bins would add."""
        gains = np.empty(len(columns))
        _best_runs(_bins(columns), self._derivatives, gains)
        return gains

    def after(self, columns: Array) -> "Residuals":
        """What is left after a Newton step for each bin of those columns that have a clear gain."""
        residuals = self
        for _ in range(MAX_STEPS):
            gains = residuals.gains(columns)
            if gains.max() < MIN_GAIN:
                break
            bins = _bins(columns[[gains.argmax()]])[0].astype(np.intp)
            gradient, hessian = (np.bincount(bins, each) for each in residuals._derivatives.T)
            residuals = Residuals(self.y, residuals.logits + (gradient / (hessian + STEP_PENALTY))[bins])
        return residuals

    @cached_property
    def _derivatives(self) -> Array:
        """Each row's gradient and Hessian of the log-likelihood."""
        proba = expit(self.logits)
        return np.column_stack([self.y - proba, proba * (1 - proba)])


def _bins(columns: Array) -> Array:
    """A missing value falls in the first bin."""
    block = to_block(columns, np.float32)
    sample = np.sort(block[:, :EDGE_ROWS], axis=1)
    return to_bins(block, sample[:, np.arange(1, N_BINS) * sample.shape[1] // N_BINS])


@compiled("void(f4[:, ::1], f8[:, ::1], f8[::1])")
def _best_runs(bins: Array, derivatives: Array, gains: Array) -> None:
    """Contrast each run of bins with the rest.

    The gain is the exponent of Bernstein's inequality, G² / 2 (H + |G| / 3). Newton's G² / 2H would take two
    rare rows in a run of low risk for strong evidence.
    """
    totals = np.empty((N_BINS + 1, 2))
    for column in range(len(bins)):
        for at in range(N_BINS + 1):
            totals[at, 0] = totals[at, 1] = 0.0
        for row in range(bins.shape[1]):
            place = np.uint32(np.int32(bins[column, row]) + 1)
            totals[place, 0] += derivatives[row, 0]
            totals[place, 1] += derivatives[row, 1]
        for at in range(N_BINS):
            totals[at + 1, 0] += totals[at, 0]
            totals[at + 1, 1] += totals[at, 1]
        best = 0.0
        for start in range(N_BINS - 1):
            for end in range(start + 1, N_BINS):
                hessian = totals[end, 1] - totals[start, 1]
                share = hessian / totals[N_BINS, 1]
                gradient = abs(totals[end, 0] - totals[start, 0] - share * totals[N_BINS, 0])
                best = max(best, gradient**2 / (2 * (hessian * (1 - share) + gradient / 3) + 1e-9))
        gains[column] = best
