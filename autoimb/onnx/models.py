"""Each form of model as operators, from the encoded matrix to probabilities of shape (rows, classes)."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from autoimb.onnx.boosters import as_trees
from autoimb.onnx.graph import Graph, cannot_export
from autoimb.onnx.opaque import LEAVE_OUT, convert, histogram_trees
from autoimb.onnx.trees import sum_of_leaves
from autoimb.scoring.boosters import Booster
from autoimb.scoring.network import Network, RBFBasis, SplineBasis
from autoimb.scoring.predictors import Mean, Model, Opaque, Projected, Regrouped
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array


def predict(graph: Graph, X: str, model: Model, name: str) -> str:
    match model:
        case Network():
            return _network(graph, X, model)
        case Trees():
            return _trees(graph, X, model)
        case Booster():
            return _trees(graph, X, as_trees(model))
        case Mean():
            total = graph.add("Sum", *(predict(graph, X, part, name) for part in model.models))
            return graph.add("Div", total, float(len(model.models)))
        case Regrouped():
            return graph.add("MatMul", predict(graph, X, model.model, name), model.belongs.T.astype(float))
        case Projected():
            mixes = graph.rounded(graph.add("MatMul", X, model.weights))
            return predict(graph, graph.join([X, mixes]), model.model, name)
        case Opaque(estimator=HistGradientBoostingClassifier()):
            return _trees(graph, X, histogram_trees(model.estimator, name))
        case Opaque():
            return _opaque(graph, X, model.estimator, name)
    raise cannot_export(f"{name} is a {type(model).__name__}, which has no converter", LEAVE_OUT)


def ramps(graph: Graph, X: str, basis: SplineBasis) -> str:
    rises = graph.add("Mul", graph.add("Sub", graph.take(X, basis.columns), basis.start), basis.slope)
    return graph.add("Clip", rises, 0.0, 1.0)


def _bumps(graph: Graph, X: str, basis: RBFBasis) -> str:
    # The root of 2 halves the squares without another operator.
    stretched = graph.add("Mul", X, basis.stretch.astype(float) / np.sqrt(2))
    squares = np.einsum("ij,ij->j", basis.centres, basis.centres)
    closeness = graph.add("Gemm", stretched, basis.centres.astype(float) * np.sqrt(2), -squares / 2)
    return graph.add("Exp", graph.add("Sub", closeness, graph.add("ReduceSumSquare", stretched, [1])))


def _network(graph: Graph, X: str, model: Network) -> str:
    layer = X
    if isinstance(model.basis, RBFBasis):
        layer = graph.join([X, _bumps(graph, X, model.basis)])
    elif model.basis is not None and len(model.basis.columns):
        layer = graph.join([X, ramps(graph, X, model.basis)])
    for weight, bias in zip(model.weights[:-1], model.biases[:-1], strict=True):
        layer = graph.add("Relu", graph.add("Gemm", layer, weight, bias))
    return _softmax(graph, layer, model.weights[-1], model.biases[-1])


def _trees(graph: Graph, X: str, model: Trees) -> str:
    total, n_outputs = sum_of_leaves(graph, X, model), len(model.value)
    mean = np.eye(n_outputs) / len(model.roots)
    if model.are_logits:
        return _softmax(graph, total, mean, np.zeros(n_outputs))
    if n_outputs == 1:
        return graph.add("Gemm", total, mean * [-1, 1], [1.0, 0.0])
    return graph.add("MatMul", total, mean)


def _softmax(graph: Graph, layer: str, weight: Array, bias: Array) -> str:
    """A last dense layer, which gives a logit per class or the second class's log-odds alone."""
    if len(bias) == 1:
        weight, bias = weight * [0, 1], bias * [0, 1]
    return graph.add("Softmax", graph.add("Gemm", layer, weight, bias))


def _opaque(graph: Graph, X: str, estimator: Any, name: str) -> str:
    scores = graph.double(graph.embed(convert(estimator, name), graph.single(X)))
    if hasattr(estimator, "predict_proba"):
        return scores
    if len(estimator.classes_) == 2:
        return _softmax(graph, graph.take(scores, [-1]), np.ones((1, 1)), np.zeros(1))
    return graph.add("Softmax", scores)
