"""The fitted encoder: from a user's rows to the one matrix that every learner reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoimb.data.schema import Schema, Values
from autoimb.utils.arrays import Array, Matrix

#: Cells scaled at once, so that each pass finds them in the processor's cache.
CACHE_CELLS = 32_768


@dataclass(frozen=True)
class NumberEncoder:
    """Fill, bound and scale numbers, bend the skewed ones by asinh, and flag where they were missing."""

    fill: Array
    low: Array
    high: Array
    #: Positions of the skewed columns, which become asinh((x - origin) / unit).
    bent: Array
    origin: Array
    unit: Array
    mean: Array
    scale: Array
    #: Positions of the columns that had missing values.
    flagged: Array

    def transform(self, numbers: Array) -> list[Array]:
        scaled = np.empty(numbers.shape, dtype=np.float32)
        step = max(1, CACHE_CELLS // max(1, numbers.shape[1]))
        for start in range(0, len(numbers), step):
            scaled[start : start + step] = self._scale(numbers[start : start + step])
        return [scaled, np.isnan(numbers[:, self.flagged])]

    def _scale(self, numbers: Array) -> Array:
        values = np.maximum(numbers, self.low, order="C")
        np.minimum(values, self.high, out=values)
        np.copyto(values, self.fill, where=np.isnan(values))
        if len(self.bent):
            values[:, self.bent] = np.arcsinh((values[:, self.bent] - self.origin) / self.unit)
        values -= self.mean
        values /= self.scale
        return np.asarray(values)

    def original(self, position: int, encoded: float) -> float:
        """The user's value that an encoded one stands for."""
        value = encoded * self.scale[position] + self.mean[position]
        for index in np.flatnonzero(self.bent == position):
            value = np.sinh(value) * self.unit[index] + self.origin[index]
        return float(value)


@dataclass(frozen=True)
class CategoryEncoder:
    """A row of features per level, and a last row for unseen ones.

    The first columns mark the levels in `marked`. A column of many levels then has each level's
    frequency, and its lift for each of a few classes.
    """

    table: Matrix
    marked: Array

    def transform(self, codes: Array) -> Matrix:
        return self.table.take(codes, axis=0)


@dataclass(frozen=True)
class SparseEncoder:
    """A wide sparse block as its most telling columns, and a linear model's scores over all of them."""

    picked: Array
    #: Each picked column's largest magnitude.
    scale: Array
    coef: Array
    intercept: Array

    def transform(self, block: Any) -> Matrix:
        scores = np.arcsinh(block @ self.coef + self.intercept)
        return np.hstack([block[:, self.picked].toarray() / self.scale, scores])


@dataclass(frozen=True)
class Feature:
    """What one column of the matrix means."""

    #: The user's column that it comes from.
    source: str
    name: str


@dataclass(frozen=True)
class Encoder:
    schema: Schema
    numbers: NumberEncoder
    categories: Sequence[CategoryEncoder]
    sparse: Sequence[SparseEncoder]

    def transform(self, values: Values) -> Matrix:
        parts = self.numbers.transform(values.numbers)
        parts += [part.transform(codes) for part, codes in zip(self.categories, values.codes, strict=True)]
        parts += [part.transform(block) for part, block in zip(self.sparse, values.sparse, strict=True)]
        return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))

    def features(self) -> list[Feature]:
        """The matrix's columns, in order."""
        sources, names = [source for source, _ in self.schema.number_sources], self.schema.number_names
        features = [Feature(source, name) for source, name in zip(sources, names, strict=True)]
        features += [Feature(sources[at], f"{names[at]} is missing") for at in self.numbers.flagged]
        for column, category in zip(self.schema.by_kind["category"], self.categories, strict=True):
            levels = column.level_names
            meanings = [f"= {levels[code]}" for code in category.marked]
            meanings += ["(frequency)"] + ["(class rate)"] * category.table.shape[1]
            features += [
                Feature(column.name, f"{column.name} {meaning}")
                for meaning in meanings[: category.table.shape[1]]
            ]
        blocks = [column.name for column in self.schema.by_kind["text"]] or ["sparse"] * len(self.sparse)
        for name, block in zip(blocks, self.sparse, strict=True):
            features += [Feature(name, f"{name} (term {at})") for at in block.picked]
            features += [Feature(name, f"{name} (score)")] * len(block.intercept)
        return features
