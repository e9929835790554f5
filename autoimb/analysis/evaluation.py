"""Every metric with its interval, on labelled rows."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoimb.errors import unknown
from autoimb.metrics import PLAIN
from autoimb.metrics.base import Metric
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.counted import RATES, Rate
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.metrics.scorer import Scorer
from autoimb.metrics.tuning import decide
from autoimb.utils.text import confusion_lines, labelled_lines, printable
from autoimb.validation.estimate import Estimate, with_interval
from autoimb.validation.operating_point import baselines, confusion


class _Missing(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, Estimate]):
    """A mapping from each metric's name to its `Estimate` on the given rows, the model's own metric first."""

    metrics: dict[str, Estimate]
    #: Rows by true class (index) and predicted class (columns).
    confusion_matrix: pd.DataFrame
    #: The first metric without a model.
    baselines: dict[str, float]
    #: For a constrained metric, whether the promise held on these rows.
    constraint_met: bool | None = None

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.metrics:
            raise _Missing(unknown("metric", name, self.metrics))
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def to_frame(self) -> pd.DataFrame:
        """One row per metric, with the columns `value`, `low` and `high`."""
        return pd.DataFrame([asdict(found) for found in self.values()], index=list(self))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "metrics": {name: asdict(found) for name, found in self.items()},
            "baselines": self.baselines,
            "constraint_met": self.constraint_met,
            "classes": self.confusion_matrix.index.tolist(),
            "confusion_matrix": self.confusion_matrix.to_numpy().tolist(),
        }

    def __repr__(self) -> str:
        rows = [(name, str(found)) for name, found in self.items()]
        rows[1:1] = [(f"  {name}", f"{value:.3g}") for name, value in self.baselines.items()]
        if self.constraint_met is not None:
            rows.insert(1, ("  constraint", "held" if self.constraint_met else "did not hold"))
        names = [str(label) for label in self.confusion_matrix.index]
        lines = [*labelled_lines(rows), "", *confusion_lines(self.confusion_matrix.to_numpy(), names)]
        return "\n".join(map(printable, lines))


def evaluate(own: Metric, rule: Rule, sample: Predictions) -> Evaluation:
    decisions = decide(rule, sample)
    rates = RATES if sample.is_binary else ("precision", "recall")
    metrics = [own, *map(Rate, rates), *PLAIN.values()]
    if len(np.unique(sample.y)) < 2:
        metrics = [metric for metric in metrics if metric.name not in ("average_precision", "roc_auc")]
    metrics = [metric for metric in metrics if not (isinstance(metric, Scorer) and metric.function is None)]
    compact = sample.for_bootstrap()
    found = {
        metric.name: with_interval(metric, metric.value(sample, decisions), rule, compact)
        for metric in metrics
    }
    counts = confusion(sample, decisions)
    counts = counts.astype(int) if (counts == counts.round()).all() else counts
    labels = pd.Index(sample.classes)
    return Evaluation(
        found,
        pd.DataFrame(counts, index=labels.rename("true"), columns=labels.rename("predicted")),
        baselines(metrics[0], sample),
        bool(own.margin(np.array(found[own.promised.name].value)) >= 0)
        if isinstance(own, Constrained)
        else None,
    )
