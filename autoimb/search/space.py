"""The search space: from an Optuna trial to a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import BaseTrial

from autoimb.errors import InputError
from autoimb.features.training_set import Shape
from autoimb.learners import LEARNERS
from autoimb.learners.base import Learner
from autoimb.resamplers import RESAMPLERS, Resampler, max_ratio
from autoimb.search.problem import Problem
from autoimb.search.recipe import Recipe

#: A method is offered unasked only if a trial's first stage should take less than this share of the budget.
SLOWEST_SHARE = 0.3
#: Offered on any table, so that there is always something to try.
ALWAYS = ("linear", "lightgbm", "none")


@dataclass(frozen=True)
class SearchSpace:
    learners: Mapping[str, Learner]
    resamplers: Mapping[str, Resampler]
    shape: Shape
    n_folds: int
    #: Pinned values, or None to search.
    ratio: float | None = None
    class_weight: float | Sequence[float] | None = None

    @classmethod
    def of(cls, problem: Problem) -> "SearchSpace":
        """What the user named, or else the built-in methods that suit the table and the budget."""
        options, cv = problem.options, problem.cv
        max_seconds = SLOWEST_SHARE * options.reading.seconds / len(cv.folds)

        def is_quick(part: Learner | Resampler) -> bool:
            return part.name in ALWAYS or part.seconds is None or part.seconds(cv.shape) <= max_seconds

        resamplers = {part.name: part for part in options.resamplers or filter(is_quick, RESAMPLERS.values())}

        def is_offered(learner: Learner) -> bool:
            suits_resamplers = "none" in resamplers or not learner.balances
            return learner.is_default and is_quick(learner) and suits_resamplers

        learners = {part.name: part for part in options.learners or filter(is_offered, LEARNERS.values())}
        class_weight = options.pinned_class_weight(problem.table.labels)
        return cls(learners, resamplers, cv.shape, len(cv.folds), options.ratio, class_weight)

    def __post_init__(self) -> None:
        self.describe()  # Refuses a bad range before any training.

    @property
    def own_ratio(self) -> float:
        return self.shape.smallest / self.shape.largest

    def recipe(self, trial: BaseTrial) -> Recipe:
        learner = self.learners[str(trial.suggest_categorical("learner", list(self.learners)))]
        if learner.balances and "none" in self.resamplers:
            resampler = self.resamplers["none"]
        else:
            resampler = self.resamplers[str(trial.suggest_categorical("resampler", list(self.resamplers)))]
        class_weight = self.class_weight
        if class_weight is None:
            class_weight = 0.0 if learner.balances else trial.suggest_float("class_weight", 0, 1, step=0.05)
        ratio = None
        if resampler.uses_ratio:
            highest = max_ratio(self.shape) if resampler.adds_rows else 1.0
            ratio = self.ratio or min(highest, trial.suggest_float("ratio", self.own_ratio, 1, log=True))
        return Recipe(
            learner, _suggest(trial, learner), resampler, _suggest(trial, resampler), ratio, class_weight
        )

    def seconds(self, recipe: Recipe) -> float:
        """Roughly how long a recipe's first stage takes on all the folds."""
        shape, learner, resampler = self.shape, recipe.learner, recipe.resampler
        grown = shape
        if recipe.ratio and resampler.adds_rows:
            grown = replace(shape, rows=shape.rows + int(recipe.ratio * shape.largest) * (shape.classes - 1))
        learning = learner.seconds(grown) if learner.seconds else 0
        return self.n_folds * (learning + (resampler.seconds(shape) if resampler.seconds else 0))

    def describe(self) -> dict[str, Any]:
        """What a stored search must share with this one."""
        parts: list[Learner | Resampler] = [*self.learners.values(), *self.resamplers.values()]
        ranges = [[part.name, {name: str(d) for name, d in _distributions(part).items()}] for part in parts]
        return {"ranges": ranges, "ratio": self.ratio, "class_weight": self.class_weight}


def _distributions(part: Learner | Resampler) -> dict[str, Any]:
    return {name: _distribution(f"{part.name}.{name}", given) for name, given in part.space.items()}


def _distribution(name: str, given: Any) -> Any:
    if isinstance(given, CategoricalDistribution | FloatDistribution | IntDistribution):
        return given
    if isinstance(given, list) and given:
        return CategoricalDistribution([choice if _is_plain(choice) else repr(choice) for choice in given])
    try:
        low, high, *scale = given
        kind = (
            IntDistribution if isinstance(low, Integral) and isinstance(high, Integral) else FloatDistribution
        )
        return kind(low, high, log={(): False, ("log",): True}[tuple(scale)])
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot read the range of {name}: {given!r}. Give (low, high), (low, high, 'log') "
            "or a list of choices."
        ) from error


def _is_plain(choice: object) -> bool:
    """Whether Optuna can store it."""
    return choice is None or isinstance(choice, str | int | float)


def _suggest(trial: BaseTrial, part: Learner | Resampler) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, distribution in _distributions(part).items():
        key = f"{part.name}.{name}"
        if isinstance(distribution, CategoricalDistribution):
            choices = part.space[name] if isinstance(part.space[name], list) else distribution.choices
            settings[name] = choices[
                distribution.choices.index(trial.suggest_categorical(key, distribution.choices))
            ]
        else:
            suggest = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
            settings[name] = suggest(
                key, distribution.low, distribution.high, step=distribution.step, log=distribution.log
            )
    return settings
