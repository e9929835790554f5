"""Would more data help? One recipe trained on parts of each fold, and validated on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.predictions import Predictions
from autoimb.report.bench import Bench, completed, interval, mean_precision, weightings
from autoimb.utils.arrays import Array, Split
from autoimb.validation.estimate import Estimate
from autoimb.validation.splits import assign_folds

#: Each fold's training rows are dealt into eight parts. A size is the mean of two draws, for less luck.
PARTS = 8
DRAWS = (([0], [4]), ([0, 1], [4, 5]), ([0, 1, 2, 3], [4, 5, 6, 7]), (list(range(PARTS)),))
#: The fewest rows outside its largest class that a part may train on.
LEAST_ROWS = 2
#: A recipe is clearly weaker than the best if its loss is this many times as high.
WEAKER = 1.1


@dataclass(frozen=True)
class Learning:
    recipe: str
    scope: str
    #: The rare class's rows in a training fold, on average, and the average precision that they gave.
    rare_rows: Sequence[float]
    scores: Sequence[Estimate]
    #: What the last doubling added.
    gain: Estimate
    #: Whether a clearly weaker recipe, or a sample of the smaller classes, stood in to save time.
    is_rough: bool


def learning_curve(bench: Bench) -> Learning:
    n_runs = sum(len(parts) for draws in DRAWS for parts in draws) / PARTS
    trials = [trial for trial in bench.run.trials if trial.state == "complete"]
    trial = bench.best_affordable(trials, n_runs)
    y, sizes = bench.table.y, _sizes(bench)

    def validate(splits: Sequence[Split]) -> Predictions:
        folds = bench.encode(splits)
        return folds.sample(completed(bench.cross_validate(trial.recipe, folds)).proba)

    samples = bench.map("drawing the learning curve", validate, [draw for size in sizes for draw in size])
    weights, each = weightings(samples[0]), iter(samples)
    scores = [mean_precision([next(each) for _ in size], weights) for size in sizes]
    rare_rows = [
        float(np.mean([(y[train] == bench.table.labels.rare).sum() for draw in size for train, _ in draw]))
        for size in sizes
    ]
    n_thinned = len(np.unique(y[bench.table.stands_for > 1]))
    return Learning(
        str(trial.recipe),
        bench.scope,
        rare_rows,
        [interval(score) for score in scores],
        gain=interval(scores[-1] - scores[-2]),
        is_rough=n_thinned > 1 or trial.loss > WEAKER * min(other.loss for other in trials),
    )


def _sizes(bench: Bench) -> list[list[list[Split]]]:
    """For each size that leaves something to learn, and each draw of it, the splits. Groups stay whole."""
    y, groups = bench.table.y, bench.table.groups
    units = np.arange(len(y)) if groups is None else groups
    dealt = [
        (
            train,
            assign_folds(y[train], np.unique(units[train], return_inverse=True)[1], PARTS, bench.seed),
            valid,
        )
        for train, valid in bench.splits
    ]
    sizes: list[list[list[Split]]] = []
    for draws in reversed(DRAWS):
        size = [[(train[np.isin(part, parts)], valid) for train, part, valid in dealt] for parts in draws]
        if not all(_can_learn(y[train]) for draw in size for train, _ in draw):
            break
        sizes.insert(0, size)
    if len(sizes) < 2:
        raise InputError(
            "Half of a training fold holds too few rare rows to learn from. Collect more of them."
        )
    return sizes


def _can_learn(y: Array) -> bool:
    return bool(len(y) - np.bincount(y, minlength=1).max() >= LEAST_ROWS)
