"""What a learner is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from autoimb.data.names import column_names
from autoimb.features.training_set import Shape, TrainingSet
from autoimb.learners.templates import Settings, Space, Template, check_template, configure, seeded
from autoimb.scoring.predictors import Predictor, SklearnPredictor
from autoimb.utils.arrays import Matrix, draw_by_weight

#: A built-in learner: a generator function of the rows, the stages and the settings.
Fit = Callable[..., Iterator[Predictor]]


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A learner's entry in the portfolio: settings that do well on most tables, tried before any search."""

    #: Its place among all learners' presets. Those below 200 are in order of gain per second on the
    #: benchmark's tables; the rest give every other method a try. None leaves it out.
    rank: int | None
    #: Its place where rare rows are many, and where they are very few, if that differs.
    rank_if_many_rare: int | None = None
    rank_if_few_rare: int | None = None
    settings: Settings = field(default_factory=dict)
    derived: bool = True
    resampler: str = "none"
    class_weight: float = 0.0
    #: Its weight in a blend that serves well on most tables. With few rare rows, selection leans to that one.
    prior: float = 0.0
    #: Whether the portfolio also tries it after each resampler.
    tries_resamplers: bool = False


@dataclass(frozen=True)
class Learner:
    """A scikit-learn classifier for the search to try, with the range of its settings.

    Parameters
    ----------
    name : str
        What the leaderboard calls it.
    estimator : estimator, class or function
        An instance to clone, or something to call with the settings. It needs `predict_proba` or
        `decision_function`, and receives a float32 matrix with no missing value. That starts with one feature
        for each column that is used, in the table's own order.
    space : dict, optional
        Each setting's range: `(low, high)`, `(low, high, "log")`, a list of choices, or an Optuna
        distribution. Whole-number ends give whole numbers.
    named : bool, default=False
        If True, it receives a DataFrame. A number's feature there has the name of its column.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> knn = Learner("knn", KNeighborsClassifier(), {"n_neighbors": (5, 100, "log")})
    """

    name: str
    estimator: Template = field(repr=False)
    space: Space = field(default_factory=dict, repr=False)
    _: KW_ONLY
    named: bool = field(default=False, repr=False)
    #: A setting that one run scores at each of several values in turn, such as a booster's rounds.
    staged: str | None = field(default=None, repr=False)
    stages: Sequence[Any] = field(default=(None,), repr=False)
    #: Roughly the seconds that the first stage takes. The built-in ones were fitted to timings on one core.
    seconds: Callable[[Shape], float] | None = field(default=None, repr=False)
    #: Whether it rebalances by itself, and so needs no resampler or class weights.
    balances: bool = field(default=False, repr=False)
    #: Whether it obeys `TrainingSet.monotone`.
    keeps_monotone: bool = field(default=False, repr=False)
    presets: Sequence[Preset] = field(default=(), repr=False)
    #: Whether a search tries it without being asked to.
    is_default: bool = field(default=True, repr=False)

    @property
    def first_preset(self) -> Preset:
        """What it starts with where the user names it."""
        return self.presets[0] if self.presets else Preset(rank=None)

    def check(self) -> None:
        """Raise `InputError` if it could only fail."""
        check_template(self.name, self.estimator, self.space, ("predict_proba", "decision_function"))

    def fit(self, data: TrainingSet, settings: Settings, stages: Sequence[Any]) -> Iterator[Predictor]:
        """Train, stage by stage.

        Parameters
        ----------
        data : TrainingSet
            The encoded rows, after any resampling.
        settings : dict
            A value for each name in `space`.
        stages : sequence
            The values of the `staged` setting to stop at.

        Yields
        ------
        Predictor
            The model at each stage.
        """
        order = np.array([at for at in data.user_order or range(data.X.shape[1]) if at < data.X.shape[1]])
        names = column_names(data.names[at] for at in order) if self.named else None
        for stage in stages:
            staged = {self.staged: stage} if self.staged else {}
            estimator = seeded(configure(self.estimator, {**settings, **staged}), data.seed)
            predictor = SklearnPredictor(estimator, order, names)
            fit_weighted(estimator, data, predictor.inputs)
            yield predictor


class BuiltIn(Learner):
    """A learner whose `estimator` turns the rows, the stages and the settings into predictors."""

    def fit(self, data: TrainingSet, settings: Settings, stages: Sequence[Any]) -> Iterator[Predictor]:
        yield from self.estimator(data, stages, **settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.name,)  # Its functions cannot be pickled.


def _built_in(name: str) -> Learner:
    from autoimb.learners import LEARNERS

    return LEARNERS[name]


def fit_weighted(estimator: Any, data: TrainingSet, inputs: Callable[[Matrix], Any] = np.asarray) -> Any:
    """Fit with the rows' weights, or on rows drawn by weight if the estimator takes none."""
    if np.ptp(data.weight) == 0:
        return estimator.fit(inputs(data.X), data.y)
    if has_fit_parameter(estimator, "sample_weight"):
        return estimator.fit(inputs(data.X), data.y, sample_weight=data.weight)
    one_of_each_class = np.unique(data.y, return_index=True)[1]
    rows = np.append(draw_by_weight(data.weight, data.seed), one_of_each_class)
    return estimator.fit(inputs(data.X[rows]), data.y[rows])
