"""Why each row got its risk, in the user's own columns."""

import html
import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from autoimb.analysis.shapley import Shapley
from autoimb.data.columns import Column
from autoimb.data.labels import find_label
from autoimb.data.names import column_names, match_names
from autoimb.data.parsing.spelling import category_key
from autoimb.data.profile import QUANTILES
from autoimb.errors import InputError
from autoimb.model.model import Model
from autoimb.utils.text import counted, number, printable

#: A smaller rise in the log-odds is no reason.
MIN_EFFECT = 1e-6
#: A level is usual if it has this share of the rows.
MIN_USUAL_SHARE = 0.2
MAX_REASONS, MAX_CELL_LENGTH, ROWS_SHOWN = 100, 60, 10


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values: how much each column moves each row's log-odds from those of usual rows.

    Attributes
    ----------
    values : DataFrame
        A row for each row, and a column for each of the user's columns and each history column.
    baseline : float
        The mean log-odds of the reference rows. With it, each row of `values` sums to the logit of its risk.
    label : label
        The class whose log-odds these are.
    """

    values: pd.DataFrame
    baseline: float
    label: Any
    #: For each feature: how it is read, the rows' own cells, and its usual value or level if it has one.
    _features: Mapping[str, tuple[Column, Any, float | None]]

    def reasons(self, n: int = 3) -> pd.DataFrame:
        """Give each row's strongest reasons for a high risk, such as `amount is 420 (usually 36)`.

        Parameters
        ----------
        n : int, default=3
            How many.

        Returns
        -------
        DataFrame
            The columns `reason_1` to `reason_n`. A cell is empty where fewer columns raise the row's risk.
        """
        if not isinstance(n, Integral) or not 1 <= n <= MAX_REASONS:
            raise InputError(f"The number of reasons must be from 1 to {MAX_REASONS}, not {n!r}.")
        values, names = self.values.to_numpy(), self.values.columns.tolist()
        words = np.full((len(values), n), "", dtype=object)
        for (row, rank), at in np.ndenumerate(np.argsort(-values, axis=1, kind="stable")[:, :n]):
            if values[row, at] > MIN_EFFECT:
                words[row, rank] = self.in_words(row, names[at])
        return pd.DataFrame(words, self.values.index, [f"reason_{rank + 1}" for rank in range(n)])

    def in_words(self, row: int, column: str) -> str:
        """Say what a row holds in a column.

        Parameters
        ----------
        row : int
            The row's position.
        column : str
            One of the columns of `values` that the model uses.

        Returns
        -------
        str
            Such as `amount is 420 (usually 36)`.
        """
        kind, cells, usual = self._features[column]
        own = _text(cells[row])
        other = own if usual is None else _usual_in_words(kind, cells[row], usual)
        return f"{column} is {own}" if other == own else f"{column} is {own} (usually {other})"

    def _head(self) -> pd.DataFrame:
        head = replace(self, values=self.values.head(ROWS_SHOWN))
        risk = expit(self.baseline + head.values.sum(axis=1).to_numpy())
        return head.reasons().assign(risk=risk.round(4))[["risk", "reason_1", "reason_2", "reason_3"]]

    def __repr__(self) -> str:
        return "\n".join(map(printable, [self._title(), *self._head().to_string().split("\n")]))

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._title())}</p>{self._head().to_html()}"

    def _title(self) -> str:
        shown = f"the first {ROWS_SHOWN} of " if len(self.values) > ROWS_SHOWN else ""
        return f"Reasons for {self.label!r} in {shown}{counted(len(self.values), 'row')}"


def explain(model: Model, X: Any, label: Hashable | None = None) -> Explanation:
    labels, schema = model.labels, model.schema
    code = labels.rare if label is None else find_label(label, labels.classes, "class")
    rows = model.read(X)
    shapley = Shapley.of(model, rows, code)
    frame = schema.with_names(X) if len(rows) else pd.DataFrame(columns=shapley.columns)
    found = dict(zip(shapley.columns, match_names(shapley.columns, column_names(frame.columns)), strict=True))
    usual = _usual_values(model)
    return Explanation(
        pd.DataFrame(shapley.values(rows), frame.index, shapley.columns),
        shapley.baseline,
        labels.classes.tolist()[code],
        {
            each.name: (each, frame.iloc[:, found[each.name]].array, usual.get(each.name))
            for each in schema.columns
        },
    )


def _usual_values(model: Model) -> dict[str, float]:
    """The median of each plain number, and the code of each category's commonest level."""
    schema, profile = model.schema, model.profile
    medians = zip(schema.groups["plain"], profile.edges[len(QUANTILES) // 2], strict=False)
    usual = {column.name: median for column, median in medians}
    for column, (commonest, shares) in zip(schema.by_kind["category"], profile.levels, strict=True):
        if len(commonest) and shares[0] >= MIN_USUAL_SHARE:
            usual[column.name] = commonest[0]
    return usual


def _usual_in_words(column: Column, cell: Any, usual: float) -> str:
    """The cell's own text if it holds the usual value, however that is spelled."""
    if column.kind == "category":
        return _text(cell if column.code(cell) == usual else column.level_spellings[int(usual)])
    if isinstance(cell, str | bool | np.bool_) and (key := category_key(cell)) in column.levels:
        return _text(cell) if column.levels[key] == usual else "not"
    return _text(usual)


def _text(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == ""):
        return "missing"
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return number(float(cell))
    return textwrap.shorten(str(cell), MAX_CELL_LENGTH, placeholder="…")
