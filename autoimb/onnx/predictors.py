"""Each predictor as operators, from the encoded matrix to probabilities of shape (rows, classes)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from sklearn.ensemble import HistGradientBoostingClassifier

from autoimb.onnx.estimators import LEAVE_OUT, convert, histogram_trees
from autoimb.onnx.graph import Graph
from autoimb.onnx.inputs import cannot_export
from autoimb.onnx.trees import sum_of_leaves
from autoimb.scoring.binned import Binned
from autoimb.scoring.network import Network, RBFBasis, SplineBasis
from autoimb.scoring.predictors import (
    Average,
    Narrowed,
    Predictor,
    Projected,
    Regrouped,
    SklearnPredictor,
    Whitened,
)
from autoimb.scoring.trees import ObliviousTrees, Trees
from autoimb.utils.arrays import Array

#: Stands in for the width between two equal knots.
_NARROWEST = 1e-300


def predict(graph: Graph, X: str, predictor: Predictor, name: str) -> str:
    """`name` is what an error calls the member."""
    match predictor:
        case Network():
            return _network(graph, X, predictor)
        case Trees():
            return _trees(graph, X, predictor)
        case ObliviousTrees():
            return _trees(graph, X, predictor.as_trees())
        case Average(predictors=parts):
            total = graph.add("Sum", *(predict(graph, X, part, name) for part in parts))
            return graph.add("Div", total, float(len(parts)))
        case Regrouped(predictor=inner):
            return graph.add("MatMul", predict(graph, X, inner, name), predictor.membership.T.astype(float))
        case Narrowed(predictor=inner):
            return predict(graph, graph.take(X, range(predictor.n_features)), inner, name)
        case Projected(predictor=inner):
            projections = graph.rounded(graph.add("MatMul", X, predictor.weights))
            return predict(graph, graph.join([X, projections]), inner, name)
        case Whitened(predictor=inner):
            return predict(graph, _whitened(graph, X, predictor), inner, name)
        case Binned(predictor=SklearnPredictor(estimator=booster)):
            flat = Binned(predictor.edges, histogram_trees(booster, name))
            return predict(graph, X, flat.simplified(), name)
        case SklearnPredictor(order=np.ndarray() as order):
            return predict(graph, graph.take(X, order), SklearnPredictor(predictor.estimator), name)
        case SklearnPredictor(estimator=HistGradientBoostingClassifier()):
            return _trees(graph, X, histogram_trees(predictor.estimator, name))
        case SklearnPredictor():
            return _estimator(graph, X, predictor.estimator, name)
    raise cannot_export(f"{name} is a {type(predictor).__name__}, which has no converter", LEAVE_OUT)


def ramps(graph: Graph, X: str, basis: SplineBasis) -> str:
    rises = graph.add("Mul", graph.add("Sub", graph.take(X, basis.features), basis.start), basis.slope)
    return graph.add("Clip", rises, 0.0, 1.0)


def lines(graph: Graph, X: str, columns: Array, knots: Sequence[tuple[Array, Array]]) -> str:
    """`np.interp` of each column through its knots, as the sum of a ramp between each two."""
    basis = SplineBasis(
        np.repeat(columns, [len(x) - 1 for x, _ in knots]),
        np.concatenate([x[:-1] for x, _ in knots]),
        np.concatenate([1 / np.maximum(np.diff(x), _NARROWEST) for x, _ in knots]),
    )
    rises = block_diag(*(np.diff(y)[:, None] for _, y in knots))
    return graph.add("Gemm", ramps(graph, X, basis), rises, [y[0] for _, y in knots])


def _whitened(graph: Graph, X: str, model: Whitened) -> str:
    mixed = graph.add("MatMul", X, model.weights)
    mixed = graph.rounded(graph.add("Min", graph.add("Max", mixed, model.low), model.high))
    return graph.put(X, len(model.weights), model.features, mixed)


def _rbf(graph: Graph, X: str, basis: RBFBasis) -> str:
    # The root of 2 halves the squares without another operator.
    stretched = graph.add("Mul", X, basis.stretch.astype(float) / np.sqrt(2))
    closeness = graph.add(
        "Gemm", stretched, basis.centres.astype(float) * np.sqrt(2), -basis.squared_norms / 2
    )
    return graph.add("Exp", graph.add("Sub", closeness, graph.add("ReduceSumSquare", stretched, [1])))


def _network(graph: Graph, X: str, model: Network) -> str:
    layer = X
    if isinstance(model.basis, RBFBasis):
        layer = graph.join([X, _rbf(graph, X, model.basis)])
    elif model.basis is not None and len(model.basis):
        layer = graph.join([X, ramps(graph, X, model.basis)])
    for weight, bias in zip(model.weights[:-1], model.biases[:-1], strict=True):
        layer = graph.add("Relu", graph.add("Gemm", layer, weight, bias))
    return _softmax(graph, layer, model.weights[-1], model.biases[-1])


def _trees(graph: Graph, X: str, model: Trees) -> str:
    total, identity = sum_of_leaves(graph, X, model), np.eye(len(model.bias))
    if model.are_logits:
        return _softmax(graph, total, identity, model.bias)
    if len(model.bias) == 1:
        return graph.add("Gemm", total, identity * [-1, 1], np.append(1 - model.bias, model.bias))
    return graph.add("Add", total, model.bias)


def _softmax(graph: Graph, layer: str, weight: Array, bias: Array) -> str:
    """A last dense layer, which gives a logit per class or the second class's log-odds alone."""
    if len(bias) == 1:
        weight, bias = weight * [0, 1], bias * [0, 1]
    return graph.add("Softmax", graph.add("Gemm", layer, weight, bias))


def _estimator(graph: Graph, X: str, estimator: Any, name: str) -> str:
    scores = graph.double(graph.embed(convert(estimator, name), graph.single(X)))
    if hasattr(estimator, "predict_proba"):
        return scores
    if len(estimator.classes_) == 2:
        return _softmax(graph, graph.take(scores, [-1]), np.ones((1, 1)), np.zeros(1))
    return graph.add("Softmax", scores)
