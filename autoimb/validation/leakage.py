"""Signs that a score is too good to be true."""

from collections.abc import Callable, Sequence

import numpy as np

from autoimb.data.table import SplitCandidate, Table
from autoimb.errors import listing
from autoimb.features.encoder import Encoder
from autoimb.metrics import AveragePrecision
from autoimb.metrics.tuning import decide
from autoimb.model.card import SplitLeakage
from autoimb.search.recipe import Rows, train
from autoimb.search.trial import Problem, Trial
from autoimb.utils.arrays import Split
from autoimb.validation.estimate import bootstrap_weights
from autoimb.validation.folds import encode_fold
from autoimb.validation.splits import assign_folds

#: With fewer rare rows, a column may separate them by chance.
LEAST_RARE_ROWS = 8
#: The share of the rare rows that a check by time trains on.
PAST_SHARE = 0.7
#: Clearly worse: average precision falls by this share, and by this many standard errors.
DROP, ERRORS = 0.15, 2.0


def target_leakage_notes(encoder: Encoder, rows: Rows, rare: int) -> list[str]:
    """A note on the columns that alone tell the rare class from the rest."""
    is_rare = rows.y == rare
    if is_rare.sum() < LEAST_RARE_ROWS:
        return []
    low, high = rows.X[is_rare].min(axis=0), rows.X[is_rare].max(axis=0)
    among_rare = ((low <= rows.X) & (high >= rows.X)).sum(axis=0)
    (found,) = np.nonzero(among_rare <= 1.01 * is_rare.sum())
    if not len(found):
        return []
    features = encoder.features()
    return [
        f"{listing(dict.fromkeys(features[at].source for at in found))} alone separates the classes. If "
        "it is known only after the label is, it gives the answer away: name it in drop (--drop) and refit."
    ]


def check_split(
    suspect: SplitCandidate,
    winner: Trial,
    table: Table,
    splits: Sequence[Split],
    problem: Problem,
    stop: Callable[[], bool],
) -> SplitLeakage | None:
    """Train the winner once on a split by the column, and compare with its folds on the same rows."""
    if suspect.option == "timestamps":
        is_held_out = suspect.values > np.quantile(suspect.values[table.y == table.labels.rare], PAST_SHARE)
    else:
        is_held_out = assign_folds(table.y, suspect.values, 3, problem.seed) == 0
    at = np.flatnonzero(is_held_out[problem.folds.positions])
    split = np.flatnonzero(~is_held_out), problem.folds.positions[at]
    if any(len(np.unique(table.y[side])) < 2 for side in split):
        return None
    fold = encode_fold(table, split, splits)
    model = next(train(winner.recipe, fold.train, problem.seed, stop).models)
    if stop():
        raise TimeoutError
    shuffled = problem.folds.sample(winner.proba).take(at)
    apart = shuffled.scored(winner.calibrator.apply(model.predict(fold.valid)))
    weights = np.vstack([shuffled.weight, bootstrap_weights(shuffled, 40)])
    before, after = (AveragePrecision().measure(sample, sample.y, weights) for sample in (shuffled, apart))
    if before[0] - after[0] <= max(DROP * before[0], ERRORS * np.std(before[1:] - after[1:])):
        return None
    score, flattered = (
        problem.metric.value(sample, decide(winner.rule, sample)) for sample in (apart, shuffled)
    )
    return SplitLeakage(suspect.column, suspect.option, problem.metric.name, score, flattered)
