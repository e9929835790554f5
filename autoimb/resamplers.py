"""Resamplers, and the one function that applies them to training rows."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from imblearn import over_sampling, under_sampling
from imblearn.base import BaseSampler
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.under_sampling.base import BaseUnderSampler
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from autoimb.features.training_set import Shape, TrainingSet
from autoimb.learners.templates import Settings, Space, Template, check_template, configure, seeded
from autoimb.utils.arrays import Array, Matrix

#: The most cells that oversampling may add to one training set: 80 MB.
MAX_NEW_CELLS = 20_000_000
#: A synthetic row's flags and categories are the commonest among this many real rows nearest to it.
VOTERS = 3
#: A column with at most this share of distinct values takes only those, as a count does.
DISCRETE_SHARE = 0.5
#: Rows this near are the same, but for rounding.
SAME_ROW = 1e-3

#: Whether it adds or removes rows to reach the ratio, or has no use for one.
Effect = Literal["adds", "removes", "no ratio"]


@dataclass(frozen=True)
class Resampler:
    """An imbalanced-learn sampler for the search to try, with the range of its settings.

    An over-, under- or combined sampler gets its `sampling_strategy` from the searched ratio.

    Parameters
    ----------
    name : str
        What the leaderboard calls it.
    sampler : sampler, class or function
        An instance to clone, or something to call with the settings. It needs `fit_resample`.
    space : dict, optional
        Each setting's range, as for `Learner`.

    Examples
    --------
    >>> from imblearn.over_sampling import SVMSMOTE
    >>> svm_smote = Resampler("svm_smote", SVMSMOTE(), {"k_neighbors": (2, 8)})
    """

    name: str
    sampler: Template = field(repr=False)
    space: Space = field(default_factory=dict, repr=False)
    _: KW_ONLY
    #: Roughly the seconds that it takes.
    seconds: Callable[[Shape], float] | None = field(default=None, repr=False)
    #: Its place in the portfolio, on the scale of `Preset.rank`. None leaves it out.
    rank: int | None = field(default=250, repr=False)

    @property
    def effect(self) -> Effect:
        """Whether it "adds" or "removes" rows to reach the ratio, or takes "no ratio"."""
        is_function = callable(self.sampler) and not isinstance(self.sampler, type | BaseSampler)
        kind = self.sampler if isinstance(self.sampler, type) else type(self.sampler)
        return "adds" if is_function else _effect_of(kind)

    @property
    def uses_ratio(self) -> bool:
        """Whether the search chooses a ratio for it."""
        return self.effect != "no ratio"

    @property
    def adds_rows(self) -> bool:
        """Whether it oversamples."""
        return self.effect == "adds"

    def check(self) -> None:
        """Raise `InputError` if it could only fail."""
        check_template(self.name, self.sampler, self.space, ("fit_resample",))

    def apply(self, data: TrainingSet, ratio: float, settings: Settings) -> TrainingSet:
        """Resample training rows.

        Parameters
        ----------
        data : TrainingSet
            The encoded rows.
        ratio : float
            The rows of a smaller class over those of the largest, afterwards.
        settings : dict
            A value for each name in `space`.

        Returns
        -------
        TrainingSet
            The new rows, with their weights.
        """
        sampler = configure(self.sampler, settings)
        effect = _effect_of(type(sampler))
        if effect != "no ratio":
            find_targets = _oversampling_targets if effect == "adds" else _undersampling_targets
            targets = find_targets(np.bincount(data.y), ratio)
            if not targets:
                return data
            # A combined sampler that was handed its own SMOTE leaves the strategy to that.
            (getattr(sampler, "smote", None) or sampler).set_params(sampling_strategy=targets)
        # All trials share a fold's rows, and a user's sampler may work in place.
        return _run(sampler, replace(data, X=data.X.copy()))


def _effect_of(kind: type) -> Effect:
    if issubclass(kind, BaseOverSampler | SMOTEENN | SMOTETomek):
        return "adds"
    return "removes" if issubclass(kind, BaseUnderSampler) else "no ratio"


@dataclass(frozen=True)
class _BuiltIn(Resampler):
    """A resampler whose `sampler` is a list of steps.

    Each makes a sampler from the classes' row counts, the ratio and the settings; None if there is no need.
    """

    sampler: Sequence[Callable[[Array, float, Settings], Any]] = field(repr=False)
    effect: Effect = field(default="adds", repr=False)

    def check(self) -> None:
        pass

    def apply(self, data: TrainingSet, ratio: float, settings: Settings) -> TrainingSet:
        own_ratio = _ratio_of(data.y, data.n_classes)
        for step in self.sampler:
            if sampler := step(np.bincount(data.y), ratio, settings):
                after = _run(sampler, data)
                # Where classes overlap, cleaning can take most of the largest.
                data = after if _ratio_of(after.y, data.n_classes) >= own_ratio else data
        return data

    def __reduce__(self) -> tuple[Any, ...]:
        return _built_in, (self.name,)  # Its functions cannot be pickled.


def _built_in(name: str) -> Resampler:
    return RESAMPLERS[name]


def _ratio_of(y: Array, n_classes: int) -> float:
    counts = np.bincount(y, minlength=n_classes)
    return float(counts.min() / counts.max())


def resample(resampler: Resampler, ratio: float, settings: Settings, data: TrainingSet) -> TrainingSet:
    """The training rows after resampling, with their weights."""
    after = resampler.apply(data, ratio, settings)
    if len(np.unique(after.y)) < data.n_classes:
        raise ValueError(f"{resampler.name} removed every row of a class")
    return after


def _run(sampler: Any, data: TrainingSet) -> TrainingSet:
    X, y = seeded(sampler, data.seed).fit_resample(data.X, data.y)
    X, y = np.ascontiguousarray(X, dtype=np.float32), np.asarray(y)
    if isinstance(sampler, BaseOverSampler) and len(y) == len(data.y):
        raise ValueError(f"{type(sampler).__name__} found no row to make new ones from")
    rows = getattr(sampler, "sample_indices_", None)
    if rows is not None and np.array_equal(X, data.X[rows]):  # A smoothed bootstrap moves the rows it names.
        return replace(data, X=X, y=y, weight=data.weight[rows])
    return _complete_synthetic_rows(X, y, data)


def _complete_synthetic_rows(X: Matrix, y: Array, real: TrainingSet) -> TrainingSet:
    """Give synthetic rows real values, whole categories, and the weight of their class's nearest real row.

    Each category is the commonest among the nearest real rows: the rule of SMOTE-NC and SMOTE-N, here for
    every sampler, including those that have no such form.
    """
    is_appended = np.array_equal(X[: len(real.y)], real.X)
    n_real = len(real.y) if is_appended else 0
    weight = np.append(real.weight[:n_real], np.full(len(y) - n_real, real.weight[0]))
    _snap_to_real_values(X[n_real:], real.X)
    if not real.discrete_spans and np.ptp(real.weight) == 0:
        return replace(real, X=X, y=y, weight=weight)
    for code in np.unique(y[n_real:]):
        made, parents = n_real + np.flatnonzero(y[n_real:] == code), np.flatnonzero(real.y == code)
        nearest = parents[_voters(X[made], real.X[parents])]
        weight[made] = real.weight[nearest[:, 0]]
        for span in real.discrete_spans:
            first, second, third = real.X[:, span][nearest.T]
            X[made, span] = np.where((second == third).all(axis=1, keepdims=True), second, first)
    return replace(real, X=X, y=y, weight=weight)


def _snap_to_real_values(made: Matrix, real: Matrix) -> None:
    """Move a discrete cell to the nearest real value, or trees would learn rules such as 0 < count < 1."""
    for cells, column in zip(made.T, real.T, strict=True):
        values = np.unique(column)
        if len(values) <= DISCRETE_SHARE * len(column):
            cells[:] = values[np.searchsorted(values[:-1] / 2 + values[1:] / 2, cells)]


def _voters(made: Matrix, real: Matrix) -> Array:
    """The nearest real rows to each made one. The very nearest has every vote if it is that row itself."""
    search = NearestNeighbors(n_neighbors=VOTERS if len(real) >= VOTERS else 1, algorithm="brute")
    distances, nearest = search.fit(real).kneighbors(made)
    nearest = np.where(distances[:, :1] < SAME_ROW, nearest[:, :1], nearest)
    return np.broadcast_to(nearest, (len(made), VOTERS))


def max_ratio(shape: Shape) -> float:
    """The highest ratio that oversampling may reach within `MAX_NEW_CELLS`."""
    new_rows = MAX_NEW_CELLS / shape.columns / (shape.classes - 1)
    return min(1.0, (shape.smallest + new_rows) / shape.largest)


def _oversampling_targets(counts: Array, ratio: float, min_rows: int = 1) -> dict[int, int]:
    target = round(ratio * int(counts.max()))
    return {code: target for code, count in enumerate(counts) if min_rows <= count < target}


def _undersampling_targets(counts: Array, ratio: float) -> dict[int, int]:
    target = round(counts.min() / ratio)
    return {code: target for code, count in enumerate(counts) if count > target}


def _random_over(counts: Array, ratio: float, _: Settings) -> Any:
    targets = _oversampling_targets(counts, ratio)
    return over_sampling.RandomOverSampler(sampling_strategy=targets) if targets else None


def _synthetic(kind: Any, neighbours: str, counts: Array, ratio: float, settings: Settings) -> Any:
    """A class of one row has no neighbour, and stays as it is."""
    if not (targets := _oversampling_targets(counts, ratio, min_rows=2)):
        return None
    k = min(settings.get("neighbours", 5), *(int(counts[code]) - 1 for code in targets))
    return kind(sampling_strategy=targets, **{neighbours: k})


def _borderline(counts: Array, ratio: float, settings: Settings) -> Any:
    kind = partial(over_sampling.BorderlineSMOTE, m_neighbors=min(10, int(counts.sum()) - 1))
    return _synthetic(kind, "k_neighbors", counts, ratio, settings)


def _under(kind: Any, counts: Array, ratio: float, _: Settings) -> Any:
    targets = _undersampling_targets(counts, ratio)
    return kind(sampling_strategy=targets) if targets else None


def _near_miss(counts: Array, ratio: float, _: Settings) -> Any:
    return _under(partial(under_sampling.NearMiss, n_neighbors=min(3, int(counts.min()))), counts, ratio, {})


def _centroids(counts: Array, ratio: float, _: Settings) -> Any:
    clusters = KMeans(init="random", n_init=1, max_iter=5)
    return _under(partial(under_sampling.ClusterCentroids, estimator=clusters), counts, ratio, {})


def _cleaner(kind: Any, counts: Array, _ratio: float, _: Settings) -> Any:
    """Only the largest class is cleaned, so that none is pushed further from balance."""
    return kind(sampling_strategy=[int(counts.argmax())])


_smote = partial(_synthetic, over_sampling.SMOTE, "k_neighbors")
_random_under = partial(_under, under_sampling.RandomUnderSampler)
_tomek = partial(_cleaner, under_sampling.TomekLinks)
_enn = partial(_cleaner, under_sampling.EditedNearestNeighbours)


def _smote_halfway(counts: Array, ratio: float, settings: Settings) -> Any:
    return _smote(counts, np.sqrt(ratio * counts.min() / counts.max()), settings)


# Rough seconds by the kind of work, fitted to timings on one core.
def _copying(shape: Shape) -> float:
    return 0.002 + 1e-8 * shape.cells


def _rare_to_all(shape: Shape) -> float:
    return _copying(shape) + 2e-10 * shape.rows * shape.smallest * (shape.columns + 50)


def _all_to_all(shape: Shape) -> float:
    return _copying(shape) + 2e-10 * shape.rows**2 * (shape.columns + 50)


_NEIGHBOURS = {"neighbours": (1, 10)}
_adds = partial(_BuiltIn, space=_NEIGHBOURS, seconds=_rare_to_all)
_removes = partial(_BuiltIn, effect="removes", seconds=_all_to_all)

RESAMPLERS: dict[str, Resampler] = {
    resampler.name: resampler
    for resampler in [
        _removes("none", [], effect="no ratio", seconds=lambda shape: 0.0, rank=None),
        _BuiltIn("random_over", [_random_over], seconds=_copying),
        _removes("random_under", [_random_under], seconds=_copying),
        _adds("smote", [_smote]),
        _adds("borderline_smote", [_borderline]),
        _adds("adasyn", [partial(_synthetic, over_sampling.ADASYN, "n_neighbors")]),
        _adds("smote_under", [_smote_halfway, _random_under]),
        _adds("smote_tomek", [_smote, _tomek], seconds=lambda shape: 3 * _all_to_all(shape)),
        _adds("smote_enn", [_smote, _enn], seconds=lambda shape: 3 * _all_to_all(shape)),
        _removes("tomek", [_tomek], effect="no ratio"),
        _removes("enn", [_enn], effect="no ratio"),
        _removes("near_miss", [_near_miss], seconds=_rare_to_all),
        _removes("cluster_centroids", [_centroids], seconds=lambda shape: 2 * _all_to_all(shape)),
    ]
}
