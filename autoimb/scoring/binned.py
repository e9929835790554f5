"""A predictor that was trained on the bins of the features."""

from dataclasses import dataclass, replace

import numpy as np

from autoimb.scoring.blocks import Block
from autoimb.scoring.predictors import Predictor, Wrapper
from autoimb.scoring.trees import ObliviousTrees, Trees
from autoimb.utils.arrays import Array


@dataclass(frozen=True)
class Binned(Wrapper):
    #: Shape (features, 2**k - 1): rising, and padded with infinity.
    edges: Array
    predictor: Predictor

    def scores(self, block: Block) -> Array:
        from autoimb.scoring.bins import to_bins

        return self.predictor.scores(to_bins(block, self.edges))

    def simplified(self) -> Predictor:
        """Flat trees need no bins: a split of bin k from bin k + 1 is a split at edge k."""
        trees = self.predictor
        if not isinstance(trees, Trees | ObliviousTrees):
            return self
        below = np.floor(trees.threshold).clip(0, self.edges.shape[1] - 1).astype(np.intp)
        # Leaves and the padding of short oblivious trees keep what they hold.
        is_split = trees.is_split if isinstance(trees, Trees) else np.isfinite(trees.threshold)
        return replace(trees, threshold=np.where(is_split, self.edges[trees.feature, below], trees.threshold))
