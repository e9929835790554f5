"""The record of what a model was trained on, and how."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.arguments import FitArguments
from autoimb.data.table import Table
from autoimb.model.card import Provenance
from autoimb.options import Options
from autoimb.utils.text import stable_repr

#: These options have no bearing on the result, and may hold a private path or address.
_UNRECORDED = ("storage", "scheduler", "n_jobs", "verbose")
#: What stands for the user's own folds.
SPLITTER = "a splitter"


def provenance_of(
    table: Table, arguments: FitArguments, params: Mapping[str, Any], options: Options
) -> Provenance:
    period = []
    if arguments.times is not None:
        ends = arguments.times.min(), arguments.times.max()
        period = [
            str(pd.Timestamp(round(end), unit="s")) if arguments.has_dates else f"{end:.15g}" for end in ends
        ]
    reading = options.reading
    recorded = {name: value for name, value in params.items() if name not in _UNRECORDED} | {
        "metric": options.metric.name,
        "cv": SPLITTER if reading.has_splitter else options.cv,
        "random_state": options.seed,
        "learners": [part.name for part in options.learners or ()] or None,
        "resamplers": [part.name for part in options.resamplers or ()] or None,
        "drop": list(reading.drop) or None,
        "categorical": list(reading.categorical) or None,
        "entities": list(table.entities) or None,
        "monotone": table.monotone or None,
    }
    n_rows = len(arguments.y) if arguments.stands_for is None else round(arguments.stands_for.sum())
    return Provenance(table.digest, n_rows, period, plain(recorded), arguments.roles)


def plain(value: Any) -> Any:
    """A setting as JSON's own values. Any other is put in words, without the address that `repr` may hold."""
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, np.generic):
        return plain(value.item())
    return value if value is None or type(value) in (str, bool, int, float) else stable_repr(value)
