"""The report's plots, one by one.

Each takes a fitted `AutoImbalance`, draws on `ax` or on a new pyplot figure, and returns the axes. Extra fits
are made once for a model, and shared with its report.
"""

from collections.abc import Callable, Hashable
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from autoimb.data.aliases import HistoryLike, TableLike
from autoimb.data.labels import find_label
from autoimb.display import charts
from autoimb.display.curves import ClassView
from autoimb.errors import InputError
from autoimb.estimator import AutoImbalance
from autoimb.fitted import FittedPipeline
from autoimb.report import charts as search_charts
from autoimb.report.findings import Findings

__all__ = [
    "calibration",
    "importance",
    "learning_curve",
    "precision_recall",
    "reasons",
    "rebalancing",
    "roc",
    "search_progress",
    "threshold",
]


def precision_recall(model: AutoImbalance, ax: Axes | None = None, *, label: Hashable | None = None) -> Axes:
    """Precision against recall, with the chosen point.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.
    label : label, optional
        The class to show. By default the smallest classes.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(charts.precision_recall, ax, _views(_findings(model), label))


def roc(model: AutoImbalance, ax: Axes | None = None, *, label: Hashable | None = None) -> Axes:
    """The ROC curve, with the chosen point.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.
    label : label, optional
        The class to show. By default the smallest classes.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(charts.roc, ax, _views(_findings(model), label))


def threshold(model: AutoImbalance, ax: Axes | None = None, *, label: Hashable | None = None) -> Axes:
    """Precision, recall and alerts at each threshold.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.
    label : label, optional
        The class to show. By default the rare class.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    view = _views(_findings(model), label)[0]
    return _draw(
        charts.threshold, ax, view, model.threshold_ if view.code == model.record_.oof.rare else None
    )


def calibration(model: AutoImbalance, ax: Axes | None = None, *, label: Hashable | None = None) -> Axes:
    """Predicted against observed, before and after calibration.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.
    label : label, optional
        The class to show. By default the rare class.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    found = _findings(model)
    return _draw(search_charts.calibration, ax, found, _views(found, label)[0])


def rebalancing(model: AutoImbalance, ax: Axes | None = None) -> Axes:
    """What a tuned threshold, weights, undersampling and oversampling each did. It makes extra fits.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(search_charts.rebalancing, ax, _findings(model))


def learning_curve(model: AutoImbalance, ax: Axes | None = None) -> Axes:
    """Average precision against the rare rows trained on. It makes extra fits.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(search_charts.learning_curve, ax, _findings(model))


def importance(model: AutoImbalance, ax: Axes | None = None) -> Axes:
    """The mean size of each column's Shapley value, as `explain` gives them.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(charts.importance, ax, _findings(model).importance)


def reasons(
    model: AutoImbalance | FittedPipeline,
    row: TableLike,
    ax: Axes | None = None,
    *,
    label: Hashable | None = None,
    history: HistoryLike = None,
) -> Axes:
    """What raises one row's risk, and what lowers it.

    Parameters
    ----------
    model : AutoImbalance or FittedPipeline
        A fitted or a loaded model.
    row : dict, Series or frame
        One row.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.
    label : label, optional
        The class to explain. By default the rare one.
    history : History or frame, optional
        Earlier rows, for a model with `entities`.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    explanation = model.explain(row, label, history)
    if len(explanation.values) != 1:
        raise InputError(f"The plot is of one row, and got {len(explanation.values):,}. Pass rows.iloc[[0]].")
    return _draw(charts.reasons, ax, explanation)


def search_progress(model: AutoImbalance, ax: Axes | None = None) -> Axes:
    """Each trial's score, and the best so far.

    Parameters
    ----------
    model : AutoImbalance
        A fitted estimator.
    ax : Axes, optional
        Where to draw. By default on a new pyplot figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    return _draw(search_charts.search_progress, ax, _findings(model))


def _findings(model: AutoImbalance) -> Findings:
    if not isinstance(model, AutoImbalance):
        raise InputError(
            f"A plot needs the fitted AutoImbalance, not a {type(model).__name__}. An exported model "
            "holds no validation rows: plot before exporting."
        )
    check_is_fitted(model)
    return Findings(model.pipeline_.model, model.record_, model.verbose)


def _views(found: Findings, label: Hashable | None) -> list[ClassView]:
    if label is None:
        return found.views
    code = find_label(label, found.labels.classes, "class")
    if not found.oof.shares[code]:
        raise InputError(f"No row of class {label!r} was validated. Choose another class.")
    return [ClassView.of(found.oof, found.decisions, code)]


def _draw(chart: Callable[..., None], ax: Axes | None, *data: Any) -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    chart(ax, *data)
    return ax
