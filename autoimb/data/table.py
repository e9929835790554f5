"""Read the user's inputs once, into the rows that the search works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from autoimb.data.arguments import CostReader, FitArguments
from autoimb.data.duplicates import RowKey, find_duplicates
from autoimb.data.frames import find_column, is_sparse, natural_order
from autoimb.data.kinds import ROW_ID, Hints, Kinds, find_kinds
from autoimb.data.labels import MAX_CLASSES, Labels, find_rare
from autoimb.data.parsing.spelling import name_key
from autoimb.data.schema import Schema
from autoimb.data.split_candidates import SplitCandidate, find_split_candidates
from autoimb.data.subsampling import keep_shares, row_limit, subsample
from autoimb.data.values import Values
from autoimb.errors import InputError, listing
from autoimb.utils.arrays import Array, spaced

#: Rows enough to tell which columns are row ids.
SAMPLE_ROWS = 20_000
#: A sparse matrix is encoded into about this many columns.
SPARSE_WIDTH = 100


@dataclass(frozen=True)
class ReadOptions:
    """The options that bear on reading a table."""

    drop: Sequence[object] = ()
    categorical: Sequence[object] = ()
    cost_columns: Sequence[str] = ()
    pos_label: object = None
    date_format: str | None = None
    #: The budget that the number of rows should suit.
    seconds: float = 60.0
    seed: int = 0
    #: Whether the user's own splitter makes the folds, which are then not checked for leakage.
    has_splitter: bool = False


@dataclass(frozen=True)
class Table:
    """The rows kept for the search: no duplicates, and a big table's majority subsampled."""

    schema: Schema
    labels: Labels
    values: Values
    y: Array
    #: Their positions among the user's rows.
    positions: Array
    #: The user's weights, which learners see.
    weight: Array
    #: How many of the user's rows each stands for, which calibration and scores allow for.
    stands_for: Array
    groups: Array | None
    times: Array | None
    costs: Mapping[str, Array]
    target: str | None = None
    #: The reason for each column that is no feature.
    left_out: Mapping[str, str] = field(default_factory=dict)
    split_candidates: Sequence[SplitCandidate] = ()
    notes: Sequence[str] = ()

    @property
    def true_weight(self) -> Array:
        return np.asarray(self.weight * self.stands_for)

    @property
    def counts(self) -> list[int]:
        """The user's rows in each class, duplicates aside."""
        return [round(count) for count in np.bincount(self.y, self.stands_for, len(self.labels))]


def read_table(arguments: FitArguments, options: ReadOptions) -> Table:
    candidates, hints = _candidates(arguments, options)
    kinds = _kinds(arguments, spaced(len(arguments.y), SAMPLE_ROWS), candidates, hints)
    is_duplicate = _duplicates(arguments, candidates, kinds)
    width = SPARSE_WIDTH if is_sparse(arguments.rows) else len(kinds.columns)
    kept, stands_for = _rows_to_keep(arguments, is_duplicate, row_limit(options.seconds, width), options.seed)

    y = arguments.y[kept].astype(np.intp)
    counts = np.bincount(y, stands_for, len(arguments.classes)).round()
    labels = find_rare(arguments.classes, counts, options.pos_label)
    if len(kept) < len(arguments.y) or len(kept) > SAMPLE_ROWS:
        kinds = _kinds(arguments, kept, candidates, hints)
    schema = _schema(arguments, kinds)
    rows = arguments.take(kept)
    weight = np.ones(len(kept)) if arguments.weight is None else arguments.weight[kept]
    is_shuffled = arguments.groups is None and arguments.times is None and not options.has_splitter
    split_candidates = []
    if is_shuffled and not schema.is_sparse:
        split_candidates = find_split_candidates(rows, schema, kinds.left_out, y == labels.rare)
    return Table(
        schema,
        labels,
        schema.read(rows),
        y,
        positions=kept,
        weight=weight / weight.mean(),
        stands_for=stands_for,
        groups=None if arguments.groups is None else pd.factorize(arguments.groups[kept])[0],
        times=None if arguments.times is None else arguments.times[kept],
        costs=CostReader(schema, options.cost_columns)(rows),
        target=arguments.target,
        left_out=kinds.left_out,
        split_candidates=split_candidates,
        notes=[*_notes(arguments, is_duplicate, y, labels), *kinds.notes],
    )


