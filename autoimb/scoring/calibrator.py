"""A fitted calibrator: from a model's scores to probabilities that are right at the true class shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.scoring import kernels
from autoimb.utils.arrays import Array, Proba, shift_prior


@dataclass(frozen=True)
class Calibrator:
    """Platt scaling, softmax(slope * log(p) + offsets), which for two classes is a sigmoid on the log-odds.

    An isotonic calibrator then maps each class's probability through a rising curve. `prior` multiplies
    the odds at the very end, for another prevalence.
    """

    slope: float
    offsets: Array
    #: Knots (x, y) for each class, or for the second alone of two.
    curves: Sequence[tuple[Array, Array]] = ()
    prior: Array | None = None

    @property
    def method(self) -> str:
        return "isotonic" if self.curves else "sigmoid"

    def apply(self, proba: Proba) -> Proba:
        calibrated = np.zeros(proba.shape)
        self.add_platt_scaled(np.array(proba, dtype=np.float64, order="C"), False, 1.0, calibrated)
        if self.curves:
            calibrated = self._through_curves(calibrated)
        return calibrated if self.prior is None else shift_prior(calibrated, self.prior)

    def add_platt_scaled(self, scores: Array, are_logits: bool, weight: float, total: Proba) -> None:
        """Add `weight` times the Platt-scaled probabilities to `total`. The scores may be overwritten."""
        kernels.add_calibrated(scores, are_logits, self.slope, self.offsets, weight, total)

    def _through_curves(self, proba: Proba) -> Proba:
        if len(self.curves) == 1:
            second = np.interp(proba[1], *self.curves[0])
            return np.array([1 - second, second])
        mapped = np.array([np.interp(row, *curve) for row, curve in zip(proba, self.curves, strict=True)])
        return np.asarray(mapped / mapped.sum(axis=0))
