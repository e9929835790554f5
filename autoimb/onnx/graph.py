"""An ONNX graph under construction. Tensors are passed round by name, and hold a row per table row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from autoimb.onnx.inputs import Inputs
from autoimb.utils.arrays import Array
from autoimb.version import __version__

ML = "ai.onnx.ml"
#: Old enough for most runtimes. From version 5 of `ML`, a tree's leaf can hold only one class.
OPSETS = {"": 18, ML: 3}
IR_VERSION = 8


class Graph:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        #: The feature and the threshold of every tree's splits, for the check to probe.
        self.splits: list[tuple[Array, Array]] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._serial = count()
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in inputs.widths):
            self._prefix += "_"

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Apply an operator to tensors and constants. Constant fractions become doubles."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = self._fresh(operator)
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def numbers(self, columns: Sequence[str]) -> str:
        """All the inputs of these columns, side by side."""
        if not self.inputs.packed:
            return self.join(columns)
        wanted = [position for name in columns for position in self.inputs.packed_positions[name]]
        is_whole = wanted == list(range(self.inputs.widths[self.inputs.packed_name]))
        return self.inputs.packed_name if is_whole else self.take(self.inputs.packed_name, wanted)

    def join(self, tensors: Sequence[str]) -> str:
        """Side by side."""
        return tensors[0] if len(tensors) == 1 else self.add("Concat", *tensors, axis=1)

    def take(self, tensor: str, columns: Any) -> str:
        return self.add("Gather", tensor, np.asarray(columns, dtype=np.int64), axis=1)

    def put(self, tensor: str, width: int, columns: Array, values: str) -> str:
        """A tensor of this width, with `values` in place of some columns."""
        order = np.arange(width)
        order[columns] = width + np.arange(len(columns))
        return self.take(self.join([tensor, values]), order)

    def double(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def single(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.FLOAT)

    def rounded(self, tensor: str) -> str:
        """Doubles that hold float32 values, on which trees decide exactly as in the model."""
        return self.double(self.single(tensor))

    def embed(self, model: onnx.ModelProto, tensor: str) -> str:
        """Feed a tensor to another model of one input, and give its last output."""
        inner = compose.add_prefix_graph(model.graph, self._fresh("model") + "/")
        self._nodes += [helper.make_node("Identity", [tensor], [inner.input[0].name]), *inner.node]
        self._constants += inner.initializer
        return str(inner.output[-1].name)

    def serialise(self, prediction: str, proba: str, labels: Array, metadata: dict[str, str]) -> bytes:
        inputs = []
        for name, width in self.inputs.widths.items():
            element = TensorProto.STRING if self.inputs.kinds.get(name) == "category" else TensorProto.DOUBLE
            inputs.append(helper.make_tensor_value_info(name, element, ["rows", width]))
        outputs = [
            self._output("prediction", prediction, helper.np_dtype_to_tensor_dtype(labels.dtype), []),
            self._output("probabilities", proba, TensorProto.DOUBLE, [len(labels)]),
        ]
        model = helper.make_model(
            helper.make_graph(self._nodes, "autoimb", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="autoimb",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _output(self, name: str, tensor: str, element: int, shape: list[int]) -> onnx.ValueInfoProto:
        while name in self.inputs.widths:
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        return helper.make_tensor_value_info(name, element, ["rows", *shape])

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = self._fresh("constant")
        self._constants.append(
            numpy_helper.from_array(array.astype(np.float64) if array.dtype.kind == "f" else array, name)
        )
        return name

    def _fresh(self, stem: str) -> str:
        """A name that no column has."""
        return f"{self._prefix}{stem}{next(self._serial)}"


@dataclass(frozen=True)
class Tensor:
    """A tensor with arithmetic, so that a formula written for arrays adds its operators to the graph."""

    graph: Graph
    name: str

    def floor(self) -> Tensor:
        return Tensor(self.graph, self.graph.add("Floor", self.name))

    def _apply(self, operator: str, other: Tensor | float) -> Tensor:
        operand = other.name if isinstance(other, Tensor) else float(other)
        return Tensor(self.graph, self.graph.add(operator, self.name, operand))

    def __rsub__(self, other: float) -> Tensor:
        return Tensor(self.graph, self.graph.add("Sub", float(other), self.name))

    __add__, __sub__ = partialmethod(_apply, "Add"), partialmethod(_apply, "Sub")
    __mul__, __truediv__ = partialmethod(_apply, "Mul"), partialmethod(_apply, "Div")