def _duplicates(arguments: FitArguments, candidates: Mapping[int, str], kinds: Kinds) -> Array:
    compared = [at for at, name in candidates.items() if kinds.left_out.get(name) != ROW_ID]
    beside = [values for values in (arguments.groups, arguments.times) if values is not None]
    return find_duplicates(RowKey(arguments.rows, compared, beside), arguments.y)


def _rows_to_keep(arguments: FitArguments, is_duplicate: Array, limit: int, seed: int) -> tuple[Array, Array]:
    """Their positions, and how many of the user's rows each stands for."""
    is_usable = ~is_duplicate if arguments.weight is None else ~is_duplicate & (arguments.weight > 0)
    y = arguments.y[is_usable]
    counts = np.bincount(y)
    chosen, stands_for = subsample(y, np.ceil(counts * keep_shares(counts, limit)), seed)
    kept = np.flatnonzero(is_usable)[chosen]
    return kept, stands_for if arguments.stands_for is None else stands_for * arguments.stands_for[kept]


def _candidates(arguments: FitArguments, options: ReadOptions) -> tuple[dict[int, str], Hints]:
    """The columns that may be features, by position, and what the user said of them."""
    if is_sparse(arguments.rows):
        if options.drop or options.categorical or options.cost_columns:
            raise InputError(
                "A sparse matrix has no named columns for drop, categorical or costs. Pass a frame."
            )
        return {}, Hints()
    names = arguments.names

    def find(wanted: Sequence[object], purpose: str) -> set[str]:
        return {names[find_column(name, names, purpose)] for name in wanted}

    barred = find(options.drop, "drop") | set(arguments.helpers)
    categorical, needed = find(options.categorical, "categorical"), find(options.cost_columns, "cost")
    hints = Hints(categorical, needed, arguments.time_column, options.date_format, len(arguments.y))
    return {at: name for at, name in enumerate(names) if name not in barred}, hints


def _kinds(
    arguments: FitArguments, rows: Array | slice, candidates: Mapping[int, str], hints: Hints
) -> Kinds:
    if is_sparse(arguments.rows):
        return Kinds()
    kinds = find_kinds(arguments.take(rows), candidates, hints)
    dropped = set(arguments.names) - set(candidates.values()) - set(arguments.helpers)
    return replace(kinds, left_out=dict.fromkeys(sorted(dropped), "dropped on request") | kinds.left_out)


def _schema(arguments: FitArguments, kinds: Kinds) -> Schema:
    if not kinds.columns and not (is_sparse(arguments.rows) and arguments.rows.nnz):
        reasons = "; ".join(f"{name!r} is {why}" for name, why in list(kinds.left_out.items())[:5])
        raise InputError(
            f"No column is left to learn from ({reasons or 'all are empty'}). Add columns that vary."
        )
    # Ranked by name, so that the order of a table's columns cannot change the model.
    ordered = sorted(
        (column.name for column in kinds.columns), key=lambda name: natural_order(name_key(name))
    )
    ranks = {name: rank for rank, name in enumerate(ordered)}
    columns = tuple(replace(column, rank=ranks[column.name]) for column in kinds.columns)
    return Schema(
        columns, arguments.names, tuple(arguments.helpers), arguments.named, is_sparse(arguments.rows)
    )


def _notes(arguments: FitArguments, is_duplicate: Array, y: Array, labels: Labels) -> list[str]:
    notes = []
    if is_duplicate.any():
        duplicated = arguments.classes[np.unique(arguments.y[is_duplicate])]
        notes.append(
            f"{is_duplicate.sum():,} rows of class {listing(duplicated)} are "
            "copies, as after oversampling. They are left out, so probabilities and the estimate stay true."
        )
    if (too_small := np.bincount(y, minlength=len(labels)) < 2).any():
        notes.append(
            f"Class {listing(labels.classes[too_small], MAX_CLASSES)} has a single row or none: it is kept, "
            "but too small to validate. Collect more of it, or merge it with another."
        )
    return notes
