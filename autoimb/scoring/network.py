"""Linear, spline, kernel and neural models: a basis, then dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.utils.arrays import Array, Matrix, Proba, softmax

#: Rows expanded at once, so that the expansion stays in the processor's cache.
ROWS = 256


@dataclass(frozen=True)
class SplineBasis:
    """A linear spline: each ramp rises from 0 to 1 between two knots of one column."""

    columns: Array
    start: Array
    slope: Array

    def expand(self, X: Matrix) -> Array:
        ramps = X.take(self.columns, axis=1)
        ramps -= self.start
        ramps *= self.slope
        return np.asarray(ramps.clip(0, 1, out=ramps))


@dataclass(frozen=True)
class RBFBasis:
    """Gaussian bumps round cluster centres, in a space where each column is stretched by its own factor."""

    stretch: Array
    #: Shape (columns, centres), already stretched.
    centres: Array

    def expand(self, X: Matrix) -> Array:
        stretched = X * self.stretch
        closeness = stretched @ self.centres
        closeness -= np.einsum("ij,ij->i", stretched, stretched)[:, None] / 2
        closeness -= np.einsum("ij,ij->j", self.centres, self.centres) / 2
        return np.asarray(np.exp(closeness, out=closeness))


def with_basis(X: Matrix, basis: SplineBasis | RBFBasis | None) -> Array:
    """The columns, followed by their expansion."""
    return X if basis is None else np.concatenate([X, basis.expand(X)], axis=1)


@dataclass(frozen=True)
class Network:
    """Dense layers, with ReLU between them, on `with_basis`. The last gives logits."""

    basis: SplineBasis | RBFBasis | None
    weights: Sequence[Array]
    biases: Sequence[Array]

    def predict(self, X: Matrix) -> Proba:
        logits = [self._logits(X[start : start + ROWS]) for start in range(0, len(X), ROWS)]
        return softmax(np.ascontiguousarray(np.concatenate(logits).T))

    def _logits(self, X: Matrix) -> Array:
        # In float32, a row's answer would vary in the seventh digit with the size of its batch.
        layer = with_basis(X.astype(np.float64), self.basis) @ self.weights[0] + self.biases[0]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            layer = np.maximum(layer, 0, out=layer) @ weight + bias
        return np.asarray(layer)

    @property
    def cost(self) -> float:
        products = sum(weight.size for weight in self.weights)
        if isinstance(self.basis, RBFBasis):
            products += self.basis.centres.size
        return 0.002 * len(self.weights[0]) + 0.00005 * products
