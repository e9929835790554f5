"""A compact summary of the out-of-fold predictions, which lets a model change its rule without training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoimb.data.frames import match_names
from autoimb.errors import InputError, listing
from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, spaced
from autoimb.validation.operating_point import OperatingPoint, find_operating_point

#: Entries a class, and fewer where so many classes would take their probabilities past `MAX_CELLS`.
ENTRIES, MAX_CELLS = 500, 60_000
#: Each class is cut into bands of risk. A column's values in a band are sketched by the means of a few
#: quantile groups, taken over at most `BAND_ROWS` rows.
BANDS, MEANS, BAND_ROWS = 5, 5, 1_000
MAX_COST_COLUMNS = 100


@dataclass(frozen=True)
class OutOfFoldSummary:
    #: The probabilities of the blend that ships, and those of blends selected without each row.
    oof: Predictions
    nested_oof: Predictions
    #: For each column that could be a cost, an array (classes, BANDS, MEANS) that holds no single row.
    cost_sketches: Mapping[str, Array]

    @classmethod
    def of(
        cls, oof: Predictions, nested_oof: Predictions, numbers: Array, names: Sequence[str]
    ) -> "OutOfFoldSummary":
        """`numbers` holds the named columns for the same rows."""
        size = int(np.clip(MAX_CELLS // oof.n_classes**2, 10, ENTRIES))
        return cls(
            replace(oof, costs={}).compact(size),
            replace(nested_oof, costs={}).compact(size),
            dict(zip(names, _sketch(oof, numbers), strict=True)) if oof.is_binary else {},
        )

    def operating_point(self, metric: Metric) -> OperatingPoint:
        metric.check(self.oof.classes)
        names = list(self.cost_sketches)
        found = dict(zip(metric.columns, match_names(metric.columns, names), strict=True))
        if absent := [name for name, at in found.items() if at is None]:
            raise InputError(
                f"{listing(absent)} cannot be a cost for this model: it needs a numeric feature that was "
                f"never missing or negative in training. Choose from {listing(names)}, or fit again with "
                "this metric."
            )
        sketches = {name: self.cost_sketches[names[at]] for name, at in found.items() if at is not None}
        oof, nested_oof = _with_costs(self.oof, sketches), _with_costs(self.nested_oof, sketches)
        return find_operating_point(metric, oof, nested_oof)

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

    def with_prior(self, factors: Array) -> "OutOfFoldSummary":
        return replace(self, oof=self.oof.with_prior(factors), nested_oof=self.nested_oof.with_prior(factors))


def _bands(predictions: Predictions, code: int) -> list[Array]:
    """A class's rows, in bands of rising risk that hold like weights."""
    rows = np.flatnonzero(predictions.y == code)
    rows = rows[np.argsort(predictions.risk[rows], kind="stable")]
    running_weight = np.cumsum(predictions.weight[rows])
    total = running_weight[-1] if len(rows) else 0
    return np.split(rows, np.searchsorted(running_weight, total * np.arange(1, BANDS) / BANDS, side="right"))


def _sketch(predictions: Predictions, numbers: Array) -> Array:
    sketch = np.zeros((numbers.shape[1], 2, BANDS, MEANS), dtype=np.float32)
    for code in (0, 1):
        for band, in_band in enumerate(_bands(predictions, code)):
            # The mean of a single row would be that row, so a band of one takes its class, or all the rows.
            choices = in_band, np.flatnonzero(predictions.y == code), np.arange(len(predictions))
            rows = next(rows for rows in choices if len(rows) >= 2)
            ordered = np.sort(numbers[rows[spaced(len(rows), BAND_ROWS)]], axis=0)
            parts = np.array_split(ordered, MEANS) if len(ordered) >= 2 * MEANS else [ordered] * MEANS
            sketch[:, code, band] = np.transpose([part.mean(axis=0) for part in parts])
    return sketch


def _with_costs(predictions: Predictions, sketches: Mapping[str, Array]) -> Predictions:
    """Give each entry one of its band's means, in turn."""
    costs = {name: np.zeros(len(predictions)) for name in sketches}
    for name, sketch in sketches.items():
        for code in (0, 1):
            for band, rows in enumerate(_bands(predictions, code)):
                costs[name][rows] = np.resize(sketch[code, band], len(rows))
    return replace(predictions, costs=costs)
