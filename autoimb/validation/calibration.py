"""Turn a model's scores into probabilities that are right at the true class shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression

from autoimb.utils.arrays import Array, Proba, log, one_hot, softmax

METHODS = ("auto", "sigmoid", "isotonic")
#: A positive slope keeps the ranking, even of scores that turn out to be noise.
MIN_SLOPE = 0.02
#: The pull of the slope to 1, per unit of the scores' variance: keeps it finite where classes separate.
SLOPE_PRIOR = 0.02
#: The sigmoid's part in an isotonic calibration, which breaks its ties by the raw score.
TIE_BREAK = 0.02
#: With fewer rows in the smallest class, an isotonic curve follows noise.
ISOTONIC_ROWS = 500


@dataclass(frozen=True)
class Calibrator:
    """softmax(slope * log(p) + offsets), which for two classes is a sigmoid on the log-odds.

    An isotonic calibration then maps each class's probability through a rising curve. `prior` multiplies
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
        proba = softmax(self.slope * log(proba) + self.offsets[:, None])
        if self.curves:
            rows = zip(proba[-len(self.curves) :], self.curves, strict=True)
            mapped = np.array([np.interp(row, *curve) for row, curve in rows])
            proba = np.concatenate([1 - mapped, mapped]) if len(mapped) == 1 else mapped / mapped.sum(axis=0)
        return proba if self.prior is None else shift_prior(proba, self.prior)


def shift_prior(proba: Proba, factors: Array) -> Proba:
    """Bayes' rule for classes that have each become so many times as common."""
    odds = proba * factors[:, None]
    return np.asarray(odds / odds.sum(axis=0))


def log_loss(proba: Proba, y: Array, weight: Array) -> float:
    return float(-log(proba[y, np.arange(len(y))]) @ weight / weight.sum())


def fit_calibrator(proba: Proba, y: Array, weight: Array, method: str = "sigmoid") -> Calibrator:
    """Learn from out-of-fold scores, weighted to the true class shares."""
    sigmoid = _fit_sigmoid(log(proba), y, weight / weight.mean())
    if method == "sigmoid" or (method == "auto" and np.bincount(y).min() < ISOTONIC_ROWS):
        return sigmoid
    smooth = sigmoid.apply(proba)
    codes = [1] if len(proba) == 2 else range(len(proba))
    isotonic = replace(sigmoid, curves=[_fit_curve(smooth[code], y == code, weight) for code in codes])
    if method == "isotonic":
        return isotonic
    # Akaike's criterion, with a knot as a parameter.
    gain = (
        (log_loss(smooth, y, weight) - log_loss(isotonic.apply(proba), y, weight))
        * weight.sum()
        / weight.min()
    )
    return isotonic if gain > 1.5 * sum(len(x) for x, _ in isotonic.curves) else sigmoid


def _fit_sigmoid(logs: Array, y: Array, weight: Array) -> Calibrator:
    """Newton's method on the slope and the offsets, halving any step that does not lower the loss."""
    logs = logs - logs.mean(axis=0)
    truth, n_classes = one_hot(y, len(logs)), len(logs)
    found = np.append(np.einsum("ki,ki,i->", logs, truth, weight), truth @ weight)
    # A faint pull on the offsets makes them unique, and finite for a class with no row here.
    pull = np.append(SLOPE_PRIOR * logs.var(axis=1).sum() + 1e-9, np.full(n_classes, 1e-3))

    def assess(params: Array) -> tuple[float, Proba]:
        proba = softmax(params[0] * logs + params[1:, None])
        return log_loss(proba, y, weight) * len(y) + pull @ (params - start) ** 2 / 2, proba

    shares = log(softmax(logs) @ weight)
    params = start = np.append(1.0, np.log(found[1:] + 1e-3) - shares)
    loss, proba = assess(params)
    for _ in range(30):
        weighted, centred = proba * weight, logs - (proba * logs).sum(axis=0)
        mixed = (weighted * centred).sum(axis=1)
        gradient = np.append(np.vdot(weighted, logs), weighted.sum(axis=1)) - found + pull * (params - start)
        hessian = np.diag(pull + np.append(np.vdot(weighted * centred, centred), weighted.sum(axis=1)))
        hessian[0, 1:] = hessian[1:, 0] = mixed
        hessian[1:, 1:] -= weighted @ proba.T
        step = np.linalg.solve(hessian, gradient)
        if params[0] - step[0] < MIN_SLOPE:
            step[0] = params[0] - MIN_SLOPE
            step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - mixed * step[0])
        if gradient @ step < 1e-4:
            break
        while (tried := assess(params - step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        params, (loss, proba) = params - step, tried
    return Calibrator(float(params[0]), params[1:])


def _fit_curve(scores: Array, is_class: Array, weight: Array) -> tuple[Array, Array]:
    """A strictly rising line through the centres of the isotonic regression's steps."""
    levels, level_of = np.unique(scores, return_inverse=True)
    mass = np.bincount(level_of, weight)
    fit = isotonic_regression(np.bincount(level_of, weight * is_class) / mass, weights=mass)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(levels * mass, starts) / fit.weights
    x, y = np.concatenate([[0], centres, [1]]), np.concatenate([[0], fit.x[starts], [1]])
    return x, (1 - TIE_BREAK) * y + TIE_BREAK * x
