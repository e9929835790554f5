"""Decision rules: from calibrated probabilities to class codes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, Proba
from autoimb.utils.text import MAX_CLASSES_SHOWN, figure


class Rule(ABC):
    #: For a constrained metric, whether validation could meet the constraint.
    met: bool | None = None

    @property
    def threshold(self) -> float | None:
        """The least risk that is flagged, if that is all there is to the rule."""
        return None

    @abstractmethod
    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        """Each row's class code. `costs` holds the rows' values in the columns that a cost names."""

    @abstractmethod
    def describe(self, class_names: Sequence[str], rare: int) -> str:
        """The rule in words."""

    def apply(self, predictions: Predictions) -> Array:
        return self.decide(predictions.proba, predictions.rare, predictions.costs)


@dataclass(frozen=True)
class Threshold(Rule):
    """Flag the rows whose risk is at least `value`."""

    value: float
    met: bool | None = None

    @property
    def threshold(self) -> float:
        return self.value

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.where(proba[rare] >= self.value, rare, 1 - rare)

    def describe(self, class_names: Sequence[str], rare: int) -> str:
        rule = f"{class_names[rare]!r} at a probability of {figure(self.value)} or more"
        return f"{rule}; the constraint is met" if self.met else rule


@dataclass(frozen=True)
class DecisionWeights(Rule):
    """Choose the class with the largest probability times its weight."""

    weights: Array

    def decide(self, proba: Proba, rare: int, costs: Mapping[str, Array]) -> Array:
        return np.asarray((proba * self.weights[:, None]).argmax(axis=0))

    def describe(self, class_names: Sequence[str], rare: int) -> str:
        shown = [f"{name!r} {weight:.2g}" for name, weight in zip(class_names, self.weights, strict=True)]
        if len(shown) > MAX_CLASSES_SHOWN:
            shown = [*shown[:MAX_CLASSES_SHOWN], "..."]
        return f"the most probable class after weights: {', '.join(shown)}"
