"""The columns that a model reads, and the one conversion of a user's rows into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from autoimb.arrays import Array
from autoimb.cells import date_parts, epoch_seconds, factorize, to_numbers, to_seconds
from autoimb.dates import parse_dates
from autoimb.errors import InputError, listing
from autoimb.frames import as_rows, column_names, match_names
from autoimb.spelling import MAYBE_MISSING, category_key

Kind = Literal["number", "category", "date", "duration", "text"]

UNSEEN = -1
#: Up to here one array of objects is the cheapest way out of pandas, which charges 20 µs per column taken.
FEW_ROWS = 32
_WORDS = HashingVectorizer(n_features=2**16, alternate_sign=False, binary=True, norm=None, dtype=np.float32)


class Stored:
    """A dataclass that pickles its fields alone, and none of what it has cached."""

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column:
    """One column that is a feature."""

    name: str
    kind: Kind
    #: For a category: the code of each level, by its `category_key` and by each spelling seen.
    levels: Mapping[str, int] = field(default_factory=dict)
    #: For a date: the parts that are features, and how it was written.
    parts: tuple[str, ...] = ()
    date_format: str | None = None

    @property
    def level_names(self) -> list[str]:
        """The first spelling of each level, in the order of their codes."""
        names = {code: spelling for spelling, code in reversed(list(self.levels.items()))}
        return [names[code] or "(missing)" for code in range(len(names))]

    def code(self, cell: Any) -> int:
        if type(cell) is str and cell in self.levels:
            return self.levels[cell]
        key = category_key(cell)
        return self.levels.get(key, self.levels.get("", UNSEEN) if key in MAYBE_MISSING else UNSEEN)

    def codes(self, cells: Any) -> Array:
        if len(cells) <= FEW_ROWS:
            return np.array([self.code(cell) for cell in cells], dtype=np.int32)
        positions, distinct = factorize(cells)
        return np.array([self.code(cell) for cell in [*distinct, None]], dtype=np.int32)[positions]

    def dates(self, cells: pd.Series) -> pd.Series:
        return parse_dates(cells, self.name, self.date_format)

    def numbers(self, cells: pd.Series) -> list[Array]:
        """The features of a date or a duration."""
        if self.kind == "duration":
            return [to_seconds(cells, self.name)]
        parts = date_parts(epoch_seconds(self.dates(cells)))
        return [parts[part] for part in self.parts]


@dataclass(frozen=True)
class Values:
    """Rows as arrays, with nothing learnt from them yet."""

    #: float64 with NaN for missing, named by `Schema.number_names`.
    numbers: Array
    #: The codes of each category column.
    codes: Sequence[Array]
    #: The hashed words of each text column, or the user's own sparse matrix.
    sparse: Sequence[Any]

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> "Values":
        return Values(self.numbers[rows], [c[rows] for c in self.codes], [s[rows] for s in self.sparse])


@dataclass(frozen=True)
class Schema(Stored):
    """The features by kind. Their kinds decide how rows are read, whatever a batch looks like."""

    columns: tuple[Column, ...]
    #: Every column that `fit` was given, in order: the meaning of an array's positions.
    given: list[str]
    #: Those of them that only served validation, such as weights and groups.
    helpers: tuple[str, ...] = ()
    named: bool = True
    is_sparse: bool = False

    @cached_property
    def by_kind(self) -> dict[str, list[Column]]:
        kinds = ("number", "date", "duration", "category", "text")
        return {kind: [column for column in self.columns if column.kind == kind] for kind in kinds}

    @property
    def number_sources(self) -> list[tuple[str, str]]:
        """For each column of `Values.numbers`, the user's column and the part of it, if it is a date."""
        columns = [column for kind in ("number", "date", "duration") for column in self.by_kind[kind]]
        return [(column.name, part) for column in columns for part in column.parts or [""]]

    @property
    def number_names(self) -> list[str]:
        return [f"{name} ({part})" if part else name for name, part in self.number_sources]

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def __repr__(self) -> str:
        return f"Schema({len(self.columns)} columns)"

    def read(self, X: Any) -> Values:
        """Convert rows. Extra columns are ignored, and a missing one is an error."""
        rows, named = as_rows(X)
        if self.is_sparse:
            return self._read_sparse(rows)
        if sparse.issparse(rows):
            rows = pd.DataFrame(rows.toarray())
        at = self._locate(rows, named)
        cells = rows.to_numpy(dtype=object) if len(rows) <= FEW_ROWS else None
        numbers = self._plain_numbers(rows, cells, at["number"])
        derived = [
            part
            for kind in ("date", "duration")
            for column, position in zip(self.by_kind[kind], at[kind], strict=True)
            for part in column.numbers(rows.iloc[:, position])
        ]
        codes = [
            column.codes(rows.iloc[:, position] if cells is None else cells[:, position])
            for column, position in zip(self.by_kind["category"], at["category"], strict=True)
        ]
        words = [_hash_words(rows.iloc[:, position]) for position in at["text"]]
        return Values(np.column_stack([numbers, *derived]) if derived else numbers, codes, words)

    def _read_sparse(self, rows: Any) -> Values:
        self._names_by_position(rows.shape[1])
        matrix = sparse.csr_array(rows, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.data = np.nan_to_num(matrix.data)
        return Values(np.empty((matrix.shape[0], 0)), [], [matrix])

    def _plain_numbers(self, frame: pd.DataFrame, cells: Array | None, positions: Array) -> Array:
        if cells is not None:
            try:
                return cells[:, positions].astype(np.float64)
            except (TypeError, ValueError):
                pass  # The careful way below reads every spelling, and names a bad cell.
        elif {dtype.kind for dtype in set(frame.dtypes.to_numpy()[positions])} <= set("biuf"):
            return np.asarray(frame.take(positions, axis=1).to_numpy(dtype=np.float64, na_value=np.nan))
        named = zip(self.by_kind["number"], positions, strict=True)
        return np.column_stack([to_numbers(frame.iloc[:, at], column.name) for column, at in named])

    def _locate(self, frame: pd.DataFrame, named: bool) -> dict[str, Array]:
        """Where each kind's columns are: by name if both sides have names, else by position."""
        if named and self.named:
            names = frame.columns.tolist()
            return self._as_given if names == self.given else self._positions(column_names(names))
        names = self._names_by_position(frame.shape[1])
        return self._as_given if names is self.given else self._positions(names)

    def _names_by_position(self, width: int) -> list[str]:
        if width == len(self.given):
            return self.given
        without_helpers = [name for name in self.given if name not in self.helpers]
        if width != len(without_helpers):
            raise InputError(
                f"X has {width} features, but AutoImbalance is expecting {len(without_helpers)} features as "
                "input. Pass the columns that it was fitted on, in the same order."
            )
        return without_helpers

    def with_names(self, X: Any) -> pd.DataFrame:
        """The rows as a frame, with the model's names for its columns if either side has none."""
        rows, named = as_rows(X)
        return rows if named and self.named else rows.set_axis(self._names_by_position(rows.shape[1]), axis=1)

    @cached_property
    def _as_given(self) -> dict[str, Array]:
        return self._positions(self.given)

    def _positions(self, names: Sequence[str]) -> dict[str, Array]:
        found = dict(zip(self.kinds, match_names(self.kinds, names), strict=True))
        if absent := [name for name, position in found.items() if position is None]:
            raise InputError(
                f"The rows lack {listing(absent)}, which the model needs. Add each as a column, empty if "
                f"unknown. The rows have {listing(names)}."
            )
        return {
            kind: np.array([found[column.name] for column in columns], dtype=np.intp)
            for kind, columns in self.by_kind.items()
        }


def _hash_words(cells: pd.Series) -> Any:
    texts = [category_key(cell) for cell in cells.tolist()]
    return sparse.csr_array(_WORDS.transform(texts or [""]))[: len(texts)]
