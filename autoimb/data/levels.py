"""A category's levels, with the other spellings that each is known by."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from autoimb.data.parsing.cells import factorize, number_key
from autoimb.data.parsing.spelling import (
    TRUTH_WORDS,
    are_abbreviations,
    category_key,
    count_words,
    is_present,
    text_of,
)
from autoimb.utils.arrays import Array, random_rows

#: Above this many levels, those seen once are not kept: they teach nothing, and may identify a person.
MANY_LEVELS = 50
#: Nor is a value of this many words that is seen once.
SENTENCE_WORDS = 3
#: Among more levels, `t` and `f` are letters like any other.
MAX_TRUTH_LEVELS = 4


@dataclass(frozen=True)
class DistinctCells:
    """A column by its distinct cells, so that it is judged the same in Python and in a CSV."""

    #: Each row's position among the cells, or -1.
    codes: Array
    cells: list[object]
    keys: list[str]

    @classmethod
    def of(cls, column: pd.Series) -> DistinctCells:
        codes, cells = factorize(column)
        return cls(codes, cells, [category_key(cell) for cell in cells])

    @cached_property
    def counts(self) -> Array:
        """The rows of each cell, or 0 for one that stands for a missing value."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.cells))
        return np.asarray(counts * np.array([is_present(key) for key in self.keys], dtype=bool))

    @cached_property
    def has_value(self) -> Array:
        """For each row."""
        return np.append(self.counts > 0, False)[self.codes]

    @cached_property
    def present(self) -> list[object]:
        return [self.cells[at] for at in np.flatnonzero(self.counts)]

    def sample(self, n_rows: int) -> tuple[list[object], Array]:
        """The distinct cells of some random rows that have a value, and how many of those rows each fills."""
        codes = self.codes[self.has_value]
        drawn, counts = np.unique(codes[random_rows(len(codes), n_rows)], return_counts=True)
        return [self.cells[at] for at in drawn], counts


def find_levels(distinct: DistinctCells) -> dict[str, int]:
    """Number the levels by their first row, so that their spelling cannot change the model."""
    positions, first_rows, counts = np.unique(distinct.codes, return_index=True, return_counts=True)
    cells, keys = [*distinct.cells, ""], [*distinct.keys, ""]
    rows_with: Counter[str] = Counter()
    for index in np.argsort(first_rows):
        rows_with[keys[positions[index]]] += counts[index]
    has_many = len(rows_with) > MANY_LEVELS
    kept = (
        key for key, n in rows_with.items() if n > 1 or not (has_many or count_words(key) >= SENTENCE_WORDS)
    )
    levels = {key: code for code, key in enumerate(kept)}
    spellings = {
        text_of(cell): levels[key] for cell, key in zip(cells, keys, strict=True) if key and key in levels
    }
    return spellings | levels | _aliases(levels, spellings)


def _aliases(levels: Mapping[str, int], spellings: Mapping[str, int]) -> dict[str, int]:
    """The levels as other programs would write them: 01234 as 1234, NA as missing, and yes as true."""
    as_numbers = {key: number_key(key) for key in levels if key[:1] in "-+.0123456789"}
    claims = Counter(as_numbers.values())
    aliases = {alias: levels[key] for key, alias in as_numbers.items() if claims[alias] == 1}
    if "na" in levels and not are_abbreviations(spellings):
        aliases[""] = levels["na"]
    for no, yes in TRUTH_WORDS:
        if no in levels and yes in levels and len(levels) <= MAX_TRUTH_LEVELS:
            aliases |= truth_levels(levels[no], levels[yes])
    return {alias: code for alias, code in aliases.items() if alias not in levels}


def truth_levels(if_false: int = 0, if_true: int = 1) -> dict[str, int]:
    return {no: if_false for no, _ in TRUTH_WORDS} | {yes: if_true for _, yes in TRUTH_WORDS}
