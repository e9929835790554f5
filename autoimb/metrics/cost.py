"""The mean cost of the decisions."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import near_threshold
from autoimb.metrics.constrained import RecallAtAlerts
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.metrics.scored import Loss
from autoimb.utils.arrays import Array, Proba, divide
from autoimb.utils.text import figure


@dataclass(frozen=True)
class Cost(Loss):
    """The mean cost per row, when each row gets the decision with the least expected cost.

    Parameters
    ----------
    fp, fn, tp : float or str
        The cost of a false alarm, of a miss, and of reviewing a true alert: a number, or the name of a column
        with each row's cost. A negative amount in a column, such as a refund, counts as 0.
    matrix : array-like, optional
        Instead of those: `matrix[i][j]` is the cost of predicting class j for a row of class i, both in the
        order of `classes_`.
    alerts : float, optional
        The largest share of the rows that may be flagged. They are then taken in order of expected saving.
    """

    fp: float | str = 1.0
    fn: float | str = 1.0
    matrix: Sequence[Sequence[float]] | None = None
    tp: float | str = 0.0
    alerts: float | None = None
    title = "cost per row"
    is_cost = True

    def __post_init__(self) -> None:
        if self.matrix is not None:
            object.__setattr__(self, "matrix", _checked_matrix(self.matrix))
        if self.alerts is not None and not 0 < self.alerts < 1:
            raise InputError(f"A limit on alerts must be a share between 0 and 1, not {self.alerts!r}.")
        for cost in self._amounts.values():
            if not isinstance(cost, str) and not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
                raise InputError(f"A cost must be a number of 0 or more, or a column's name, not {cost!r}.")
        if self.fp == self.fn == 0:
            raise InputError("With both costs at 0, no decision is better than another. Raise fp or fn.")

    @property
    def name(self) -> str:
        if self.matrix is not None:
            costs = re.sub(r"\.0\b", "", json.dumps(self.matrix, separators=(",", ":")))
        else:
            costs = ",".join(
                f"{cell}={cost if isinstance(cost, str) else format(cost, 'g')}"
                for cell, cost in self._amounts.items()
                if cost or cell != "tp"
            )
        return f"cost:{costs}@alerts={self.alerts:g}" if self.alerts else f"cost:{costs}"

    @property
    def columns(self) -> list[str]:
        return [cost for cost in self._amounts.values() if isinstance(cost, str)]

    @property
    def _amounts(self) -> dict[str, float | str]:
        return {"fp": self.fp, "tp": self.tp, "fn": self.fn}

    def _of_rows(self, costs: Mapping[str, Array]) -> list[Any]:
        """fp, tp and fn, each a number or an array."""
        return [costs[cost] if isinstance(cost, str) else cost for cost in self._amounts.values()]

    def check(self, classes: Array) -> None:
        if len(classes) != (2 if self.matrix is None else len(self.matrix)):
            raise InputError(
                f"{self.name} does not fit a target of {len(classes)} classes. Pass a matrix with a row for "
                "each true class and a column for each predicted one, such as "
                "cost:[[0,1,1],[5,0,1],[20,5,0]]."
            )
        if self.alerts and len(classes) > 2:
            raise InputError(f"A limit on alerts needs two classes. Leave it out of {self.name}.")

    def choose_rule(self, predictions: Predictions) -> Rule:
        # The Bayes decision (Elkan 2001). Calibrated probabilities leave nothing to tune but a limit.
        rule = LeastCost(self, self._min_saving(predictions), met=True) if self.alerts else LeastCost(self)
        if self.columns or not predictions.is_binary:
            return rule
        rare = predictions.rare
        saved = self._savings(np.eye(2), rare, {})  # By flagging a row of each true class.
        false_alarm, miss = -saved[1 - rare], saved[rare]
        if min(false_alarm, miss) <= 0 or rule.min_saving > miss:
            return rule
        return Threshold(float((false_alarm + rule.min_saving) / (false_alarm + miss)), rule.met)

    def _savings(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        paid = self.expected(proba, rare, costs)
        return np.asarray(paid[1 - rare] - paid[rare])

    def _min_saving(self, predictions: Predictions) -> float:
        """The least expected saving for an alert that keeps the limit on new rows."""
        savings = self._savings(predictions.proba, predictions.rare, predictions.costs).clip(min=0)
        if not (largest := savings.max()):
            return 0.0
        # As scores from 0 to 1, savings get their threshold as risks do under the same limit.
        scores = np.array([1 - savings / largest, savings / largest])[:: 1 if predictions.rare else -1]
        rule = RecallAtAlerts(self.alerts or 1).choose_rule(predictions.scored(scores))
        least = largest * (rule.threshold or 0.0) if rule.met else np.finfo(np.float32).max
        return float(least) if least > savings[savings > 0].min() else 0.0

    def constraint_holds(self, rates: Mapping[str, float]) -> bool | None:
        return RecallAtAlerts(self.alerts).constraint_holds(rates) if self.alerts else None

    def stakes(self, predictions: Predictions) -> Array:
        if not self.columns:
            return super().stakes(predictions)
        fp, tp, fn = self._of_rows(predictions.costs)
        at_stake = fp + np.maximum(fn - tp, 0)
        return np.asarray(at_stake * near_threshold(predictions, divide(fp, at_stake)))

    def baselines(self, predictions: Predictions) -> dict[str, float]:
        if not predictions.is_binary:
            return super().baselines(predictions)
        return {
            "flagging nobody": self._value_of_always(1 - predictions.rare, predictions),
            "flagging everybody": self._value_of_always(predictions.rare, predictions),
        }

    def expected(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        """Work out the expected cost of each decision.

        Parameters
        ----------
        proba : ndarray of shape (classes, rows)
            Calibrated probabilities.
        rare : int
            The position of the rare class.
        costs : dict
            The rows' values in each of `columns`.

        Returns
        -------
        ndarray of shape (classes, rows)
            What predicting each class would cost for each row.
        """
        if self.matrix is not None:
            return np.asarray(np.transpose(self.matrix) @ proba)
        fp, tp, fn = self._of_rows(costs)
        of_passing, of_flagging = fn * proba[rare], fp * proba[1 - rare] + tp * proba[rare]
        return np.array([of_passing, of_flagging] if rare else [of_flagging, of_passing])

    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        truth = np.eye(predictions.n_classes)[:, predictions.y]
        paid = self.expected(truth, predictions.rare, predictions.costs)
        return np.asarray(paid[decisions, np.arange(len(predictions))])


@dataclass(frozen=True)
class LeastCost(Rule):
    """Choose the class with the least expected cost for that row."""

    cost: Cost
    #: Under a limit on alerts, what flagging a row must be expected to save.
    min_saving: float = 0.0
    met: bool | None = None

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        expected = self.cost.expected(proba, rare, costs)
        expected[rare] += self.min_saving
        return np.asarray(expected.argmin(axis=0))

    def describe(self, class_names: Sequence[str], rare: int) -> str:
        if self.min_saving:
            return f"{class_names[rare]!r} where that is expected to save {figure(self.min_saving)} or more"
        return "the class with the least expected cost for each row"


def _checked_matrix(matrix: object) -> tuple[tuple[float, ...], ...]:
    try:
        costs = np.asarray(matrix, dtype=float)
    except TypeError, ValueError:
        costs = np.empty(0)
    if costs.ndim != 2 or costs.shape[0] != costs.shape[1] or not (np.isfinite(costs) & (costs >= 0)).all():
        raise InputError(f"A cost matrix must be square, and hold numbers of 0 or more, not {matrix!r}.")
    return tuple(map(tuple, costs.tolist()))
