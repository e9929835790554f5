"""The arguments of `fit`, checked and matched by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.frames import as_column, as_rows, is_name, is_sparse
from autoimb.data.labels import read_labels
from autoimb.data.limits import check_size
from autoimb.data.names import column_names, find_column
from autoimb.data.parsing.cells import factorize, to_numbers
from autoimb.data.parsing.dates import are_digit_dates, read_moments
from autoimb.data.parsing.spelling import category_key
from autoimb.data.schema import Schema
from autoimb.errors import InputError
from autoimb.utils.arrays import Array


@dataclass(frozen=True)
class FitArguments:
    """All the user's rows, as they came. `read_table` makes the rows that the search works on."""

    #: A pandas frame or a CSR matrix.
    rows: Any
    named: bool
    classes: Array
    y: Array
    weight: Array | None = None
    groups: Array | None = None
    #: The groups as the user named them, for the user's own splitter.
    group_values: Array | None = None
    #: Seconds since 1970, or the user's own numbers if not `has_dates`.
    times: Array | None = None
    has_dates: bool = False
    time_column: str | None = None
    target: str | None = None
    #: The columns that hold labels, weights or groups.
    helpers: Sequence[str] = ()
    #: For rows subsampled before they got here, how many each stands for.
    stands_for: Array | None = None
    #: For `sample_weight`, `groups` and `timestamps`, if they were given: their column, or None for an array.
    roles: Mapping[str, str | None] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return names_of(self.rows)

    def take(self, rows: Array | slice) -> Any:
        if not isinstance(rows, slice) and np.array_equal(rows, np.arange(len(self.y))):
            return self.rows  # Uncopied.
        return self.rows[rows] if is_sparse(self.rows) else self.rows.iloc[rows]


def names_of(rows: Any) -> list[str]:
    return column_names(range(rows.shape[1]) if is_sparse(rows) else rows.columns)


def read_arguments(
    X: Any,
    y: Any,
    weight: Any = None,
    groups: Any = None,
    timestamps: Any = None,
    date_format: str | None = None,
    allows_unlabelled: bool = False,
) -> FitArguments:
    """Each of the arguments after X is an array, or the name of a column of X.

    Rows without a label, where those are allowed, get no weight. They serve as history alone.
    """
    rows, named = as_rows(X)
    check_size(rows.shape, is_sparse(rows))
    if not rows.shape[1]:
        raise InputError(
            f"Found 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required. Add columns."
        )
    labels = _column_of(rows, y, "target") if is_name(y, rows) else as_column(y)
    classes, codes = read_labels(labels, allows_unlabelled)
    check_length(codes, rows, "y")
    weights = None if weight is None else as_series(weight, rows, "weight")
    group_ids = None if groups is None else as_series(groups, rows, "groups")
    times = None if timestamps is None else as_series(timestamps, rows, "timestamps")
    has_dates = times is not None and (times.dtype.kind not in "iuf" or are_digit_dates(times, date_format))
    name = getattr(labels, "name", None)
    target = None if name is None else str(name)
    helpers = [target] if target is not None and _holds(rows, target, labels) else []
    given = {"sample_weight": (weight, weights), "groups": (groups, group_ids)}
    roles = {
        role: str(column.name) if is_name(argument, rows) else None
        for role, (argument, column) in given.items()
        if column is not None
    }
    helpers += [column for column in roles.values() if column is not None]
    if times is not None:
        roles["timestamps"] = _column_equal_to(rows, times)
    row_weights = None if weights is None else read_weights(weights)
    if (codes < 0).any():
        row_weights = (codes >= 0) * (1.0 if row_weights is None else row_weights)
        codes = np.where(codes < 0, np.bincount(codes[codes >= 0]).argmax(), codes)
    return FitArguments(
        rows,
        named,
        classes,
        codes,
        weight=row_weights,
        groups=None if group_ids is None else read_groups(group_ids),
        group_values=None if group_ids is None else group_ids.to_numpy(),
        times=None if times is None else _read_times(times, has_dates, date_format),
        has_dates=has_dates,
        time_column=roles.get("timestamps"),
        target=target,
        helpers=helpers,
        roles=roles,
    )


