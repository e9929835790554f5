"""The charts that need the search or extra fits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from autoimb.display.axes import (
    BLUE,
    GREEN,
    GREY,
    NAME_LENGTH,
    ORANGE,
    RED,
    finish,
    legend,
    name_rows,
    plain,
    whisker,
)
from autoimb.display.charts import calibration_axes
from autoimb.display.curves import ClassView, reliability
from autoimb.display.words import quoted, short
from autoimb.report.findings import Findings

EFFECTS = {"better": GREEN, "worse": RED, "unclear": GREY}


def calibration(ax: Axes, found: Findings, view: ClassView) -> None:
    bands = np.array(reliability(view.oof, found.raw_oof.proba[view.code]))
    ends = calibration_axes(ax, view, bands)
    before, after, observed = np.maximum(bands, ends[0])  # A band with no rare row sits on the edge.
    ax.plot(before, observed, "s-", color=ORANGE, ms=6, linewidth=1, mfc="none", label="Before")
    ax.plot(after, observed, "o-", color=BLUE, ms=4, label="After")
    legend(ax)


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
            whisker(ax, len(names), outcome.difference, "o", EFFECTS[comparison.effect(outcome)])
            names.append(outcome.name)
    ax.axvline(0, color=GREY, linewidth=1)
    better = "higher" if alone.metric.greater_is_better else "lower"
    finish(ax, f"Change in {alone.metric.title}\n({better} is better)", "")
    name_rows(ax, names)


def learning_curve(ax: Axes, found: Findings) -> None:
    curve = found.learning
    low, high = np.clip([(score.low, score.high) for score in curve.scores], 0, 1).T
    ax.fill_between(curve.rare_rows, low, high, color=BLUE, alpha=0.15, linewidth=0, label="95% interval")
    ax.plot(curve.rare_rows, [score.value for score in curve.scores], "o-", color=BLUE, label="Validation")
    ax.set_xlim(left=0)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    rare = quoted(found.labels.names[found.labels.rare], NAME_LENGTH)
    finish(ax, plain(f"{rare} rows trained on"), "Average precision")
    legend(ax)


def search_progress(ax: Axes, found: Findings) -> None:
    metric, trials = found.record.options.metric, found.record.trials
    done = np.array([(at, t.score) for at, t in enumerate(trials, 1) if t.is_complete]).T
    best = metric.sign * np.maximum.accumulate(metric.sign * done[1])
    ax.plot(*done, "o", color=GREY, ms=4, alpha=0.7, zorder=3, label="Trial")
    ax.step(
        np.append(done[0], len(trials)), np.append(best, best[-1]), where="post", c=BLUE, label="Best so far"
    )
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    finish(ax, "Trials finished", plain(short(metric.title, 40)))
    legend(ax)
