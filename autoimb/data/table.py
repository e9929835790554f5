"""Read the user's inputs once, into the rows that the search works on."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.arguments import CostReader, FitArguments
from autoimb.data.columns import Column
from autoimb.data.duplicates import row_hashes
from autoimb.data.frames import is_sparse
from autoimb.data.history.plan import HistoryPlan
from autoimb.data.ids import ROW_ID, names_an_entity, names_an_id
from autoimb.data.kinds import Hints, Kinds, find_kinds
from autoimb.data.labels import Labels, find_rare
from autoimb.data.names import find_column, natural_order
from autoimb.data.parsing.spelling import name_key
from autoimb.data.row_selection import KeptRows, select_rows
from autoimb.data.schema import Schema
from autoimb.data.split_candidates import SplitCandidate, column_candidates, equal_row_candidates
from autoimb.data.subsampling import MAX_SEARCHED_COLUMNS, TERM_COST, row_limit
from autoimb.data.values import Values
from autoimb.errors import InputError
from autoimb.utils.arrays import Array, divide, is_minority, random_rows

DROPPED = "dropped on request"
#: Rows enough to tell which columns are row ids.
SAMPLE_ROWS = 20_000
#: An id with fewer values is not suggested as an entity.
MIN_ENTITIES = 5
#: A text or a sparse matrix becomes about this many columns, and an entity's history costs so many.
SPARSE_WIDTH, ENTITY_WIDTH = 100, 20
#: Up to this many numbers that are no flags count twice, for the screen and the columns that it derives.
DERIVED_WIDTH = 16


@dataclass(frozen=True)
class ReadOptions:
    """The options that bear on reading a table."""

    drop: Sequence[object] = ()
    categorical: Sequence[object] = ()
    entities: Sequence[object] = ()
    monotone: Mapping[object, int] = field(default_factory=dict)
    #: Whether the user said how long labels take. Without that, history uses none.
    has_gap: bool = False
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
    #: The user's weights.
    weight: Array
    #: How many of the user's rows each stands for, which calibration and scores allow for.
    stands_for: Array
    #: What learners see: the true weights, but for a factor in each class that calibration makes up for.
    training_weight: Array
    groups: Array | None
    times: Array | None
    costs: Mapping[str, Array]
    #: How long a label takes to arrive, in the units of `times`.
    gap: float = 0.0
    #: Whether any two of the user's rows were equal.
    had_repeats: bool = False
    #: The work that each screen of columns may take, and whether to screen for derived ones.
    screening_seconds: float = 0.0
    derives: bool = False
    target: str | None = None
    #: The reason for each column that is no feature.
    left_out: Mapping[str, str] = field(default_factory=dict)
    split_candidates: Sequence[SplitCandidate] = ()
    notes: Sequence[str] = ()
    #: The columns whose past is learnt from. Without any, under timestamps, the ids that could be those.
    entities: tuple[str, ...] = ()
    recurring_ids: Sequence[str] = ()
    history: HistoryPlan | None = None
    #: With history, the time from which rows can have ripe labels in their past.
    warm_up_end: float = -np.inf
    #: For each constrained column, 1 if the risk may only rise with it, and -1 if it may only fall.
    monotone: Mapping[str, int] = field(default_factory=dict)
    #: In a refit nothing is screened, and these are the derived columns, as `Derivation.by_name` gives them.
    pinned_derived: Sequence[tuple[str, ...]] | None = None
    #: SHA-256 of all the rows that were read.
    digest: str = ""

    @property
    def directions(self) -> dict[int, int]:
        """`monotone` by position among the numbers, and for the risk of the second class."""
        sign = 1 if self.labels.rare else -1
        sources = enumerate(self.schema.number_sources)
        return {
            at: sign * self.monotone[name]
            for at, (name, part) in sources
            if name in self.monotone and not part
        }

    @property
    def is_warm(self) -> Array:
        return np.full(len(self.y), True) if self.times is None else self.times >= self.warm_up_end

    @cached_property
    def usual_rows(self) -> Array:
        """Those that new rows should be like. With history, the earlier half have too short a past."""
        if self.history is None or self.times is None:
            return np.arange(len(self.y))
        return np.flatnonzero(self.times >= np.median(self.times))

    def with_history(self, plan: HistoryPlan, values: Array) -> Table:
        """With these history columns as the last of its plain numbers."""
        schema, end = self.schema, len(self.schema.groups["plain"])
        added = [
            Column(name, "number", rank=rank) for rank, name in enumerate(plan.names, len(schema.columns))
        ]
        numbers = np.hstack([self.values.numbers[:, :end], values, self.values.numbers[:, end:]])
        return replace(
            self,
            schema=replace(schema, columns=(*schema.columns, *added), added=tuple(plan.names)),
            values=replace(self.values, numbers=numbers),
            history=plan,
        )

    def without(self, names: Set[str]) -> Table:
        """Without these plain numbers and categories."""
        if not names:
            return self
        schema = replace(
            self.schema,
            columns=tuple(column for column in self.schema.columns if column.name not in names),
            added=tuple(name for name in self.schema.added if name not in names),
        )
        return replace(
            self,
            schema=schema,
            values=self.schema.narrow(self.values, schema),
            history=self.history and self.history.keeping(schema.added),
        )

    @property
    def true_weight(self) -> Array:
        return np.asarray(self.weight * self.stands_for)

    @property
    def counts(self) -> list[int]:
        """The user's rows in each class, duplicates aside."""
        return [round(count) for count in np.bincount(self.y, self.stands_for, len(self.labels))]


