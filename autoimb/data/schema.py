"""The columns that a model reads, and the one conversion of a user's rows into arrays."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from autoimb.data.columns import Column, Kind
from autoimb.data.frames import GROUP_CELLS, Record, as_records, as_rows, is_sparse
from autoimb.data.names import column_names, match_names
from autoimb.data.parsing.calendar import SECONDS_PER_DAY
from autoimb.data.parsing.cells import number_of
from autoimb.data.values import Values
from autoimb.errors import InputError, listing
from autoimb.utils.arrays import Array
from autoimb.utils.threads import run_in_threads, threads_for

#: For each of `Schema.groups`, where its columns are among the columns of some rows.
Positions = Mapping[str, Sequence[int]]
#: Cells of these types are numbers as they are.
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64})


@dataclass(frozen=True)
class Schema:
    """The features by kind. Their kinds decide how rows are read, whatever a batch looks like."""

    columns: tuple[Column, ...]
    #: Every column that `fit` was given, in order: the meaning of an array's positions.
    given: list[str]
    #: Those of them that held the labels, weights or groups.
    helpers: tuple[str, ...] = ()
    named: bool = True
    is_sparse: bool = False
    #: The history columns, which `fit` added to those that it was given. They are the last plain numbers.
    added: tuple[str, ...] = ()

    @cached_property
    def by_kind(self) -> dict[str, list[Column]]:
        columns = sorted(self.columns, key=lambda column: column.rank)
        return {kind: [column for column in columns if column.kind == kind] for kind in get_args(Kind)}

    @cached_property
    def groups(self) -> dict[str, list[Column]]:
        """The columns by how they are read: "plain" gives one number, and "compound" may give more."""
        by_kind = self.by_kind
        with_remarks = [column for column in by_kind["number"] if column.remarks]
        return {
            "plain": [column for column in by_kind["number"] if not column.remarks],
            "compound": [*by_kind["date"], *by_kind["duration"], *by_kind["list"], *with_remarks],
            "category": by_kind["category"],
            "text": by_kind["text"],
        }

    @cached_property
    def distances(self) -> list[tuple[str, str]]:
        """The pairs of dates whose distances in days are the last of `Values.numbers`."""
        return [(column.name, other) for column in self.by_kind["date"] for other in column.since]

    @cached_property
    def number_sources(self) -> list[tuple[str, str]]:
        """For each column of `Values.numbers`, the user's column and the part of it, if it has several."""
        columns = self.groups["plain"] + self.groups["compound"]
        sources = [(column.name, part) for column in columns for part in column.number_parts]
        return sources + [(name, f"days since {other}") for name, other in self.distances]

    @property
    def number_inputs(self) -> list[tuple[str, ...]]:
        """For each column of `Values.numbers`, all the user's columns that it depends on."""
        n_own = len(self.number_sources) - len(self.distances)
        return [*((name,) for name, _ in self.number_sources[:n_own]), *self.distances]

    def compound_numbers(self, inputs: Sequence[Any], floor: Callable[[Any], Any]) -> list[Any]:
        """All but the plain numbers, from each compound column's inputs."""
        numbers, values = [], {}
        for column, own in zip(self.groups["compound"], inputs, strict=True):
            numbers += column.numbers(own, floor)
            values[column.name] = own[0]
        return numbers + [(values[name] - values[other]) / SECONDS_PER_DAY for name, other in self.distances]

    @property
    def number_names(self) -> list[str]:
        return [f"{name} ({part})" if part else name for name, part in self.number_sources]

    @cached_property
    def level_counts(self) -> list[int]:
        """For each of `Values.codes`."""
        return [len(column.level_spellings) for column in self.by_kind["category"]]

    @property
    def sparse_names(self) -> list[str]:
        """A name for each of `Values.sparse`."""
        return ["sparse"] if self.is_sparse else [column.name for column in self.by_kind["text"]]

    @property
    def kinds(self) -> dict[str, str]:
        """Each feature's kind, by its name."""
        return {column.name: column.kind for column in self.columns}

    @property
    def input_names(self) -> list[str]:
        """The columns that `fit` was given, without the labels, weights and groups."""
        return [name for name in self.given if name not in self.helpers]

    def __repr__(self) -> str:
        return f"Schema({len(self.columns)} columns)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, tuple(getattr(self, each.name) for each in fields(self))  # Without its caches.

    def of_numbers(self, names: Sequence[str]) -> Schema:
        """A schema that reads just these columns from the same rows, as numbers."""
        found = match_names(names, self.given)
        spelled = [name if at is None else self.given[at] for name, at in zip(names, found, strict=True)]
        columns = tuple(Column(name, "number", rank=rank) for rank, name in enumerate(spelled))
        unknown = [name for name in spelled if name not in self.given] if self.named else []
        return replace(self, columns=columns, given=[*self.given, *unknown], is_sparse=False)

    def narrow(self, values: Values, to: Schema) -> Values:
        """Values that it read, as a schema with only some of its columns would read the same rows."""
        if to is self:
            return values
        number_at = {source: at for at, source in enumerate(self.number_sources)}
        category_at = {column.name: at for at, column in enumerate(self.by_kind["category"])}
        return Values(
            values.numbers[:, [number_at[source] for source in to.number_sources]].astype(
                np.float64, copy=False
            ),
            values.codes[[category_at[column.name] for column in to.by_kind["category"]]],
            values.sparse,
        )

    def read(self, X: Any, n_jobs: int | None = 1, dtype: Any = np.float64) -> Values:
        """Convert rows. Extra columns are ignored, and a missing one is an error."""
        if not self.is_sparse and (records := as_records(X)):
            # Whatever cannot be read cell by cell is left to the columns, which also word the errors.
            with suppress(ValueError, OverflowError):
                return self._read_records(records)
        if isinstance(X, list) and not X:
            X = pd.DataFrame(columns=self.given)
        rows, named = as_rows(X)
        if self.is_sparse:
            return self._read_sparse(rows)
        frame = pd.DataFrame(rows.toarray()) if is_sparse(rows) else rows
        labels = tuple(frame.columns.tolist()) if named else None
        return self._read_columns(frame, self._positions(labels, frame.shape[1]), n_jobs, dtype)

    def with_names(self, X: Any) -> pd.DataFrame:
        """The rows as a frame, with the model's names for its columns if either side has none."""
        rows, named = as_rows(X)
        if is_sparse(rows):
            rows = pd.DataFrame(rows.toarray())
        if self._are_matched(tuple(rows.columns) if named else None):
            return rows
        return rows.set_axis(self.names_by_position(rows.shape[1]), axis=1)

    def _are_matched(self, labels: Sequence[object] | None) -> bool:
        """Whether columns are found by name. Rows that were given their history columns have names."""
        return labels is not None and (self.named or any(name in labels for name in self.added))

    def _read_records(self, records: Sequence[Record]) -> Values:
        """A few rows, cell by cell. pandas would charge 20 µs for each column that it hands over."""
        groups = self.groups
        numbers, codes, texts = [], [], []
        for labels, cells in records:
            at = self._positions(labels, len(cells))
            row = [cells[position] for position in at["plain"]]
            if not _PLAIN_NUMBERS.issuperset(map(type, row)):
                row = [cell if type(cell) in _PLAIN_NUMBERS else number_of(cell) for cell in row]
            if at["compound"]:
                compound = zip(groups["compound"], at["compound"], strict=True)
                inputs = [column.inputs_of(cells[position]) for column, position in compound]
                row += self.compound_numbers(inputs, _floor)
            numbers.append(row)
            categories = zip(groups["category"], at["category"], strict=True)
            codes.append([column.code(cells[position]) for column, position in categories])
            texts.append([cells[position] for position in at["text"]])
        terms = [_hash_terms(cells) for cells in zip(*texts, strict=True)]
        return Values(np.array(numbers, dtype=np.float64), np.array(codes, dtype=np.int32).T, terms)

    def _read_columns(self, frame: pd.DataFrame, at: Positions, n_jobs: int | None, dtype: Any) -> Values:
        """Many rows, column by column. Each job fills its own part of the result."""
        numbers = np.empty((len(self.number_sources), len(frame)), dtype)
        codes = np.empty((len(at["category"]), len(frame)), dtype=np.int32)
        inputs = [np.empty((column.n_inputs, len(frame))) for column in self.groups["compound"]]
        jobs = _number_jobs(frame, self.groups["plain"], at["plain"], numbers)
        outputs: dict[str, list[Array]] = {"compound": inputs, "category": list(codes)}
        for group, outs in outputs.items():
            for column, position, out in zip(self.groups[group], at[group], outs, strict=True):
                jobs.append(partial(_fill, out, column, frame, position))
        run_in_threads(jobs, threads_for(len(frame), n_jobs))
        for index, values in enumerate(self.compound_numbers(inputs, np.floor), len(at["plain"])):
            numbers[index] = values
        terms = [_hash_terms(frame.iloc[:, position].tolist()) for position in at["text"]]
        return Values(numbers.T, codes, terms)

    def _read_sparse(self, rows: Any) -> Values:
        from autoimb.data.parsing.terms import as_float32_csr

        self.names_by_position(rows.shape[1])
        if not is_sparse(rows):
            rows = self.of_numbers(self.given).read(rows).numbers
        n_rows = rows.shape[0]
        return Values(np.empty((n_rows, 0)), np.empty((0, n_rows), dtype=np.int32), [as_float32_csr(rows)])

    @cached_property
    def _positions(self) -> Callable[[tuple[object, ...] | None, int], Positions]:
        """`_find_positions`, remembered: a service sends the same few sets of names again and again."""
        return lru_cache(maxsize=32)(self._find_positions)

    def _find_positions(self, labels: Sequence[object] | None, width: int) -> Positions:
        """Where each group's columns are: by name if both sides have names, else by position."""
        names = column_names(labels or ()) if self._are_matched(labels) else self.names_by_position(width)
        # Every given name takes part, so that none is mistaken for a feature that is spelled like it.
        known = [*self.given, *self.added]
        matches = zip(known, match_names(known, names), strict=True)
        found = {name: position for name, position in matches if position is not None}
        absent = [column.name for column in self.columns if column.name not in found]
        if of_users := [name for name in absent if name not in self.added]:
            raise InputError(
                f"The rows lack {listing(of_users)}, which the model needs. Add each as a column, empty if "
                f"unknown. The rows have {listing(names)}."
            )
        if absent:
            raise InputError(
                "The model learns from each entity's past. Pass the earlier rows as history= (--history), or "
                f"rows that have its history columns: {listing(absent, 3)}."
            )
        return {group: [found[column.name] for column in columns] for group, columns in self.groups.items()}

    def names_by_position(self, width: int) -> list[str]:
        if width == len(self.given):
            return self.given
        if width != len(self.input_names):
            raise InputError(
                f"X has {width} features, but AutoImbalance is expecting {len(self.input_names)} features as "
                "input. Pass the columns that it was fitted on, in the same order."
            )
        return self.input_names


