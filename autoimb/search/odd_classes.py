"""Calibrate the classes that out-of-fold rows misrepresent: the unvalidated, and those that begin late."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from autoimb.scoring.calibrator import Calibrator
from autoimb.search.problem import Problem, late_classes
from autoimb.utils.arrays import Matrix, Proba
from autoimb.validation.probes import make_probes, match_means

#: A late class's share is taken over at least this last share of the rows.
MIN_RECENT_SHARE = 0.05


def match_odd_classes(
    calibrator: Calibrator, predict: Callable[[Matrix], Proba], problem: Problem
) -> Calibrator:
    """Shift each such class's offset until it gets its share of the rows since it first occurred."""
    table, is_validated = problem.table, problem.cv.is_validated
    is_odd = ~is_validated | late_classes(table, problem.cv)
    if not is_odd.any():
        return calibrator
    offsets = np.where(is_validated, calibrator.offsets, calibrator.offsets[is_validated].mean())
    calibrator = replace(calibrator, offsets=offsets)
    times = np.zeros(len(table.y)) if table.times is None else table.times
    starts = np.full(len(table.labels), np.quantile(times, 1 - MIN_RECENT_SHARE))
    np.minimum.at(starts, table.y, times)
    for start in np.unique(starts[is_odd]):
        rows = np.flatnonzero(times >= start)
        probes = make_probes(table, rows, len(problem.probes), problem.options.seed)
        totals = np.bincount(table.y[rows], table.true_weight[rows], len(table.labels))
        raw = predict(problem.encoder.transform(probes.values))
        classes = is_odd & (starts == start)
        calibrator = match_means(calibrator, raw, probes.weight, totals / totals.sum(), classes)
    return calibrator