def read_table(arguments: FitArguments, options: ReadOptions, gap: float = 0.0) -> Table:
    candidates, hints = _candidates(arguments, options)
    sample = random_rows(len(arguments.y), SAMPLE_ROWS)
    kinds = _kinds(arguments, sample, max(1, len(arguments.y) / SAMPLE_ROWS), candidates, hints)
    hashes = _hashes(arguments, candidates, kinds)
    limit = _row_limit(arguments, kinds, len(hints.entities), options.seconds)
    kept = select_rows(arguments, hashes, gap, limit, options.seed)
    positions = kept.positions

    y, n_classes = arguments.y[positions].astype(np.intp), len(arguments.classes)
    weight = kept.weight / kept.weight.mean()
    counts, totals = (np.bincount(y, each, n_classes) for each in (kept.stands_for, weight * kept.stands_for))
    labels = find_rare(arguments.classes, counts.round(), totals, options.pos_label)
    if len(positions) != len(arguments.y) or len(positions) > SAMPLE_ROWS:
        kinds = _kinds_of_kept(arguments, kept, candidates, hints, kinds)
    schema = _schema(arguments, kinds, has_entities=bool(hints.entities))
    rows = arguments.take(positions)
    split_candidates = []
    if arguments.groups is None and arguments.times is None and not options.has_splitter:
        split_candidates = equal_row_candidates(hashes[positions], y == labels.rare)
        if not schema.is_sparse:
            split_candidates += column_candidates(rows, schema, kinds.left_out, y == labels.rare)
    return Table(
        schema,
        labels,
        schema.read(rows, dtype=_number_type(arguments, schema)),
        y,
        positions=positions,
        weight=weight,
        stands_for=kept.stands_for,
        training_weight=_training_weight(y, weight, kept.stands_for),
        groups=None if arguments.groups is None else pd.factorize(arguments.groups[positions])[0],
        times=None if arguments.times is None else arguments.times[positions],
        costs=CostReader(schema, options.cost_columns)(rows),
        gap=gap,
        had_repeats=len(pd.unique(hashes)) < len(hashes),
        target=arguments.target,
        left_out=kinds.left_out,
        split_candidates=split_candidates,
        notes=[*kept.notes, *kinds.notes],
        entities=tuple(hints.entities),
        recurring_ids=_recurring_ids(schema) if hints.has_times and not hints.entities else (),
        monotone=_monotone(options.monotone, schema, len(labels)),
        digest=sha256(
            b"".join(each.tobytes() for each in (hashes, arguments.y, arguments.weight) if each is not None)
        ).hexdigest(),
    )


def _monotone(given: Mapping[object, int], schema: Schema, n_classes: int) -> dict[str, int]:
    if given and (n_classes > 2 or schema.is_sparse):
        raise InputError(
            "monotone needs a frame and two classes. Make the target one class against the rest."
        )
    monotone = {schema.given[find_column(name, schema.given, "monotone")]: way for name, way in given.items()}
    for name in monotone:
        if (kind := schema.kinds.get(name, "number")) not in ("number", "duration"):
            raise InputError(
                f"monotone names {name!r}, which is a {kind}. Only a number or a duration can be "
                "constrained, so convert it to one."
            )
    return monotone


def _row_limit(arguments: FitArguments, kinds: Kinds, n_entities: int, seconds: float) -> int:
    terms = [arguments.rows.nnz / len(arguments.y)] if is_sparse(arguments.rows) else kinds.words_per_text
    other_cost = sum(SPARSE_WIDTH + TERM_COST * n_terms for n_terms in terms) + ENTITY_WIDTH * n_entities
    other_cost += sum(column.n_inputs - 1 for column in kinds.columns)
    other_cost += sum(column.kind == "category" for column in kinds.columns)  # Each makes two features.
    n_graded = sum(column.kind == "number" and not column.levels for column in kinds.columns)
    other_cost += min(n_graded, DERIVED_WIDTH)
    return row_limit(seconds, len(kinds.columns), len(arguments.classes), other_cost)


