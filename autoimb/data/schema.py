"""The columns that a model reads, and the one conversion of a user's rows into arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from autoimb.data.cells import date_parts, epoch_seconds, factorize, number_key, to_numbers, to_seconds
from autoimb.data.dates import parse_dates, read_few
from autoimb.data.frames import as_rows, column_names, match_names
from autoimb.data.spelling import MAYBE_MISSING, category_key
from autoimb.errors import InputError, listing
from autoimb.utils.arrays import Array
from autoimb.utils.stored import Stored

Kind = Literal["number", "category", "date", "duration", "text"]

UNSEEN = -1
#: Up to here one array of objects is the cheapest way out of pandas, which charges 20 µs per column taken.
FEW_ROWS = 32
#: Thai, Japanese and Chinese are written without spaces, so each character is a term.
UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORDS = HashingVectorizer(
    token_pattern=rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}",
    n_features=2**16,
    alternate_sign=False,
    binary=True,
    norm=None,
    dtype=np.float32,
)
#: Sums of larger values could overflow float32.
_LARGEST_SPARSE = 1e30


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
    #: For a number that came as float32 or float16, that type: its digits in a file are only near its value.
    precision: str | None = None
    #: Its place among the features, which its place in the table has no bearing on.
    rank: int = 0

    @property
    def level_names(self) -> list[str]:
        """The first spelling of each level, in the order of their codes."""
        names = {code: spelling for spelling, code in reversed(list(self.levels.items()))}
        return [names[code] or "(missing)" for code in range(len(names))]

    def code(self, cell: Any) -> int:
        if type(cell) is str and cell in self.levels:
            return self.levels[cell]
        key = category_key(cell)
        if key in self.levels:
            return self.levels[key]
        return self.levels.get("" if key in MAYBE_MISSING else number_key(key), UNSEEN)

    def codes(self, cells: Any) -> Array:
        if len(cells) <= FEW_ROWS:
            return np.array([self.code(cell) for cell in cells], dtype=np.int32)
        positions, distinct = factorize(cells)
        return np.array([self.code(cell) for cell in [*distinct, None]], dtype=np.int32)[positions]

    def dates(self, cells: pd.Series) -> pd.Series:
        return parse_dates(cells, self.name, self.date_format)

    def numbers(self, frame: pd.DataFrame, few: Array | None, position: int) -> list[Array]:
        """The features of a date or a duration. `few` holds the frame's cells, if it has few rows."""
        if self.kind == "duration":
            return [to_seconds(frame.iloc[:, position], self.name)]
        dates = None if few is None else read_few(few[:, position], self.date_format)
        parts = date_parts(epoch_seconds(self.dates(frame.iloc[:, position]) if dates is None else dates))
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
        columns = sorted(self.columns, key=lambda column: column.rank)
        kinds = ("number", "date", "duration", "category", "text")
        return {kind: [column for column in columns if column.kind == kind] for kind in kinds}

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
            for part in column.numbers(rows, cells, position)
        ]
        codes = [
            column.codes(rows.iloc[:, position] if cells is None else cells[:, position])
            for column, position in zip(self.by_kind["category"], at["category"], strict=True)
        ]
        words = [_hash_words(rows.iloc[:, position]) for position in at["text"]]
        return Values(np.column_stack([numbers, *derived]) if derived else numbers, codes, words)

    def _read_sparse(self, rows: Any) -> Values:
        self._names_by_position(rows.shape[1])
        if not sparse.issparse(rows):
            rows = _numbers_of(rows, np.arange(rows.shape[1]), self.given)
        matrix = sparse.csr_array(rows, copy=True)
        matrix.sum_duplicates()
        cells = np.nan_to_num(matrix.data.astype(np.float64)).clip(-_LARGEST_SPARSE, _LARGEST_SPARSE)
        # Of the two classes, only this one narrows 64-bit indices, which some solvers refuse.
        narrow = sparse.csr_matrix((cells.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
        return Values(np.empty((matrix.shape[0], 0)), [], [sparse.csr_array(narrow)])

    def _plain_numbers(self, frame: pd.DataFrame, cells: Array | None, positions: Array) -> Array:
        if cells is not None:
            try:
                return cells[:, positions].astype(np.float64)
            except (TypeError, ValueError, OverflowError):
                pass  # The careful way below reads every spelling, and names a bad cell.
        return _numbers_of(frame, positions, [column.name for column in self.by_kind["number"]])

    def _locate(self, frame: pd.DataFrame, named: bool) -> dict[str, Array]:
        """Where each kind's columns are: by name if both sides have names, else by position."""
        names = frame.columns.tolist() if named and self.named else self._names_by_position(frame.shape[1])
        return self._remembered_positions(tuple(names))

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
        if sparse.issparse(rows):
            rows = pd.DataFrame(rows.toarray())
        return rows if named and self.named else rows.set_axis(self._names_by_position(rows.shape[1]), axis=1)

    @cached_property
    def _remembered_positions(self) -> Callable[[tuple[object, ...]], dict[str, Array]]:
        """A service sends the same few sets of names again and again."""
        return lru_cache(maxsize=8)(self._positions)

    def _positions(self, labels: Sequence[object]) -> dict[str, Array]:
        names = column_names(labels)
        # Every given name takes part, so that none is mistaken for a feature that is spelled like it.
        found = dict(zip(self.given, match_names(self.given, names), strict=True))
        if absent := [column.name for column in self.columns if found[column.name] is None]:
            raise InputError(
                f"The rows lack {listing(absent)}, which the model needs. Add each as a column, empty if "
                f"unknown. The rows have {listing(names)}."
            )
        return {
            kind: np.array([found[column.name] for column in columns], dtype=np.intp)
            for kind, columns in self.by_kind.items()
        }


def _numbers_of(frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> Array:
    if {dtype.kind for dtype in set(frame.dtypes.to_numpy()[positions])} <= set("biuf"):
        return np.asarray(frame.take(positions, axis=1).to_numpy(dtype=np.float64, na_value=np.nan))
    named = zip(positions, names, strict=True)
    return np.column_stack([to_numbers(frame.iloc[:, at], name) for at, name in named])


def _hash_words(cells: pd.Series) -> Any:
    texts = [category_key(cell) for cell in cells.tolist()]
    return sparse.csr_array(_WORDS.transform(texts or [""]))[: len(texts)]
