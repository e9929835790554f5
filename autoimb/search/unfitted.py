"""A recipe as an ordinary imbalanced-learn pipeline, to read or retrain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.data.schema import Schema
from autoimb.features.derived import Derivation
from autoimb.features.encoder import Encoder, fit_encoder
from autoimb.features.screening import Screen
from autoimb.features.targets import Targets
from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import Learner
from autoimb.resamplers import Resampler, resample
from autoimb.search.recipe import Recipe, train
from autoimb.utils.arrays import Array, Matrix
from autoimb.validation.splits import FOLDS, stratified_splits


def _matrix(X: Any) -> Matrix:
    return np.ascontiguousarray(X, dtype=np.float32)


def _training_set(X: Any, y: Any, seed: int) -> tuple[Array, TrainingSet]:
    """The classes and the rows. Which features are discrete or derived travels in a frame's `attrs`."""
    classes, codes = np.unique(np.asarray(y), return_inverse=True)
    layout = getattr(X, "attrs", {}).get("layout", {})
    return classes, TrainingSet(_matrix(X), codes, np.ones(len(codes)), len(classes), seed=seed, **layout)


@dataclass(eq=False, repr=False)
class TableEncoder(BaseEstimator):  # type: ignore[misc]
    """Fills, scales, encodes and derives from the user's columns. Target encodings are cross-fitted."""

    schema: Schema
    derivation: Derivation = field(default_factory=Derivation)
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> TableEncoder:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> pd.DataFrame:
        codes = np.unique(np.asarray(y), return_inverse=True)[1]
        splits = stratified_splits(codes, np.arange(len(codes)), FOLDS, self.random_state)
        values, weight = self.schema.read(X), np.ones(len(codes))
        encoded = fit_encoder(self.schema, values, codes, weight, lambda: splits)
        screen = Screen(*encoded, values, Targets.of(codes, weight), lambda: splits, groups=None)
        self.encoder_, matrix = screen.with_derived(self.derivation)
        frame = pd.DataFrame(matrix)
        frame.attrs["layout"] = {
            "discrete_spans": self.encoder_.discrete_spans,
            "n_derived": self.encoder_.n_derived,
        }
        return frame

    def transform(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(self.encoder_.transform(self.schema.read(X)))


@dataclass(eq=False, repr=False)
class Sampler(BaseEstimator):  # type: ignore[misc]
    """Resamples training rows to a ratio."""

    resampler: Resampler
    ratio: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    random_state: int = 0

    def fit_resample(self, X: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, Array]:
        classes, data = _training_set(X, y, self.random_state)
        data = resample(self.resampler, self.ratio or 1.0, self.settings, data)
        frame = pd.DataFrame(data.X)
        frame.attrs = X.attrs
        return frame, classes[data.y]


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A learner with its settings and class weights. Uncalibrated, it predicts the likeliest class."""

    learner: Learner
    settings: Mapping[str, Any] = field(default_factory=dict)
    class_weight: float | Sequence[float] = 0.0
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Classifier:
        self.classes_, rows = _training_set(X, y, self.random_state)
        settings = dict(self.settings)
        stage = settings.pop(self.learner.staged, self.learner.stages[-1]) if self.learner.staged else None
        recipe = Recipe(self.learner, settings, class_weight=self.class_weight, stage=stage, derived=True)
        self.predictor_ = next(train(recipe, rows, self.random_state).predictors)
        return self

    def predict_proba(self, X: Any) -> Array:
        return self.predictor_.predict(_matrix(X)).T

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def unfitted_pipeline(recipe: Recipe, encoder: Encoder, seed: int) -> Pipeline:
    staged = {recipe.learner.staged: recipe.stage} if recipe.learner.staged else {}
    derivation = encoder.derived.derivation if recipe.derived and encoder.derived else Derivation()
    return Pipeline(
        [
            ("encoding", TableEncoder(encoder.schema, derivation, seed)),
            ("resampling", Sampler(recipe.resampler, recipe.ratio, dict(recipe.resampler_settings), seed)),
            ("model", Classifier(recipe.learner, {**recipe.settings, **staged}, recipe.class_weight, seed)),
        ]
    )