def _number_type(arguments: FitArguments, schema: Schema) -> Any:
    """A table that each fold will screen keeps its own type. Only the chosen columns become float64."""
    names = {column.name for column in schema.groups["plain"]}
    if len(names) <= MAX_SEARCHED_COLUMNS or schema.groups["compound"]:
        return np.float64
    types = {each for name, each in zip(arguments.names, arguments.rows.dtypes, strict=True) if name in names}
    are_plain = all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types)
    return np.result_type(*types) if are_plain else np.float64


def _hashes(arguments: FitArguments, candidates: Mapping[int, str], kinds: Kinds) -> Array:
    """Rows are equal if they differ in row ids at most, and have the same group and time."""
    compared = [at for at, name in candidates.items() if kinds.left_out.get(name) != ROW_ID]
    beside = [values for values in (arguments.groups, arguments.times) if values is not None]
    return row_hashes(arguments.rows, compared, beside)


def _training_weight(y: Array, weight: Array, stands_for: Array) -> Array:
    class_factors = divide(np.bincount(y, stands_for), np.bincount(y))
    unscaled = weight * (stands_for / class_factors[y]).round(9)
    return np.asarray(unscaled / unscaled.mean())


def _kinds_of_kept(
    arguments: FitArguments, kept: KeptRows, candidates: Mapping[int, str], hints: Hints, first: Kinds
) -> Kinds:
    """Judge the columns again on the rows kept. In a table of counts, that would repeat its row ids."""
    kinds = _kinds(arguments, kept.positions, kept.stands_for, candidates, hints)
    if np.diff(kept.positions).all():
        return kinds
    ids = {name: reason for name, reason in first.left_out.items() if reason == ROW_ID}
    columns = [column for column in kinds.columns if column.name not in ids]
    return replace(kinds, columns=columns, left_out=kinds.left_out | ids)


def _candidates(arguments: FitArguments, options: ReadOptions) -> tuple[dict[int, str], Hints]:
    """The columns that may be features, by position, and what the user said of them."""
    if is_sparse(arguments.rows):
        if options.drop or options.categorical or options.cost_columns or options.entities:
            raise InputError(
                "A sparse matrix has no named columns for drop, categorical, entities or costs. Pass a frame."
            )
        return {}, Hints()
    names = arguments.names

    def find(wanted: Sequence[object], purpose: str) -> set[str]:
        return {names[find_column(name, names, purpose)] for name in wanted}

    barred = find(options.drop, "drop") | set(arguments.helpers)
    categorical, needed = find(options.categorical, "categorical"), find(options.cost_columns, "cost")
    entities = sorted(find(options.entities, "entities"), key=names.index)
    if entities and arguments.time_column is None:
        raise InputError(
            "entities needs timestamps that are a column of X. Pass its name as timestamps (--timestamps)."
        )
    if {arguments.time_column, arguments.target} & set(entities):
        raise InputError("entities names the timestamps or the target. Name who or what a row is about.")
    has_times = arguments.times is not None
    hints = Hints(categorical, needed, has_times, arguments.time_column, options.date_format, entities)
    return {at: name for at, name in enumerate(names) if name not in barred}, hints


def _kinds(
    arguments: FitArguments,
    rows: Array | slice,
    stands_for: Array | float,
    candidates: Mapping[int, str],
    hints: Hints,
) -> Kinds:
    if is_sparse(arguments.rows):
        return Kinds()
    is_rare = is_minority(arguments.y)[rows]
    kinds = find_kinds(
        arguments.take(rows), candidates, hints, is_rare, np.broadcast_to(stands_for, is_rare.shape)
    )
    dropped = set(arguments.names) - set(candidates.values()) - set(arguments.helpers)
    return replace(kinds, left_out=dict.fromkeys(sorted(dropped), DROPPED) | kinds.left_out)


def _recurring_ids(schema: Schema) -> list[str]:
    sizes = zip(schema.by_kind["category"], schema.level_counts, strict=True)
    return [
        column.name
        for column, n_levels in sizes
        if n_levels >= MIN_ENTITIES and (names_an_id(column.name) or names_an_entity(column.name))
    ]


def _schema(arguments: FitArguments, kinds: Kinds, has_entities: bool) -> Schema:
    if not (kinds.columns or has_entities or (is_sparse(arguments.rows) and arguments.rows.nnz)):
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
