"""A fitted model as one ONNX graph, from named raw columns to probabilities and the decision."""

from typing import Protocol

from autoimb.data.aliases import HistoryLike, TableLike
from autoimb.model.model import Model
from autoimb.onnx.export import onnx_content
from autoimb.onnx.inputs import Inputs
from autoimb.utils.arrays import Array

__all__ = ["to_inputs", "to_onnx"]


class _Pipeline(Protocol):
    model: Model


def to_onnx(pipeline: _Pipeline, *, pack_numbers: bool = False) -> bytes:
    """Convert a model, and check the result against it in onnxruntime.

    Parameters
    ----------
    pipeline : FittedPipeline
        A loaded model, or an estimator's `pipeline_`.
    pack_numbers : bool, default=False
        One input for all the numbers, dates and durations, in place of one for each.

    Returns
    -------
    bytes
        The content of an `.onnx` file.
    """
    return onnx_content(pipeline.model, pack_numbers)


def to_inputs(
    pipeline: _Pipeline, X: TableLike, *, pack_numbers: bool = False, history: HistoryLike = None
) -> dict[str, Array]:
    """Turn rows into the inputs of a model's ONNX graph.

    Parameters
    ----------
    pipeline : FittedPipeline
        A loaded model, or an estimator's `pipeline_`.
    X : frame, array, dict or list of dicts
        Rows in any form that `predict` takes.
    pack_numbers : bool, default=False
        As it was given to `export`.
    history : History or frame, optional
        Earlier rows, for a model with `entities`.

    Returns
    -------
    dict
        An array for each input, as `InferenceSession.run` takes them.
    """
    return Inputs.of(pipeline.model, pack_numbers).feed(pipeline.model.with_history(X, history))
