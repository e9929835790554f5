"""Columns that shuffled folds may leak through: a date, or an id that recurs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.frames import column_names
from autoimb.data.kinds import REPEATING_ID, may_recur
from autoimb.data.parsing.cells import factorize
from autoimb.data.schema import Schema
from autoimb.utils.arrays import Array
from autoimb.utils.statistics import design_effect

#: An id is a candidate if the labels' design effect by it is above this.
MIN_DESIGN_EFFECT = 1.5
#: Each costs one more fit.
MAX_CANDIDATES = 3


@dataclass(frozen=True)
class SplitCandidate:
    column: str
    #: The option that would honour it: timestamps or groups.
    option: str
    #: Each row's time, or its group.
    values: Array


def find_split_candidates(
    rows: pd.DataFrame, schema: Schema, left_out: Mapping[str, str], is_rare: Array
) -> list[SplitCandidate]:
    """The first date that is never missing, and the recurring ids that the labels cluster by most."""
    cells = rows.set_axis(column_names(rows.columns), axis=1)
    candidates = []
    for column in schema.by_kind["date"]:
        times = column.seconds(cells[column.name])
        if not np.isnan(times).any():
            candidates.append(SplitCandidate(column.name, "timestamps", times))
            break
    names = [name for name, reason in left_out.items() if reason == REPEATING_ID]
    names += [column.name for column in schema.columns if may_recur(column)]
    ids = [SplitCandidate(name, "groups", _own_group_if_missing(factorize(cells[name])[0])) for name in names]
    effects = [design_effect(candidate.values, is_rare) for candidate in ids]
    candidates += [ids[at] for at in np.argsort(effects)[::-1] if effects[at] > MIN_DESIGN_EFFECT]
    return candidates[:MAX_CANDIDATES]


def _own_group_if_missing(codes: Array) -> Array:
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
