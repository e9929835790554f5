"""Labelled rows with their probabilities: what metrics measure and decision rules are chosen on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from autoimb.utils.arrays import Array, Proba, shift_prior
from autoimb.utils.statistics import design_effect

#: About how many probabilities a bootstrap works on.
BOOTSTRAP_ENTRIES = 5_000


@dataclass(frozen=True)
class Predictions:
    proba: Proba
    y: Array
    weight: Array
    classes: Array
    #: The position of the rare class.
    rare: int
    #: Rows with the same number here are not independent: they are one group, or one row validated twice.
    group: Array
    #: Each row's values in the columns that a cost names.
    costs: Mapping[str, Array] = field(default_factory=dict)
    #: After `compact`, how many rows each entry stands in for.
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
        """The rare class's probability."""
        return np.asarray(self.proba[self.rare])

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.asarray(np.bincount(self.y, self.weight, self.n_classes) / self.weight.sum())

    @property
    def n_minority(self) -> int:
        """The rows outside the largest class, which bound how much these rows can tell."""
        return len(self) - int(np.bincount(self.y).max())

    @property
    def n_merged(self) -> Array:
        return np.ones(len(self)) if self.merged is None else self.merged

    def scored(self, proba: Proba) -> "Predictions":
        """The same rows with other probabilities."""
        return replace(self, proba=proba)

    def with_prior(self, factors: Array) -> "Predictions":
        """The rows as they would be if each class were so many times as common."""
        return replace(self, proba=shift_prior(self.proba, factors), weight=self.weight * factors[self.y])

    def take(self, rows: Array) -> "Predictions":
        return replace(
            self,
            proba=self.proba[:, rows],
            y=self.y[rows],
            weight=self.weight[rows],
            group=self.group[rows],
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

    def totals_by_threshold(self, code: int, amounts: Array) -> Array:
        """Running totals of amounts (..., rows), as a class's threshold falls past each distinct score."""
        order, ends = self.ranking(code)
        totals = np.cumsum(amounts.take(order, axis=-1), axis=-1)
        return totals if len(ends) == len(self) else totals.take(ends, axis=-1)

    def weight_per_effective_row(self, among: Array) -> float:
        """These rows' total weight over their effective sample size.

        Uneven weights lower that size to sum(w)² / sum(w²) (Kish 1965). Groups lower it by the design
        effect of the rows' ranks in risk.
        """
        weight, risk, group = self.weight[among], self.risk[among], self.group[among]
        if not len(weight):
            return 1.0
        by_weights = float((weight**2 / self.n_merged[among]).sum() / weight.sum())
        if np.bincount(group).max() == 1:
            return by_weights
        ranks = np.searchsorted(np.sort(risk), risk)
        return by_weights * max(1.0, design_effect(group, ranks))

    def for_bootstrap(self) -> "Predictions":
        """Compact enough to draw from quickly. Merging hides what a group shares, so groups keep more."""
        is_grouped = self.group.max() + 1 < len(self)
        n_entries = 4 * BOOTSTRAP_ENTRIES if is_grouped else BOOTSTRAP_ENTRIES
        return self.compact(max(30, n_entries // self.n_classes**2))

    def compact(self, size: int) -> "Predictions":
        """About `size` entries a class, each the middle row of a run of neighbours in score.

        The rare class's runs are equally long. In the others, the rows that the model gets most wrong stay
        single, since they decide the false alarms, and the runs then grow with the rank.
        """
        kept, weights, merged = [], [], []
        for code in np.unique(self.y):
            rows = np.flatnonzero(self.y == code)
            rows = rows[np.argsort(self.proba[code, rows], kind="stable")]
            starts = _run_starts(len(rows), size, evenly=code == self.rare)
            ends = np.append(starts[1:], len(rows))
            kept.append(rows[(starts + ends) // 2])
            weights.append(np.add.reduceat(self.weight[rows], starts))
            merged.append(np.add.reduceat(self.n_merged[rows], starts))
        compact = self.take(np.concatenate(kept))
        group = np.unique(compact.group, return_inverse=True)[1]
        return replace(compact, weight=np.concatenate(weights), merged=np.concatenate(merged), group=group)


def _run_starts(n_rows: int, size: int, evenly: bool) -> Array:
    if n_rows <= size:
        return np.arange(n_rows)
    if evenly:
        return np.linspace(0, n_rows, size, endpoint=False).astype(int)
    n_single = size // 2
    growing = np.geomspace(n_single, n_rows, size - n_single, endpoint=False).astype(int)
    return np.union1d(np.arange(n_single), growing)
