"""Numbers: median imputation, clipping, asinh or ranks where needed, scaling, and missing indicators."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from autoimb.features.ranks import fit_ranks, has_room, keeps_quantiles_apart
from autoimb.scoring.blocks import Block, empty_block, to_block
from autoimb.scoring.layers import Rescale
from autoimb.utils.arrays import Array, divide, random_rows

#: Rows enough to find a column's median and shape.
SHAPE_ROWS = 2_000
#: Differences of larger numbers would overflow.
HUGE = 1e307
#: A column gets asinh if its `_non_normality` is above this. Tuned on the benchmark's tables.
ASINH_ABOVE = 1.0


@dataclass(frozen=True)
class NumberEncoder:
    """One feature for each number, followed by an indicator for each that had missing values.

    A number is filled, clipped to [low, high], passed through asinh((x - origin) / unit) if it is skewed or
    through its knots if it is ranked, and then becomes (x - mean) / scale. Trees use only its order.
    """

    fill: Array
    low: Array
    high: Array
    #: Positions of the skewed columns, and the origin and unit of each.
    asinh_columns: Array
    origin: Array
    unit: Array
    mean: Array
    scale: Array
    #: Positions of the columns that had missing values.
    had_missing: Array
    #: Whether each column had just two values, which become 0 and 1.
    is_binary: Array
    #: Positions of the ranked columns, and the knots (x, y) of each.
    rank_columns: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    knots: Sequence[tuple[Array, Array]] = ()

    @property
    def n_features(self) -> int:
        return len(self.fill) + len(self.had_missing)

    @property
    def flag_features(self) -> Array:
        """The features that are only ever 0 or 1."""
        return np.append(np.flatnonzero(self.is_binary), np.arange(len(self.fill), self.n_features))

    @cached_property
    def curved_columns(self) -> Array:
        return np.append(self.asinh_columns, self.rank_columns)

    @cached_property
    def training_range(self) -> tuple[Array, Array]:
        """Each column's least and largest value, with room for rounding. The bounds lie a range beyond."""
        margin = (self.high - self.low) / 3.000001
        margin[self.rank_columns] = 0
        return self.low + margin, self.high - margin

    def encode(self, numbers: Array) -> Block:
        """From shape (rows, numbers) to shape (features, rows)."""
        n_rows, n_numbers = numbers.shape
        block = to_block(numbers.T, spare=len(self.curved_columns))
        if len(self.curved_columns):
            curved, n_skewed = block[n_numbers:], len(self.asinh_columns)
            self._before_curves(block[:n_numbers], curved)
            np.arcsinh(curved[:n_skewed], out=curved[:n_skewed])
            for at, (x, y) in enumerate(self.knots, n_skewed):
                curved[at] = np.interp(curved[at], x, y)
        features = empty_block(self.n_features, n_rows)
        self._standardise(block, features)
        return features

    def decode(self, position: int, encoded: float) -> float:
        """The user's value that an encoded one stands for."""
        value = encoded * self.scale[position] + self.mean[position]
        for index in np.flatnonzero(self.asinh_columns == position):
            value = np.sinh(value) * self.unit[index] + self.origin[index]
        for index in np.flatnonzero(self.rank_columns == position):
            x, y = self.knots[int(index)]
            value = np.interp(value, y, x)
        return float(value)

    @cached_property
    def _before_curves(self) -> Rescale:
        at, n_ranked = self.curved_columns, len(self.rank_columns)
        shift, scale = np.append(self.origin, np.zeros(n_ranked)), np.append(self.unit, np.ones(n_ranked))
        return Rescale(at, fill=self.fill[at], low=self.low[at], high=self.high[at], shift=shift, scale=scale)

    @cached_property
    def _standardise(self) -> Rescale:
        """It reads the numbers, followed by the curved ones after their curves."""
        sources, low, high = np.arange(len(self.fill)), self.low.copy(), self.high.copy()
        sources[self.curved_columns] = len(sources) + np.arange(len(self.curved_columns))
        low[self.curved_columns], high[self.curved_columns] = -np.inf, np.inf
        # An indicator is its column clipped to 0, with 1 in place of a NaN.
        zeros, ones = np.zeros(len(self.had_missing)), np.ones(len(self.had_missing))
        return Rescale(
            np.append(sources, self.had_missing),
            fill=np.append(self.fill, ones),
            low=np.append(low, zeros),
            high=np.append(high, zeros),
            shift=np.append(self.mean, zeros),
            scale=np.append(self.scale, ones),
        )


def fit_numbers(numbers: Array, weight: Array, is_minority: Array) -> NumberEncoder:
    """Magnitudes, which suit the smooth learners best, but ranks wherever those would crowd the values."""
    with np.errstate(all="ignore"):  # A column that overflows fails the tests, and is ranked.
        encoder = _fit_magnitudes(numbers, weight)
        graded = np.flatnonzero(~encoder.is_binary)
        typical, minority = numbers[_typical_rows(weight)], numbers[is_minority]
        minority = minority[random_rows(len(minority), SHAPE_ROWS)] if len(minority) else typical
        of_typical, of_minority = (_in_order(encoder, rows, graded) for rows in (typical, minority))
        is_sound = keeps_quantiles_apart(*of_typical) & keeps_quantiles_apart(*of_minority)
        ranked = graded[~(is_sound & has_room(*of_typical))]
    knots = [fit_ranks(numbers[:, at].clip(-HUGE, HUGE), weight, is_minority) for at in ranked]
    return _with_ranks(encoder, ranked, knots)


