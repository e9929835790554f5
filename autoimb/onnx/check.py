"""Run an exported graph beside its model, on made-up rows that are hard to get right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from autoimb.data.columns import Column
from autoimb.data.names import find_column
from autoimb.errors import InputError, listing
from autoimb.model.model import Model
from autoimb.onnx.decision import label_values
from autoimb.onnx.encoding import spellings
from autoimb.onnx.inputs import UNSEEN_LEVEL, Inputs, cannot_export
from autoimb.utils.arrays import Array

TOLERANCE = 1e-4
PROBES = 1_000
#: The share of a probe's cells that are unusual: from rows like the training rows to rows like none.
ODD_SHARES = (0.0, 0.05, 0.2, 0.6)
#: Seconds either side of 1970 that pandas can hold at any resolution.
MAX_SECONDS = 4e9
#: Nearer to zero, float32 is so fine that a double's last digit decides a value's side of a split.
MIN_THRESHOLD = 1e-6

Splits = Sequence[tuple[Array, Array]]


def check(content: bytes, model: Model, inputs: Inputs, splits: Splits) -> None:
    """Raise an `InputError` unless the graph answers as the model does."""
    rows = probes(model, splits)
    # Levels go in as they are spelled, and not as `feed` would mend them, to check the graph's own spellings.
    spelled = {
        column.name: rows[column.name].fillna("").to_numpy(object)[:, None]
        for column in model.schema.by_kind["category"]
    }
    feed = inputs.feed(rows) | spelled
    try:
        predictions, proba = open_session(content).run(None, feed)
    except Exception as error:  # onnxruntime's errors have no common base.
        raise _refusal(model, f"onnxruntime cannot run the graph ({str(error)[:300]})") from error
    expected, expected_proba = model.predict_both(rows)
    if not (gap := np.abs(proba - expected_proba).max()) <= TOLERANCE:
        raise _refusal(model, f"its probabilities differ from the model's by up to {gap:.2g}")
    # At the boundary, the small difference in the probabilities may rightly change the decision.
    values = label_values(model.labels)
    differ = predictions != values[model.labels.codes(expected)]
    if (differ & (predictions != values[model.decide(rows, proba.T)])).any():
        raise _refusal(model, "its decisions differ from the model's")


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """On one thread, which is the quickest for few rows."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _refusal(model: Model, cause: str) -> InputError:
    learners = listing(dict.fromkeys(member.learner for member in model.card.members))
    return cannot_export(cause, f"Fit with other learners than {learners}")


def probes(model: Model, splits: Splits) -> pd.DataFrame:
    """Usual values, mixed with missing, infinite and unseen ones, and values on the trees' thresholds."""
    rng = np.random.default_rng(0)
    schema = model.schema
    odd_share = np.resize(ODD_SHARES, PROBES)

    def mixed(usual: Array, odd: Array) -> Array:
        return np.where(rng.random(PROBES) < odd_share, rng.choice(odd, PROBES), rng.choice(usual, PROBES))

    numbers = {
        source: mixed(model.profile.edges[:, at], _odd_numbers(model, at, splits, rng))
        for at, source in enumerate(schema.number_sources)
    }
    any_time = mixed(rng.uniform(-MAX_SECONDS, MAX_SECONDS, PROBES), np.array([np.nan, 0]))
    cells = {
        column.name: mixed(*_levels(column))
        if column.kind == "category"
        else _typed(column, numbers, any_time)
        for column in schema.columns
    }
    for column in schema.columns:
        if column.remarks:
            remarks = rng.choice([*column.remarks[:-1], UNSEEN_LEVEL], PROBES)
            cells[column.name] = np.where(
                rng.random(PROBES) < odd_share, remarks, pd.Series(cells[column.name]).astype(object)
            )
    for cost in model.metric.columns:
        name = schema.given[find_column(cost, schema.given, "cost")]
        amounts = cells.get(name, rng.lognormal(0, 3, PROBES))
        cells[name] = np.nan_to_num(np.abs(amounts), posinf=0)
    return pd.DataFrame(cells).reindex(columns=[*schema.given, *schema.added])


def _odd_numbers(model: Model, at: int, splits: Splits, rng: np.random.Generator) -> Array:
    encoder = model.encoder.numbers
    low, high = encoder.low[at], encoder.high[at]
    by_member = [thresholds[features == at] for features, thresholds in splits]
    thresholds = np.concatenate([np.empty(0, np.float32), *by_member])
    thresholds = rng.permutation(thresholds[np.abs(thresholds) > MIN_THRESHOLD])[:20]
    either_side = np.append(thresholds, np.nextafter(thresholds, np.float32(np.inf)))
    on_splits = [encoder.decode(at, encoded) for encoded in either_side.tolist()]
    return np.array([*[np.nan] * 5, np.inf, -np.inf, 0, low, high, *rng.uniform(low, high, 5), *on_splits])


def _levels(column: Column) -> tuple[Array, Array]:
    """The levels as they were seen; and their other spellings, with as many missing and unseen ones."""
    known = spellings(column)
    return np.array([*column.levels, ""], dtype=object), np.array(
        known + [None, UNSEEN_LEVEL] * (len(known) // 2)
    )


def _typed(column: Column, numbers: dict[tuple[str, str], Array], any_time: Array) -> Any:
    if column.kind == "number":
        return numbers[column.name, ""]
    if column.kind == "duration":
        return _as_durations(numbers[column.name, ""])
    if column.kind == "list":
        return list(np.column_stack([numbers[column.name, part] for part in column.parts]))
    moments = pd.Series(np.datetime64(0, "us") + _as_durations(numbers.get((column.name, "time"), any_time)))
    return moments if column.zone is None else moments.dt.tz_localize("UTC")


def _as_durations(seconds: Array) -> Array:
    return np.asarray((seconds.clip(-MAX_SECONDS, MAX_SECONDS) * 1e6).astype("timedelta64[us]"))
