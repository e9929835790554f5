"""The derived columns' part of the encoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from autoimb.data.names import match_names
from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.features.crosses import Cross
from autoimb.features.numbers import NumberEncoder, fit_numbers
from autoimb.features.pairs import Pair
from autoimb.features.targets import Targets
from autoimb.utils.arrays import Matrix, Split

if TYPE_CHECKING:
    from autoimb.features.derived_kernels import DerivedKernels

#: Positions in `Values.numbers`, which are also those in the matrix. `features.families` finds them.
type Family = Sequence[int]

AGGREGATES = ("mean", "standard deviation", "minimum", "maximum")
#: It stands in a pair's operator's place, among the names of a family.
_FAMILY = "&"
#: A family's name lists this many of its numbers, and counts the rest.
_NAMED_MEMBERS = 3


@dataclass(frozen=True)
class Derivation:
    """Which columns to derive."""

    pairs: Sequence[Pair] = ()
    #: Positions in `Values.codes`.
    crosses: Sequence[tuple[int, int]] = ()
    families: Sequence[Family] = ()

    def __bool__(self) -> bool:
        return bool(self.pairs or self.crosses or self.families)

    def by_name(self, schema: Schema) -> list[tuple[str, ...]]:
        """A pair is (first, operator, second) and any category. A cross is its two categories.

        A family is its numbers, with `_FAMILY` after the first.
        """
        numbers, categories = schema.number_names, [column.name for column in schema.by_kind["category"]]
        pairs = [
            (numbers[pair.first], pair.operator, numbers[pair.second])
            + (() if pair.category is None else (categories[pair.category],))
            for pair in self.pairs
        ]
        crosses = [(categories[first], categories[second]) for first, second in self.crosses]
        families = [
            (numbers[first], _FAMILY, *(numbers[at] for at in rest)) for first, *rest in self.families
        ]
        return [*pairs, *crosses, *families]

    @classmethod
    def of_names(cls, derived: Sequence[tuple[str, ...]], schema: Schema) -> Derivation:
        """The reverse, without those whose columns are no features of that kind in this schema."""
        wanted = list({name for names in derived for name in names})
        numbers, categories = (
            {name: at for name, at in zip(wanted, match_names(wanted, names), strict=True) if at is not None}
            for names in (schema.number_names, [column.name for column in schema.by_kind["category"]])
        )
        pairs, crosses, families = [], [], []
        for names in derived:
            with suppress(KeyError):
                if len(names) == 2:
                    crosses.append((categories[names[0]], categories[names[1]]))
                elif names[1] == _FAMILY:
                    families.append([numbers[name] for name in (names[0], *names[2:])])
                else:
                    first, operator, second, *by = names
                    pairs.append(
                        Pair(numbers[first], operator, numbers[second], categories[by[0]] if by else None)
                    )
        return cls(pairs, crosses, families)


@dataclass(frozen=True)
class DerivedColumn:
    """A pair, a cross or a family, in the user's words."""

    #: The user's columns that it comes from.
    sources: tuple[str, ...]
    name: str
    feature_names: Sequence[str]


@dataclass(frozen=True)
class DerivedEncoder:
    """A feature for each pair, encoded as any number is; then each cross's features, and each family's."""

    pairs: Sequence[Pair]
    numbers: NumberEncoder
    crosses: Sequence[Cross]
    families: Sequence[Family] = ()

    def __post_init__(self) -> None:
        _ = self.kernels  # They compile now, so that no request waits for them.

    @cached_property
    def kernels(self) -> DerivedKernels:
        from autoimb.features.derived_kernels import DerivedKernels

        return DerivedKernels(self.pairs, self.numbers, self.crosses, self.families)

    @classmethod
    def fit(
        cls,
        derivation: Derivation,
        schema: Schema,
        values: Values,
        given: Matrix,
        targets: Targets,
        splits: Sequence[Split],
    ) -> tuple[DerivedEncoder, Matrix]:
        """The encoder, and these rows' features. `given` holds their features that are not derived."""
        pairs, columns = [], np.empty((len(values), len(derivation.pairs)))
        for at, pair in enumerate(derivation.pairs):
            with np.errstate(all="ignore"):
                fitted, columns[:, at] = pair.fit(values, targets.weight, schema.level_counts)
            pairs.append(fitted)
        numbers = fit_numbers(columns, targets.weight, targets.is_class.max(axis=0))
        numbers = replace(numbers, had_missing=numbers.had_missing[:0])  # The operands have those indicators.
        crosses = [Cross.fit(*each, values.codes, targets, splits) for each in derivation.crosses]
        encoder = cls(pairs, numbers, [cross for cross, _ in crosses], derivation.families)
        parts = [numbers.encode(columns).T, *(part for _, part in crosses)]
        if aggregates := encoder.kernels.aggregates:
            parts.append(aggregates.transform(given))
        return encoder, np.hstack(parts, dtype=np.float32)

    @property
    def derivation(self) -> Derivation:
        return Derivation(self.pairs, [(cross.first, cross.second) for cross in self.crosses], self.families)

    @property
    def n_features(self) -> int:
        of_crosses = sum(cross.table.shape[1] for cross in self.crosses)
        return len(self.pairs) + of_crosses + len(AGGREGATES) * len(self.families)

    def columns(self, schema: Schema) -> list[DerivedColumn]:
        """One for each pair, cross and family."""
        names, inputs = schema.number_names, schema.number_inputs
        categories = [column.name for column in schema.by_kind["category"]]
        columns = []
        for pair in self.pairs:
            second, sources = names[pair.second], inputs[pair.first] + inputs[pair.second]
            if pair.category is not None:
                category = categories[pair.category]
                second, sources = f"its mean by {category}", (*sources, category)
            name = f"{names[pair.first]} {pair.operator} {second}"
            columns.append(DerivedColumn(tuple(dict.fromkeys(sources)), name, [name]))
        for cross in self.crosses:
            sources = categories[cross.first], categories[cross.second]
            name = " with ".join(sources)
            meanings = ["frequency", *["target encoding"] * (cross.table.shape[1] - 1)]
            columns.append(DerivedColumn(sources, name, [f"{name} ({meaning})" for meaning in meanings]))
        for family in self.families:
            sources = tuple(dict.fromkeys(source for at in family for source in inputs[at]))
            members = ", ".join(names[at] for at in family[:_NAMED_MEMBERS])
            if len(family) > _NAMED_MEMBERS:
                members += f" and {len(family) - _NAMED_MEMBERS} more"
            features = [f"{aggregate} of standardised {members}" for aggregate in AGGREGATES]
            columns.append(DerivedColumn(sources, f"aggregates of {members}", features))
        return columns
