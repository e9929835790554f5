"""Build the whole graph, step by step as the model scores a row."""

import json
from dataclasses import asdict

from autoimb.model.model import Model
from autoimb.onnx.calibration import blend, calibrate
from autoimb.onnx.check import check
from autoimb.onnx.decision import decide, label_values
from autoimb.onnx.encoding import encode
from autoimb.onnx.graph import Graph
from autoimb.onnx.inputs import Inputs
from autoimb.onnx.predictors import predict
from autoimb.version import __version__


def onnx_content(model: Model, pack_numbers: bool) -> bytes:
    """The bytes of an `.onnx` file, checked against the model in onnxruntime."""
    inputs = Inputs.of(model, pack_numbers)
    graph = Graph(inputs)
    X = encode(graph, model.encoder)
    members = zip(model.ensemble.predictors, model.card.members, strict=True)
    raw = [predict(graph, X, predictor, member.name) for predictor, member in members]
    proba = calibrate(graph, blend(graph, raw, model.ensemble), model.calibrator)
    prediction = decide(graph, proba, model.rule, model.labels)
    content = graph.serialise(prediction, proba, label_values(model.labels), _metadata(model, inputs))
    check(content, model, inputs, graph.splits)
    return content


def _metadata(model: Model, inputs: Inputs) -> dict[str, str]:
    classes = label_values(model.labels).tolist()
    facts = {
        "autoimb": __version__,
        "inputs": inputs.kinds,
        "classes": classes,
        "pos_label": classes[model.labels.rare],
        "metric": str(model.metric),
        "threshold": model.rule.threshold,
        "estimate": asdict(model.operating_point.estimate),
    }
    if wide := {column.name: column.input_names for column in inputs.columns if column.n_inputs > 1}:
        facts["wide"] = wide
    if inputs.packed:
        facts["packed"] = {inputs.packed_name: inputs.packed}
    return {name: json.dumps(fact) for name, fact in facts.items()}