def _number_jobs(
    frame: pd.DataFrame, columns: Sequence[Column], positions: Sequence[int], out: Array
) -> list[Callable[[], None]]:
    """Columns of a numeric type are taken from pandas in groups, which is much quicker for a wide table."""
    dtypes = frame.dtypes.tolist()
    jobs: list[Callable[[], None]] = []
    numeric = []
    for index, (column, position) in enumerate(zip(columns, positions, strict=True)):
        if dtypes[position].kind in "biuf":
            numeric.append(index)
        else:
            jobs.append(partial(_fill, out[index], column, frame, position))

    def fill_group(group: list[int]) -> None:
        cells = frame.take([positions[index] for index in group], axis=1)
        is_plain = all(isinstance(dtypes[positions[index]], np.dtype) for index in group)
        out[group] = (
            cells.to_numpy(np.float64) if is_plain else cells.to_numpy(np.float64, na_value=np.nan)
        ).T

    size = 1 + GROUP_CELLS // (1 + len(frame))
    return jobs + [
        partial(fill_group, numeric[start : start + size]) for start in range(0, len(numeric), size)
    ]


def _fill(out: Array, column: Column, frame: pd.DataFrame, position: int) -> None:
    cells = frame.iloc[:, position]
    out[:] = column.codes(cells) if column.kind == "category" else column.inputs(cells)


def _floor(number: float) -> float:
    return number // 1  # Unlike math.floor, it takes a NaN.


def _hash_terms(cells: Sequence[object]) -> Any:
    from autoimb.data.parsing.terms import hash_terms

    return hash_terms(cells)
