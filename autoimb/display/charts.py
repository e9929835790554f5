"""The charts of a model and some rows, drawn once for the pages and for `autoimb.plots`."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from autoimb.analysis.explanation import Explanation
from autoimb.analysis.segments import rare_share_interval
from autoimb.display.axes import (
    BLUE,
    GREY,
    MAX_BARS,
    MIN_PROBABILITY,
    NAME_LENGTH,
    NO_SKILL,
    ORANGE,
    PALETTE,
    RED,
    as_percent,
    finish,
    legend,
    name_rows,
    plain,
    whisker,
)
from autoimb.display.curves import ClassView, risk_bands
from autoimb.display.words import percent, quoted, short
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate


def precision_recall(ax: Axes, views: Sequence[ClassView]) -> None:
    _curves(ax, views, "recall", "precision", "steps-pre")
    for view, colour in zip(views, PALETTE, strict=False):
        label = "No skill" if view is views[0] else None
        ax.axhline(view.share, color=colour if len(views) > 1 else GREY, label=label, **NO_SKILL)
    finish(ax, "Recall: share of the class that is found", "Precision: share of alerts right")
    legend(ax)


def roc(ax: Axes, views: Sequence[ClassView]) -> None:
    _curves(ax, views, "fpr", "recall", "default")
    ax.plot([0, 1], [0, 1], color=GREY, label="No skill", **NO_SKILL)
    finish(ax, "Share of the other rows that are flagged", "Recall")
    legend(ax)


def _curves(ax: Axes, views: Sequence[ClassView], x: str, y: str, style: str) -> None:
    for view, colour in zip(views, PALETTE, strict=False):
        start = view.curve[y][0] if y == "precision" else 0
        points = np.append(0, view.curve[x]), np.append(start, view.curve[y])
        ax.plot(*points, color=colour, drawstyle=style, label=plain(quoted(view.name, NAME_LENGTH // 2 + 2)))
        ax.plot(view.rate(x), view.rate(y), "o", color=colour, mec="black", ms=8, zorder=3)
    ax.plot([], [], "o", color=BLUE if len(views) == 1 else GREY, mec="black", label="Chosen point")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    as_percent(ax.xaxis, ax.yaxis)


def threshold(ax: Axes, view: ClassView, chosen: float | None) -> None:
    for name, colour in zip(("precision", "recall", "alerts"), PALETTE, strict=False):
        ax.plot(view.thresholds, view.curve[name], color=colour, label=name.capitalize())
    if chosen is not None:
        ax.axvline(chosen, color=GREY, label="Chosen", **NO_SKILL)
    ax.set(xlim=(0, min(1, 1.05 * max(view.thresholds[0], chosen or MIN_PROBABILITY))), ylim=(-0.02, 1.02))
    as_percent(ax.xaxis, ax.yaxis)
    finish(ax, plain(f"Threshold on the probability of {quoted(view.name, NAME_LENGTH)}"), "")
    legend(ax, columns=4)


def calibration_axes(ax: Axes, view: ClassView, shares: Array) -> tuple[float, float]:
    """Logarithmic axes that hold these shares, and their ends."""
    ends = max(shares[shares > 0].min(initial=0.1) / 2, MIN_PROBABILITY), 1.3
    ax.plot(ends, ends, color=GREY, label="Perfect", **NO_SKILL)
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    as_percent(ax.xaxis, ax.yaxis)
    finish(ax, plain(f"Predicted probability of {quoted(view.name, NAME_LENGTH)}"), "Share that really were")
    return ends


def importance(ax: Axes, sizes: Mapping[str, Estimate]) -> None:
    largest = list(sizes.items())[:MAX_BARS]
    for row, (_, size) in enumerate(largest):
        ax.barh(row, size.value, 0.65, color=BLUE, alpha=0.8)
        whisker(ax, row, size, "none", "#1d2733")
    finish(ax, "Mean effect on a row's\nlog-odds, up or down", "")
    # History columns have long names, which differ in the middle.
    names = [textwrap.fill(short(name, 2 * NAME_LENGTH), NAME_LENGTH + 8) for name, _ in largest]
    name_rows(ax, [plain(name) for name in names])
    if any(len(name) > NAME_LENGTH for name in names):
        ax.tick_params(axis="y", labelsize="x-small")


def reasons(ax: Axes, explanation: Explanation) -> None:
    """Of its first row."""
    values = explanation.values.iloc[0]
    largest = values[values.abs().nlargest(MAX_BARS).index]
    largest = largest[largest != 0].sort_values(ascending=False)
    ax.barh(range(len(largest)), largest, 0.65, color=np.where(largest > 0, RED, BLUE), alpha=0.8)
    ax.axvline(0, color=GREY, linewidth=1)
    risks = (percent(expit(explanation.baseline + change)) for change in (0, values.sum()))
    finish(ax, "Effect on the log-odds\nRisk from {} to {}".format(*risks), "")
    name_rows(ax, [plain(short(explanation.in_words(0, name), 3 * NAME_LENGTH)) for name in largest.index])


def calibration_with_intervals(ax: Axes, view: ClassView) -> None:
    band = risk_bands(view.oof)
    parts = [view.oof.take(np.flatnonzero(band == at)) for at in range(band.max() + 1)]
    points = np.array(
        [
            [np.average(part.risk, weights=part.weight), part.shares[1], *rare_share_interval(part)]
            for part in parts
        ]
    )
    ends = calibration_axes(ax, view, points[:, :2])
    predicted, observed, low, high = np.maximum(points.T, ends[0])
    ax.vlines(predicted, low, high, color=BLUE, linewidth=1, label="95% interval")
    ax.plot(predicted, observed, "o", color=BLUE, ms=5, label="Observed")
    legend(ax)


def decision_curve(ax: Axes, view: ClassView, chosen: float | None) -> None:
    """Net benefit (Vickers and Elkin 2006), as a share of the most that there could be."""
    lowest = max(min(view.share, chosen or 1) / 10, MIN_PROBABILITY)
    grid = np.geomspace(lowest, min(0.95, max(20 * view.share, 2 * (chosen or 0))), 120)
    odds = grid / (1 - grid)
    ax.plot(grid, view.net_benefit(grid), color=BLUE, label="Model")
    ax.plot(grid, 1 - odds * (1 - view.share) / view.share, color=ORANGE, linewidth=1, label="Flag all")
    ax.axhline(0, color=GREY, linewidth=1, label="Flag none")
    if chosen is not None:
        ax.axvline(chosen, color=GREY, label="Chosen", **NO_SKILL)
    ax.set(xscale="log", xlim=(grid[0], grid[-1]), ylim=(-0.15, 1.02))
    as_percent(ax.xaxis, ax.yaxis)
    finish(ax, plain(f"Threshold on the probability of {quoted(view.name, NAME_LENGTH)}"), "Net benefit")
    legend(ax, columns=4)
