"""What a metric is: how it is measured, which decision rule suits it, and how it is put in words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np

from autoimb.metrics.counts import Counts, thresholds
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import DecisionWeights, Rule, Threshold
from autoimb.metrics.tuning import tune_rule
from autoimb.utils.arrays import TINY, Array, log

#: Thresholds to try for a metric that can only be measured one rule at a time.
GRID_SIZE = 24
#: How far from a threshold a row's probability still matters, as a standard deviation in log-odds.
THRESHOLD_WIDTH = 0.7


class Metric(ABC):
    """A figure to optimise. `str` gives its name, as `metric=` and `--metric` take it."""

    greater_is_better: ClassVar[bool] = True
    #: The least and the most that it can be.
    bounds: ClassVar[tuple[float, float]] = (0.0, 1.0)
    #: Whether it judges decisions, and not probabilities.
    uses_decisions: ClassVar[bool] = True
    #: Whether it can fairly judge decisions that were not tuned for it, even in an exported model.
    judges_any_rule: ClassVar[bool] = True
    #: Whether it has no meaning on rows of one class.
    needs_two_classes: ClassVar[bool] = False
    #: The rate that it is, by its name in `RATES`, if it is one.
    objective: ClassVar[str] = ""
    #: Whether it is one share of some rows, as recall is.
    is_proportion: ClassVar[bool] = False
    #: Whether it is the mean of what each decision costs.
    is_cost: ClassVar[bool] = False
    #: How much the refit gains over the fold models, as `estimate` reckons it. For most metrics, the optimism
    #: that is left in the estimate makes up for that. Tuned on `benchmarks/grid.py` and on real tables.
    refit_gain: ClassVar[float] = 0.0
    #: Squared errors count as p (1 - p) to minus this power. At 1 they would be the log loss's, but its few
    #: rare rows of low risk would make a choice of models noisy.
    low_risk_emphasis: ClassVar[float] = 0.5
    #: Draws of the bootstrap for its interval.
    n_draws: ClassVar[int] = 100

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name, as `get_metric` takes it."""

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        return self.name.replace("_", " ")

    @property
    def sign(self) -> int:
        """1 if more is better, else -1."""
        return 1 if self.greater_is_better else -1

    @property
    def columns(self) -> list[str]:
        """The columns of the user's rows that it needs."""
        return []

    @property
    def is_measurable(self) -> bool:
        """False for what is left of a scorer in an exported model."""
        return True

    @abstractmethod
    def measure(self, predictions: Predictions, decisions: Array, weights: Array) -> Array:
        """Measure the metric under several weightings of the rows at once, as a bootstrap needs.

        Parameters
        ----------
        predictions : Predictions
            The rows' class codes `y`, and their probabilities `proba` of shape (classes, rows).
        decisions : ndarray of shape (rows,)
            The class code that each row was given.
        weights : ndarray of shape (weightings, rows)
            The rows' weights.

        Returns
        -------
        ndarray of shape (weightings,)
            The metric under each.
        """

    def value(self, predictions: Predictions, decisions: Array) -> float:
        """Measure the metric under the rows' own weights.

        Parameters
        ----------
        predictions : Predictions
            The rows.
        decisions : ndarray of shape (rows,)
            The class code that each row was given.

        Returns
        -------
        float
            The metric.
        """
        return float(self.measure(predictions, decisions, predictions.weight[None])[0])

    def effective_rows(self, predictions: Predictions, decisions: Array) -> float:
        """Count the rows that the metric rests on: by default, those of the rare or the smallest class.

        Parameters
        ----------
        predictions : Predictions
            The rows.
        decisions : ndarray of shape (rows,)
            The class code that each row was given.

        Returns
        -------
        float
            Their effective sample size. It is zero where the metric is undefined.
        """
        present = np.flatnonzero(predictions.shares)
        if self.needs_two_classes and len(present) < 2:
            return 0.0
        codes = [predictions.rare] if predictions.is_binary else present
        return min(predictions.effective_rows(predictions.y == code) for code in codes)

    def is_tuned_for(self, figure: str) -> bool:
        """Tell whether choosing the rule on some rows flatters a figure on those rows.

        Parameters
        ----------
        figure : str
            The metric's own name, or a rate's.

        Returns
        -------
        bool
            If so, the figure is estimated under rules that were chosen without each row.
        """
        return True

    def losses(self, predictions: Predictions, decisions: Array) -> Array:
        """Give each row's own loss. Only a metric that is a mean over the rows has one.

        Parameters
        ----------
        predictions : Predictions
            The rows.
        decisions : ndarray of shape (rows,)
            The class code that each row was given.

        Returns
        -------
        ndarray of shape (rows,)
            The losses.
        """
        raise NotImplementedError(f"{self.name} is no mean over the rows")

    def choose_rule(self, predictions: Predictions) -> Rule:
        """Choose the decision rule that is best for the metric.

        A metric of probabilities gets the rule that is best for F1.

        Parameters
        ----------
        predictions : Predictions
            Calibrated out-of-fold predictions.

        Returns
        -------
        Rule
            The rule.
        """
        for_f1 = tune_rule(lambda counts: counts.rare_or_macro(counts.f_beta(1)), predictions)
        if not self.uses_decisions:
            return for_f1
        # The first wins ties, as when a scorer ignores decisions.
        rules = [for_f1, *_grid_of_rules(predictions)]
        return max(rules, key=lambda rule: self.sign * self.value(predictions, rule.apply(predictions)))

    def stakes(self, predictions: Predictions) -> Array:
        """Tell how much an error in each row's probability matters to the metric.

        They depend on no row's own label, so squared errors under these weights are still a proper score.

        Parameters
        ----------
        predictions : Predictions
            Calibrated out-of-fold predictions of a good model.

        Returns
        -------
        ndarray of shape (rows,)
            Relative weights. For a metric of decisions, they are highest near the threshold.
        """
        if self.uses_decisions and predictions.is_binary:
            return near_threshold(predictions, self.choose_rule(predictions).threshold or 0.5)
        return np.asarray(
            (predictions.variance + predictions.shares[predictions.rare] / 10 + TINY)
            ** -self.low_risk_emphasis
        )

    def baselines(self, predictions: Predictions) -> dict[str, float]:
        """Measure the best that can be had without looking at a row.

        Parameters
        ----------
        predictions : Predictions
            The rows. Their probabilities are ignored.

        Returns
        -------
        dict
            The metric, by how such a model would decide.
        """
        codes = range(predictions.n_classes if self.uses_decisions else 1)
        values = [self._value_of_always(code, predictions) for code in codes]
        return {"no skill": max(values) if self.greater_is_better else min(values)}

    def check(self, classes: Array) -> None:  # noqa: B027
        """Raise an `InputError` if the metric does not suit the target.

        Parameters
        ----------
        classes : ndarray
            The target's labels.
        """

    def constraint_holds(self, rates: Mapping[str, float]) -> bool | None:
        """Tell whether some rates keep the metric's constraint.

        Parameters
        ----------
        rates : dict
            Precision, recall, specificity, fpr and alerts, by those names.

        Returns
        -------
        bool or None
            None if it has no constraint, or the rate is undefined.
        """
        return None

    def cautions(self, rule: Rule, rates: Mapping[str, float]) -> list[str]:
        """Say what a reader must know before any figure.

        Parameters
        ----------
        rule : Rule
            The rule that was chosen for the metric.
        rates : dict
            Its precision, recall, specificity, fpr and alerts in validation.

        Returns
        -------
        list of str
            The warnings, which are usually none.
        """
        return []

    def exported(self) -> Metric:
        """Give the part of the metric that a model file keeps.

        Returns
        -------
        Metric
            Usually the metric itself.
        """
        return self

    def _value_of_always(self, code: int, predictions: Predictions) -> float:
        """The metric of a model that gives every row the class shares, and this decision."""
        blind = predictions.scored(np.repeat(predictions.shares[:, None], len(predictions), axis=1))
        return self.value(blind, np.full(len(blind), code))

    def __str__(self) -> str:
        return self.name


