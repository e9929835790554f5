"""The four steps of a fitted pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.data.labels import Labels
from autoimb.errors import InputError
from autoimb.features.encoder import Encoder
from autoimb.scoring.predictors import Model
from autoimb.utils.arrays import Array, Matrix, Proba
from autoimb.validation.calibration import Calibrator
from autoimb.validation.operating_point import OperatingPoint


class _Fitted(BaseEstimator):  # type: ignore[misc]
    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "A fitted pipeline cannot be trained again. Fit AutoImbalance anew, or its unfitted_pipeline()."
        )

    def __sklearn_clone__(self) -> "_Fitted":
        return self


@dataclass(eq=False, repr=False)
class Encoding(_Fitted):
    """From the user's columns to a matrix of numbers."""

    encoder: Encoder

    def transform(self, X: Any) -> Matrix:
        return self.encoder.transform(self.encoder.schema.read(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([feature.name for feature in self.encoder.features()], dtype=object)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Encoding({len(self.encoder.schema.columns)} columns)"


@dataclass(eq=False, repr=False)
class Blending(_Fitted):
    """The weighted mean of the members' probabilities, each calibrated on its own."""

    names: Sequence[str]
    models: Sequence[Model]
    calibrators: Sequence[Calibrator]
    weights: Array

    def proba(self, X: Matrix) -> Proba:
        members = zip(self.models, self.calibrators, self.weights, strict=True)
        return np.asarray(
            sum(weight * calibrator.apply(model.predict(X)) for model, calibrator, weight in members)
        )

    def transform(self, X: Matrix) -> Array:
        return self.proba(X).T

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        members = zip(self.names, self.weights, strict=True)
        return f"Blending({', '.join(f'{name} {weight:.0%}' for name, weight in members)})"


@dataclass(eq=False, repr=False)
class Calibration(_Fitted):
    """To probabilities that are right at the true class shares."""

    calibrator: Calibrator

    def transform(self, X: Array) -> Array:
        return self.calibrator.apply(X.T).T

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Calibration({self.calibrator.method})"


@dataclass(eq=False, repr=False)
class Decision(ClassifierMixin, _Fitted):  # type: ignore[misc]
    """From probabilities to the user's labels."""

    labels: Labels
    operating_point: OperatingPoint

    @property
    def classes_(self) -> Array:
        return self.labels.classes

    def predict(self, X: Array, **costs: Array) -> Array:
        return np.asarray(self.classes_[self.operating_point.rule.decide(X.T, self.labels.rare, costs)])

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Decision({self.operating_point.rule} for {self.operating_point.metric})"
