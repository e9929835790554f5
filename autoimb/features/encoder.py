"""The fitted encoder: from typed values to the one matrix that every learner reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.features.categories import CategoryEncoder, LevelLookup, fit_category
from autoimb.features.derived import DerivedEncoder
from autoimb.features.numbers import NumberEncoder, fit_numbers
from autoimb.features.targets import Targets
from autoimb.features.terms import TermEncoder, fit_terms
from autoimb.scoring.blocks import Block, empty_block, row_slices, rows_per_block
from autoimb.utils.arrays import Array, Matrix, Split, is_minority


@dataclass(frozen=True)
class Feature:
    """What one column of the matrix means."""

    #: The user's columns that it comes from.
    sources: tuple[str, ...]
    name: str


@dataclass(frozen=True)
class Encoder:
    """The matrix holds the features of the numbers, the categories, the texts and the derived columns."""

    schema: Schema
    numbers: NumberEncoder
    categories: Sequence[CategoryEncoder]
    terms: Sequence[TermEncoder]
    derived: DerivedEncoder | None = None

    @cached_property
    def spans(self) -> list[slice]:
        """The features of the numbers, of each category and of each text column."""
        widths = [self.numbers.n_features]
        widths += [category.n_features for category in self.categories]
        widths += [terms.n_features for terms in self.terms]
        return [slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)]

    @property
    def category_spans(self) -> list[slice]:
        return self.spans[1 : 1 + len(self.categories)]

    @property
    def term_spans(self) -> list[slice]:
        return self.spans[1 + len(self.categories) :]

    @property
    def n_given(self) -> int:
        """The features that are not derived."""
        return int(self.spans[-1].stop)

    @property
    def n_derived(self) -> int:
        return self.derived.n_features if self.derived else 0

    @cached_property
    def n_features(self) -> int:
        return self.n_given + self.n_derived

    @property
    def discrete_spans(self) -> list[slice]:
        """Groups of features that a synthetic row must take whole from a real one: flags and categories."""
        return [slice(at, at + 1) for at in self.numbers.flag_features.tolist()] + self.category_spans

    def block(self, values: Values) -> Block:
        """Some rows, encoded for the scoring kernels."""
        block = empty_block(self.n_features, len(values), np.float32)
        numbers = self.spans[0]
        block[numbers] = self.numbers.encode(values.numbers)
        if self.categories:
            self._levels(values.codes, block[numbers.stop : self.spans[len(self.categories)].stop])
        if self.terms:
            for encoder, span, terms in zip(self.terms, self.term_spans, values.sparse, strict=True):
                block[span] = encoder.encode(terms)
        if self.derived:
            self.derived.kernels.encode(values, block, self.n_given)
        return block

    def transform(self, values: Values) -> Matrix:
        """Any number of rows, encoded for the learners."""
        matrix = np.empty((len(values), self.n_features), dtype=np.float32)
        for rows in row_slices(len(values), rows_per_block(self.n_features)):
            matrix[rows] = self.block(values.take(rows)).T
        return matrix

    @cached_property
    def _levels(self) -> LevelLookup:
        return LevelLookup(self.categories)

    @property
    def derived_names(self) -> list[str]:
        """In the user's words, such as "amount / mean_amount" or "country with channel"."""
        return [column.name for column in self.derived.columns(self.schema)] if self.derived else []

    def user_order(self) -> list[int]:
        """Positions in the matrix: the first feature of each of the user's columns in turn, then the rest."""
        first = {feature.sources: at for at, feature in reversed(list(enumerate(self.features())))}
        leading = [first[(name,)] for name in self.schema.given if (name,) in first]
        return list(dict.fromkeys([*leading, *range(self.n_features)]))

    def features(self) -> list[Feature]:
        """The matrix's columns, in order."""
        sources, names = self.schema.number_inputs, self.schema.number_names
        features = [Feature(source, name) for source, name in zip(sources, names, strict=True)]
        features += [Feature(sources[at], f"{names[at]} is missing") for at in self.numbers.had_missing]
        for column, category in zip(self.schema.by_kind["category"], self.categories, strict=True):
            meanings = category.meanings(column.level_names)
            features += [Feature((column.name,), f"{column.name} {meaning}") for meaning in meanings]
        for name, terms in zip(self.schema.sparse_names, self.terms, strict=True):
            features += [Feature((name,), f"{name} {meaning}") for meaning in terms.meanings()]
        for derived in self.derived.columns(self.schema) if self.derived else ():
            features += [Feature(derived.sources, name) for name in derived.feature_names]
        return features


def fit_encoder(
    schema: Schema, values: Values, y: Array, weight: Array, make_splits: Callable[[], Sequence[Split]]
) -> tuple[Encoder, Matrix]:
    """Fit an encoder on these rows, and encode them.

    Features learnt from labels are cross-fitted over the splits, so that no row sees its own label.
    """
    targets = Targets.of(y, weight)
    categories = [
        fit_category(*each, targets) for each in zip(values.codes, schema.level_counts, strict=True)
    ]
    terms = [fit_terms(block, targets) for block in values.sparse]
    encoder = Encoder(schema, fit_numbers(values.numbers, weight, is_minority(y)), categories, terms)
    matrix = encoder.transform(values)
    if not terms and not any(category.has_target_encoding for category in categories):
        return encoder, matrix

    splits = make_splits()
    categories = [
        category.cross_fit(matrix[:, span], codes, targets, splits)
        for category, span, codes in zip(categories, encoder.category_spans, values.codes, strict=True)
    ]
    terms = [
        term.cross_fit(matrix[:, span], block, targets, splits)
        for term, span, block in zip(terms, encoder.term_spans, values.sparse, strict=True)
    ]
    return replace(encoder, categories=categories, terms=terms), matrix
