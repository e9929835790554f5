"""A model's four steps as scikit-learn estimators, which make up `FittedPipeline`."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.errors import InputError
from autoimb.model.model import Model
from autoimb.utils.arrays import Array, Matrix


@dataclass(eq=False, repr=False)
class _Step(BaseEstimator):  # type: ignore[misc]
    model: Model

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "A fitted pipeline cannot be trained again. Fit AutoImbalance anew, or its unfitted_pipeline()."
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}  # Nothing about a fitted step can be set.

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self


class Encoding(_Step):
    """From the user's columns to a matrix of numbers."""

    def transform(self, X: Any) -> Matrix:
        return self.model.encoder.transform(self.model.read(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([feature.name for feature in self.model.encoder.features()], dtype=object)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Encoding({len(self.model.schema.columns)} columns)"


class Blending(_Step):
    """From that matrix to the weighted mean of the members' probabilities."""

    def transform(self, X: Matrix) -> Array:
        return self.model.ensemble.predict(np.asarray(X)).T

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Blending({', '.join(f'{each.name} {each.weight:.0%}' for each in self.model.card.members)})"


class Calibration(_Step):
    """To probabilities that are right at the true class shares."""

    def transform(self, X: Array) -> Array:
        return self.model.calibrator.apply(X.T).T

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Calibration({self.model.calibrator.method})"


class Decision(ClassifierMixin, _Step):  # type: ignore[misc]
    """From probabilities to the user's labels."""

    @property
    def classes_(self) -> Array:
        return self.model.labels.classes

    def predict(self, X: Array, **costs: Array) -> Array:
        return np.asarray(self.classes_[self.model.rule.decide(X.T, self.model.labels.rare, costs)])

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Decision({self.model.rule} for {self.model.metric})"
