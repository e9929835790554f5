"""A recipe as an ordinary imbalanced-learn pipeline, to read or retrain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import BaseEstimator, ClassifierMixin

from autoimb.data.schema import Schema
from autoimb.features.fitting import fit_encoder
from autoimb.learners.base import Learner, Task
from autoimb.resamplers import Resampler, resample
from autoimb.search.recipe import Recipe, Rows, train
from autoimb.utils.arrays import Array, Matrix
from autoimb.validation.splits import FOLDS, stratified_splits


def _matrix(X: Any) -> Matrix:
    return np.ascontiguousarray(X, dtype=np.float32)


@dataclass(eq=False, repr=False)
class TableEncoder(BaseEstimator):  # type: ignore[misc]
    """Fills, scales and encodes the user's columns. Class rates are cross-fitted on the training rows."""

    schema: Schema
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> "TableEncoder":
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> pd.DataFrame:
        codes = np.unique(np.asarray(y), return_inverse=True)[1]
        splits = stratified_splits(codes, np.arange(len(codes)), FOLDS, self.random_state)
        encoded = fit_encoder(self.schema, self.schema.read(X), codes, splits)
        self.encoder_ = encoded.encoder
        frame = pd.DataFrame(encoded.matrix)
        frame.attrs["blocks"] = encoded.blocks  # Tells the sampler which columns to keep whole.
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

    def fit_resample(self, X: pd.DataFrame, y: Any) -> tuple[Matrix, Array]:
        classes, codes = np.unique(np.asarray(y), return_inverse=True)
        task = Task(_matrix(X), codes, np.ones(len(codes)), self.random_state)
        task = resample(self.resampler, self.ratio or 1.0, self.settings, task, X.attrs.get("blocks", ()))
        return task.X, classes[task.y]


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A learner with its settings and class weights. Uncalibrated, it predicts the likeliest class."""

    learner: Learner
    settings: Mapping[str, Any] = field(default_factory=dict)
    class_weight: float | Sequence[float] = 0.0
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> "Classifier":
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        settings = dict(self.settings)
        stage = settings.pop(self.learner.staged, self.learner.stages[-1]) if self.learner.staged else None
        recipe = Recipe(self.learner, settings, class_weight=self.class_weight, stage=stage)
        rows = Rows(_matrix(X), codes, np.ones(len(codes)), len(self.classes_))
        self.model_ = next(train(recipe, rows, self.random_state).models)
        return self

    def predict_proba(self, X: Any) -> Array:
        return self.model_.predict(_matrix(X)).T

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def unfitted_pipeline(recipe: Recipe, schema: Schema, seed: int) -> Pipeline:
    staged = {recipe.learner.staged: recipe.stage} if recipe.learner.staged else {}
    return Pipeline(
        [
            ("encoding", TableEncoder(schema, seed)),
            ("resampling", Sampler(recipe.resampler, recipe.ratio, dict(recipe.resampler_settings), seed)),
            ("model", Classifier(recipe.learner, {**recipe.settings, **staged}, recipe.class_weight, seed)),
        ]
    )
