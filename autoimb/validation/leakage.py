"""Signs that a score is too good to be true: target leakage in a column, and leakage through the split."""

from dataclasses import dataclass

import numpy as np

from autoimb.data.split_candidates import SplitCandidate
from autoimb.data.table import Table
from autoimb.errors import listing
from autoimb.features.encoder import Encoder
from autoimb.features.training_set import TrainingSet
from autoimb.metrics import AveragePrecision, Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.utils.arrays import Array
from autoimb.utils.text import figure
from autoimb.validation.estimate import bootstrap_weights
from autoimb.validation.splits import assign_folds

#: With fewer rare rows, a column may separate them by chance.
MIN_RARE_ROWS = 8
#: The share of the rare rows that a check by time trains on.
PAST_SHARE = 0.7
#: A split is clearly worse if average precision falls by this share, and by this many standard errors.
MIN_DROP, MIN_Z = 0.15, 2.0
BOOTSTRAP_DRAWS = 40


@dataclass(frozen=True)
class SplitLeakage:
    """The best recipe did clearly worse on a split by a column than on shuffled folds."""

    column: str
    #: The option that would honour the column: timestamps or groups.
    option: str
    metric: str
    #: The metric on that split, and on the same rows in the shuffled folds.
    score: float
    shuffled: float

    def __str__(self) -> str:
        rows = "later rows" if self.option == "timestamps" else "values never trained on"
        return (
            f"Expect {self.metric} nearer {figure(self.score)} on {rows}: that is the score on a split by "
            f"{self.column!r}, against {figure(self.shuffled)} on shuffled folds. Pass {self.option}="
            f"{self.column!r} (--{self.option}), or the estimate below flatters."
        )


def target_leakage_notes(encoder: Encoder, data: TrainingSet, rare: int) -> list[str]:
    """A note on the columns in which the rare class has a range of its own."""
    is_rare = data.y == rare
    if is_rare.sum() < MIN_RARE_ROWS:
        return []
    low, high = data.X[is_rare].min(axis=0), data.X[is_rare].max(axis=0)
    n_in_range = ((low <= data.X) & (high >= data.X)).sum(axis=0)
    leaking = np.flatnonzero(n_in_range <= 1.01 * is_rare.sum())
    if not len(leaking):
        return []
    features = encoder.features()
    return [
        f"{listing(dict.fromkeys(features[at].source for at in leaking))} alone separates the classes. If "
        "it is known only after the label is, it gives the answer away: name it in drop (--drop) and refit."
    ]


def holdout_by(candidate: SplitCandidate, table: Table, seed: int) -> Array:
    """Whether each row is held out by a split that honours the column."""
    if candidate.option == "timestamps":
        cut = np.quantile(candidate.values[table.y == table.labels.rare], PAST_SHARE)
        return np.asarray(candidate.values > cut)
    return np.asarray(assign_folds(table.y, candidate.values, 3, seed) == 0)


def split_leakage(
    candidate: SplitCandidate, shuffled: Predictions, apart: Predictions, metric: Metric, rule: Rule
) -> SplitLeakage | None:
    """Compare a recipe's predictions for the same rows, from shuffled folds and from the other split."""
    weights = np.vstack([shuffled.weight, bootstrap_weights(shuffled, BOOTSTRAP_DRAWS)])
    before = AveragePrecision().measure(shuffled, shuffled.y, weights)
    drop = before - AveragePrecision().measure(apart, apart.y, weights)
    if drop[0] <= max(MIN_DROP * before[0], MIN_Z * np.std(drop[1:])):
        return None
    return SplitLeakage(
        candidate.column,
        candidate.option,
        metric.name,
        score=metric.value(apart, rule.apply(apart)),
        shuffled=metric.value(shuffled, rule.apply(shuffled)),
    )
