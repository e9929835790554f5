"""What a model does on labelled rows that it did not train on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autoimb.analysis.evaluation import Evaluation, measure
from autoimb.analysis.segments import segments_in_words, segments_of
from autoimb.display.curves import ClassView
from autoimb.display.importance import column_importance
from autoimb.display.page import write_page
from autoimb.model.model import Model
from autoimb.validation.estimate import Estimate


@dataclass(frozen=True)
class HeldOut:
    model: Model
    n_rows: int
    evaluation: Evaluation
    #: The rare class against the rest, unless the rows hold only one of those.
    view: ClassView | None
    #: Empty for a sparse matrix.
    importance: dict[str, Estimate]

    @classmethod
    def of(cls, model: Model, X: Any, y: Any, weight: Any, groups: Any, by: Any) -> HeldOut:
        values, segments = model.read_some(X), None if by is None else segments_of(by, X, model.schema)
        rows = model.predictions(X, y, weight, groups, model.metric)
        counted = rows.take(np.flatnonzero(rows.weight))
        has_both = 0 < rows.shares[rows.rare] < 1
        return cls(
            model,
            len(rows),
            measure(rows, model.rule, model.metric, segments),
            ClassView.of(counted, model.rule.apply(counted), rows.rare) if has_both else None,
            {} if model.schema.is_sparse else column_importance(model, values, rows.weight),
        )

    @property
    def expected(self) -> dict[str, Estimate]:
        """What the fit said to expect, by metric."""
        point = self.model.operating_point
        return {point.metric.name: point.estimate, **point.expected}

    @property
    def verdict(self) -> str:
        """The two intervals are independent, so their margins towards each other add in squares."""
        metric = self.model.metric
        found, expected = self.evaluation.get(metric.name), self.expected[metric.name]
        if found is None or np.isnan(found.value):
            return "cannot be measured"
        lower, higher = sorted([found, expected], key=lambda each: each.value)
        if higher.value - lower.value <= np.hypot(lower.high - lower.value, higher.value - higher.low):
            return "is in line with the estimate"
        return (
            f"is {'better' if (higher is found) == metric.greater_is_better else 'worse'} than the estimate"
        )

    def write_report(self, output: Path) -> Path:
        segments = None if self.evaluation.segments is None else segments_in_words(self.evaluation.segments)
        return write_page(output, __package__, "held_out.html", self.model, found=self, segments=segments)
