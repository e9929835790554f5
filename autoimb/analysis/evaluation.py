"""Every metric with its interval, on labelled rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoimb.analysis.segments import measure_segments, segments_in_words, segments_of
from autoimb.errors import unknown
from autoimb.metrics import PLAIN, Metric
from autoimb.metrics.counted import Rate
from autoimb.metrics.counts import RATES, confusion_matrix
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.model.model import Model
from autoimb.utils.text import confusion_lines, html_table, labelled_lines, printable
from autoimb.validation.estimate import Estimate, measured


class _UnknownMetricError(KeyError, ValueError):
    """A `KeyError`, as a mapping must raise, with its message unquoted."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Mapping[str, Estimate]):
    """A mapping from each metric's name to an `Estimate`."""

    metrics: dict[str, Estimate]

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.metrics:
            raise _UnknownMetricError(unknown("metric", name, self.metrics))
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def to_frame(self) -> pd.DataFrame:
        """Give the metrics as a table.

        Returns
        -------
        DataFrame
            One row per metric, with the columns `value`, `low` and `high`.
        """
        return pd.DataFrame([asdict(found) for found in self.values()], index=list(self))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Estimates):
    """A mapping from each metric's name to its `Estimate` on the given rows, the model's own metric first.

    Attributes
    ----------
    metrics : dict
        The same, as a dict.
    confusion_matrix : DataFrame
        Rows by true class (index) and predicted class (columns).
    baselines : dict
        The first metric without a model.
    constraint_met : bool or None
        For a constrained metric, whether the promise held on these rows. None if they cannot tell.
    segments : DataFrame or None
        With `by`, a row for each segment: its `rows`, `rare` rows, `expected` rare rows (the sum of the
        risks) and `alerts`, and its `recall`, `precision` and first metric. Intervals are in columns such as
        `rare_low` and `recall_high`.
    """

    confusion_matrix: pd.DataFrame
    baselines: dict[str, float]
    constraint_met: bool | None = None
    segments: pd.DataFrame | None = None

    def to_dict(self) -> dict[str, Any]:
        """Give the whole result as plain values.

        Returns
        -------
        dict
            The attributes and the `classes`, ready for JSON.
        """
        return {
            "metrics": {name: asdict(found) for name, found in self.items()},
            "baselines": self.baselines,
            "constraint_met": self.constraint_met,
            "classes": self.confusion_matrix.index.tolist(),
            "confusion_matrix": self.confusion_matrix.to_numpy().tolist(),
            "segments": None if self.segments is None else self.segments.to_dict("index"),
        }

    def to_flat_dict(self) -> dict[str, float]:
        """Give the metrics as one level of numbers, as `mlflow.log_metrics` takes them.

        Returns
        -------
        dict
            Such as `f1`, `f1_low` and `f1_high`. In a name, `@` becomes `_at_`, and other signs `_`.
            Undefined metrics are left out.
        """
        flat: dict[str, float] = {}
        for name, estimate in self.items():
            if not np.isnan(estimate.value):
                flat |= flat_estimate(name, estimate)
        return flat

    def __repr__(self) -> str:
        names = [str(label) for label in self.confusion_matrix.index]
        lines = [*labelled_lines(self._rows()), "", *confusion_lines(self.confusion_matrix.to_numpy(), names)]
        if self.segments is not None:
            lines += ["", *segments_in_words(self.segments).to_string().split("\n")]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        frames = [
            self.confusion_matrix,
            *([] if self.segments is None else [segments_in_words(self.segments)]),
        ]
        return html_table(self._rows()) + "".join(frame.to_html() for frame in frames)

    def _rows(self) -> list[tuple[str, str]]:
        rows = [(name, str(found)) for name, found in self.items()]
        rows[1:1] = [(f"  {name}", f"{value:.3g}") for name, value in self.baselines.items()]
        if self.constraint_met is not None:
            rows.insert(1, ("  constraint", "held" if self.constraint_met else "did not hold"))
        return rows


def flat_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    """An estimate under keys that experiment trackers accept."""
    key = re.sub(r"(?:[^\w.]|\.\.)+", "_", name.replace("@", "_at_")).strip("_.")[:200]
    return {key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high}


def evaluate(
    model: Model, X: Any, y: Any, weight: Any, groups: Any, first: Metric, by: Any = None
) -> Evaluation:
    segments = None if by is None else segments_of(by, X, model.schema)
    return measure(model.predictions(X, y, weight, groups, first), model.rule, first, segments)


def every_metric(first: Metric, predictions: Predictions) -> list[Metric]:
    rates = RATES if predictions.is_binary else ("precision", "recall")
    return [metric for metric in (first, *map(Rate, rates), *PLAIN.values()) if metric.is_measurable]


def measure(predictions: Predictions, rule: Rule, first: Metric, segments: pd.Series | None) -> Evaluation:
    decisions, metrics = rule.apply(predictions), every_metric(first, predictions)
    estimates = {metric.name: measured(metric, rule, predictions) for metric in metrics}
    counts = confusion_matrix(predictions, decisions)
    if (counts == counts.round()).all():
        counts = counts.astype(int)
    labels = pd.Index(predictions.classes)
    return Evaluation(
        estimates,
        pd.DataFrame(counts, index=labels.rename("true"), columns=labels.rename("predicted")),
        metrics[0].baselines(predictions),
        first.constraint_holds({name: found.value for name, found in estimates.items()}),
        None if segments is None else measure_segments(predictions, rule, metrics[0], segments),
    )
