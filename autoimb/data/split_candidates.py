"""What shuffled folds may leak through: a date, an id that recurs, or rows that are equal."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.columns import Column
from autoimb.data.ids import REPEATING_ID, label_correlation, names_an_entity, names_an_id
from autoimb.data.names import column_names
from autoimb.data.parsing.cells import factorize
from autoimb.data.schema import Schema
from autoimb.utils.arrays import Array
from autoimb.utils.statistics import design_effect

#: Rows cluster by an id if the labels' design effect by it is above this.
MIN_DESIGN_EFFECT = 1.25
#: Each costs one more fit.
MAX_IDS = 3
#: A grade or a region has fewer levels than the second, and does not all but fix the label. New rows will
#: have the same levels, so a split by it says nothing.
FEW_LEVELS, MANY_LEVELS, MIN_INTRACLASS_CORRELATION = 30, 100, 0.5


@dataclass(frozen=True)
class SplitCandidate:
    #: None for equal rows.
    column: str | None
    #: The option that would honour it: timestamps or groups.
    option: str
    #: Each row's time, which may be missing, or its group.
    values: Array

    @property
    def untried_note(self) -> str:
        if self.column is None:
            return (
                "A split that keeps equal rows together could not be tried. If they are copies, remove them."
            )
        return f"A split by {self.column!r} could not be tried. If it matters, pass it as {self.option}."


def column_candidates(
    rows: pd.DataFrame, schema: Schema, left_out: Mapping[str, str], is_rare: Array
) -> list[SplitCandidate]:
    """Every date, and the recurring ids that the labels cluster by most."""
    cells = rows.set_axis(column_names(rows.columns), axis=1)
    dates = [
        SplitCandidate(column.name, "timestamps", column.inputs(cells[column.name])[0])
        for column in schema.by_kind["date"]
    ]
    names = [name for name, reason in left_out.items() if reason == REPEATING_ID]
    names += [column.name for column in schema.columns if _may_be_id(column)]
    ids = []
    for name in names:
        groups = _own_group_if_missing(factorize(cells[name])[0])
        is_entity = name in left_out or names_an_entity(name) or groups.max() >= MANY_LEVELS
        if is_entity or _fixes_label(groups, is_rare):
            ids.append(SplitCandidate(name, "groups", groups))
    effects = [design_effect(candidate.values, is_rare) for candidate in ids]
    return dates + [ids[at] for at in np.argsort(effects)[::-1][:MAX_IDS] if effects[at] > MIN_DESIGN_EFFECT]


def equal_row_candidates(hashes: Array, is_rare: Array) -> list[SplitCandidate]:
    """Equal rows, if they share their labels as copies do. In a table of few patterns they do not."""
    groups = pd.factorize(hashes)[0]
    is_clustered = design_effect(groups, is_rare) > MIN_DESIGN_EFFECT and _fixes_label(groups, is_rare)
    return [SplitCandidate(None, "groups", groups)] if is_clustered else []


def _fixes_label(groups: Array, is_rare: Array) -> bool:
    """Whether the groups are many, and a rare row's companions in its group are mostly rare too."""
    correlation = label_correlation(groups, is_rare, np.ones(len(groups)))
    return bool(groups.max() + 1 >= FEW_LEVELS and correlation > MIN_INTRACLASS_CORRELATION)


def _may_be_id(column: Column) -> bool:
    is_named = names_an_entity(column.name) or names_an_id(column.name)
    return column.kind != "list" and (is_named or len(set(column.levels.values())) >= FEW_LEVELS)


def _own_group_if_missing(codes: Array) -> Array:
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
