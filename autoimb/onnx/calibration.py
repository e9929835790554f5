"""The blend and the calibrators as operators."""

from collections.abc import Sequence

import numpy as np

from autoimb.onnx.graph import Graph
from autoimb.onnx.predictors import lines
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.utils.arrays import TINY, Array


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
    if len(curves) > 1:
        mapped = lines(graph, proba, np.arange(len(curves)), curves)
    else:
        mapped = graph.add("Gemm", lines(graph, proba, np.array([1]), curves), [[-1.0, 1.0]], [1.0, 0.0])
    return graph.add(
        "Relu", mapped
    )  # Rounding can leave one minus the sum of all the rises a hair below zero.
