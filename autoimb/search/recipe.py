"""One point of the search, and how to train it on encoded rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autoimb.learners.base import Learner, Settings, Task
from autoimb.resamplers import RESAMPLERS, Resampler, resample
from autoimb.scoring.predictors import Model, Regrouped
from autoimb.utils.arrays import Array, Matrix, one_hot


@dataclass(frozen=True)
class Rows:
    """Encoded training rows."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int
    blocks: Sequence[slice] = ()
    #: Their number over that of the rows that the final model trains on.
    portion: float = 1.0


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

    @property
    def params(self) -> dict[str, Any]:
        """Everything about it, flat."""
        staged = {self.learner.staged: self.stage} if self.learner.staged and self.stage is not None else {}
        params = {
            "learner": self.learner.name,
            "resampler": self.resampler.name,
            "ratio": self.ratio,
            "class_weight": self.class_weight,
        }
        owned = (
            (self.learner.name, {**self.settings, **staged}),
            (self.resampler.name, self.resampler_settings),
        )
        for owner, settings in owned:
            params |= {f"{owner}.{name}" if name in params else name: settings[name] for name in settings}
        return params

    def __str__(self) -> str:
        parts = [self.learner.name]
        if self.resampler.name != "none":
            parts.append(self.resampler.name + (f" to {self.ratio:.2g}" if self.ratio else ""))
        if self.class_weight:
            parts.append("class weights")
        return " + ".join(parts)


@dataclass(frozen=True)
class Training:
    """A recipe being trained: a model for each stage comes from `models`."""

    models: Iterator[Model]
    #: Rows per class, before and after resampling.
    counts: Mapping[str, list[int]]


def train(recipe: Recipe, rows: Rows, seed: int, stop: Callable[[], bool] = bool) -> Training:
    """Resample, weight and start to fit. This is the only way from a recipe to a model."""
    present, codes = np.unique(rows.y, return_inverse=True)
    task = Task(rows.X, codes, rows.weight, seed, stop, rows.portion)
    task = resample(recipe.resampler, recipe.ratio or 1.0, recipe.resampler_settings, task, rows.blocks)
    weight = task.weight * _class_weights(recipe.class_weight, task, present)[task.y]
    task = replace(task, weight=weight / weight.mean())
    stages = recipe.learner.stages if recipe.stage is None else [recipe.stage]
    models = recipe.learner.fit(task, recipe.settings, stages)
    if len(present) < rows.n_classes:
        belongs = one_hot(present, rows.n_classes).astype(float)
        models = (Regrouped(model, belongs) for model in models)
    before, after = (np.bincount(y, minlength=rows.n_classes).tolist() for y in (rows.y, present[task.y]))
    return Training(models, {"before": before, "after": after})


def _class_weights(class_weight: float | Sequence[float], task: Task, present: Array) -> Array:
    if isinstance(class_weight, Sequence):
        return np.asarray(class_weight)[present]
    return np.asarray(task.shares**-class_weight)
