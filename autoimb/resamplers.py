"""Resamplers, and the one function that applies them to training rows."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from imblearn import over_sampling, under_sampling
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from autoimb.arrays import Array, Matrix
from autoimb.learners.base import Settings, Shape, Space, Task, configure

#: The most cells that oversampling may add to one training set: 80 MB.
MAX_NEW_CELLS = 20_000_000
#: A synthetic row's flags and categories are the commonest among this many real rows nearest to it.
VOTERS = 3

#: Makes a sampler from the classes' row counts, the ratio and the settings; None if there is nothing to do.
Step = Callable[[Array, float, Settings], Any]


@dataclass(frozen=True)
class Resampler:
    """An imbalanced-learn sampler for the search to try, with the range of its settings.

    An over- or under-sampler gets its `sampling_strategy` from the searched ratio.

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
    sampler: Any = field(repr=False)
    space: Space = field(default_factory=dict, repr=False)
    _: KW_ONLY
    #: Whether the ratio means anything to it.
    uses_ratio: bool = field(default=True, repr=False)
    #: Whether it can add rows.
    adds_rows: bool = field(default=True, repr=False)
    #: Roughly the seconds that it takes.
    seconds: Callable[[Shape], float] | None = field(default=None, repr=False)

    @property
    def steps(self) -> Sequence[Step]:
        return [self._step]

    def _step(self, counts: Array, ratio: float, settings: Settings) -> Any:
        sampler = configure(self.sampler, settings, 0)
        family = type(sampler).__mro__
        if any(kind.__name__ == "BaseOverSampler" for kind in family):
            return (raised := _raised(counts, ratio)) and sampler.set_params(sampling_strategy=raised)
        if any(kind.__name__ == "BaseUnderSampler" for kind in family):
            return (lowered := _lowered(counts, ratio)) and sampler.set_params(sampling_strategy=lowered)
        return sampler


class _BuiltIn(Resampler):
    """A resampler whose `sampler` is a list of steps."""

    @property
    def steps(self) -> Sequence[Step]:
        return list(self.sampler)


def resample(
    resampler: Resampler, ratio: float, settings: Settings, task: Task, blocks: Sequence[slice]
) -> Task:
    """The training rows after resampling, with their weights."""
    for step in resampler.steps:
        if not (sampler := step(np.bincount(task.y), ratio, settings)):
            continue
        if hasattr(sampler, "random_state"):
            sampler.random_state = task.seed
        X, y = sampler.fit_resample(task.X, task.y)
        if len(np.unique(y)) < task.n_classes:
            raise ValueError(f"{resampler.name} removed every row of a class")
        if hasattr(sampler, "sample_indices_"):
            task = replace(task, X=X, y=y, weight=task.weight[sampler.sample_indices_])
        else:
            task = _adopt(np.array(X, dtype=np.float32, order="C"), y, task, blocks)
    return task


def _adopt(X: Matrix, y: Array, real: Task, blocks: Sequence[slice]) -> Task:
    """Give synthetic rows whole categories, and the weight of the nearest real row of their class.

    Each category is the commonest among the nearest real rows: the rule of SMOTE-NC and SMOTE-N, here for
    every sampler, including those that have no such form.
    """
    is_appended = np.array_equal(X[: len(real.y)], real.X)
    n_real = len(real.y) if is_appended else 0
    weight = np.append(real.weight[:n_real], np.full(len(y) - n_real, real.weight[0]))
    if not blocks and np.ptp(real.weight) == 0:
        return replace(real, X=X, y=y, weight=weight)
    for code in np.unique(y[n_real:]):
        made, parents = n_real + np.flatnonzero(y[n_real:] == code), np.flatnonzero(real.y == code)
        search = NearestNeighbors(n_neighbors=min(VOTERS, len(parents)), algorithm="brute").fit(
            real.X[parents]
        )
        distances, nearest = search.kneighbors(X[made])
        nearest = parents[
            np.where(distances[:, :1] < 1e-3, nearest[:, :1], nearest)
        ]  # A real row stays itself.
        weight[made] = real.weight[nearest[:, 0]]
        for block in blocks:
            votes = real.X[:, block][nearest]
            others_agree = (votes[:, -1] == votes[:, min(1, votes.shape[1] - 1)]).all(axis=1, keepdims=True)
            X[made, block] = np.where(others_agree, votes[:, -1], votes[:, 0])
    return replace(real, X=X, y=y, weight=weight)


