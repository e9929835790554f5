"""The metrics, as objects and by name."""

import json
import re
from collections.abc import Callable

from autoimb.errors import InputError, unknown
from autoimb.metrics.base import Metric, MetricLike
from autoimb.metrics.constrained import (
    PrecisionAtRecall,
    RecallAtAlerts,
    RecallAtFPR,
    RecallAtPrecision,
    SpecificityAtRecall,
)
from autoimb.metrics.cost import Cost
from autoimb.metrics.counted import F1, F2, MCC, BalancedAccuracy, F1Macro, FBeta, GMean, Kappa
from autoimb.metrics.scored import AveragePrecision, Brier, LogLoss, RocAuc
from autoimb.metrics.scorer import Scorer, from_scorer

__all__ = [
    "F1",
    "F2",
    "MCC",
    "AveragePrecision",
    "BalancedAccuracy",
    "Brier",
    "Cost",
    "F1Macro",
    "FBeta",
    "GMean",
    "Kappa",
    "LogLoss",
    "Metric",
    "PrecisionAtRecall",
    "RecallAtAlerts",
    "RecallAtFPR",
    "RecallAtPrecision",
    "RocAuc",
    "SpecificityAtRecall",
    "get_metric",
]

_PLAIN = F1, F2, F1Macro, AveragePrecision, RocAuc, BalancedAccuracy, MCC, GMean, Kappa, LogLoss, Brier
#: Those that take no number.
PLAIN: dict[str, Metric] = {kind().name: kind() for kind in _PLAIN}
#: Those written as name=number.
_WITH_NUMBER: dict[str, Callable[[float], Metric]] = {"fbeta": FBeta} | {
    f"{kind.objective}@{kind.promised}": kind
    for kind in (RecallAtPrecision, PrecisionAtRecall, RecallAtFPR, RecallAtAlerts, SpecificityAtRecall)
}
_REFUSED = {
    "accuracy": "it rewards ignoring the rare class. Use balanced_accuracy, f1 or mcc",
    "recall": "flagging every row makes it perfect. Use recall@precision=0.9, recall@alerts=0.02 or f2",
    "precision": "flagging one sure row makes it perfect. Use precision@recall=0.8 or fbeta=0.5",
}
_SYNONYMS = {"sensitivity": "recall", "tpr": "recall", "ppv": "precision", "tnr": "specificity"}
_COST_CELL = re.compile(r"(?:^|,)\s*(fp|fn|tp)\s*=", re.IGNORECASE)
_COST_LIMIT = re.compile(r"(.*?)(?:@\s*alerts\s*=\s*(\d*\.?\d+(?:e-?\d+)?))?", re.IGNORECASE | re.DOTALL)


def get_metric(metric: MetricLike) -> Metric:
    """Find the metric that a name or a scorer stands for.

    Parameters
    ----------
    metric : str, Metric or scorer
        A name such as `"f1"` or `"recall@precision=0.9"`, a metric, or a scikit-learn scorer or its name.

    Returns
    -------
    Metric
        The metric.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return _parse(metric.strip())
    if callable(metric) and not isinstance(metric, type):
        return from_scorer(metric)
    raise InputError(
        f"metric must be a name such as 'f1', an object such as F1(), or a scorer, not {metric!r}."
    )


def _parse(text: str) -> Metric:
    name, _, number = "".join(text.lower().split()).partition("=")
    name = "@".join(_SYNONYMS.get(word, word) for word in name.split("@"))
    if name in _REFUSED:
        raise InputError(f"The metric {name} is refused, because {_REFUSED[name]}.")
    if name.partition(":")[0] == "cost":
        return _parse_cost(text.partition(":")[2].strip())
    if name in _WITH_NUMBER:
        if isinstance(value := _number_or_name(number), str):
            raise InputError(f"The metric {name} needs a number, as in {name}=0.5, not {text!r}.")
        return _WITH_NUMBER[name](value)
    if name in PLAIN and not number:
        return PLAIN[name]
    from sklearn.metrics import get_scorer, get_scorer_names  # Slow to import, and rarely needed.

    if text in get_scorer_names():
        return Scorer(text, get_scorer(text))
    # The nearest name is offered with the user's own numbers.
    limit = number if isinstance(_number_or_name(number), float) else "0.5"
    costs = text.partition(":")[2] or "fp=1,fn=20"
    raise unknown("metric", text, [*PLAIN, *(f"{name}={limit}" for name in _WITH_NUMBER), f"cost:{costs}"])


def _parse_cost(text: str) -> Cost:
    costs, limit = match.groups() if (match := _COST_LIMIT.fullmatch(text)) else (text, None)
    alerts = None if limit is None else float(limit)
    before, *parts = _COST_CELL.split(costs)
    cells = {cell.lower(): _number_or_name(cost) for cell, cost in zip(parts[::2], parts[1::2], strict=True)}
    if (
        not before
        and {"fp", "fn"} <= cells.keys()
        and 2 * len(cells) == len(parts)
        and "" not in cells.values()
    ):
        return Cost(cells["fp"], cells["fn"], tp=cells.get("tp", 0.0), alerts=alerts)
    try:
        return Cost(matrix=json.loads(costs) or [], alerts=alerts)
    except json.JSONDecodeError:
        raise InputError(
            f"Cannot read the cost {text!r}. Write cost:fp=1,fn=20, or cost:fp=5,fn=amount with a "
            "column's name, or a matrix such as cost:[[0,1],[20,0]]. A limit follows it, as in @alerts=0.02."
        ) from None


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()