#: A metric's name, a metric, or a scikit-learn scorer.
type MetricLike = str | Metric | Callable[..., float]


class CountMetric(Metric):
    """A metric of the confusion matrix, whose best threshold can be solved for exactly."""

    @abstractmethod
    def of_counts(self, counts: Counts) -> Array:
        """Work out the metric from confusion matrices.

        Parameters
        ----------
        counts : Counts
            One confusion matrix for each rule or weighting.

        Returns
        -------
        ndarray
            The metric for each.
        """

    def measure(self, predictions: Predictions, decisions: Array, weights: Array) -> Array:
        return self.of_counts(Counts.of(predictions, decisions, weights))

    def choose_rule(self, predictions: Predictions) -> Rule:
        return tune_rule(self.of_counts, predictions)

    def baselines(self, predictions: Predictions) -> dict[str, float]:
        if not predictions.is_binary:
            return super().baselines(predictions)
        # Flag the best share of the rows at random.
        share, flagged = float(predictions.shares[predictions.rare]), np.linspace(0, 1, 10_001)
        counts = Counts.of_alerts(flagged * share, flagged * (1 - share), share, 1 - share)
        values = np.where(self._is_allowed(counts), self.of_counts(counts), 0)
        return {"no skill": round(float(values.max()), 12)}

    def _is_allowed(self, counts: Counts) -> Array | bool:
        """Whether each confusion matrix keeps the metric's constraint, if it has one."""
        return True


def near_threshold(predictions: Predictions, threshold: Array | float) -> Array:
    """The stakes of a score that is the mean cost over thresholds round this one (Schervish 1989)."""
    risk = predictions.risk
    distance = log(risk) - log(1 - risk) - log(np.asarray(threshold)) + log(1 - np.asarray(threshold))
    return np.asarray(np.exp(-((distance / THRESHOLD_WIDTH) ** 2) / 2) / (predictions.variance + 1e-9))


def _grid_of_rules(predictions: Predictions) -> list[Rule]:
    """Thresholds at quantiles of the risk, or for several classes, powers of their inverse shares."""
    if not predictions.is_binary:
        shares = np.maximum(predictions.shares, 1e-6)
        return [DecisionWeights(shares**-power) for power in np.linspace(0, 1.25, GRID_SIZE // 4)]
    flagged = predictions.totals_by_threshold(predictions.rare, predictions.weight) / predictions.weight.sum()
    fewest = max(flagged[0], predictions.shares[predictions.rare] / 20)
    positions = np.unique(np.searchsorted(flagged[:-1], np.geomspace(fewest, 1, GRID_SIZE)))
    return [Threshold(float(value)) for value in thresholds(predictions)[positions]]
