"""Fit a calibrator on out-of-fold scores: Platt scaling, and isotonic regression on top of it."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from autoimb.scoring.calibrator import Calibrator
from autoimb.utils.arrays import Array, Proba, log, one_hot, softmax
from autoimb.utils.statistics import effective_size

METHODS = ("auto", "sigmoid", "isotonic")
#: A positive slope keeps the ranking, even of scores that turn out to be noise.
MIN_SLOPE = 0.02
#: The L2 penalty on slope - 1, per unit of the scores' variance. It keeps the slope finite where the classes
#: separate.
SLOPE_PENALTY = 0.02
#: A faint one on the offsets makes them unique, and finite for a class with no row here.
OFFSET_PENALTY = 1e-3
#: Platt scaling's part in an isotonic calibrator, which breaks its ties by the raw score.
TIE_BREAK = 0.02
#: With fewer effective rows in the smallest class, an isotonic curve follows noise.
ISOTONIC_ROWS = 500
#: The log-likelihood that each knot must add for "auto" to take the curve. Akaike's criterion would ask 1.
GAIN_PER_KNOT = 1.5
MAX_NEWTON_STEPS = 30


def log_loss(proba: Proba, y: Array, weight: Array) -> float:
    return float(-log(proba[y, np.arange(len(y))]) @ weight / weight.sum())


def fit_calibrator(proba: Proba, y: Array, weight: Array, method: str = "sigmoid") -> Calibrator:
    """The weights must bring the rows to their true class shares."""
    platt = _fit_platt(log(proba), y, weight / weight.mean())
    if method == "sigmoid":
        return platt
    sizes = np.array([effective_size(weight[y == code]) for code in range(len(proba))])
    if not sizes.all() or (method == "auto" and sizes.min() < ISOTONIC_ROWS):
        return platt
    scaled = platt.apply(proba)
    codes = [1] if len(proba) == 2 else range(len(proba))
    isotonic = replace(platt, curves=[_fit_curve(scaled[code], y == code, weight) for code in codes])
    if method == "isotonic":
        return isotonic
    # The gain comes from the rare rows, so the table counts in their effective rows.
    smallest = sizes.argmin()
    n_rows = sizes[smallest] * weight.sum() / weight[y == smallest].sum()
    gain = n_rows * (log_loss(scaled, y, weight) - log_loss(isotonic.apply(proba), y, weight))
    n_knots = sum(len(x) for x, _ in isotonic.curves)
    return isotonic if gain > GAIN_PER_KNOT * n_knots else platt


def _fit_platt(log_proba: Array, y: Array, weight: Array) -> Calibrator:
    """Platt scaling (Platt 1999), with one slope and an offset for each class.

    Newton's method minimises the penalised log loss, and halves any step that does not lower it. The
    parameters are the slope followed by the offsets.
    """
    scores = log_proba - log_proba.mean(axis=0)
    n_classes = len(scores)
    truth = one_hot(y, n_classes)
    class_weights = truth @ weight
    # The sufficient statistics. The gradient is their expectation under the model, less these.
    observed = np.append(np.einsum("ki,ki,i->", scores, truth, weight), class_weights)
    penalty = np.append(SLOPE_PENALTY * scores.var(axis=1).sum() + 1e-9, np.full(n_classes, OFFSET_PENALTY))
    start = np.append(1.0, np.log(class_weights + 1e-3) - log(softmax(scores) @ weight))

    def loss_at(params: Array) -> tuple[float, Proba]:
        proba = softmax(params[0] * scores + params[1:, None])
        return log_loss(proba, y, weight) * len(y) + penalty @ (params - start) ** 2 / 2, proba

    params = start
    loss, proba = loss_at(params)
    for _ in range(MAX_NEWTON_STEPS):
        expected, covariance = _moments(scores, proba, weight)
        gradient = expected - observed + penalty * (params - start)
        hessian = covariance + np.diag(penalty)
        step = np.linalg.solve(hessian, gradient)
        if params[0] - step[0] < MIN_SLOPE:  # Stop the slope at its bound, and solve for the offsets alone.
            step[0] = params[0] - MIN_SLOPE
            step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - hessian[0, 1:] * step[0])
        if gradient @ step < 1e-4:
            break
        new_loss, proba = loss_at(params - step)
        while new_loss > loss and np.abs(step).max() > 1e-6:
            step /= 2
            new_loss, proba = loss_at(params - step)
        params, loss = params - step, new_loss
    return Calibrator(float(params[0]), params[1:])


def _moments(scores: Array, proba: Proba, weight: Array) -> tuple[Array, Array]:
    """The expectation and the covariance of Platt scaling's sufficient statistics."""
    weighted = proba * weight
    centred = scores - (proba * scores).sum(axis=0)
    class_weights = weighted.sum(axis=1)
    covariance = np.diag(np.append(np.vdot(weighted * centred, centred), class_weights))
    covariance[0, 1:] = covariance[1:, 0] = (weighted * centred).sum(axis=1)
    covariance[1:, 1:] -= weighted @ proba.T
    return np.append(np.vdot(weighted, scores), class_weights), covariance


def _fit_curve(scores: Array, is_class: Array, weight: Array) -> tuple[Array, Array]:
    """A strictly rising line through the centres of the isotonic regression's steps."""
    levels, level_of = np.unique(scores, return_inverse=True)
    mass = np.bincount(level_of, weight)
    fit = isotonic_regression(np.bincount(level_of, weight * is_class) / mass, weights=mass)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(levels * mass, starts) / fit.weights
    x = np.concatenate([[0], centres, [1]])
    y = np.concatenate([[0], fit.x[starts], [1]])
    return x, (1 - TIE_BREAK) * y + TIE_BREAK * x
