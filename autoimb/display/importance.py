"""Which columns matter? The mean size of their Shapley values, as `explain` gives them."""

import numpy as np

from autoimb.analysis.shapley import Shapley
from autoimb.data.values import Values
from autoimb.model.model import Model
from autoimb.utils.arrays import Array, draw_by_weight
from autoimb.utils.statistics import Z_95
from autoimb.validation.estimate import Estimate

#: The rows to explain times the features, and the bounds on the rows.
CELLS, MIN_ROWS, MAX_ROWS = 10_000, 30, 300


def column_importance(model: Model, values: Values, weight: Array) -> dict[str, Estimate]:
    """For each feature, the largest first, over rows drawn by their weights."""
    n_rows = int(np.clip(CELLS // model.encoder.n_features, MIN_ROWS, MAX_ROWS))
    rows = values.take(np.random.default_rng(0).permutation(draw_by_weight(weight, seed=0))[:n_rows])
    shapley = Shapley.of(model, rows, model.labels.rare)
    sizes = np.abs(shapley.values(rows))
    means, margins = sizes.mean(axis=0), Z_95 * sizes.std(axis=0) / np.sqrt(len(rows))
    kinds = model.schema.kinds
    return {
        shapley.columns[at]: Estimate(means[at], means[at] - margins[at], means[at] + margins[at])
        for at in np.argsort(-means, kind="stable")
        if shapley.columns[at] in kinds
    }
