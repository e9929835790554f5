"""What a learner is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from autoimb.arrays import Array, Matrix
from autoimb.models.base import Model, Opaque

#: Each setting's range: `(low, high)`, `(low, high, "log")`, a list of choices, or an Optuna distribution.
Space = Mapping[str, Any]
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Shape:
    """The size of an encoded training set."""

    rows: int
    columns: int
    classes: int
    #: Rows of the smallest and the largest class.
    smallest: int
    largest: int

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 else self.classes


@dataclass(frozen=True)
class Task:
    """Training rows, after any resampling. Their codes run from 0 with none absent."""

    X: Matrix
    y: Array
    weight: Array
    seed: int = 0
    #: Whether to give up: a learner then yields what it has.
    stop: Callable[[], bool] = bool

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.asarray(np.bincount(self.y, self.weight) / self.weight.sum())


def configure(template: Any, settings: Settings, seed: int) -> Any:
    """A new, seeded estimator from an instance to clone, or from a class or function to call."""
    is_instance = hasattr(template, "get_params") and not isinstance(template, type)
    made = clone(template).set_params(**settings) if is_instance else template(**settings)
    if hasattr(made, "get_params"):
        params = made.get_params()
        unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
        made.set_params(**dict.fromkeys(unseeded, seed))
    return made


def fit_weighted(estimator: Any, task: Task) -> Any:
    """Fit with the task's weights, or on rows drawn by weight if the estimator takes none."""
    if np.ptp(task.weight) == 0:
        return estimator.fit(task.X, task.y)
    if has_fit_parameter(estimator, "sample_weight"):
        return estimator.fit(task.X, task.y, sample_weight=task.weight)
    drawn = np.random.default_rng(task.seed).choice(
        len(task.y), len(task.y), p=task.weight / task.weight.sum()
    )
    rows = np.append(drawn, np.unique(task.y, return_index=True)[1])
    return estimator.fit(task.X[rows], task.y[rows])


@dataclass(frozen=True)
class Learner:
    """A scikit-learn classifier for the search to try, with the range of its settings.

    Parameters
    ----------
    name : str
        What the leaderboard calls it.
    estimator : estimator, class or function
        An instance to clone, or something to call with the settings. It needs `predict_proba` or
        `decision_function`, and receives a float32 matrix with no missing value.
    space : dict, optional
        Each setting's range: `(low, high)`, `(low, high, "log")`, a list of choices, or an Optuna
        distribution. Whole-number ends give whole numbers.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> knn = Learner("knn", KNeighborsClassifier(), {"n_neighbors": (5, 100, "log")})
    """

    name: str
    estimator: Any = field(repr=False)
    space: Space = field(default_factory=dict, repr=False)
    _: KW_ONLY
    #: A setting that one run scores at each of several values in turn, such as a booster's rounds.
    staged: str | None = field(default=None, repr=False)
    stages: Sequence[Any] = field(default=(None,), repr=False)
    #: Roughly the seconds that the first stage takes.
    seconds: Callable[[Shape], float] | None = field(default=None, repr=False)
    #: Whether it rebalances by itself, and so needs no resampler or class weights.
    balances: bool = field(default=False, repr=False)

    def fit(self, task: Task, settings: Settings, stages: Sequence[Any]) -> Iterator[Model]:
        """Yield a model for each stage."""
        yield Opaque(fit_weighted(configure(self.estimator, settings, task.seed), task))


class BuiltIn(Learner):
    """A learner whose `estimator` is a generator function of the task, the stages and the settings."""

    def fit(self, task: Task, settings: Settings, stages: Sequence[Any]) -> Iterator[Model]:
        yield from self.estimator(task, stages, **settings)
