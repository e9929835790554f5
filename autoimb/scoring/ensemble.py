"""The members of a blend, scored together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoimb.scoring.blocks import Block, map_blocks
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Matrix, Proba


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
        return map_blocks(self.proba, X, self.block_rows)

    @cached_property
    def block_rows(self) -> int:
        return max(predictor.block_rows for predictor in self.predictors)

    @cached_property
    def cost(self) -> float:
        """About how many microseconds a row of a batch takes."""
        return sum(predictor.cost for predictor in self.predictors)

    @property
    def estimators(self) -> list[Any]:
        """The scikit-learn objects inside it."""
        return [estimator for predictor in self.predictors for estimator in predictor.estimators]
