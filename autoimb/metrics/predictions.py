"""Labelled rows with their probabilities: what metrics measure and decision rules are chosen on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from autoimb.utils.arrays import Array, Proba, divide
from autoimb.utils.stored import Stored

#: Probabilities that a bootstrap works on.
BOOTSTRAP_ENTRIES = 5_000


@dataclass(frozen=True)
class Predictions(Stored):
    proba: Proba
    y: Array
    weight: Array
    classes: Array
    rare: int
    #: Rows with the same unit are not independent: they are one group, or one row validated twice.
    unit: Array
    #: Each row's values in the columns that a cost names.
    costs: Mapping[str, Array] = field(default_factory=dict)
    #: In a compact sample, how many rows each entry stands in for.
    merged: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        return len(self.proba)

    @property
    def is_binary(self) -> bool:
        return self.n_classes == 2

    @property
    def risk(self) -> Array:
        return np.asarray(self.proba[self.rare])

    @property
    def shares(self) -> Array:
        return np.asarray(np.bincount(self.y, self.weight, self.n_classes) / self.weight.sum())

    @property
    def n_minority(self) -> int:
        """The rows outside the largest class, which bound how much the sample can tell."""
        return len(self) - int(np.bincount(self.y).max())

    @property
    def n_merged(self) -> Array:
        return np.ones(len(self)) if self.merged is None else self.merged

    def scored(self, proba: Proba) -> "Predictions":
        return replace(self, proba=proba)

    def take(self, rows: Array) -> "Predictions":
        return replace(
            self,
            proba=self.proba[:, rows],
            y=self.y[rows],
            weight=self.weight[rows],
            unit=self.unit[rows],
            costs={name: costs[rows] for name, costs in self.costs.items()},
            merged=None if self.merged is None else self.merged[rows],
        )

    def ranking(self, code: int) -> tuple[Array, Array]:
        """The rows from the most to the least likely of a class, and the last rank of each run of ties."""
        if code not in self._rankings:
            order = np.argsort(-self.proba[code])
            self._rankings[code] = order, np.flatnonzero(np.diff(self.proba[code][order], append=-1))
        return self._rankings[code]

    @cached_property
    def _rankings(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def sweep(self, code: int, amounts: Array) -> Array:
        """Running totals of amounts (..., rows), as a class's threshold falls past each distinct score."""
        order, ends = self.ranking(code)
        totals = np.cumsum(amounts.take(order, axis=-1), axis=-1)
        return totals if len(ends) == len(self) else totals.take(ends, axis=-1)

    def grain(self, among: Array) -> float:
        """The weight of one independent row among these. Uneven weights and alike rows in a unit raise it."""
        weight, scores = self.weight[among], self.risk[among]
        if not len(weight):
            return 1.0
        grain = float((weight**2 / self.n_merged[among]).sum() / weight.sum())
        if np.bincount(self.unit[among]).max() == 1:
            return grain
        ranks = np.searchsorted(np.sort(scores), scores)
        centred = ranks - ranks.mean()
        return grain * max(
            1.0, float(divide((np.bincount(self.unit[among], centred) ** 2).sum(), centred @ centred))
        )

    def for_bootstrap(self) -> "Predictions":
        """Compact enough to draw from quickly. Merging hides what a group shares, so groups keep more."""
        is_grouped = self.unit.max() + 1 < len(self)
        return self.compact(max(30, BOOTSTRAP_ENTRIES * (4 if is_grouped else 1) // self.n_classes**2))

    def compact(self, size: int) -> "Predictions":
        """About `size` entries a class. The rows that the model doubts most stay as they are.

        The others merge with their neighbours in score, in runs that grow with the rank.
        """
        kept, weights, merged = [], [], []
        for code in np.unique(self.y):
            rows = np.flatnonzero(self.y == code)
            rows = rows[np.argsort(self.proba[code, rows], kind="stable")]
            starts = _run_starts(len(rows), size, evenly=code == self.rare)
            kept.append(rows[(starts + np.append(starts[1:], len(rows))) // 2])
            weights.append(np.add.reduceat(self.weight[rows], starts))
            merged.append(np.add.reduceat(self.n_merged[rows], starts))
        compact = self.take(np.concatenate(kept))
        unit = np.unique(compact.unit, return_inverse=True)[1]
        return replace(compact, weight=np.concatenate(weights), merged=np.concatenate(merged), unit=unit)


def _run_starts(n_rows: int, size: int, evenly: bool) -> Array:
    if n_rows <= size:
        return np.arange(n_rows)
    if evenly:
        return np.linspace(0, n_rows, size, endpoint=False).astype(int)
    exact = size // 2
    return np.union1d(np.arange(exact), np.geomspace(exact, n_rows, size - exact, endpoint=False).astype(int))
