"""Each chart, drawn once for the page and for `autoimb.plots`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from scipy.special import expit

from autoimb.analysis.explanation import Explanation
from autoimb.analysis.segments import rare_share_interval
from autoimb.report.curves import ClassView, reliability, risk_bands
from autoimb.report.findings import Findings
from autoimb.report.words import percent, quoted, short
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate

#: Okabe and Ito's colours, which readers who are colour-blind can tell apart.
BLUE, RED, GREEN, ORANGE, *_ = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
GREY = "#7b8590"
EFFECTS = {"better": GREEN, "worse": RED, "unclear": GREY}
MAX_BARS, NAME_LENGTH = 12, 24
#: Logarithmic axes end here, however small a probability is.
MIN_PROBABILITY = 1e-6
_NO_SKILL: dict[str, Any] = {"linestyle": "--", "linewidth": 1}


def precision_recall(ax: Axes, views: Sequence[ClassView]) -> None:
    _curves(ax, views, "recall", "precision", "steps-pre")
    for view, colour in zip(views, PALETTE, strict=False):
        label = "No skill" if view is views[0] else None
        ax.axhline(view.share, color=colour if len(views) > 1 else GREY, label=label, **_NO_SKILL)
    _finish(ax, "Recall: share of the class that is found", "Precision: share of alerts right")
    _legend(ax)


def roc(ax: Axes, views: Sequence[ClassView]) -> None:
    _curves(ax, views, "fpr", "recall", "default")
    ax.plot([0, 1], [0, 1], color=GREY, label="No skill", **_NO_SKILL)
    _finish(ax, "Share of the other rows that are flagged", "Recall")
    _legend(ax)


def _curves(ax: Axes, views: Sequence[ClassView], x: str, y: str, style: str) -> None:
    for view, colour in zip(views, PALETTE, strict=False):
        start = view.curve[y][0] if y == "precision" else 0
        points = np.append(0, view.curve[x]), np.append(start, view.curve[y])
        ax.plot(*points, color=colour, drawstyle=style, label=_plain(quoted(view.name, NAME_LENGTH // 2 + 2)))
        ax.plot(view.rate(x), view.rate(y), "o", color=colour, mec="black", ms=8, zorder=3)
    ax.plot([], [], "o", color=BLUE if len(views) == 1 else GREY, mec="black", label="Chosen point")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _as_percent(ax.xaxis, ax.yaxis)


def threshold(ax: Axes, view: ClassView, chosen: float | None) -> None:
    for name, colour in zip(("precision", "recall", "alerts"), PALETTE, strict=False):
        ax.plot(view.thresholds, view.curve[name], color=colour, label=name.capitalize())
    if chosen is not None:
        ax.axvline(chosen, color=GREY, label="Chosen", **_NO_SKILL)
    ax.set(xlim=(0, min(1, 1.05 * max(view.thresholds[0], chosen or MIN_PROBABILITY))), ylim=(-0.02, 1.02))
    _as_percent(ax.xaxis, ax.yaxis)
    _finish(ax, _plain(f"Threshold on the probability of {quoted(view.name, NAME_LENGTH)}"), "")
    _legend(ax, columns=4)


def calibration(ax: Axes, found: Findings, view: ClassView) -> None:
    bands = np.array(reliability(view.oof, found.raw_oof.proba[view.code]))
    ends = _calibration_axes(ax, view, bands)
    before, after, observed = np.maximum(bands, ends[0])  # A band with no rare row sits on the edge.
    ax.plot(before, observed, "s-", color=ORANGE, ms=6, linewidth=1, mfc="none", label="Before")
    ax.plot(after, observed, "o-", color=BLUE, ms=4, label="After")
    _legend(ax)


def _calibration_axes(ax: Axes, view: ClassView, shares: Array) -> tuple[float, float]:
    """Logarithmic axes that hold these shares, and their ends."""
    ends = max(shares[shares > 0].min(initial=0.1) / 2, MIN_PROBABILITY), 1.3
    ax.plot(ends, ends, color=GREY, label="Perfect", **_NO_SKILL)
    ax.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    _as_percent(ax.xaxis, ax.yaxis)
    _finish(
        ax, _plain(f"Predicted probability of {quoted(view.name, NAME_LENGTH)}"), "Share that really were"
    )
    return ends


def rebalancing(ax: Axes, found: Findings) -> None:
    alone, tuned = found.rebalancing.alone, found.rebalancing.tuned
    names: list[str] = []
    for comparison in (alone, tuned):
        ax.annotate(
            comparison.title,
            (0, len(names)),
            xycoords=ax.get_yaxis_transform(),
            va="center",
            weight="bold",
            bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 2},
        )
        names.append("")
        for outcome in comparison.outcomes[1:]:
            _whisker(ax, len(names), outcome.difference, "o", EFFECTS[comparison.effect(outcome)])
            names.append(outcome.name)
    ax.axvline(0, color=GREY, linewidth=1)
    better = "higher" if alone.metric.greater_is_better else "lower"
    _finish(ax, f"Change in {alone.metric.title}\n({better} is better)", "")
    _name_rows(ax, names)


def learning_curve(ax: Axes, found: Findings) -> None:
    curve = found.learning
    low, high = np.clip([(score.low, score.high) for score in curve.scores], 0, 1).T
    ax.fill_between(curve.rare_rows, low, high, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
    ax.plot(curve.rare_rows, [score.value for score in curve.scores], "o-", color=BLUE, label="Validation")
    ax.set_xlim(left=0)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    rare = quoted(found.labels.names[found.labels.rare], NAME_LENGTH)
    _finish(ax, _plain(f"{rare} rows trained on"), "Average precision")
    _legend(ax)


def importance(ax: Axes, sizes: Mapping[str, Estimate]) -> None:
    largest = list(sizes.items())[:MAX_BARS]
    for row, (_, size) in enumerate(largest):
        ax.barh(row, size.value, 0.65, color=BLUE, alpha=0.8)
        _whisker(ax, row, size, "none", "#1d2733")
    _finish(ax, "Mean effect on a row's\nlog-odds, up or down", "")
    _name_rows(ax, [_plain(short(name, NAME_LENGTH)) for name, _ in largest])


def reasons(ax: Axes, explanation: Explanation) -> None:
    """Of its first row."""
    values = explanation.values.iloc[0]
    largest = values[values.abs().nlargest(MAX_BARS).index]
    largest = largest[largest != 0].sort_values(ascending=False)
    ax.barh(range(len(largest)), largest, 0.65, color=np.where(largest > 0, RED, BLUE), alpha=0.8)
    ax.axvline(0, color=GREY, linewidth=1)
    risks = (percent(expit(explanation.baseline + change)) for change in (0, values.sum()))
    _finish(ax, "Effect on the log-odds\nRisk from {} to {}".format(*risks), "")
    _name_rows(ax, [_plain(short(explanation.in_words(0, name), 3 * NAME_LENGTH)) for name in largest.index])


def calibration_with_intervals(ax: Axes, view: ClassView) -> None:
    band = risk_bands(view.oof)
    parts = [view.oof.take(np.flatnonzero(band == at)) for at in range(band.max() + 1)]
    points = np.array(
        [
            [np.average(part.risk, weights=part.weight), part.shares[1], *rare_share_interval(part)]
            for part in parts
        ]
    )
    ends = _calibration_axes(ax, view, points[:, :2])
    predicted, observed, low, high = np.maximum(points.T, ends[0])
    ax.vlines(predicted, low, high, color=BLUE, linewidth=1, label="95% interval")
    ax.plot(predicted, observed, "o", color=BLUE, ms=5, label="Observed")
    _legend(ax)


def decision_curve(ax: Axes, view: ClassView, chosen: float | None) -> None:
    """Net benefit (Vickers and Elkin 2006), as a share of the most that there could be."""
    lowest = max(min(view.share, chosen or 1) / 10, MIN_PROBABILITY)
    grid = np.geomspace(lowest, min(0.95, max(20 * view.share, 2 * (chosen or 0))), 120)
    odds = grid / (1 - grid)
    ax.plot(grid, view.net_benefit(grid), color=BLUE, label="Model")
    ax.plot(grid, 1 - odds * (1 - view.share) / view.share, color=ORANGE, linewidth=1, label="Flag all")
    ax.axhline(0, color=GREY, linewidth=1, label="Flag none")
    if chosen is not None:
        ax.axvline(chosen, color=GREY, label="Chosen", **_NO_SKILL)
    ax.set(xscale="log", xlim=(grid[0], grid[-1]), ylim=(-0.15, 1.02))
    _as_percent(ax.xaxis, ax.yaxis)
    _finish(ax, _plain(f"Threshold on the probability of {quoted(view.name, NAME_LENGTH)}"), "Net benefit")
    _legend(ax, columns=4)


def search_progress(ax: Axes, found: Findings) -> None:
    metric, trials = found.record.options.metric, found.record.trials
    done = np.array([(at, t.score) for at, t in enumerate(trials, 1) if t.is_complete]).T
    best = metric.sign * np.maximum.accumulate(metric.sign * done[1])
    ax.plot(*done, "o", color=GREY, ms=4, alpha=0.7, zorder=3, label="Trial")
    ax.step(
        np.append(done[0], len(trials)), np.append(best, best[-1]), where="post", c=BLUE, label="Best so far"
    )
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    _finish(ax, "Trials finished", _plain(short(metric.title, 40)))
    _legend(ax)


def _plain(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace("$", r"\$")


def _whisker(ax: Axes, row: int, estimate: Estimate, marker: str, colour: str) -> None:
    ax.errorbar(estimate.value, row, xerr=estimate.high - estimate.value, fmt=marker, color=colour, capsize=2)


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.grid(False, axis="y")
    ax.spines["left"].set_visible(False)


def _as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axis.set_minor_locator(NullLocator())


def _finish(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.tick_params(length=0, pad=5)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)


def _legend(ax: Axes, columns: int = 3) -> None:
    """Above the axes, where it hides no curve."""
    spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.4, "handletextpad": 0.4, "borderpad": 0}
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize="small", **spacing
    )
