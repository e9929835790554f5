"""The mean cost of the decisions."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import near_threshold
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.metrics.scored import Loss
from autoimb.utils.arrays import Array, Proba, divide


@dataclass(frozen=True)
class Cost(Loss):
    """The mean cost per row, when each row gets the decision with the least expected cost.

    Parameters
    ----------
    fp, fn : float or str
        The cost of a false alarm and of a miss: a number, or the name of a column with each row's cost.
    matrix : array-like, optional
        Instead of those: `matrix[i][j]` is the cost of predicting class j for a row of class i, both in the
        order of `classes_`.
    """

    fp: float | str = 1.0
    fn: float | str = 1.0
    matrix: Sequence[Sequence[float]] | None = None
    title = "cost per row"
    is_cost = True

    def __post_init__(self) -> None:
        if self.matrix is not None:
            object.__setattr__(self, "matrix", _checked_matrix(self.matrix))
        for cost in (self.fp, self.fn):
            if not isinstance(cost, str) and not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
                raise InputError(f"A cost must be a number of 0 or more, or a column's name, not {cost!r}.")
        if self.fp == self.fn == 0:
            raise InputError("With both costs at 0, no decision is better than another. Raise fp or fn.")

    @property
    def name(self) -> str:
        if self.matrix is not None:
            matrix = json.dumps(self.matrix, separators=(",", ":"))
            return "cost:" + re.sub(r"\.0\b", "", matrix)
        fp, fn = (cost if isinstance(cost, str) else f"{cost:g}" for cost in (self.fp, self.fn))
        return f"cost:fp={fp},fn={fn}"

    @property
    def columns(self) -> list[str]:
        return [cost for cost in (self.fp, self.fn) if isinstance(cost, str)]

    def check(self, classes: Array) -> None:
        if len(classes) != (2 if self.matrix is None else len(self.matrix)):
            raise InputError(
                f"{self.name} does not fit a target of {len(classes)} classes. Pass a matrix with a row for "
                "each true class and a column for each predicted one, such as "
                "cost:[[0,1,1],[5,0,1],[20,5,0]]."
            )

    def choose_rule(self, predictions: Predictions) -> Rule:
        # The Bayes decision (Elkan 2001). Calibrated probabilities leave nothing to tune.
        if self.columns or not predictions.is_binary:
            return LeastCost(self)
        rare, other = predictions.rare, 1 - predictions.rare
        paid = self.expected(np.eye(2), rare, {})  # By decision (rows) and true class (columns).
        false_alarm = paid[rare, other] - paid[other, other]
        miss = paid[other, rare] - paid[rare, rare]
        if min(false_alarm, miss) <= 0:
            return LeastCost(self)
        return Threshold(float(false_alarm / (false_alarm + miss)))

    def stakes(self, predictions: Predictions) -> Array:
        if not self.columns:
            return super().stakes(predictions)
        fp, fn = (predictions.costs[cost] if isinstance(cost, str) else cost for cost in (self.fp, self.fn))
        return np.asarray((fp + fn) * near_threshold(predictions, divide(fp, fp + fn)))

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
        fp, fn = (costs[cost] if isinstance(cost, str) else cost for cost in (self.fp, self.fn))
        of_passing, of_flagging = fn * proba[rare], fp * proba[1 - rare]
        return np.array([of_passing, of_flagging] if rare else [of_flagging, of_passing])

    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        truth = np.eye(predictions.n_classes)[:, predictions.y]
        paid = self.expected(truth, predictions.rare, predictions.costs)
        return np.asarray(paid[decisions, np.arange(len(predictions))])


@dataclass(frozen=True)
class LeastCost(Rule):
    """Choose the class with the least expected cost for that row."""

    cost: Cost

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.asarray(self.cost.expected(proba, rare, costs).argmin(axis=0))

    def describe(self, class_names: Sequence[str], rare: int) -> str:
        return "the class with the least expected cost for each row"


def _checked_matrix(matrix: object) -> tuple[tuple[float, ...], ...]:
    try:
        costs = np.asarray(matrix, dtype=float)
    except (TypeError, ValueError):
        costs = np.empty(0)
    if costs.ndim != 2 or costs.shape[0] != costs.shape[1] or not (np.isfinite(costs) & (costs >= 0)).all():
        raise InputError(f"A cost matrix must be square, and hold numbers of 0 or more, not {matrix!r}.")
    return tuple(map(tuple, costs.tolist()))
