"""One point of the search, and how to train it on encoded rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autoimb.features.training_set import TrainingSet, never
from autoimb.learners.base import Learner
from autoimb.learners.templates import Settings
from autoimb.resamplers import RESAMPLERS, Resampler, resample
from autoimb.scoring.predictors import Narrowed, Predictor, Regrouped
from autoimb.utils.arrays import Array, one_hot


@dataclass(frozen=True)
class Recipe:
    learner: Learner
    settings: Settings = field(default_factory=dict)
    resampler: Resampler = RESAMPLERS["none"]
    resampler_settings: Settings = field(default_factory=dict)
    #: Rows of a smaller class over rows of the largest, after resampling; None if it has no meaning.
    ratio: float | None = None
    #: A power from 0 (no weights) to 1 (balanced), or a weight for each class.
    class_weight: float | Sequence[float] = 0.0
    #: The value of the learner's staged setting, once validation has chosen it.
    stage: Any = None
    #: Whether the learner gets the derived columns too, where there are any.
    derived: bool = False

    @property
    def stages(self) -> Sequence[Any]:
        """The stages to train: all the learner's, until one is chosen."""
        return self.learner.stages if self.stage is None else [self.stage]

    @property
    def params(self) -> dict[str, Any]:
        """Everything about it, flat."""
        staged = {self.learner.staged: self.stage} if self.learner.staged and self.stage is not None else {}
        params = {
            "learner": self.learner.name,
            "resampler": self.resampler.name,
            "ratio": self.ratio,
            "class_weight": self.class_weight,
            "derived": self.derived,
        }
        owned = (
            (self.learner.name, {**self.settings, **staged}),
            (self.resampler.name, self.resampler_settings),
        )
        for owner, settings in owned:
            params |= {f"{owner}.{name}" if name in params else name: settings[name] for name in settings}
        return params

    @classmethod
    def of_params(cls, params: Mapping[str, Any], learner: Learner, resampler: Resampler) -> Recipe:
        """The reverse of `params`."""

        def settings_of(part: Learner | Resampler) -> dict[str, Any]:
            keys = {
                name: f"{part.name}.{name}" if f"{part.name}.{name}" in params else name
                for name in part.space
            }
            return {name: params[key] for name, key in keys.items() if key in params}

        return cls(
            learner,
            settings_of(learner),
            resampler,
            settings_of(resampler),
            params["ratio"],
            params["class_weight"],
            params.get(learner.staged or ""),
            params.get("derived", False),
        )

    def __str__(self) -> str:
        parts = [self.learner.name]
        if self.resampler.name != "none":
            parts.append(self.resampler.name + (f" to {self.ratio:.2g}" if self.ratio else ""))
        if self.class_weight:
            parts.append("class weights")
        return " + ".join(parts)


@dataclass(frozen=True)
class Training:
    """A recipe being trained: a predictor for each stage comes from `predictors`."""

    predictors: Iterator[Predictor]
    #: Rows per class, before and after resampling.
    counts: Mapping[str, list[int]]


def train(recipe: Recipe, rows: TrainingSet, seed: int, should_stop: Callable[[], bool] = never) -> Training:
    """Resample, weight and start to fit. This is the only way from a recipe to a predictor."""
    present, codes = np.unique(rows.y, return_inverse=True)
    data = replace(rows, y=codes, n_classes=len(present), seed=seed, should_stop=should_stop)
    is_narrowed = rows.n_derived and not recipe.derived
    if is_narrowed:
        data = data.without_derived()
    data = resample(recipe.resampler, recipe.ratio or 1.0, recipe.resampler_settings, data)
    weight = data.weight * _class_weights(recipe.class_weight, data, present)[data.y]
    data = replace(data, weight=weight / weight.mean())
    predictors = recipe.learner.fit(data, recipe.settings, recipe.stages)
    if is_narrowed:
        predictors = (Narrowed(data.X.shape[1], predictor) for predictor in predictors)
    if len(present) < rows.n_classes:
        membership = one_hot(present, rows.n_classes).astype(float)
        predictors = (Regrouped(predictor, membership) for predictor in predictors)
    before = np.bincount(rows.y, minlength=rows.n_classes).tolist()
    after = np.bincount(present[data.y], minlength=rows.n_classes).tolist()
    return Training(predictors, {"before": before, "after": after})


def _class_weights(class_weight: float | Sequence[float], data: TrainingSet, present: Array) -> Array:
    if isinstance(class_weight, Sequence):
        return np.asarray(class_weight)[present]
    return np.asarray(data.shares**-class_weight)
