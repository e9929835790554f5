"""Univariate screening, for a table with more columns than a search can work on (Fan and Lv 2008)."""

import numpy as np
from scipy.special import logit

from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.features.residuals import N_BINS, Residuals, Sample
from autoimb.features.targets import Targets
from autoimb.scoring.blocks import row_slices
from autoimb.utils.arrays import Array

#: The columns that are scored at once.
_BATCH = 500


def column_relevance(
    schema: Schema, values: Values, rows: Array, targets: Targets, seconds: float
) -> dict[str, float]:
    """What each plain number, and each category of few levels, tells alone about some class in these rows."""
    numbers = [column.name for column in schema.groups["plain"]]
    few_levels = np.flatnonzero(np.array(schema.level_counts) <= N_BINS)
    gains = np.zeros(len(numbers) + len(few_levels))
    for is_class in targets.is_class:
        sample = Sample.of(is_class, targets.weight, None, seconds / len(targets))
        residuals = Residuals(sample.y, np.full(len(sample.y), logit(sample.y.mean())))
        found = [
            residuals.gains(columns[batch][:, rows[sample.rows]])
            for columns in (values.numbers.T[: len(numbers)], values.codes[few_levels])
            for batch in row_slices(len(columns), _BATCH)
        ]
        gains = np.maximum(gains, np.concatenate([[], *found]))
    categories = [schema.by_kind["category"][at].name for at in few_levels]
    return dict(zip([*numbers, *categories], gains.tolist(), strict=True))
