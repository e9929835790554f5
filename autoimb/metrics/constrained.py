"""The most of one rate while another keeps a promise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.base import CountMetric
from autoimb.metrics.counted import Rate
from autoimb.metrics.counts import RATES, Counts, rows_of_rate, thresholds
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.metrics.tuning import SMOOTHING
from autoimb.utils.arrays import Array
from autoimb.utils.statistics import wilson_interval
from autoimb.utils.text import figure

#: With fewer rows on one side of the threshold, groups are judged by the rows' ranks as well.
FEW_ROWS = 20


@dataclass(frozen=True)
class Constrained(CountMetric):
    """The objective at the model's own threshold, which is set to keep the promise on new rows."""

    limit: float
    #: The rate that the limit is on, by its name in `RATES`.
    promised: ClassVar[str]
    #: Whether the limit is the least that the promised rate may be, and not the most.
    is_floor: ClassVar[bool] = True
    #: Standard errors by which the limit must hold in validation. Tuned on `benchmarks/grid.py`.
    safety_z: ClassVar[float] = 1.8
    judges_any_rule = False
    is_proportion = True

    def __post_init__(self) -> None:
        if not 0 < self.limit < 1:
            raise InputError(
                f"{self.name} needs a limit between 0 and 1, such as 0.9 for 90%. No rows can assure 1."
            )

    @property
    def name(self) -> str:
        return f"{self.objective}@{self.promised}={self.limit:g}"

    @property
    def title(self) -> str:
        bound = "least" if self.is_floor else "most"
        return f"{self.objective} with {self.promised} at {bound} {100 * self.limit:g}%"

    def of_counts(self, counts: Counts) -> Array:
        return counts.rate(self.objective)

    def choose_rule(self, predictions: Predictions) -> Rule:
        # The best threshold that keeps the promise with room for chance, or else the nearest to it.
        margin = self._margin(self._worst_case(predictions))
        is_met = bool((margin >= 0).any())
        is_allowed = margin >= (0 if is_met else margin.max() - 1e-12)
        objective = self.of_counts(Counts.by_threshold(predictions, SMOOTHING))
        best = np.argmax(np.where(is_allowed, objective, -1))
        return Threshold(float(thresholds(predictions)[best]), is_met)

    def is_tuned_for(self, figure: str) -> bool:
        # The threshold is set by the promised rate. The others are what they are wherever it fell.
        return figure == self.promised

    def effective_rows(self, predictions: Predictions, decisions: Array) -> float:
        return Rate(self.objective).effective_rows(predictions, decisions)

    def constraint_holds(self, rates: Mapping[str, float]) -> bool | None:
        rate = rates[self.promised]
        return None if np.isnan(rate) else bool(self._margin(rate) >= 0)

    def cautions(self, rule: Rule, rates: Mapping[str, float]) -> list[str]:
        if rule.met is not False:
            return []
        side = "more" if self.is_floor else "less"
        return [
            f"The constraint cannot be met: no threshold assures {self.promised} of {self.limit:g} or {side} "
            f"on new rows. This model is at the nearest point, with {self.promised} "
            f"{figure(rates[self.promised])} and {self.objective} {figure(rates[self.objective])} in "
            "validation. Relax the limit, or collect more rare rows."
        ]

    def check(self, classes: Array) -> None:
        if len(classes) > 2:
            raise InputError(
                f"{self.name} needs two classes, and the target has {len(classes)}. Make the target one "
                "class against the rest, or use f1_macro or a cost matrix."
            )

    def _is_allowed(self, counts: Counts) -> Array:
        return np.asarray(self._margin(counts.rate(self.promised)) > -1e-9)

    def _margin(self, promised: Any) -> Any:
        """How far a value of the promised rate is on the right side of the limit."""
        return promised - self.limit if self.is_floor else self.limit - promised

    def _worst_case(self, predictions: Predictions) -> Array:
        """At each threshold, the one-sided Wilson bound on the promised rate, from effective sample sizes."""
        counts = Counts.by_threshold(predictions)
        weights = {cell: np.maximum(amounts[counts.rare], 0) for cell, amounts in counts.cells.items()}
        is_rare = predictions.y == predictions.rare
        effect = self._design_effect(predictions, counts)
        per_row = dict.fromkeys(("tp", "fn"), effect * predictions.weight_per_effective_row(is_rare))
        per_row |= dict.fromkeys(("fp", "tn"), effect * predictions.weight_per_effective_row(~is_rare))

        def effective_rows(cells: tuple[str, ...]) -> tuple[Array, Array]:
            """The effective rows in these cells, and the weight of one."""
            # A trace in every cell keeps the weighted mean defined where all are empty.
            padded = np.array([weights[cell] + 1e-9 for cell in cells])
            weight_of_one = np.array([per_row[cell] for cell in cells]) @ padded / padded.sum(axis=0)
            return sum(weights[cell] for cell in cells) / weight_of_one, weight_of_one

        counted, rest = RATES[self.promised]
        n_good, good_weight = effective_rows(counted if self.is_floor else rest)
        n_bad, bad_weight = effective_rows(rest if self.is_floor else counted)
        low, _ = wilson_interval(n_good, n_good + n_bad, self.safety_z)
        # From a share of effective rows back to a share of weight.
        bound = low * good_weight / (low * good_weight + (1 - low) * bad_weight)
        return np.asarray(bound if self.is_floor else 1 - bound)

    def _design_effect(self, predictions: Predictions, counts: Counts) -> float:
        """Of the promised rate, at the threshold where it is nearest to the limit."""
        if not predictions.is_grouped:
            return 1.0
        nearest = np.abs(counts.rate(self.promised) - self.limit).argmin()
        decisions = Threshold(float(thresholds(predictions)[nearest])).apply(predictions)
        counted, among = rows_of_rate(self.promised, predictions, decisions)
        effect = predictions.design_effect(counted, among)
        if min(predictions.n_merged @ counted, predictions.n_merged @ (among & ~counted)) < FEW_ROWS:
            return max(effect, predictions.design_effect(predictions.risk_quantiles, among))
        return effect


class RecallAtPrecision(Constrained):
    """The most recall with a precision of at least `limit`.

    Parameters
    ----------
    limit : float
        Between 0 and 1.
    """

    objective, promised = "recall", "precision"


class PrecisionAtRecall(Constrained):
    """The most precision with a recall of at least `limit`.

    Parameters
    ----------
    limit : float
        Between 0 and 1.
    """

    objective, promised = "precision", "recall"


class SpecificityAtRecall(Constrained):
    """The most specificity with a recall of at least `limit`.

    Parameters
    ----------
    limit : float
        Between 0 and 1.
    """

    objective, promised = "specificity", "recall"


class RecallAtFPR(Constrained):
    """The most recall with a false positive rate of at most `limit`.

    Parameters
    ----------
    limit : float
        Between 0 and 1.
    """

    objective, promised, is_floor = "recall", "fpr", False
    safety_z, refit_gain = 1.5, 0.1


class RecallAtAlerts(Constrained):
    """The most recall while flagging a share of at most `limit` of all rows.

    Parameters
    ----------
    limit : float
        Between 0 and 1.
    """

    objective, promised, is_floor = "recall", "alerts", False
    safety_z, refit_gain = 1.35, 0.1
