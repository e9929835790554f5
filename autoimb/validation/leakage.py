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
from autoimb.utils.arrays import Array, log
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

    #: None for a split that keeps equal rows together.
    column: str | None
    #: The option that would honour the column: timestamps or groups.
    option: str
    metric: str
    #: The metric on that split, and on the same rows in the shuffled folds.
    score: float
    shuffled: float
    #: The share of its average precision that it lost.
    drop: float = 0.0

    def __str__(self) -> str:
        if self.column is None:
            rows, split = "rows never seen before", "that keeps identical rows together"
            remedy = "If they are duplicates, remove them; else pass groups (--groups) that they share"
        else:
            rows = "later rows" if self.option == "timestamps" else "values never trained on"
            split, remedy = f"by {self.column!r}", f"Pass {self.option}={self.column!r} (--{self.option})"
        return (
            f"Expect {self.metric} nearer {figure(self.score)} on {rows}: that is the score on a split "
            f"{split}, against {figure(self.shuffled)} on shuffled folds, so the estimate below flatters. "
            f"{remedy}."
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
    sources = dict.fromkeys(source for at in leaking for source in features[at].sources)
    return [
        f"{listing(sources)} alone separates the classes. If "
        "it is known only after the label is, it gives the answer away: name it in drop (--drop) and refit."
    ]


def holdout_by(candidate: SplitCandidate, table: Table, seed: int) -> Array:
    """Whether each row is held out by a split that honours the column. A row with no date is trained on."""
    if candidate.option != "timestamps":
        return np.asarray(assign_folds(table.y, candidate.values, 3, seed) == 0)
    rare_times = candidate.values[(table.y == table.labels.rare) & ~np.isnan(candidate.values)]
    cut = np.quantile(rare_times, PAST_SHARE) if len(rare_times) else np.inf
    return np.asarray(candidate.values > cut)


def split_leakage(
    candidate: SplitCandidate,
    positions: Array,
    shuffled: Predictions,
    apart: Predictions,
    metric: Metric,
    rule: Rule,
) -> SplitLeakage | None:
    """Compare a recipe's predictions for the rows at these positions, shuffled and on the other split."""
    views = [apart]
    if candidate.option == "timestamps":
        views.append(_with_trend(apart, candidate.values[positions]))
    weights = np.vstack([shuffled.weight, bootstrap_weights(shuffled, BOOTSTRAP_DRAWS)])
    before = AveragePrecision().measure(shuffled, shuffled.y, weights)
    drops = [before - AveragePrecision().measure(view, view.y, weights) for view in views]
    if any(drop[0] <= max(MIN_DROP * before[0], MIN_Z * np.std(drop[1:])) for drop in drops):
        return None

    def compared_in(figure: Metric) -> SplitLeakage:
        score, before_split = (figure.value(each, rule.apply(each)) for each in (apart, shuffled))
        return SplitLeakage(
            candidate.column,
            candidate.option,
            figure.name,
            score,
            before_split,
            float(drops[0][0] / before[0]),
        )

    # On a few rows the user's metric may not show the fall. The figures quoted must.
    leakage = compared_in(metric)
    return (
        leakage if metric.sign * (leakage.shuffled - leakage.score) > 0 else compared_in(AveragePrecision())
    )


def _with_trend(apart: Predictions, times: Array) -> Predictions:
    """The predictions with a smooth effect of the date added, fitted on the same rows.

    A model loses that effect beyond the dates that it trained on. If nothing else is lost, the date is a
    feature such as a birth date, and shuffled folds are right for it.
    """
    from sklearn.linear_model import LogisticRegression  # A loaded model needs this module, but never fits.

    trend = (times - times.mean()) / max(times.std(), 1e-9)
    features = np.column_stack([log(apart.proba).T, trend, trend**2])
    model = LogisticRegression().fit(features, apart.y, apart.weight / apart.weight.mean())
    proba = np.zeros(apart.proba.shape)
    proba[model.classes_] = model.predict_proba(features).T
    return apart.scored(proba)
