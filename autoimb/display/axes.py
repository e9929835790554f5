"""The look that all charts share."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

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
MAX_BARS, NAME_LENGTH = 12, 24
#: Logarithmic axes end here, however small a probability is.
MIN_PROBABILITY = 1e-6
NO_SKILL: dict[str, Any] = {"linestyle": "--", "linewidth": 1}


def plain(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace("$", r"\$")


def whisker(ax: Axes, row: int, estimate: Estimate, marker: str, colour: str) -> None:
    ax.errorbar(estimate.value, row, xerr=estimate.high - estimate.value, fmt=marker, color=colour, capsize=2)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.grid(False, axis="y")
    ax.spines["left"].set_visible(False)


def as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axis.set_minor_locator(NullLocator())


def finish(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.tick_params(length=0, pad=5)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)


def legend(ax: Axes, columns: int = 3) -> None:
    """Above the axes, where it hides no curve."""
    spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.4, "handletextpad": 0.4, "borderpad": 0}
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize="small", **spacing
    )
