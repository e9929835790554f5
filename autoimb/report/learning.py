"""Would more data help? One recipe trained on parts of each fold, and validated on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoimb.errors import InputError
from autoimb.metrics.predictions import Predictions
from autoimb.report.experiments import Experiment, completed, interval, mean_precision, weightings
from autoimb.utils.arrays import Array, Split
from autoimb.validation.estimate import Estimate
from autoimb.validation.splits import assign_folds

#: Each fold's training rows are split into eight parts. A size is the mean of two draws, for less luck.
PARTS = 8
DRAWS = (([0], [4]), ([0, 1], [4, 5]), ([0, 1, 2, 3], [4, 5, 6, 7]), (list(range(PARTS)),))
#: The fewest rows outside its largest class that a part may train on.
MIN_ROWS = 2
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


def learning_curve(experiment: Experiment) -> Learning:
    n_runs = sum(len(parts) for draws in DRAWS for parts in draws) / PARTS
    trials = [trial for trial in experiment.record.trials if trial.is_complete]
    trial = experiment.best_affordable(trials, n_runs)
    sizes = _sizes(experiment)

    def validate(splits: Sequence[Split]) -> Predictions:
        cv = experiment.encode(splits)
        return cv.targets.scored(completed(experiment.cross_validate(trial.recipe, cv)).proba)

    results = experiment.map(
        "drawing the learning curve", validate, [draw for size in sizes for draw in size]
    )
    weights = weightings(results[0])
    in_order = iter(results)
    scores = [mean_precision([next(in_order) for _ in size], weights) for size in sizes]
    table = experiment.table
    is_rare = table.y == table.labels.rare
    rare_rows = [
        float(np.mean([is_rare[train].sum() for draw in size for train, _ in draw])) for size in sizes
    ]
    n_subsampled_classes = len(np.unique(table.y[table.stands_for > 1]))
    return Learning(
        str(trial.recipe),
        experiment.scope,
        rare_rows,
        [interval(score) for score in scores],
        gain=interval(scores[-1] - scores[-2]),
        is_rough=n_subsampled_classes > 1 or trial.loss > WEAKER * min(other.loss for other in trials),
    )


def _sizes(experiment: Experiment) -> list[list[list[Split]]]:
    """For each size that leaves something to learn, and each draw of it, the splits. Groups stay whole."""
    y = experiment.table.y
    groups = np.arange(len(y)) if experiment.table.groups is None else experiment.table.groups
    folds = []
    for train, valid in experiment.splits:
        part_of = assign_folds(
            y[train], np.unique(groups[train], return_inverse=True)[1], PARTS, experiment.seed
        )
        folds.append((train, part_of, valid))
    sizes: list[list[list[Split]]] = []
    for draws in reversed(DRAWS):
        size = [
            [(train[np.isin(part_of, parts)], valid) for train, part_of, valid in folds] for parts in draws
        ]
        if not all(_can_learn(y[train]) for draw in size for train, _ in draw):
            break
        sizes.insert(0, size)
    if len(sizes) < 2:
        raise InputError(
            "Half of a training fold holds too few rare rows to learn from. Collect more of them."
        )
    return sizes


def _can_learn(y: Array) -> bool:
    return bool(len(y) - np.bincount(y, minlength=1).max() >= MIN_ROWS)