def _in_order(encoder: NumberEncoder, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Some columns' values, and the same encoded, each as a sorted row."""
    rows = np.where(np.isfinite(rows), rows, encoder.fill)
    return np.sort(rows.T[columns], axis=1), np.sort(encoder.encode(rows)[columns], axis=1)


def _with_ranks(encoder: NumberEncoder, ranked: Array, knots: Sequence[tuple[Array, Array]]) -> NumberEncoder:
    low, high, mean, scale = (
        each.copy() for each in (encoder.low, encoder.high, encoder.mean, encoder.scale)
    )
    low[ranked], high[ranked] = [x[0] for x, _ in knots], [x[-1] for x, _ in knots]
    mean[ranked], scale[ranked] = 0, 1
    stays = ~np.isin(encoder.asinh_columns, ranked)
    return replace(
        encoder,
        low=low,
        high=high,
        asinh_columns=encoder.asinh_columns[stays],
        origin=encoder.origin[stays],
        unit=encoder.unit[stays],
        mean=mean,
        scale=scale,
        rank_columns=ranked,
        knots=knots,
    )


def _fit_magnitudes(numbers: Array, weight: Array) -> NumberEncoder:
    """Binary columns become 0 and 1. The others are centred, and scaled to about as wide a spread."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    had_missing = np.flatnonzero(np.isnan(low))
    if not (np.maximum(-low, high) < HUGE).all():
        numbers = np.where(np.isfinite(numbers), numbers.clip(-HUGE, HUGE), np.nan)
        low, high = np.nan_to_num(np.fmin.reduce(numbers)), np.nan_to_num(np.fmax.reduce(numbers))
    is_binary = ~((numbers > low) & (numbers < high)).any(axis=0)
    span = np.where(high > low, high - low, 1)
    fill, mean, scale = low.copy(), low.copy(), span.copy()

    # One sorted row for each other column. The extremes join the sample, so that each has a spread.
    graded = np.flatnonzero(~is_binary)
    sample = np.vstack([numbers[_typical_rows(weight)][:, graded], low[graded], high[graded]])
    sample = np.sort(np.ascontiguousarray(sample.T), axis=1)
    fill[graded] = sample[np.arange(len(graded)), np.isfinite(sample).sum(axis=1) // 2]
    sample = np.where(np.isnan(sample), fill[graded, None], sample)

    skewed, origin, unit = _fit_asinh((sample - low[graded, None]) / span[graded, None])
    asinh_columns = graded[skewed]
    origin = low[asinh_columns] + origin * span[asinh_columns]
    unit = unit * span[asinh_columns]
    sample[skewed] = np.arcsinh((sample[skewed] - origin[:, None]) / unit[:, None])

    # Two standard deviations make a unit, as for a balanced flag (Gelman 2008), unless a tail is very long.
    mean[graded] = sample.mean(axis=1)
    scale[graded] = np.maximum(2 * sample.std(axis=1), np.ptp(sample, axis=1) / 5)
    return NumberEncoder(
        fill, low - span, high + span, asinh_columns, origin, unit, mean, scale, had_missing, is_binary
    )


def _typical_rows(weight: Array) -> Array | slice:
    if not np.ptp(weight):
        return random_rows(len(weight), SHAPE_ROWS)
    return np.random.default_rng(0).choice(len(weight), SHAPE_ROWS, p=weight / weight.sum())


def _fit_asinh(columns: Array) -> tuple[Array, Array, Array]:
    """Of columns scaled to [0, 1], the skewed ones, and the origin and unit that make each most normal."""
    skewed = np.flatnonzero(_non_normality(columns) > ASINH_ABOVE)
    columns = columns[skewed]
    median, bottom = np.median(columns, axis=1), np.zeros(len(skewed))
    above_bottom = _nonzero_median(columns)
    around_median = _nonzero_median(np.abs(columns - median[:, None]))
    # The candidates: two heavy tails, a mild right tail, and a right tail that takes nearly a logarithm.
    origins = np.array([median, bottom, bottom])
    units = np.array([2 * around_median, above_bottom, above_bottom / 6])
    results = [
        _non_normality(np.arcsinh((columns - origin[:, None]) / unit[:, None]))
        for origin, unit in zip(origins, units, strict=True)
    ]
    best = np.argmin(results, axis=0), np.arange(len(skewed))
    return skewed, origins[best], units[best]


def _nonzero_median(distances: Array) -> Array:
    """Each row's median over the distances that are not zero, so that a spike at one value has no say."""
    middle = (distances.shape[1] + (distances == 0).sum(axis=1)) // 2
    return np.asarray(np.maximum(np.sort(distances, axis=1)[np.arange(len(distances)), middle], 1e-140))


def _non_normality(columns: Array) -> Array:
    """|skewness| + max(excess kurtosis, 0) / 4, for each row."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares = centred * centred
    variance = squares.mean(axis=1)
    skewness = divide((squares * centred).mean(axis=1), variance**1.5)
    kurtosis = divide((squares * squares).mean(axis=1), variance**2)
    return np.asarray(np.abs(skewness) + np.maximum(kurtosis - 3, 0) / 4)