def _holds(rows: Any, name: str, labels: Any) -> bool:
    """Whether the labels are this column of X, as they are in `fit(frame, frame["fraud"])`."""
    if is_sparse(rows) or name not in (names := names_of(rows)):
        return False
    return bool(
        np.array_equal(factorize(rows.iloc[:, names.index(name)])[0], factorize(pd.Series(labels))[0])
    )


def _column_of(rows: Any, name: object, role: str) -> pd.Series:
    if is_sparse(rows):
        raise InputError(f"A sparse matrix has no column {name!r}. Pass the {role} as an array.")
    names = names_of(rows)
    position = find_column(name, names, role)
    return rows.iloc[:, position].rename(names[position])


def _column_equal_to(rows: Any, times: pd.Series | None) -> str | None:
    """The column of X that the timestamps are, or were taken from."""
    if times is None or is_sparse(rows):
        return None
    pairs = zip(names_of(rows), rows.items(), strict=True)
    equal = [name for name, (_, cells) in pairs if cells.array.equals(times.array)]
    return times.name if times.name in equal else next(iter(equal), None)


def check_length(values: Any, rows: Any, what: str) -> None:
    if len(values) != rows.shape[0]:
        raise InputError(
            f"X has {rows.shape[0]:,} rows but {what} has {len(values):,}: inconsistent numbers of samples. "
            "Pass one value for each row, in the same order."
        )


def as_series(values: Any, rows: Any, role: str) -> pd.Series:
    """One value per row, from an array or from the name of a column."""
    if is_name(values, rows):
        return _column_of(rows, values, role)
    values = as_column(values)
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim != 1:
        raise InputError(
            f"The {role} must be one value per row or a column's name, not of shape {values.shape}."
        )
    check_length(values, rows, role)
    return pd.Series(values, name=role)


def _refuse(is_bad: Array, name: object, problem: str, remedy: str) -> None:
    if is_bad.any():
        raise InputError(
            f"{name!r} is {problem} in {is_bad.sum():,} rows, the first being row "
            f"{is_bad.argmax() + 1:,}. {remedy}"
        )


def read_some_weights(values: pd.Series) -> Array:
    weights = to_numbers(values, str(values.name))
    is_bad = ~((weights >= 0) & (weights < np.inf))
    _refuse(is_bad, values.name, "missing, negative or infinite", "Give every row a weight of 0 or more.")
    return weights


def read_weights(values: pd.Series) -> Array:
    weights = read_some_weights(values)
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above zero.")
    return weights


def read_groups(values: pd.Series) -> Array:
    codes, distinct = factorize(values)
    if values.dtype.kind not in "biuf":
        keys = np.array([category_key(group) or None for group in [*distinct, None]], dtype=object)
        codes = pd.factorize(keys)[0][codes]
    _refuse(codes < 0, values.name, "missing", "Give every row a group: a new one, if it belongs to none.")
    return codes


def _read_times(values: pd.Series, are_dates: bool, date_format: str | None) -> Array:
    name = str(values.name)
    times = read_moments(values, name, date_format)[0] if are_dates else to_numbers(values, name)
    _refuse(~np.isfinite(times), name, "missing", "Give every row a time, or remove those rows.")
    return times


class CostReader:
    """Reads each row's costs, from the columns that a metric names, out of any rows that the schema reads."""

    def __init__(self, schema: Schema, names: Sequence[str]) -> None:
        self._names = list(dict.fromkeys(names))
        self._schema = schema.of_numbers(self._names)

    def __call__(self, X: Any) -> dict[str, Array]:
        if not self._names:
            return {}
        costs = self._schema.read(X).numbers.T
        for column, own in zip(self._schema.columns, costs, strict=True):
            _refuse(~np.isfinite(own), column.name, "missing or infinite", "Give every row a cost.")
        return dict(zip(self._names, costs.clip(min=0), strict=True))  # A refund has nothing at stake.
