"""What a learner is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from autoimb.errors import InputError, unknown
from autoimb.scoring.predictors import Model, Opaque
from autoimb.utils.arrays import Array, Matrix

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
    #: A fold's share of the rows. A calibrator learnt on folds suits the refit only if both are held back
    #: alike, so a setting whose effect depends on the number of rows is scaled by this.
    portion: float = 1.0

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.asarray(np.bincount(self.y, self.weight) / self.weight.sum())


def _is_instance(template: Any) -> bool:
    return hasattr(template, "get_params") and not isinstance(template, type)


def configure(template: Any, settings: Settings) -> Any:
    """A new estimator from an instance to clone, or from a class or function to call."""
    if _is_instance(template):
        return clone(template).set_params(**clone(dict(settings), safe=False))
    return template(**settings)


def seeded(estimator: Any, seed: int) -> Any:
    """The estimator with a seed wherever it, or one inside it, would draw from NumPy's global state."""
    if _is_instance(estimator):
        params = estimator.get_params()
        unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    return estimator


def check_template(name: object, template: Any, space: object, methods: Sequence[str]) -> None:
    """Refuse a user's part that could only fail. Unless it is a function, it needs one of the methods."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A learner's or resampler's first argument is its name, not {name!r}.")
    if not isinstance(space, Mapping):
        raise InputError(f"The space of {name!r} must be a dict of ranges by setting, not {space!r}.")
    is_function = callable(template) and not isinstance(template, type) and not _is_instance(template)
    if not is_function and not any(hasattr(template, method) for method in methods):
        raise InputError(f"{name!r} has no {' or '.join(methods)}. Pass one that has, not {template!r}.")
    if not callable(template) and not _is_instance(template):
        raise InputError(f"{name!r} has no get_params, so it cannot be cloned. Pass its class instead.")
    for setting in space if _is_instance(template) else ():
        if setting not in template.get_params():
            raise unknown(f"setting of {name!r} called", setting, template.get_params())


def draw_by_weight(weight: Array, seed: int) -> Array:
    """As many positions as weights. The draws are evenly spaced, so mild weights lose few rows."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weight))
    marks = (rng.random() + np.arange(len(weight))) * weight.mean()
    return np.asarray(order[np.searchsorted(np.cumsum(weight[order])[:-1], marks, side="right")])


def fit_weighted(estimator: Any, task: Task) -> Any:
    """Fit with the task's weights, or on rows drawn by weight if the estimator takes none."""
    if np.ptp(task.weight) == 0:
        return estimator.fit(task.X, task.y)
    if has_fit_parameter(estimator, "sample_weight"):
        return estimator.fit(task.X, task.y, sample_weight=task.weight)
    drawn = draw_by_weight(task.weight, task.seed)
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

    def check(self) -> None:
        """Raise `InputError` if it could only fail."""
        check_template(self.name, self.estimator, self.space, ("predict_proba", "decision_function"))

    def fit(self, task: Task, settings: Settings, stages: Sequence[Any]) -> Iterator[Model]:
        """Yield a model for each stage."""
        for stage in stages:
            staged = {self.staged: stage} if self.staged else {}
            estimator = seeded(configure(self.estimator, {**settings, **staged}), task.seed)
            # All trials share a fold's rows, and a user's estimator may work in place.
            yield Opaque(fit_weighted(estimator, replace(task, X=task.X.copy())))


class BuiltIn(Learner):
    """A learner whose `estimator` is a generator function of the task, the stages and the settings."""

    def fit(self, task: Task, settings: Settings, stages: Sequence[Any]) -> Iterator[Model]:
        yield from self.estimator(task, stages, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.name,)  # Its functions cannot be pickled.


def _built_in(name: str) -> Learner:
    from autoimb.learners import LEARNERS

    return LEARNERS[name]
