"""Read the user's inputs once, into the rows that the search works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autoimb.data.arguments import FitArguments, read_costs
from autoimb.data.cells import epoch_seconds, factorize
from autoimb.data.duplicates import Compared, find_copies
from autoimb.data.frames import column_names, find_column, natural_order
from autoimb.data.kinds import REPEATING_ID, ROW_ID, Hints, Kinds, find_kinds, may_recur
from autoimb.data.labels import MAX_CLASSES, Labels, find_rare
from autoimb.data.schema import Schema, Values
from autoimb.data.spelling import name_key
from autoimb.data.subsampling import row_limit, thin
from autoimb.errors import InputError, listing
from autoimb.utils.arrays import Array, spaced

#: Rows enough to tell which columns are row ids.
SAMPLE_ROWS = 20_000
#: A sparse matrix is encoded into about this many columns.
SPARSE_WIDTH = 100
#: How many times more than by chance the labels must cluster by a recurring id.
SUSPECT_CLUSTERING = 1.5
MOST_SUSPECTS = 3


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


@dataclass(frozen=True)
class SplitCandidate:
    """A date or a repeating id that shuffled folds ignore, with the option that would honour it."""

    column: str
    option: str
    values: Array


@dataclass(frozen=True)
class Table:
    """The rows kept for the search: no copies, and a big table's majority thinned."""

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
    left_out: Mapping[str, str] = field(default_factory=dict)
    split_candidates: Sequence[SplitCandidate] = ()
    notes: Sequence[str] = ()

    @property
    def true_weight(self) -> Array:
        return np.asarray(self.weight * self.stands_for)

    @property
    def counts(self) -> list[int]:
        """The user's rows in each class, copies aside."""
        return [round(count) for count in np.bincount(self.y, self.stands_for, len(self.labels))]


def read_table(given: FitArguments, reading: ReadOptions) -> Table:
    candidates, hints = _candidates(given, reading)
    sample = spaced(len(given.y), SAMPLE_ROWS)
    kinds = _kinds(given, sample, candidates, hints)
    compared = [at for at, name in candidates.items() if kinds.left_out.get(name) != ROW_ID]
    beside = [values for values in (given.groups, given.times) if values is not None]
    is_copy = find_copies(Compared(given.rows, compared, beside), given.y)
    usable = ~is_copy if given.weight is None else ~is_copy & (given.weight > 0)
    width = SPARSE_WIDTH if sparse.issparse(given.rows) else len(kinds.columns)
    kept, stands_for = thin(given.y, usable, row_limit(reading.seconds, width), reading.seed)
    stands_for = stands_for if given.stands_for is None else stands_for * given.stands_for[kept]
    y = given.y[kept].astype(np.intp)
    labels = find_rare(
        given.classes, np.bincount(y, stands_for, len(given.classes)).round(), reading.pos_label
    )
    if len(kept) < len(given.y) or len(kept) > SAMPLE_ROWS:
        kinds = _kinds(given, kept, candidates, hints)
    schema = _schema(given, kinds)
    rows = given.take(kept)
    table = Table(
        schema,
        labels,
        schema.read(rows),
        y,
        positions=kept,
        weight=np.ones(len(kept)) if given.weight is None else given.weight[kept] / given.weight[kept].mean(),
        stands_for=stands_for,
        groups=None if given.groups is None else pd.factorize(given.groups[kept])[0],
        times=None if given.times is None else given.times[kept],
        costs=read_costs(rows, reading.cost_columns),
        target=given.target,
        left_out=kinds.left_out,
        notes=[*_notes(given, is_copy, y, labels), *kinds.notes],
    )
    return (
        table
        if given.groups is not None or given.times is not None
        else replace(table, split_candidates=_suspects(table, rows))
    )


def _candidates(given: FitArguments, reading: ReadOptions) -> tuple[dict[int, str], Hints]:
    """The columns that may be features, by position, and what the user said of them."""
    if sparse.issparse(given.rows):
        if reading.drop or reading.categorical or reading.cost_columns:
            raise InputError(
                "A sparse matrix has no named columns for drop, categorical or costs. Pass a frame."
            )
        return {}, Hints()
    names = given.names

    def find(wanted: Sequence[object], purpose: str) -> set[str]:
        return {names[find_column(name, names, purpose)] for name in wanted}

    barred = find(reading.drop, "drop") | set(given.helpers)
    categorical, needed = find(reading.categorical, "categorical"), find(reading.cost_columns, "cost")
    hints = Hints(categorical, needed, given.time_column, reading.date_format, len(given.y))
    return {at: name for at, name in enumerate(names) if name not in barred}, hints


def _kinds(given: FitArguments, rows: Array | slice, candidates: Mapping[int, str], hints: Hints) -> Kinds:
    if sparse.issparse(given.rows):
        return Kinds()
    kinds = find_kinds(given.take(rows), candidates, hints)
    dropped = set(given.names) - set(candidates.values()) - set(given.helpers)
    return replace(kinds, left_out=dict.fromkeys(sorted(dropped), "dropped on request") | kinds.left_out)


def _schema(given: FitArguments, kinds: Kinds) -> Schema:
    is_sparse = sparse.issparse(given.rows)
    if not kinds.columns and not (is_sparse and given.rows.nnz):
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
    return Schema(columns, given.names, tuple(given.helpers), given.named, is_sparse)


def _notes(given: FitArguments, is_copy: Array, y: Array, labels: Labels) -> list[str]:
    notes = []
    if is_copy.any():
        notes.append(
            f"{is_copy.sum():,} rows of class {listing(given.classes[np.unique(given.y[is_copy])])} are "
            "copies, as after oversampling. They are left out, so probabilities and the estimate stay true."
        )
    if (too_small := np.bincount(y, minlength=len(labels)) < 2).any():
        notes.append(
            f"Class {listing(labels.classes[too_small], MAX_CLASSES)} has a single row or none: it is kept, "
            "but too small to validate. Collect more of it, or merge it with another."
        )
    return notes


def _suspects(table: Table, rows: Any) -> list[SplitCandidate]:
    """The first date, and the recurring ids that the labels cluster by most."""
    schema, split_candidates = table.schema, []
    if schema.is_sparse:
        return []
    cells = rows.set_axis(column_names(rows.columns), axis=1)
    for column in schema.by_kind["date"]:
        if not np.isnan(times := epoch_seconds(column.dates(cells[column.name]))).any():
            split_candidates = [SplitCandidate(column.name, "timestamps", times)]
            break
    recurring = [name for name, why in table.left_out.items() if why == REPEATING_ID]
    recurring += [column.name for column in schema.columns if may_recur(column)]
    ids = [
        SplitCandidate(name, "groups", _own_group_if_missing(factorize(cells[name])[0])) for name in recurring
    ]
    clustering = [_clustering(suspect.values, table.y == table.labels.rare) for suspect in ids]
    split_candidates += [
        ids[at] for at in np.argsort(clustering)[::-1] if clustering[at] > SUSPECT_CLUSTERING
    ]
    return split_candidates[:MOST_SUSPECTS]


def _own_group_if_missing(codes: Array) -> Array:
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _clustering(groups: Array, is_rare: Array) -> float:
    """The variance of the groups' rare counts, over that of independent rows."""
    surprise = is_rare - is_rare.mean()
    return float((np.bincount(groups, surprise) ** 2).sum() / (surprise @ surprise))
