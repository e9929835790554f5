"""The derived columns' part of the encoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from autoimb.data.names import match_names
from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.features.crosses import Cross
from autoimb.features.numbers import NumberEncoder, fit_numbers
from autoimb.features.pairs import OPERATORS, Pair
from autoimb.features.targets import Targets
from autoimb.scoring.blocks import Block
from autoimb.utils.arrays import Matrix, Split


@dataclass(frozen=True)
class Derivation:
    """Which columns to derive."""

    pairs: Sequence[Pair] = ()
    #: Positions in `Values.codes`.
    crosses: Sequence[tuple[int, int]] = ()

    def __bool__(self) -> bool:
        return bool(self.pairs or self.crosses)

    def by_name(self, schema: Schema) -> list[tuple[str, ...]]:
        """A pair is (first, operator, second) and any category. A cross is its two categories."""
        numbers, categories = schema.number_names, [column.name for column in schema.by_kind["category"]]
        pairs = [
            (numbers[pair.first], pair.operator, numbers[pair.second])
            + (() if pair.category is None else (categories[pair.category],))
            for pair in self.pairs
        ]
        return [*pairs, *((categories[first], categories[second]) for first, second in self.crosses)]

    @classmethod
    def of_names(cls, derived: Sequence[tuple[str, ...]], schema: Schema) -> Derivation:
        """The reverse, without those whose columns are no features of that kind in this schema."""
        wanted = list({name for names in derived for name in names} - OPERATORS.keys())
        numbers, categories = (
            {name: at for name, at in zip(wanted, match_names(wanted, names), strict=True) if at is not None}
            for names in (schema.number_names, [column.name for column in schema.by_kind["category"]])
        )
        pairs, crosses = [], []
        for names in derived:
            with suppress(KeyError):
                if len(names) == 2:
                    crosses.append((categories[names[0]], categories[names[1]]))
                else:
                    first, operator, second, *by = names
                    pairs.append(
                        Pair(numbers[first], operator, numbers[second], categories[by[0]] if by else None)
                    )
        return cls(pairs, crosses)


@dataclass(frozen=True)
class DerivedEncoder:
    """A feature for each pair, encoded as any number is, and then each cross's features."""

    pairs: Sequence[Pair]
    numbers: NumberEncoder
    crosses: Sequence[Cross]

    @classmethod
    def fit(
        cls, derivation: Derivation, schema: Schema, values: Values, targets: Targets, splits: Sequence[Split]
    ) -> tuple[DerivedEncoder, Matrix]:
        """The encoder, and these rows' features."""
        pairs, columns = [], np.empty((len(values), len(derivation.pairs)))
        for at, pair in enumerate(derivation.pairs):
            with np.errstate(all="ignore"):
                fitted, columns[:, at] = pair.fit(values, targets.weight, schema.level_counts)
            pairs.append(fitted)
        numbers = fit_numbers(columns, targets.weight, targets.is_class.max(axis=0))
        numbers = replace(numbers, had_missing=numbers.had_missing[:0])  # The operands have those indicators.
        crosses = [Cross.fit(*each, values.codes, targets, splits) for each in derivation.crosses]
        features = np.hstack([numbers.encode(columns).T, *(part for _, part in crosses)], dtype=np.float32)
        return cls(pairs, numbers, [cross for cross, _ in crosses]), features

    @property
    def derivation(self) -> Derivation:
        return Derivation(self.pairs, [(cross.first, cross.second) for cross in self.crosses])

    @property
    def n_features(self) -> int:
        return len(self.pairs) + sum(cross.table.shape[1] for cross in self.crosses)

    def encode(self, values: Values, out: Block) -> None:
        start = len(self.pairs)
        if self.pairs:
            with np.errstate(all="ignore"):
                columns = np.array([pair.values(values) for pair in self.pairs])
            out[:start] = self.numbers.encode(columns.T)
        for cross in self.crosses:
            out[start : start + cross.table.shape[1]] = cross.encode(values.codes)
            start += cross.table.shape[1]

    def columns(self, schema: Schema) -> list[tuple[tuple[str, ...], str]]:
        """For each pair and each cross, the user's columns that it comes from, and its name."""
        names, inputs = schema.number_names, schema.number_inputs
        categories = [column.name for column in schema.by_kind["category"]]
        columns = []
        for pair in self.pairs:
            second, sources = names[pair.second], inputs[pair.first] + inputs[pair.second]
            if pair.category is not None:
                second, sources = (
                    f"its mean by {categories[pair.category]}",
                    (*sources, categories[pair.category]),
                )
            columns.append((tuple(dict.fromkeys(sources)), f"{names[pair.first]} {pair.operator} {second}"))
        for cross in self.crosses:
            sources = categories[cross.first], categories[cross.second]
            columns.append((sources, " with ".join(sources)))
        return columns
