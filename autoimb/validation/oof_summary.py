"""A compact summary of the out-of-fold predictions, which lets a model change its rule without training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoimb.data.names import match_names
from autoimb.errors import InputError, listing
from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import N_GROUP_SETS, Predictions
from autoimb.metrics.rules import Rule
from autoimb.utils.arrays import Array
from autoimb.validation.cost_sketch import sketch, with_costs
from autoimb.validation.operating_point import OperatingPoint, find_operating_point

#: Entries a class, and fewer where so many classes would take their probabilities past `MAX_CELLS`.
ENTRIES, MAX_CELLS = 500, 60_000
#: `drift` compares a few bands of scores, so its references can be this many times as coarse.
COARSER = 3
MAX_COST_COLUMNS = 100


@dataclass(frozen=True)
class OutOfFoldSummary:
    #: The probabilities of the blend that ships, and those of blends selected without each row.
    oof: Predictions
    nested_oof: Predictions
    #: For each column that could be a cost, its `cost_sketch`.
    cost_sketches: Mapping[str, Array]
    #: The scores that `drift` takes to be usual. Model format 1 has none, and `oof` then serves.
    references: Sequence[Predictions] = ()

    @classmethod
    def of(
        cls,
        oof: Predictions,
        nested_oof: Predictions,
        references: Sequence[Predictions],
        costs: Mapping[str, Array],
    ) -> OutOfFoldSummary:
        """`costs` holds the columns to sketch, for the same rows."""
        size = int(np.clip(MAX_CELLS // oof.n_classes**2, 10, ENTRIES))
        return cls(
            replace(oof, costs={}).compact(size),
            replace(nested_oof, costs={}).compact(size),
            sketch(oof, costs) if oof.is_binary and costs else {},
            [
                replace(each, costs={}).compact(size // COARSER, N_GROUP_SETS // COARSER)
                for each in references
            ],
        )

    def operating_point(self, metric: Metric, rule: Rule | None = None) -> OperatingPoint:
        metric.check(self.oof.classes)
        oof, nested_oof = (self.with_costs_of(metric, each) for each in (self.oof, self.nested_oof))
        return find_operating_point(metric, oof, nested_oof, rule)

    def has_costs_of(self, metric: Metric) -> bool:
        """Model format 1 sketched no cost column that was not a numeric feature too."""
        return None not in match_names(metric.columns, list(self.cost_sketches))

    def with_costs_of(self, metric: Metric, predictions: Predictions) -> Predictions:
        """Some of its predictions, with the costs that the metric's rule needs."""
        return with_costs(predictions, self._sketches_for(metric))

    def _sketches_for(self, metric: Metric) -> dict[str, Array]:
        names = list(self.cost_sketches)
        found = dict(zip(metric.columns, match_names(metric.columns, names), strict=True))
        if absent := [name for name, at in found.items() if at is None]:
            raise InputError(
                f"{listing(absent)} cannot be a cost for this model: it needs a numeric feature that was "
                f"never missing and seldom negative in training. Choose from {listing(names)}, or fit "
                "again with this metric."
            )
        return {name: self.cost_sketches[names[at]] for name, at in found.items() if at is not None}

    def prior_for(self, share: float) -> Array:
        """How many times as common each class is where the rare class has this share."""
        if not isinstance(share, int | float | np.floating) or not 0 < share < 1:
            raise InputError(f"The prevalence must be a share between 0 and 1, such as 0.02, not {share!r}.")
        now = self.oof.shares[self.oof.rare]
        if not now:
            raise InputError(
                "No row of the rare class was validated, so its share cannot be moved. Collect more."
            )
        factors = np.full(self.oof.n_classes, (1 - share) / (1 - now))
        factors[self.oof.rare] = share / now
        return factors

    def with_prior(self, factors: Array) -> OutOfFoldSummary:
        oof, nested_oof, *references = (
            each.with_prior(factors) for each in (self.oof, self.nested_oof, *self.references)
        )
        return replace(self, oof=oof, nested_oof=nested_oof, references=references)
