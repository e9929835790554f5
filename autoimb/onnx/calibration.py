"""The blend and the calibrators as operators."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from autoimb.onnx.graph import Graph
from autoimb.onnx.predictors import ramps
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.network import SplineBasis
from autoimb.utils.arrays import TINY, Array

#: Stands in for the width between two equal knots.
_NARROWEST = 1e-300


def blend(graph: Graph, members: Sequence[str], ensemble: Ensemble) -> str:
    """The weighted mean of the members' probabilities. Their sigmoids are all applied at once."""
    calibrators, weights = ensemble.calibrators, np.array(ensemble.weights)
    n_classes = len(calibrators[0].offsets)
    slopes = np.repeat([calibrator.slope for calibrator in calibrators], n_classes)
    offsets = np.concatenate([calibrator.offsets for calibrator in calibrators])
    logits = _rescaled_logs(graph, graph.join(members), slopes, offsets)
    proba = graph.add("Softmax", graph.add("Reshape", logits, [0, len(members), n_classes]))
    return graph.add("ReduceSum", graph.add("Mul", proba, weights[:, None]), [1], keepdims=0)


def calibrate(graph: Graph, proba: str, calibrator: Calibrator) -> str:
    proba = graph.add("Softmax", _rescaled_logs(graph, proba, calibrator.slope, calibrator.offsets))
    if not calibrator.curves and calibrator.prior is None:
        return proba
    if calibrator.curves:
        proba = _curves(graph, proba, calibrator.curves)
    if calibrator.prior is not None:
        proba = graph.add("Mul", proba, calibrator.prior)
    return graph.add("Div", proba, graph.add("ReduceSum", proba, [1]))


def _rescaled_logs(graph: Graph, proba: str, slope: float | Array, offsets: Array) -> str:
    logs = graph.add("Log", graph.add("Clip", proba, TINY))
    return graph.add("Add", graph.add("Mul", logs, slope), offsets)


def _curves(graph: Graph, proba: str, curves: Sequence[tuple[Array, Array]]) -> str:
    """A line through knots is the sum of a ramp between each two."""
    is_binary = len(curves) == 1
    basis = SplineBasis(
        np.repeat(np.arange(len(curves)) + is_binary, [len(x) - 1 for x, _ in curves]),
        np.concatenate([x[:-1] for x, _ in curves]),
        np.concatenate([1 / np.maximum(np.diff(x), _NARROWEST) for x, _ in curves]),
    )
    rises = block_diag(*(np.diff(y)[:, None] for _, y in curves))
    lowest = np.array([y[0] for _, y in curves])
    if is_binary:
        rises, lowest = rises * [-1, 1], np.append(1 - lowest, lowest)
    # Rounding can leave one minus the sum of all the rises a hair below zero.
    return graph.add("Relu", graph.add("Gemm", ramps(graph, proba, basis), rises, lowest))
