"""The members of a blend, scored together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoimb.scoring.blocks import Block, map_blocks, rows_per_block
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Matrix, Proba

#: A scikit-learn classifier can take milliseconds a call, so it gets larger blocks.
_ESTIMATOR_BLOCK_ROWS = 8_192


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The weighted mean of the members' probabilities, each Platt-scaled on its own."""

    predictors: Sequence[Predictor]
    calibrators: Sequence[Calibrator]
    weights: Sequence[float]

    def proba(self, block: Block) -> Proba:
        total = np.zeros((len(self.calibrators[0].offsets), block.shape[1]))
        for predictor, calibrator, weight in zip(
            self.predictors, self.calibrators, self.weights, strict=True
        ):
            calibrator.add_platt_scaled(predictor.scores(block), predictor.are_logits, weight, total)
        return total

    def predict(self, X: Matrix) -> Proba:
        """Probabilities for a matrix of any size."""
        return map_blocks(self.proba, X, self.rows_per_block(X.shape[1]))

    def rows_per_block(self, n_features: int) -> int:
        if self.estimators:
            return _ESTIMATOR_BLOCK_ROWS
        return rows_per_block(n_features + max(predictor.width for predictor in self.predictors))

    @property
    def estimators(self) -> list[Any]:
        """The scikit-learn objects inside it."""
        return [estimator for predictor in self.predictors for estimator in predictor.estimators]
