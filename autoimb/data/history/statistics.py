"""What a history column says about a window of an entity's earlier rows. To add one, add an entry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from autoimb.utils.arrays import Array


class Window(NamedTuple):
    """For each row being scored, one field of the rows in its window. Unknown values are left out."""

    n_rows: Array
    mean: Array
    #: The standard deviation. It takes two rows.
    spread: Array
    #: The mean at the latest time, so that the order of equal times has no bearing.
    latest: Array
    #: The time back to the first and to the last row, in the plan's unit. With no row, 0 and the window.
    since_first: Array
    since_last: Array


@dataclass(frozen=True)
class Statistic:
    #: With places for the entity, the source column, the window, a shorter window, and the unit of time.
    name: str
    reads: Literal["rows", "number", "label", "level"]
    #: Of the window, and of the row's own value or its mean in a shorter window.
    formula: Callable[[Window, Array], Array]
    #: Whether a window that reaches back before the log began biases it, and does not only make it noisy.
    needs_full_window: bool = False
    #: Whether it is offered for every window, or for the longest alone.
    has_windows: bool = True


STATISTICS = {
    "count": Statistic("{entity}'s {window} count", "rows", lambda window, _: window.n_rows, True),
    "since last": Statistic(
        "{unit} since {entity}'s last row ({window} window)",
        "rows",
        lambda window, _: window.since_last,
        True,
        False,
    ),
    "since first": Statistic(
        "{unit} since {entity}'s first row ({window} window)",
        "rows",
        lambda window, _: window.since_first,
        True,
        False,
    ),
    "mean": Statistic("{entity}'s {window} mean {source}", "number", lambda window, _: window.mean),
    "spread": Statistic("{entity}'s {window} spread of {source}", "number", lambda window, _: window.spread),
    "over mean": Statistic(
        "{source} over {entity}'s {window} mean", "number", lambda window, value: value / window.mean
    ),
    "z-score": Statistic(
        "{source} as {entity}'s {window} z-score",
        "number",
        lambda window, value: (value - window.mean) / window.spread,
    ),
    "trend": Statistic(
        "{entity}'s {recent} mean {source} less its {window} mean",
        "number",
        lambda window, recent: recent - window.mean,
        has_windows=False,
    ),
    "change": Statistic(
        "change in {source} since {entity}'s last row ({window} window)",
        "number",
        lambda window, value: value - window.latest,
        has_windows=False,
    ),
    "new level": Statistic(
        "{source} is new for {entity} ({window} window)",
        "level",
        lambda window, _: 1 - np.sign(window.n_rows),
        True,
        False,
    ),
    "rare share": Statistic("{entity}'s {window} rare share", "label", lambda window, _: window.mean),
    "last label": Statistic(
        "{entity}'s last known label ({window} window)",
        "label",
        lambda window, _: window.latest,
        has_windows=False,
    ),
}
