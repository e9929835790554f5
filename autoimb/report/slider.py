"""The numbers behind the threshold slider."""

from typing import Any

from autoimb.display.curves import ClassView
from autoimb.display.words import quoted
from autoimb.report.findings import Findings


def slider_data(found: Findings) -> list[dict[str, Any]]:
    """For each class, the model's own point and the points of rising threshold that the slider stops at."""
    return [_stops(found, view) for view in found.views]


def _stops(found: Findings, view: ClassView) -> dict[str, Any]:
    metric, threshold, oof = found.metric, found.model.rule.threshold, found.oof
    # Each point is [threshold, caught, false alarms], and then the cost per row if the metric has one.
    own: list[Any] = [threshold, view.rate("tp"), view.rate("fp")]
    columns = [view.thresholds, view.curve["tp"].round(6), view.curve["fp"].round(6)]
    if oof.is_binary and metric.is_cost:
        own.append(metric.value(oof, found.decisions))
        columns.append(view.costs(metric, oof))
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
