"""The arithmetic steps that encoders and networks are made of, with their arrays ready for a kernel."""

from typing import Any

import numpy as np

from autoimb.scoring import kernels
from autoimb.scoring.blocks import Block, empty_block, kernel_array
from autoimb.utils.arrays import Array


class Rescale:
    """(clip(x, low, high) - shift) / scale for some features x of a block, with `fill` in place of a NaN.

    Each setting is a number, or an array with a value for each of the `sources`.
    """

    def __init__(self, sources: Array, *, fill: Any, low: Any, high: Any, shift: Any, scale: Any) -> None:
        self.sources = kernel_array(sources, np.uint32)
        settings = [np.broadcast_to(each, len(sources)) for each in (fill, low, high, shift, scale)]
        self.settings = kernel_array(np.column_stack(settings), np.float64)

    def __call__(self, block: Block, out: Block) -> None:
        kernels.rescale(block, self.sources, self.settings, out)


class Affine:
    """A dense layer without its activation. `weights` has the shape (inputs, outputs)."""

    def __init__(self, weights: Array, bias: Any = 0.0) -> None:
        self.weights = kernel_array(weights, np.float64)
        self.bias = kernel_array(np.broadcast_to(bias, weights.shape[1]), np.float64)

    def __call__(self, block: Block, out: Block | None = None) -> Block:
        if out is None:
            out = empty_block(len(self.bias), block.shape[1])
        kernels.affine(block, self.weights, self.bias, out)
        return out


class Projection:
    """Linear combinations of a float32 block's features, summed in float64. It skips the zeros of `weights`.

    `weights` has the shape (features, projections).
    """

    def __init__(self, weights: Array) -> None:
        # Compressed sparse columns, made here since importing `scipy.sparse` would slow `autoimb predict`.
        projections, features = np.nonzero(weights.T)
        self.bounds = kernel_array(np.searchsorted(projections, np.arange(weights.shape[1] + 1)), np.uint32)
        self.features = kernel_array(features, np.uint32)
        self.weights = kernel_array(weights[features, projections], np.float64)
        self.n_features = len(weights)

    def __call__(self, block: Block, out: Block) -> None:
        if len(block) != self.n_features:
            raise ValueError("the projections do not fit the features")
        kernels.project(block, self.bounds, self.features, self.weights, np.empty(block.shape[1]), out)
