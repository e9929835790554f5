"""Labelled rows with their probabilities: what metrics measure and decision rules are chosen on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from autoimb.utils.arrays import Array, Proba, divide, log, shift_prior
from autoimb.utils.statistics import effective_size

#: About how many probabilities a bootstrap works on.
BOOTSTRAP_ENTRIES = 5_000
#: To be compacted, groups are put at random into this many sets (the random groups method; Wolter 2007).
N_GROUP_SETS = 64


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
    #: After `compact`, how many effective rows each entry stands in for.
    merged: Array | None = None
    #: After `compact` of grouped rows, the share of each entry (rows) in each set of groups (columns).
    group_shares: Array | None = None
    #: For out-of-fold rows, how far the refit's probabilities lie from the fold models': their mean squared
    #: difference, over the Brier score of the class shares.
    refit_distance: float = 0.0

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
    def variance(self) -> Array:
        """Each row's expected squared error: p (1 - p) for two classes."""
        return np.asarray((self.proba * (1 - self.proba)).sum(axis=0) / 2)

    @property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return np.asarray(np.bincount(self.y, self.weight, self.n_classes) / self.weight.sum())

    @cached_property
    def no_skill_loss(self) -> float:
        """The log loss of giving every row the class shares."""
        return float(-self.shares @ log(self.shares))

    @cached_property
    def n_minority(self) -> int:
        """The rows outside the largest class, which bound how much these rows can tell."""
        return len(self) - int(np.bincount(self.y).max())

    @property
    def n_merged(self) -> Array:
        return np.ones(len(self)) if self.merged is None else self.merged

    @cached_property
    def is_grouped(self) -> bool:
        return self.group_shares is not None or bool(np.bincount(self.group).max() > 1)

    def scored(self, proba: Proba) -> Predictions:
        """The same rows with other probabilities."""
        return replace(self, proba=proba)

    def with_prior(self, factors: Array) -> Predictions:
        """The rows as they would be if each class were so many times as common."""
        return replace(self, proba=shift_prior(self.proba, factors), weight=self.weight * factors[self.y])

    def take(self, rows: Array) -> Predictions:
        return replace(
            self,
            proba=self.proba[:, rows],
            y=self.y[rows],
            weight=self.weight[rows],
            group=self.group[rows],
            costs={name: costs[rows] for name, costs in self.costs.items()},
            merged=None if self.merged is None else self.merged[rows],
            group_shares=None if self.group_shares is None else self.group_shares[rows],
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

    def effective_rows(self, among: Array) -> float:
        return effective_size(self.weight[among], self.n_merged[among])

    def weight_per_effective_row(self, among: Array) -> float:
        n_rows = self.effective_rows(among)
        return float(self.weight[among].sum() / n_rows) if n_rows else 1.0

    def design_effect(self, values: Array, among: Array) -> float:
        """How many times the groups raise the variance of these rows' mean value; 1 at least."""
        if not self.is_grouped or not among.any():
            return 1.0
        residuals = among * self.weight * (values - np.average(values[among], weights=self.weight[among]))
        totals = (
            np.bincount(self.group, residuals) if self.group_shares is None else residuals @ self.group_shares
        )
        return max(1.0, float(divide(totals @ totals, (residuals**2 / self.n_merged).sum())))

    @property
    def risk_quantiles(self) -> Array:
        """For each row, the share of its class's weight that has a lower risk."""
        quantiles = np.empty(len(self))
        order = self.ranking(self.rare)[0][::-1]
        for code in np.unique(self.y):
            rows = order[self.y[order] == code]
            quantiles[rows] = np.cumsum(self.weight[rows]) / self.weight[rows].sum()
        return quantiles

    @cached_property
    def for_bootstrap(self) -> Predictions:
        """Compact enough to draw from quickly."""
        if self.merged is not None:
            return self
        return self.compact(max(30, BOOTSTRAP_ENTRIES // self.n_classes**2), 4 * N_GROUP_SETS)

    def compact(self, size: int, n_group_sets: int = N_GROUP_SETS) -> Predictions:
        """About `size` entries a class, each the middle row of a run of neighbours in score.

        The rare class's runs are equally long. In the others, the rows that the model gets most wrong stay
        single, since they decide the false alarms, and the runs then grow with the rank.
        """
        kept, entry_of = [], np.empty(len(self), dtype=np.intp)
        n_entries = 0
        for code in np.unique(self.y):
            rows = np.flatnonzero(self.y == code)
            rows = rows[np.argsort(self.proba[code, rows], kind="stable")]
            starts = _run_starts(len(rows), size, evenly=code == self.rare)
            lengths = np.diff(starts, append=len(rows))
            kept.append(rows[starts + lengths // 2])
            entry_of[rows] = n_entries + np.arange(len(starts)).repeat(lengths)
            n_entries += len(starts)
        compact = self.take(np.concatenate(kept))
        weight = np.bincount(entry_of, self.weight)
        merged = divide(weight**2, np.bincount(entry_of, self.weight**2)) + (weight == 0)
        group_shares = None
        if self.is_grouped and n_entries < len(self):
            n_groups = self.group.max() + 1
            set_of = np.random.default_rng(0).permutation(n_groups) % n_group_sets
            group_shares = np.zeros((n_entries, min(n_groups, n_group_sets)), dtype=np.float32)
            np.add.at(group_shares, (entry_of, set_of[self.group]), divide(self.weight, weight[entry_of]))
        group = np.unique(compact.group, return_inverse=True)[1]
        return replace(compact, weight=weight, merged=merged, group=group, group_shares=group_shares)


def _run_starts(n_rows: int, size: int, evenly: bool) -> Array:
    if n_rows <= size:
        return np.arange(n_rows)
    if evenly:
        return np.linspace(0, n_rows, size, endpoint=False).astype(int)
    n_single = size // 2
    growing = np.geomspace(n_single, n_rows, size - n_single, endpoint=False).astype(int)
    return np.union1d(np.arange(n_single), growing)
