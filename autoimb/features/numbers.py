"""Numbers: median imputation, clipping, asinh for the skewed ones, scaling, and missing indicators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoimb.scoring.blocks import Block, empty_block, to_block
from autoimb.scoring.layers import Rescale
from autoimb.utils.arrays import Array, divide, random_rows

#: Rows enough to find a column's median and shape.
SHAPE_ROWS = 2_000
#: Squares of larger numbers would overflow.
HUGE = 1e150
#: A column gets asinh if its `_non_normality` is above this. Tuned on the benchmark's tables.
ASINH_ABOVE = 1.0


@dataclass(frozen=True)
class NumberEncoder:
    """One feature for each number, followed by an indicator for each that had missing values.

    A number is filled, clipped to [low, high], passed through asinh((x - origin) / unit) if it is skewed, and
    then becomes (x - mean) / scale.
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

    @property
    def n_features(self) -> int:
        return len(self.fill) + len(self.had_missing)

    @property
    def flag_features(self) -> Array:
        """The features that are only ever 0 or 1."""
        return np.append(np.flatnonzero(self.is_binary), np.arange(len(self.fill), self.n_features))

    def encode(self, numbers: Array) -> Block:
        """From shape (rows, numbers) to shape (features, rows)."""
        n_rows, n_numbers = numbers.shape
        block = to_block(numbers.T, spare=len(self.asinh_columns))
        if len(self.asinh_columns):
            skewed = block[n_numbers:]
            self._before_asinh(block[:n_numbers], skewed)
            np.arcsinh(skewed, out=skewed)
        features = empty_block(self.n_features, n_rows)
        self._standardise(block, features)
        return features

    def decode(self, position: int, encoded: float) -> float:
        """The user's value that an encoded one stands for."""
        value = encoded * self.scale[position] + self.mean[position]
        for index in np.flatnonzero(self.asinh_columns == position):
            value = np.sinh(value) * self.unit[index] + self.origin[index]
        return float(value)

    @cached_property
    def _before_asinh(self) -> Rescale:
        at = self.asinh_columns
        bounds = {"fill": self.fill[at], "low": self.low[at], "high": self.high[at]}
        return Rescale(at, **bounds, shift=self.origin, scale=self.unit)

    @cached_property
    def _standardise(self) -> Rescale:
        """It reads the numbers, followed by the skewed ones after asinh."""
        sources, low, high = np.arange(len(self.fill)), self.low.copy(), self.high.copy()
        sources[self.asinh_columns] = len(sources) + np.arange(len(self.asinh_columns))
        low[self.asinh_columns], high[self.asinh_columns] = -np.inf, np.inf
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


def fit_numbers(numbers: Array, weight: Array) -> NumberEncoder:
    """Binary columns become 0 and 1. The others are centred, and scaled to about as wide a spread."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    had_missing = np.flatnonzero(np.isnan(low))
    if not (np.maximum(-low, high) < HUGE).all():
        numbers = np.where(np.abs(numbers) < HUGE, numbers, np.nan)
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
