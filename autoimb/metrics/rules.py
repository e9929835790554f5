"""Decision rules: from calibrated probabilities to class codes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autoimb.metrics.cost import Cost
from autoimb.utils.arrays import Array, Proba


@dataclass(frozen=True)
class Threshold:
    """Flag the rows whose risk is at least `value`."""

    value: float
    #: For a constrained metric, whether validation could meet the constraint.
    met: bool | None = None

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.where(proba[rare] >= self.value, rare, 1 - rare)


@dataclass(frozen=True)
class DecisionWeights:
    """Choose the class with the largest probability times its weight."""

    weights: Array

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.asarray((proba * self.weights[:, None]).argmax(axis=0))


@dataclass(frozen=True)
class LeastCost:
    """Choose the class with the least expected cost for that row."""

    cost: Cost

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.asarray(self.cost.expected(proba, rare, costs).argmin(axis=0))


Rule = Threshold | DecisionWeights | LeastCost


def threshold_of(rule: Rule) -> float | None:
    return rule.value if isinstance(rule, Threshold) else None
