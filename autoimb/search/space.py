"""The search space: from an Optuna trial to a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import BaseTrial

from autoimb.data.names import column_names
from autoimb.errors import InputError
from autoimb.features.training_set import Shape
from autoimb.learners import LEARNERS
from autoimb.learners.base import Learner
from autoimb.resamplers import RESAMPLERS, Resampler, max_ratio
from autoimb.search.problem import Problem
from autoimb.search.recipe import Recipe
from autoimb.utils.text import stable_repr

#: Optuna's parameters, by name.
Params = dict[str, Any]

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
    has_derived: bool = False

    @classmethod
    def of(cls, problem: Problem) -> SearchSpace:
        """What the user named, or else the built-in methods that suit the table and the budget."""
        options, cv = problem.options, problem.cv
        max_seconds = SLOWEST_SHARE * options.reading.seconds / len(cv.folds)

        def is_quick(part: Learner | Resampler) -> bool:
            return part.name in ALWAYS or part.seconds is None or part.seconds(cv.shape) <= max_seconds

        resamplers = {part.name: part for part in options.resamplers or filter(is_quick, RESAMPLERS.values())}

        def is_offered(learner: Learner) -> bool:
            suits_resamplers = "none" in resamplers or not learner.balances
            suits_constraints = learner.keeps_monotone or not problem.table.monotone
            return learner.is_default and is_quick(learner) and suits_resamplers and suits_constraints

        learners = {part.name: part for part in options.learners or filter(is_offered, LEARNERS.values())}
        class_weight = options.pinned_class_weight(problem.table.labels)
        return cls(learners, resamplers, cv.shape, len(cv.folds), options.ratio, class_weight, cv.has_derived)

    def __post_init__(self) -> None:
        self.describe()  # Refuses a bad range before any training.

    @property
    def own_ratio(self) -> float:
        return self.shape.smallest / self.shape.largest

    def distributions(self, learner: Learner) -> dict[str, Any]:
        """All that is chosen together for a learner, by Optuna's name for it."""
        distributions = _distributions(learner)
        if not (learner.balances and "none" in self.resamplers):
            distributions["resampler"] = CategoricalDistribution(list(self.resamplers))
            if self.ratio is None:
                distributions["ratio"] = FloatDistribution(self.own_ratio, 1, log=True)
        if self.class_weight is None and not learner.balances:
            distributions["class_weight"] = FloatDistribution(0, 1, step=0.05)
        if self.has_derived:
            distributions["derived"] = CategoricalDistribution([True, False])
        return distributions

    def completed(self, params: Params) -> Params:
        """A trial's parameters, with neutral values for those that it had no use for."""
        return {"resampler": "none", "ratio": self.own_ratio, "derived": True, **params}

    def recipe(self, trial: BaseTrial) -> Recipe:
        learner = self.learners[str(trial.suggest_categorical("learner", list(self.learners)))]
        distributions = self.distributions(learner)

        def choose(name: str, otherwise: Any) -> Any:
            return _suggest(trial, name, distributions[name]) if name in distributions else otherwise

        resampler, ratio = self.resamplers[choose("resampler", "none")], None
        if resampler.uses_ratio:
            highest = max_ratio(self.shape) if resampler.adds_rows else 1.0
            ratio = self.ratio or min(highest, choose("ratio", 1.0))
        return Recipe(
            learner,
            _settings(trial, learner),
            resampler,
            _settings(trial, resampler),
            ratio,
            choose("class_weight", self.class_weight or 0.0),
            derived=choose("derived", False),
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
        return {
            "ranges": ranges,
            "ratio": self.ratio,
            "class_weight": self.class_weight,
            "derived": self.has_derived,
        }


def _distributions(part: Learner | Resampler) -> dict[str, Any]:
    ranges = {f"{part.name}.{name}": given for name, given in part.space.items()}
    return {name: _distribution(name, given) for name, given in ranges.items()}


def _distribution(name: str, given: Any) -> Any:
    if isinstance(given, CategoricalDistribution | FloatDistribution | IntDistribution):
        return given
    if isinstance(given, list) and given:
        return CategoricalDistribution(_stored_choices(given))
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


def _stored_choices(choices: Sequence[object]) -> list[Any]:
    """What Optuna cannot store goes by its name, numbered where names repeat, as those of lambdas do."""
    names = column_names(map(stable_repr, choices))
    return [
        choice if choice is None or isinstance(choice, str | int | float) else name
        for choice, name in zip(choices, names, strict=True)
    ]


def _settings(trial: BaseTrial, part: Learner | Resampler) -> dict[str, Any]:
    settings = {}
    for (name, given), (key, distribution) in zip(
        part.space.items(), _distributions(part).items(), strict=True
    ):
        value = _suggest(trial, key, distribution)
        settings[name] = given[distribution.choices.index(value)] if isinstance(given, list) else value
    return settings


def _suggest(trial: BaseTrial, name: str, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    suggest = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
    return suggest(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
