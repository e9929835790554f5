"""Two models on the same labelled rows, with paired intervals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from autoimb.analysis.evaluation import Estimates, every_metric
from autoimb.data.aliases import ColumnLike, TableLike
from autoimb.errors import InputError, listing
from autoimb.metrics import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.model.model import Model, model_of
from autoimb.utils.arrays import Array, is_minority
from autoimb.utils.statistics import Z_95
from autoimb.utils.text import figure, html_table, labelled_lines, printable
from autoimb.validation.estimate import UNDEFINED, Estimate, bootstrap_error

#: The bootstrap samples about this many rows of the largest class and of the others, and draws so many times.
BOOTSTRAP_ROWS, N_DRAWS = 5_000, 200


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Estimates):
    """A mapping from each metric's name to the challenger's gain, the champion's own metric first.

    A gain above zero favours the challenger. For costs, losses, `fpr` and `alerts` it is the fall.

    Attributes
    ----------
    metrics : dict
        The same, as a dict.
    champion, challenger : dict
        Each model's own score, by metric.
    """

    champion: dict[str, float]
    challenger: dict[str, float]

    @property
    def verdict(self) -> str:
        """Which is better on the first metric, in a sentence."""
        name, gain = next(iter(self.items()))
        if np.isnan(gain.value):
            return f"These rows say nothing of {name}. Compare on rows of every class."
        opening = "Neither is clearly better"
        if gain.low > 0 or gain.high < 0:
            opening = f"The {'challenger' if gain.low > 0 else 'champion'} is better"
        return f"{opening}: the challenger's gain in {name} is {gain}."

    def to_dict(self) -> dict[str, Any]:
        """Give the whole result as plain values.

        Returns
        -------
        dict
            The attributes and the `verdict`, ready for JSON.
        """
        return {"verdict": self.verdict, **asdict(self)}

    def __repr__(self) -> str:
        return "\n".join(map(printable, [self.verdict, "", *labelled_lines(self._rows())]))

    def _repr_html_(self) -> str:
        return html_table([("Verdict", self.verdict), *self._rows()])

    def _rows(self) -> list[tuple[str, str]]:
        return [("", f"{'champion':<10}{'challenger':<12}gain")] + [
            (name, f"{figure(self.champion[name]):<10}{figure(self.challenger[name]):<12}{gain}")
            for name, gain in self.items()
        ]


def compare(
    champion: Any,
    challenger: Any,
    X: TableLike,
    y: ColumnLike,
    groups: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
    history: TableLike | None = None,
) -> Comparison:
    """Measure how much better one model is than another, on rows that neither trained on.

    Parameters
    ----------
    champion, challenger : AutoImbalance or FittedPipeline
        Fitted or loaded models of the same classes. Each decides by its own rule.
    X : frame, array, dict or list of dicts
        The rows.
    y : array-like or str
        Their labels, or the column of `X` that holds them.
    groups : array-like or str, optional
        Rows of one group count as dependent in the intervals.
    sample_weight : array-like or str, optional
        The rows' weights.
    history : frame, optional
        Earlier rows, for whichever model has `entities`.

    Returns
    -------
    Comparison
        For each metric the challenger's gain with its paired 95% interval, and a verdict.
    """
    models = model_of(champion), model_of(challenger)
    rows = [model.with_history(X, history if model.history_plan else None, y) for model in models]
    return compare_models(models, rows, y, groups, sample_weight)


def compare_models(
    models: Sequence[Model], rows: Sequence[Any], y: Any, groups: Any, weight: Any
) -> Comparison:
    """`rows` holds the same rows twice, as each model reads them."""
    old, new = (model.labels for model in models)
    if (old.names, old.rare) != (new.names, new.rare):
        raise InputError(
            f"The models must have the same classes and rare class, and have {listing(old.names)} and "
            f"{listing(new.names)}, with {old.rare_label!r} and {new.rare_label!r} rare. Refit one of them."
        )
    first = models[0].metric
    whole = [model.predictions(X, y, weight, groups, first) for model, X in zip(models, rows, strict=True)]
    rules, samples = [model.rule for model in models], _paired_samples(whole)
    decided = [(each, rule.apply(each)) for each, rule in zip(whole, rules, strict=True)]
    gains, scores = {}, {}
    for metric in every_metric(first, whole[0]):
        before, after = scores[metric.name] = [
            metric.value(*each) if metric.effective_rows(*each) else np.nan for each in decided
        ]
        gain = metric.sign * after - metric.sign * before
        margin = Z_95 * _paired_error(metric, rules, samples)
        gains[metric.name] = UNDEFINED if np.isnan(gain) else Estimate(gain, gain - margin, gain + margin)
    return Comparison(gains, *({name: both[at] for name, both in scores.items()} for at in (0, 1)))


def _paired_error(metric: Metric, rules: Sequence[Rule], samples: Sequence[Predictions]) -> float:
    def differences(weights: Array) -> Array:
        before, after = (
            metric.measure(sample, rule.apply(sample), weights)
            for rule, sample in zip(rules, samples, strict=True)
        )
        return np.asarray(after - before)

    return bootstrap_error(differences, samples[0], N_DRAWS)


def _paired_samples(both: Sequence[Predictions]) -> list[Predictions]:
    """The same few rows of each. Rows that a model gets wrong decide the variance, so they are likelier."""
    rows = both[0]
    errors = sum(1 - each.proba[rows.y, np.arange(len(rows))] for each in both) + np.full(len(rows), 1e-9)
    chances = np.empty(len(rows))
    for among in (is_minority(rows.y), ~is_minority(rows.y)):
        if among.any():
            chances[among] = BOOTSTRAP_ROWS * (errors[among] / errors[among].sum() + 1 / among.sum())
    kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
    stands_for = 1 / chances[kept].clip(max=1)
    group = np.unique(rows.group[kept], return_inverse=True)[1]
    return [
        replace(each.take(kept), weight=rows.weight[kept] * stands_for, merged=stands_for, group=group)
        for each in both
    ]
