"""The compact summary of the out-of-fold scores that lets a model change its rule without training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoimb.data.frames import match_names
from autoimb.errors import InputError, listing
from autoimb.metrics.base import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, spaced
from autoimb.validation.calibration import shift_prior
from autoimb.validation.operating_point import OperatingPoint, find_operating_point

#: Entries a class, and fewer where so many classes would take their probabilities past `MOST_CELLS`.
ENTRIES, MOST_CELLS = 500, 60_000
#: Each class is cut into bands of risk, and a column's values in a band are summed up by a few means.
BANDS, MEANS, BAND_ROWS = 5, 5, 1_000
MOST_AMOUNTS = 100


@dataclass(frozen=True)
class OutOfFoldSummary:
    #: The shipped blend's probabilities, and those of blends chosen without each row.
    plain: Predictions
    nested_oof: Predictions
    #: For each column that could be a cost, an array (classes, BANDS, MEANS) that holds no single row.
    amounts: Mapping[str, Array]

    @classmethod
    def of(
        cls, plain: Predictions, nested_oof: Predictions, numbers: Array, names: Sequence[str]
    ) -> "OutOfFoldSummary":
        """`numbers` holds the named columns for the samples' rows."""
        size = int(np.clip(MOST_CELLS // plain.n_classes**2, 10, ENTRIES))
        compact = (replace(sample, costs={}).compact(size) for sample in (plain, nested_oof))
        return cls(next(compact), next(compact), _sketch(plain, numbers, names))

    def operating_point(self, metric: Metric) -> OperatingPoint:
        metric.check(self.plain.classes)
        names = list(self.amounts)
        found = dict(zip(metric.columns, match_names(metric.columns, names), strict=True))
        if absent := [name for name, at in found.items() if at is None]:
            raise InputError(
                f"{listing(absent)} cannot be a cost for this model: it needs a numeric feature that was "
                f"never missing or negative in training. Choose from {listing(names)}, or fit again with "
                "this metric."
            )
        sketches = {name: self.amounts[names[at]] for name, at in found.items() if at is not None}
        return find_operating_point(
            metric, _with_costs(self.plain, sketches), _with_costs(self.nested_oof, sketches)
        )

    def prior_for(self, share: float) -> Array:
        """How many times as common each class is where the rare class has this share."""
        if not isinstance(share, int | float | np.floating) or not 0 < share < 1:
            raise InputError(f"The prevalence must be a share between 0 and 1, such as 0.02, not {share!r}.")
        now = self.plain.shares[self.plain.rare]
        if not now:
            raise InputError(
                "No row of the rare class was validated, so its share cannot be moved. Collect more."
            )
        prior = np.full(self.plain.n_classes, (1 - share) / (1 - now))
        prior[self.plain.rare] = share / now
        return prior

    def shifted(self, prior: Array) -> "OutOfFoldSummary":
        plain, nested_oof = (
            replace(sample, proba=shift_prior(sample.proba, prior), weight=sample.weight * prior[sample.y])
            for sample in (self.plain, self.nested_oof)
        )
        return replace(self, plain=plain, nested_oof=nested_oof)


def _bands(sample: Predictions, code: int) -> list[Array]:
    """A class's rows, in bands of rising risk that hold like weights."""
    rows = np.flatnonzero(sample.y == code)
    rows = rows[np.argsort(sample.risk[rows], kind="stable")]
    ends = np.cumsum(sample.weight[rows])
    return np.split(rows, np.searchsorted(ends, ends[-1:].sum() * np.arange(1, BANDS) / BANDS, side="right"))


def _sketch(sample: Predictions, numbers: Array, names: Sequence[str]) -> dict[str, Array]:
    if not sample.is_binary:
        return {}
    sketch = np.zeros((len(names), 2, BANDS, MEANS), dtype=np.float32)
    for code in (0, 1):
        for band, rows in enumerate(_bands(sample, code)):
            # The mean of a single row would be that row.
            wider = rows, np.flatnonzero(sample.y == code), np.arange(len(sample))
            rows = next(some for some in wider if len(some) >= 2)
            ordered = np.sort(numbers[rows[spaced(len(rows), BAND_ROWS)]], axis=0)
            parts = np.array_split(ordered, MEANS) if len(ordered) >= 2 * MEANS else [ordered] * MEANS
            sketch[:, code, band] = np.transpose([part.mean(axis=0) for part in parts])
    return dict(zip(names, sketch, strict=True))


def _with_costs(sample: Predictions, sketches: Mapping[str, Array]) -> Predictions:
    """Give each entry one of its band's means, in turn."""
    costs = {name: np.zeros(len(sample)) for name in sketches}
    for name, sketch in sketches.items():
        for code in (0, 1):
            for band, rows in enumerate(_bands(sample, code)):
                costs[name][rows] = np.resize(sketch[code, band], len(rows))
    return replace(sample, costs=costs)
