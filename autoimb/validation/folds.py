"""The encoded folds, made once so that a trial pays only for its sampler and learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoimb.data.table import Table
from autoimb.features.encoder import Encoder
from autoimb.features.fitting import fit_encoder
from autoimb.learners.base import Shape
from autoimb.metrics.predictions import Predictions
from autoimb.search.recipe import Rows
from autoimb.utils.arrays import Array, Matrix, Proba, Split
from autoimb.validation.splits import within


@dataclass(frozen=True)
class Fold:
    train: Rows
    valid: Matrix
    #: The validation rows' positions in the table.
    positions: Array


@dataclass(frozen=True)
class Folds:
    """The folds, and their validation rows laid end to end: the order of every out-of-fold array."""

    folds: Sequence[Fold]
    #: Those rows' labels, weights and costs, with the class shares as their probabilities.
    blank: Predictions

    @cached_property
    def positions(self) -> Array:
        return np.concatenate([fold.positions for fold in self.folds])

    @cached_property
    def shape(self) -> Shape:
        """The size of the largest training set."""
        rows = max((fold.train for fold in self.folds), key=lambda rows: len(rows.y))
        counts = np.bincount(rows.y)
        return Shape(
            len(rows.y), rows.X.shape[1], rows.n_classes, int(counts[counts > 0].min()), int(counts.max())
        )

    @property
    def n_trained(self) -> int:
        return sum(len(fold.train.y) for fold in self.folds)

    def sample(self, proba: Proba) -> Predictions:
        return self.blank.scored(proba)


def encode_rows(table: Table, rows: Array, splits: Sequence[Split]) -> tuple[Encoder, Rows]:
    """An encoder that has seen these rows alone, and their encoding."""
    encoded = fit_encoder(table.schema, table.values.take(rows), table.y[rows], within(splits, rows))
    y, weight, portion = table.y[rows], table.weight[rows], len(rows) / len(table.y)
    return encoded.encoder, Rows(encoded.matrix, y, weight, len(table.labels), encoded.blocks, portion)


def encode_fold(table: Table, split: Split, splits: Sequence[Split]) -> Fold:
    train, valid = split
    encoder, rows = encode_rows(table, train, splits)
    return Fold(rows, encoder.transform(table.values.take(valid)), valid)


def gather(table: Table, folds: Sequence[Fold]) -> Folds:
    rows = np.concatenate([fold.positions for fold in folds])
    y, weight = table.y[rows], table.true_weight[rows]
    shares = np.bincount(y, weight, len(table.labels)) / weight.sum()
    blank = Predictions(
        np.repeat(shares[:, None], len(rows), axis=1),
        y,
        weight / np.bincount(rows)[rows],  # A splitter may validate a row more than once.
        table.labels.classes,
        table.labels.rare,
        unit=np.unique(rows if table.groups is None else table.groups[rows], return_inverse=True)[1],
        costs={name: costs[rows] for name, costs in table.costs.items()},
    )
    return Folds(folds, blank)