def most_ratio(shape: Shape) -> float:
    """The highest ratio that oversampling may reach within `MAX_NEW_CELLS`."""
    new_rows = MAX_NEW_CELLS / shape.columns / (shape.classes - 1)
    return min(1.0, (shape.smallest + new_rows) / shape.largest)


def _raised(counts: Array, ratio: float, least: int = 1) -> dict[int, int]:
    goal = round(ratio * counts.max())
    return {code: goal for code, count in enumerate(counts) if least <= count < goal}


def _lowered(counts: Array, ratio: float) -> dict[int, int]:
    goal = round(counts.min() / ratio)
    return {code: goal for code, count in enumerate(counts) if count > goal}


def _random_over(counts: Array, ratio: float, _: Settings) -> Any:
    return (raised := _raised(counts, ratio)) and over_sampling.RandomOverSampler(sampling_strategy=raised)


def _synthetic(kind: Any, neighbours: str, counts: Array, ratio: float, settings: Settings) -> Any:
    """A class of one row has no neighbour, and stays as it is."""
    if not (raised := _raised(counts, ratio, least=2)):
        return None
    k = min(settings.get("neighbours", 5), *(int(counts[code]) - 1 for code in raised))
    return kind(sampling_strategy=raised, **{neighbours: k})


def _under(kind: Any, counts: Array, ratio: float, _: Settings) -> Any:
    return (lowered := _lowered(counts, ratio)) and kind(sampling_strategy=lowered)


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


def _copying(shape: Shape) -> float:
    return 0.002 + 1e-8 * shape.cells


def _rare_to_all(shape: Shape) -> float:
    return _copying(shape) + 2e-10 * shape.rows * shape.smallest * (shape.columns + 50)


def _all_to_all(shape: Shape) -> float:
    return _copying(shape) + 2e-10 * shape.rows**2 * (shape.columns + 50)


_NEIGHBOURS = {"neighbours": (1, 10)}
_adds = partial(_BuiltIn, space=_NEIGHBOURS, seconds=_rare_to_all)
_removes = partial(_BuiltIn, adds_rows=False, seconds=_all_to_all)

RESAMPLERS: dict[str, Resampler] = {
    resampler.name: resampler
    for resampler in [
        _removes("none", [], uses_ratio=False, seconds=lambda shape: 0.0),
        _BuiltIn("random_over", [_random_over], seconds=_copying),
        _removes("random_under", [_random_under], seconds=_copying),
        _adds("smote", [_smote]),
        _adds("borderline_smote", [partial(_synthetic, over_sampling.BorderlineSMOTE, "k_neighbors")]),
        _adds("adasyn", [partial(_synthetic, over_sampling.ADASYN, "n_neighbors")]),
        _adds("smote_under", [_smote_halfway, _random_under]),
        _adds("smote_tomek", [_smote, _tomek], seconds=lambda shape: 3 * _all_to_all(shape)),
        _adds("smote_enn", [_smote, _enn], seconds=lambda shape: 3 * _all_to_all(shape)),
        _removes("tomek", [_tomek], uses_ratio=False),
        _removes("enn", [_enn], uses_ratio=False),
        _removes("near_miss", [_near_miss], seconds=_rare_to_all),
        _removes("cluster_centroids", [_centroids], seconds=lambda shape: 2 * _all_to_all(shape)),
    ]
}
