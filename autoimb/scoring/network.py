"""Linear, spline, kernel and neural models: a basis expansion, then dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoimb.scoring.blocks import Block, map_blocks, rows_per_block, to_block
from autoimb.scoring.layers import Affine, Rescale
from autoimb.scoring.predictors import COPY_COST, MULTIPLY_COST, Predictor
from autoimb.utils.arrays import Array, Matrix

#: Microseconds a row for one ramp of a spline, and for one exponential.
_RAMP_COST, _EXP_COST = 3e-4, 1.1e-3


@dataclass(frozen=True)
class SplineBasis:
    """A linear spline basis. Each ramp, clip((x - start) * slope, 0, 1), spans two knots of one feature."""

    features: Array
    start: Array
    slope: Array

    def __len__(self) -> int:
        return len(self.features)

    def expand(self, block: Block, out: Block) -> None:
        self._ramps(block, out)

    @cached_property
    def _ramps(self) -> Rescale:
        start, width = self.start.astype(np.float64), 1 / self.slope.astype(np.float64)
        return Rescale(self.features, fill=start, low=start, high=start + width, shift=start, scale=width)

    @property
    def cost(self) -> float:
        return _RAMP_COST * len(self)


@dataclass(frozen=True)
class RBFBasis:
    """Gaussian radial basis functions: exp(-|x * stretch - centre|² / 2) for each centre."""

    #: The inverse length scale of each feature.
    stretch: Array
    #: Shape (features, centres), already stretched.
    centres: Array

    def __len__(self) -> int:
        return int(self.centres.shape[1])

    @property
    def squared_norms(self) -> Array:
        return np.asarray(np.einsum("ij,ij->j", self.centres, self.centres))

    def expand(self, block: Block, out: Block) -> None:
        squared_norm, exponent = self._layers
        inputs = to_block(block, spare=1)
        squared_norm(np.square(block), inputs[-1:])
        np.exp(exponent(inputs, out), out=out)

    @cached_property
    def _layers(self) -> tuple[Affine, Affine]:
        """With s = x * stretch, the exponent is s . centre - |s|² / 2 - |centre|² / 2."""
        stretch = self.stretch.astype(np.float64)[:, None]
        weights = np.vstack([stretch * self.centres, np.full(len(self), -0.5)])
        return Affine(stretch**2), Affine(weights, -self.squared_norms / 2)

    @property
    def cost(self) -> float:
        return MULTIPLY_COST * self.centres.size + _EXP_COST * len(self)


Basis = SplineBasis | RBFBasis


def _with_basis(block: Block, basis: Basis | None) -> Block:
    """The features in float64, followed by their expansion."""
    if basis is None:
        return to_block(block)
    expanded = to_block(block, spare=len(basis))
    basis.expand(expanded[: len(block)], expanded[len(block) :])
    return expanded


def with_basis(X: Matrix, basis: Basis | None) -> Matrix:
    """What a `Network` on this basis gives its first layer, as a matrix to train on."""
    if basis is None:
        return X
    size = rows_per_block(X.shape[1] + len(basis))
    expanded = map_blocks(lambda block: _with_basis(block, basis).astype(np.float32), X, size)
    return np.ascontiguousarray(expanded.T)


@dataclass(frozen=True)
class Network(Predictor):
    """Dense layers with ReLU between them, on the features and their basis. The last layer gives logits."""

    basis: Basis | None
    #: For each layer, an array of shape (inputs, outputs).
    weights: Sequence[Array]
    biases: Sequence[Array]
    are_logits = True

    def scores(self, block: Block) -> Array:
        first, *others = self._layers
        activations = first(_with_basis(block, self.basis))
        for layer in others:
            activations = layer(np.maximum(activations, 0, out=activations))
        return activations

    @cached_property
    def _layers(self) -> list[Affine]:
        return [Affine(weights, bias) for weights, bias in zip(self.weights, self.biases, strict=True)]

    @property
    def width(self) -> int:
        return (0 if self.basis is None else len(self.basis)) + sum(map(len, self.biases))

    @property
    def cost(self) -> float:
        layers = sum(MULTIPLY_COST * weights.size + COPY_COST * len(weights) for weights in self.weights)
        return layers + (0 if self.basis is None else self.basis.cost)
