"""The numbers behind the threshold slider."""

from typing import Any

from autoimb.metrics.cost import Cost
from autoimb.report.findings import Findings
from autoimb.report.validation import ClassView
from autoimb.report.words import quoted


def slider_data(found: Findings) -> list[dict[str, Any]]:
    """For each class, the model's own point and the points of rising threshold that the slider stops at."""
    return [_stops(found, view) for view in found.views]


def _stops(found: Findings, view: ClassView) -> dict[str, Any]:
    metric, threshold, sample = found.metric, found.pipeline.threshold_, found.sample
    # Each point is [threshold, caught, false alarms], and then the cost per row if the metric has one.
    own: list[Any] = [threshold, view.rate("tp"), view.rate("fp")]
    columns = [view.thresholds, view.curve["tp"].round(6), view.curve["fp"].round(6)]
    if sample.is_binary and isinstance(metric, Cost):
        own.append(metric.value(sample, found.decisions))
        columns.append(view.costs(metric, sample))
    points = [list(map(float, point)) for point in zip(*columns, strict=True)]
    if threshold is not None and view.rate("alerts"):
        points[view.nearest] = own
    return {
        "name": quoted(view.name, 30),
        "rare": view.rate("tp") + view.rate("fn"),
        "others": view.rate("fp") + view.rate("tn"),
        "own": own,
        "start": len(points) - 1 - view.nearest,
        "points": points[::-1],
    }
