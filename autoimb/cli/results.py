"""What the commands write: predictions, summaries and JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from autoimb.analysis.summary import summarise
from autoimb.cli import flags
from autoimb.cli.frames import Batch
from autoimb.data.names import column_names, find_column
from autoimb.errors import InputError
from autoimb.model.model import Model
from autoimb.utils.text import printable
from autoimb.version import MODEL_FORMAT


def predictions(
    model: Model, batches: Iterable[Batch], keep: Sequence[str], n_reasons: int = 0
) -> Iterator[pa.Table]:
    """One row for each input row, in order."""
    labels = model.labels
    label_type = pa.array(labels.classes).type
    n_before = 0
    for batch, cells in batches:
        try:
            decisions, proba = model.predict_both(batch)
        except InputError as error:
            if not n_before:
                raise
            raise InputError(f"{error} (Rows are counted from row {n_before + 1:,}.)") from error
        if len(labels) == 2:
            columns = {"probability": proba[:, labels.rare]}
        else:
            columns = {f"probability_{name}": each for name, each in zip(labels.names, proba.T, strict=True)}
        if n_reasons:
            from autoimb.analysis.explanation import explain

            reasons = explain(model, batch).reasons(n_reasons)
            columns |= {name: pa.array(words.tolist(), pa.string()) for name, words in reasons.items()}
        wanted = flags.split(keep, cells.column_names) or []
        kept = cells.select([find_column(name, cells.column_names, "keep") for name in wanted])
        yield beside(pa.table(kept), {"prediction": pa.array(decisions, label_type), **columns})
        n_before += len(batch)


def beside(kept: pa.Table, results: Mapping[str, Any]) -> pa.Table:
    """The user's columns, then ours. Where names clash, theirs is numbered."""
    names = column_names([*results, *kept.column_names])[len(results) :]
    return pa.table([*kept.columns, *results.values()], [*names, *results])


def describe(model: Model, path: Path) -> dict[str, Any]:
    """What `--json` prints of a model."""
    card, operating_point = model.card, model.operating_point
    return {
        "model": str(path),
        "format": MODEL_FORMAT,
        "metric": operating_point.metric.name,
        "estimate": asdict(operating_point.estimate),
        "expected": {name: asdict(rate) for name, rate in operating_point.expected.items()},
        "baselines": operating_point.baselines,
        "threshold": model.rule.threshold,
        "constraint_met": model.rule.met,
        "classes": model.labels.classes.tolist(),
        "counts": card.counts,
        "pos_label": model.labels.rare_label,
        "prevalence": card.prevalence,
        "validation": operating_point.rates | {"confusion_matrix": operating_point.confusion.tolist()},
        "members": [asdict(member) for member in card.members],
        "target": card.target,
        "columns": model.schema.kinds,
        "entities": list(model.history_plan.entities) if model.history_plan else [],
        "derived": model.encoder.derived_names,
        "left_out": card.left_out,
        "notes": card.notes,
        "split_leakage": card.split_leakage and asdict(card.split_leakage),
        "provenance": card.provenance and asdict(card.provenance),
        "versions": card.versions,
        "requirements": card.requirements,
    }


def print_saved(model: Model, path: Path, as_json: bool) -> None:
    if as_json:
        print_json(describe(model, path))
    else:
        print(summarise(model), printable(f"Saved       {path}"), sep="\n", flush=True)


def print_result(result: Any, as_json: bool) -> None:
    """An `Evaluation`, a `Comparison` or a `Drift`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result), indent=2, default=str), flush=True)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
