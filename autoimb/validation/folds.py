"""The encoded folds, made once so that a trial pays only for its sampler and learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np

from autoimb.data.subsampling import column_limit
from autoimb.data.table import Table
from autoimb.data.values import Values
from autoimb.features.derived import Derivation
from autoimb.features.encoder import Encoder, fit_encoder
from autoimb.features.families import family_limit
from autoimb.features.relevance import column_relevance
from autoimb.features.screening import Screen
from autoimb.features.targets import Targets
from autoimb.features.training_set import Shape, TrainingSet
from autoimb.metrics.predictions import Predictions
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Array, Matrix, Proba, Split
from autoimb.validation.splits import inner_splits


@dataclass(frozen=True)
class Fold:
    train: TrainingSet
    valid: Matrix
    #: The validation rows' positions in the table.
    positions: Array
    #: Probes made from its training rows, if its models will be compared with a refit.
    probes: Matrix | None = None


@dataclass(frozen=True)
class CrossValidation:
    """The folds, and their validation rows laid end to end: the order of every out-of-fold array."""

    folds: Sequence[Fold]
    #: Those rows' labels, weights and costs. Their probabilities are the class shares until `scored`.
    targets: Predictions

    @classmethod
    def of(cls, table: Table, folds: Sequence[Fold]) -> CrossValidation:
        rows = np.concatenate([fold.positions for fold in folds])
        y, weight = table.y[rows], table.true_weight[rows]
        shares = np.bincount(y, weight, len(table.labels)) / weight.sum()
        targets = Predictions(
            np.repeat(shares[:, None], len(rows), axis=1),
            y,
            weight / np.bincount(rows)[rows],  # A splitter may validate a row more than once.
            table.labels.classes,
            table.labels.rare,
            group=np.unique(rows if table.groups is None else table.groups[rows], return_inverse=True)[1],
            costs={name: costs[rows] for name, costs in table.costs.items()},
        )
        return cls(folds, targets)

    @cached_property
    def positions(self) -> Array:
        return np.concatenate([fold.positions for fold in self.folds])

    @cached_property
    def is_validated(self) -> Array:
        """For each class, whether some fold both learnt and validated it."""
        return np.asarray(self.targets.shares > 0)

    def score_probes(self, predictors: Sequence[Predictor]) -> Proba | None:
        """Each fold's probes, scored by its own predictor."""
        pairs = zip(predictors, self.folds, strict=True)
        parts = [predictor.predict(fold.probes) for predictor, fold in pairs if fold.probes is not None]
        return np.concatenate(parts, axis=1) if parts else None

    @cached_property
    def shape(self) -> Shape:
        """The size of the largest training set."""
        return max((fold.train.shape for fold in self.folds), key=lambda shape: shape.rows)

    @property
    def has_derived(self) -> bool:
        return any(fold.train.n_derived for fold in self.folds)

    @cached_property
    def refit_fraction(self) -> float:
        """The rows that a refit trains on, over the rows that all the folds train on."""
        return 1 / sum(fold.train.fraction for fold in self.folds)


def _encode_given(table: Table, rows: Array) -> Screen:
    y, weight = table.y[rows], table.training_weight[rows]
    groups, times = (None if each is None else each[rows] for each in (table.groups, table.times))
    values, make_splits = table.values.take(rows), cache(partial(inner_splits, y, groups, times, table.gap))
    encoder, X = fit_encoder(table.schema, values, y, weight, make_splits)
    return Screen(encoder, X, values, Targets.of(y, weight), make_splits, groups, list(table.directions))


def choose_columns(table: Table, rows: Array) -> Table:
    """The table with just the columns that these rows support. No other row's label has a say."""
    return _with_helpful_history(_with_most_relevant(table, rows), rows)


def _with_most_relevant(table: Table, rows: Array) -> Table:
    schema, limit = table.schema, column_limit(len(table.schema.columns))
    if len(schema.columns) == limit:
        return table
    targets = Targets.of(table.y[rows], table.training_weight[rows])
    relevance = column_relevance(schema, table.values, rows, targets, table.screening_seconds)
    needed = {*schema.added, *table.monotone, *table.costs, *chain(*table.pinned_derived or ())}
    best_first = sorted(relevance, key=relevance.__getitem__, reverse=True)
    return table.without(set(best_first[limit:]) - needed)


def _with_helpful_history(table: Table, rows: Array) -> Table:
    if table.history is None or table.pinned_derived is not None:
        return table
    names, end = table.schema.added, len(table.schema.groups["plain"])
    candidates = table.values.numbers[rows, end - len(names) : end]
    chosen = _encode_given(table.without(set(names)), rows).choose(candidates, table.screening_seconds)
    return table.without(set(names) - {names[at] for at in chosen})


def _derivation(table: Table, screen: Screen) -> Derivation:
    if table.pinned_derived is not None:
        return Derivation.of_names(table.pinned_derived, table.schema)
    if not table.derives:
        return Derivation()
    # By the whole table's rows, so that the folds have the same limit as the model that ships.
    return screen.run(table.screening_seconds, family_limit(len(table.y), table.screening_seconds))


def encode_rows(table: Table, rows: Array) -> tuple[Encoder, TrainingSet]:
    """An encoder that has seen these rows alone, and their cross-fitted encoding."""
    screen = _encode_given(table, rows)
    encoder, X = screen.with_derived(_derivation(table, screen))
    return encoder, TrainingSet(
        X,
        table.y[rows],
        table.training_weight[rows],
        len(table.labels),
        encoder.discrete_spans,
        fraction=len(rows) / len(table.y),
        n_derived=encoder.n_derived,
        monotone=table.directions,
        names=[feature.name for feature in encoder.features()],
        user_order=encoder.user_order(),
    )


def encode_fold(table: Table, split: Split) -> Fold:
    return encode_chosen(choose_columns(table, split[0]), split)


def encode_chosen(table: Table, split: Split, probes: Values | None = None) -> Fold:
    """A fold, from the columns that its training rows chose."""
    train, valid = split
    encoder, rows = encode_rows(table, train)
    encoded_probes = None if probes is None else encoder.transform(probes)
    return Fold(rows, encoder.transform(table.values.take(valid)), valid, encoded_probes)
