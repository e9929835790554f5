"""A fitted pipeline as one ONNX graph, from named raw columns to probabilities and the decision."""

import json
from dataclasses import asdict

from autoimb.fitted import FittedPipeline
from autoimb.onnx.calibration import blend, calibrate
from autoimb.onnx.check import check
from autoimb.onnx.decision import decide, label_values
from autoimb.onnx.encoding import encode
from autoimb.onnx.graph import Graph
from autoimb.onnx.inputs import input_columns, to_inputs
from autoimb.onnx.models import predict
from autoimb.version import __version__

__all__ = ["to_inputs", "to_onnx"]


def to_onnx(pipeline: FittedPipeline) -> bytes:
    """The content of an `.onnx` file, checked against the pipeline in onnxruntime."""
    encoding, blending, calibration, decision = pipeline.parts
    graph = Graph({column.name: column.kind for column in input_columns(pipeline)})
    X = encode(graph, encoding.encoder)
    members = [predict(graph, X, *member) for member in zip(blending.models, blending.names, strict=True)]
    blended = blend(graph, members, blending.calibrators, blending.weights)
    proba = calibrate(graph, blended, calibration.calibrator)
    prediction = decide(graph, proba, decision)
    content = graph.serialise(prediction, proba, label_values(decision.labels), _metadata(pipeline, graph))
    check(content, pipeline, graph.splits)
    return content


def _metadata(pipeline: FittedPipeline, graph: Graph) -> dict[str, str]:
    labels = pipeline.parts[3].labels
    classes = label_values(labels).tolist()
    facts = {
        "autoimb": __version__,
        "inputs": graph.kinds,
        "classes": classes,
        "pos_label": classes[labels.rare],
        "metric": str(pipeline.operating_point.metric),
        "threshold": pipeline.threshold_,
        "estimate": asdict(pipeline.estimate_),
    }
    return {name: json.dumps(fact) for name, fact in facts.items()}
