"""A quick model's out-of-fold residuals, and how much of them a column explains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from autoimb.data.subsampling import subsample
from autoimb.scoring.bins import to_bins
from autoimb.scoring.blocks import to_block
from autoimb.utils.arrays import Array, Matrix
from autoimb.utils.compiled import compiled

#: The rows that a screen samples for each of its seconds, within these bounds. A third may be rare.
ROWS_PER_SECOND, MIN_ROWS, MAX_ROWS = 30_000, 1_500, 12_000
#: More other rows than this for each rare one add time, and next to no evidence.
OTHERS_PER_RARE = 8
#: A column is cut into this many bins, at the quantiles of so many first rows.
N_BINS, EDGE_ROWS = 16, 256
#: The L2 penalty on a bin's Newton step, the gain that a column needs for a step, and the most steps.
STEP_PENALTY, MIN_GAIN, MAX_STEPS = 2.0, 4.0, 12
#: No run is taken to expect fewer rare rows than this, as the quick model may be too sure.
MIN_VARIANCE = 0.3
#: The cells that the quick model may train on for each of the screen's seconds.
CELLS_PER_SECOND, MIN_COLUMNS = 2_000_000, 64
MIN_Z = 2.0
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


@dataclass(frozen=True)
class Sample:
    """Some rows of one class and of the others, in random order. Heavy rows are likelier, and count alike."""

    #: For all the rows.
    is_rare: Array
    rows: Array
    #: Whether each sampled row is in the second half. Groups stay whole.
    is_second: Array
    seconds: float

    @classmethod
    def of(cls, is_rare: Array, weight: Array, groups: Array | None, seconds: float) -> Sample:
        size = int(np.clip(ROWS_PER_SECOND * seconds, MIN_ROWS, MAX_ROWS))
        n_rare = min(int(is_rare.sum()), size // 3)
        n_others = min(size - n_rare, max(OTHERS_PER_RARE * n_rare, MIN_ROWS - n_rare))
        rows, _ = subsample(is_rare.astype(np.intp), np.array([n_others, n_rare]), 0, weight)
        rows = np.random.default_rng(0).permutation(rows)
        return cls(
            is_rare, rows, (np.arange(len(rows)) if groups is None else groups[rows]) % 2 == 1, seconds
        )

    @cached_property
    def y(self) -> Array:
        return np.asarray(self.is_rare[self.rows])

    @property
    def can_learn(self) -> bool:
        return all(len(np.unique(self.y[half])) == 2 for half in (self.is_second, ~self.is_second))

    def is_clear_gain(self, before: Array, after: Array) -> bool:
        """Whether the second log-odds have a lower loss than the first, by `MIN_Z` standard errors."""
        sign = np.where(self.y, -1, 1)
        gains = np.logaddexp(0, sign * before) - np.logaddexp(0, sign * after)
        return bool(gains.sum() > MIN_Z * np.sqrt(gains @ gains))

    def quick_model(self, X: Matrix) -> tuple[Array, Array]:
        """Each row's log-odds by a small booster of the other half, and each feature's total gain in both."""
        import lightgbm

        y, usage = self.y, np.zeros(X.shape[1])
        logits = np.full(len(y), logit(y.mean()))
        n_columns = max(MIN_COLUMNS, int(CELLS_PER_SECOND * self.seconds / len(y)))
        used = np.arange(X.shape[1])
        if len(used) > n_columns:
            used = np.sort(np.argsort(-Residuals(y, logits).gains(X.T), kind="stable")[:n_columns])
        for is_held_out in (self.is_second, ~self.is_second) if len(used) else ():
            rows = lightgbm.Dataset(X[~is_held_out][:, used], y[~is_held_out], params=_PARAMS)
            booster = lightgbm.train(_PARAMS, rows, _ROUNDS, keep_training_booster=True)
            logits[is_held_out] = booster.predict(X[is_held_out][:, used], raw_score=True, num_threads=1)
            usage[used] += booster.feature_importance("gain")
        return logits, usage


@dataclass(frozen=True)
class Residuals:
    y: Array
    logits: Array

    @classmethod
    def of(cls, y: Array, X: Matrix, logits: Array, usage: Array) -> Residuals:
        """Of a quick model, less what it left of its features, so that no candidate gains by echoing one."""
        return cls(y, logits).after(np.vstack([logits, X.T[usage > 0]]))

    def gains(self, columns: Array) -> Array:
        """For each row of `columns`, the log-likelihood that its best run of bins would add."""
        gains = np.empty(len(columns))
        _best_runs(_bins(columns), self._derivatives, gains)
        return gains

    def after(self, columns: Array) -> Residuals:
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

    The gain is the exponent of Bennett's inequality, (H + |G|) log(1 + |G| / H) - |G|. Newton's G² / 2H,
    which bounds it, would take two rare rows in a run of low risk for strong evidence.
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
                variance = hessian * (1 - share) + MIN_VARIANCE
                if gradient**2 > 2 * variance * best:
                    best = max(best, (variance + gradient) * np.log1p(gradient / variance) - gradient)
        gains[column] = best
