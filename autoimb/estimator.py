"""The estimator."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from autoimb.analysis.drift import Drift
from autoimb.analysis.evaluation import Evaluation, flat_estimate
from autoimb.analysis.explanation import Explanation
from autoimb.analysis.summary import cautions
from autoimb.data.aliases import ColumnLike, ColumnNames, CVLike, HistoryLike, Partitioned, TableLike
from autoimb.data.table import Table, read_table
from autoimb.errors import AutoImbWarning, naming_lack_of_memory
from autoimb.fitted import FittedPipeline
from autoimb.learners.base import Learner
from autoimb.metrics.base import MetricLike
from autoimb.model.card import Member
from autoimb.model.model import Model
from autoimb.options import read_options
from autoimb.resamplers import Resampler
from autoimb.search.budget import TimeBudget
from autoimb.search.history import add_history
from autoimb.search.leaderboard import leaderboard
from autoimb.search.packaging import FitRecord, package, write_card
from autoimb.search.problem import encode_table, read_inputs, split_table
from autoimb.search.provenance import provenance_of
from autoimb.search.quiet import quiet
from autoimb.search.refit import refit
from autoimb.search.rerun import Shipped, rerun
from autoimb.search.storage import resumed
from autoimb.search.study import search_and_select
from autoimb.search.trial import ranked
from autoimb.search.trial_store import TrialStore
from autoimb.search.unfitted import unfitted_pipeline
from autoimb.utils.arrays import Array, shift_prior
from autoimb.utils.atomic import StrPath
from autoimb.utils.interrupts import counting_interrupts
from autoimb.utils.tracking import log_fit
from autoimb.validation.estimate import Estimate

if TYPE_CHECKING:
    from imblearn.pipeline import Pipeline

    from autoimb.data.history.store import History


class AutoImbalance(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Search resampler, ratio, class weights, learner and threshold together, for a table with a rare class.

    Parameters
    ----------
    metric : str, Metric or scorer, default="f1"
        A name such as `"average_precision"`, `"recall@precision=0.9"` or `"cost:fp=1,fn=20"`, an object from
        `autoimb.metrics`, or a scikit-learn scorer.
    time_budget : float, optional
        Seconds for the whole `fit` call. With neither this nor `n_trials`, at most 60.
    n_trials : int, optional
        Trials in all, stored ones too. With no `time_budget`, the result is the same for any `n_jobs`.
    cv : int or splitter, optional
        By default the folds adapt to the rare rows.
    gap : str, timedelta or float, optional
        With `timestamps`, how long a label takes to arrive, such as `"7D"`.
    entities : list of str, optional
        With `timestamps`, columns that name who or what a row is about. The model then learns from each
        one's own past, and from its labels if there is a `gap`.
    pos_label : label, optional
        The rare class. By default the smallest.
    drop, categorical : list of str, optional
        Columns that are no features, and columns that hold codes and not quantities.
    date_format : str, optional
        How dates held as text are written, such as `"%d/%m/%Y"`, where that is ambiguous.
    learners, resamplers : list, optional
        Names, or `Learner` and `Resampler` objects. By default all that suit the data and the budget.
    ratio : float, optional
        Pins the rows of a smaller class after resampling, over the rows of the largest.
    class_weight : "none", "balanced", float or dict, optional
        Pins the class weights. A float is a power from 0 (none) to 1 (balanced).
    derive : bool, default=True
        Look for ratios, differences and crosses of the columns. If False, they are used as given.
    monotone : dict, optional
        For each constrained column, 1 if the risk may only rise with it, and -1 if it may only fall.
    blend : bool, default=True
        If False, the single winning recipe ships.
    calibration : {"auto", "sigmoid", "isotonic"}, default="auto"
        `"auto"` takes isotonic only where many rare rows show it to be better.
    storage : path, optional
        Finished trials are kept there, and a rerun resumes.
    scheduler : str, optional
        The address of a Dask scheduler to run the trials on.
    n_jobs : int, default=-1
        Threads on this machine, for the search and for predicting a batch; -1 for every core.
    random_state : int, default=0
        Seeds the folds, the search and the learners.
    verbose : int, default=1
        0 shows no progress.

    Attributes
    ----------
    pipeline_ : FittedPipeline
        What is exported.
    classes_ : ndarray
        The user's labels, sorted.
    n_features_in_ : int
        The number of columns that `fit` was given, without the labels, weights and groups.
    feature_names_in_ : ndarray
        The names of those columns, if they had any.
    leaderboard_ : DataFrame
        A row per trial, best first.
    best_params_ : dict
        The best single trial's settings.
    study_ : optuna.Study
        The search.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(600, weights=[0.9], random_state=0)
    >>> model = AutoImbalance(n_trials=3, verbose=0).fit(X, y)
    >>> model.predict_proba(X[:5]).shape
    (5, 2)
    """

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        time_budget: float | None = None,
        n_trials: int | None = None,
        cv: CVLike | None = None,
        gap: str | timedelta | np.timedelta64 | float | None = None,
        entities: ColumnNames | None = None,
        pos_label: Hashable | None = None,
        drop: ColumnNames | None = None,
        categorical: ColumnNames | None = None,
        date_format: str | None = None,
        learners: str | Learner | Iterable[str | Learner] | None = None,
        resamplers: str | Resampler | Iterable[str | Resampler] | None = None,
        ratio: float | None = None,
        class_weight: str | float | Mapping[Any, float] | None = None,
        derive: bool = True,
        monotone: Mapping[Any, int] | None = None,
        blend: bool = True,
        calibration: str = "auto",
        storage: StrPath | None = None,
        scheduler: str | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 1,
    ) -> None:
        self.metric = metric
        self.time_budget = time_budget
        self.n_trials = n_trials
        self.cv = cv
        self.gap = gap
        self.entities = entities
        self.pos_label = pos_label
        self.drop = drop
        self.categorical = categorical
        self.date_format = date_format
        self.learners = learners
        self.resamplers = resamplers
        self.ratio = ratio
        self.class_weight = class_weight
        self.derive = derive
        self.monotone = monotone
        self.blend = blend
        self.calibration = calibration
        self.storage = storage
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: TableLike | Partitioned | StrPath,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        timestamps: ColumnLike | None = None,
        history: TableLike | None = None,
    ) -> Self:
        """Search, blend, refit on all rows, calibrate, and choose the decision rule.

        Parameters
        ----------
        X : frame, array, sparse matrix or path
            A pandas, Polars or Dask frame, an array, a sparse matrix, or a folder of Parquet files.
        y : array-like or str
            The labels. This and the next three are matched to the rows by position, or name a column of `X`.
        sample_weight : array-like or str, optional
            How much each row counts.
        groups : array-like or str, optional
            Rows of one group, such as a customer's, are never on both sides of a fold.
        timestamps : array-like or str, optional
            Dates or numbers. Each fold then trains on the past.
        history : frame, optional
            With `entities`, earlier rows that are not trained on. They give the first rows a past.

        Returns
        -------
        AutoImbalance
            The fitted estimator itself.
        """
        self._fit(X, y, sample_weight, groups, timestamps, history)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        weight: Any,
        groups: Any,
        times: Any,
        history: Any,
        shipped: Shipped | None = None,
        check_table: Callable[[Table], object] | None = None,
    ) -> None:
        """With an earlier model's choices in `shipped`, there is no search and no clock."""
        params = self.get_params(deep=False)
        options = resumed(read_options(params))
        with counting_interrupts() as interrupts, naming_lack_of_memory():
            budget = TimeBudget(None if shipped else options.time_budget, interrupts)
            arguments = read_inputs(X, y, weight, groups, times, options)
            options = shipped.options_for(options, arguments) if shipped else options
            with quiet():
                table = read_table(arguments, options.reading, options.gap_in_units(arguments))
                table = replace(table, pinned_derived=shipped.derived) if shipped else table
                plan = shipped.history if shipped else None
                table = add_history(table, X, y, history, arguments, options, plan)
                if check_table:
                    check_table(table)
                problem = encode_table(table, split_table(table, arguments, options), options)
                store, selection = rerun(shipped, problem) if shipped else search_and_select(problem, budget)
                problem = problem.for_recipes([trial.recipe for trial in selection.blend.trials])
                refitted = refit(selection, problem, budget)
                provenance = provenance_of(table, arguments, params, options)
                card = write_card(refitted, store, problem, provenance, budget.is_interrupted)
                model, oof = package(refitted, problem, card, self.n_jobs)
            self._keep(model, store, FitRecord.of(problem, store, refitted, oof, arguments))

    def _keep(self, model: Model, store: TrialStore, record: FitRecord) -> None:
        """Set the fitted attributes, and pass on what the user should know."""
        self.pipeline_ = FittedPipeline.from_model(model)
        self.record_ = record
        self.study_ = store.study
        self.leaderboard_ = leaderboard(
            store.trials, record.options.metric, record.blend, store.space.own_ratio
        )
        self.best_params_ = ranked(store.trials, record.options.metric)[0].recipe.params
        # Plain attributes, since tools such as SHAP assign to them.
        self.n_features_in_ = self.pipeline_.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = self.pipeline_.feature_names_in_
        log_fit(self.get_params(deep=False), flat_estimate(f"estimate_{model.metric}", self.estimate_))
        for message in [*cautions(model), *model.card.notes]:
            warnings.warn(message, AutoImbWarning, stacklevel=4)

    @property
    def _fitted(self) -> FittedPipeline:
        if "pipeline_" not in vars(self):
            check_is_fitted(self)
        if self.pipeline_.n_jobs == self.n_jobs:
            return self.pipeline_
        changed = copy.copy(self.pipeline_)
        changed.n_jobs = self.n_jobs  # It was set after the fit.
        return changed

    @property
    def classes_(self) -> Array:
        """The user's labels, sorted."""
        return np.asarray(self._fitted.classes_)

    @property
    def pos_label_(self) -> Any:
        """The rare class."""
        return self._fitted.pos_label_

    @property
    def threshold_(self) -> float | None:
        """The least `predict_risk` that is flagged; None for several classes or per-row costs."""
        return self._fitted.threshold_

    @property
    def estimate_(self) -> Estimate:
        """The score to expect on new rows: `.value`, `.low` and `.high` (95%)."""
        return self._fitted.estimate_

    @property
    def constraint_met_(self) -> bool | None:
        """For a constrained metric, whether validation could meet it; else None."""
        return self._fitted.constraint_met_

    @property
    def members_(self) -> list[Member]:
        """The recipes that ship, with their weights."""
        return self._fitted.members_

    @property
    def oof_proba_(self) -> Array:
        """Out-of-fold probabilities in the order of the training rows; NaN if a row was not validated."""
        prior, proba = self._fitted.model.calibrator.prior, self.record_.oof_by_row()
        return proba if prior is None else shift_prior(proba.T, prior).T

    def predict(self, X: TableLike, history: HistoryLike = None) -> Array:
        """Give each row a label, under the decision rule.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows. Extra columns are ignored.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.
        """
        return self._fitted.predict(X, history)

    def predict_proba(self, X: TableLike, history: HistoryLike = None) -> Array:
        """Give each row a calibrated probability for each class.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows. Extra columns are ignored.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        return self._fitted.predict_proba(X, history)

    def predict_risk(self, X: TableLike, history: HistoryLike = None) -> Array:
        """Give each row the calibrated probability of the rare class.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows. Extra columns are ignored.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        ndarray of shape (rows,)
            The probability of `pos_label_`.
        """
        return self._fitted.predict_risk(X, history)

    def score(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        history: HistoryLike = None,
    ) -> float:
        """Measure the model's metric on labelled rows, under the model's decision rule.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows.
        y : array-like or str
            Their labels, or the column of `X` that holds them.
        sample_weight : array-like or str, optional
            Their weights.
        history : History or frame, optional
            Earlier rows, for a model with `entities`. The labels in `y` then count too, once ripe.

        Returns
        -------
        float
            The metric. Costs and losses are negated, so that more is always better.
        """
        return self._fitted.score(X, y, sample_weight, self._scorer, history)

    def evaluate(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        history: HistoryLike = None,
        by: ColumnLike | None = None,
    ) -> Evaluation:
        """Measure every metric on labelled rows, each with its interval.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows.
        y : array-like or str
            Their labels, or the column of `X` that holds them.
        sample_weight : array-like or str, optional
            Their weights.
        groups : array-like or str, optional
            Rows of one group count as dependent in the intervals.
        history : History or frame, optional
            Earlier rows, for a model with `entities`. The labels in `y` then count too, once ripe.
        by : array-like or str, optional
            Also measure each segment. Dates are cut into calendar periods, and a quantity into quantiles.

        Returns
        -------
        Evaluation
            The metrics and the confusion matrix.
        """
        return self._fitted.evaluate(X, y, sample_weight, groups, self._scorer, history, by)

    def with_decision(self, metric: MetricLike) -> Self:
        """Choose the decision rule for another metric or cost, without training again.

        Parameters
        ----------
        metric : str, Metric or scorer
            Such as `"recall@alerts=0.02"` or `"cost:fp=5,fn=amount"`.

        Returns
        -------
        AutoImbalance
            A copy with its own rule and estimate.
        """
        return self._copy(self._fitted.with_decision(metric), metric)

    def with_threshold(self, threshold: float) -> Self:
        """Flag the rows whose risk is at least this, without training again.

        Parameters
        ----------
        threshold : float
            A probability of the rare class, between 0 and 1.

        Returns
        -------
        AutoImbalance
            A copy with that rule, and its own estimate.
        """
        return self._copy(self._fitted.with_threshold(threshold, self._scorer), self.metric)

    def with_prevalence(self, share: float) -> Self:
        """Adapt the probabilities and the rule to rows in which the rare class has another share.

        Parameters
        ----------
        share : float
            The rare class's share of those rows, between 0 and 1.

        Returns
        -------
        AutoImbalance
            A copy with its own probabilities, rule and estimate.
        """
        return self._copy(self._fitted.with_prevalence(share, self._scorer), self.metric)

    def history(self, log: TableLike | Partitioned, y: ColumnLike | None = None) -> History:
        """Index earlier rows once, for a service to score with and add to.

        Parameters
        ----------
        log : frame or list of dicts
            The rows, with their labels where those are known.
        y : array-like or str, optional
            The labels, if the rows do not hold them under their name in training.

        Returns
        -------
        History
            What to pass as `history=`.
        """
        return self._fitted.history(log, y)

    def explain(
        self, X: TableLike, label: Hashable | None = None, history: HistoryLike = None
    ) -> Explanation:
        """Say why each row gets its risk, by the Shapley values of its columns.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows.
        label : label, optional
            The class to explain. By default the rare one.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        Explanation
            The values in log-odds, and `reasons` in words.
        """
        return self._fitted.explain(X, label, history)

    def suggest_labels(self, X: TableLike, n: int = 100, history: HistoryLike = None) -> Array:
        """Pick the rows most worth labelling next: doubtful, and unlike each other.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            Unlabelled rows.
        n : int, default=100
            How many to pick.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        ndarray of shape (n,)
            Their positions in `X`.
        """
        return self._fitted.suggest_labels(X, n, history)

    def drift(self, X: TableLike, history: HistoryLike = None) -> Drift:
        """Find how far new rows, their scores and their alert rate have moved from the training data.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            Recent rows. They need no labels.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        Drift
            It is true if anything moved.
        """
        return self._fitted.drift(X, history)

    def summary(self) -> str:
        """Say what ships and how well it should do.

        Returns
        -------
        str
            About fifteen lines.
        """
        return self._fitted.summary()

    def export(self, path: StrPath, *, pack_numbers: bool = False) -> Path:
        """Write the model to a file, whole or not at all.

        Parameters
        ----------
        path : str or path
            Its suffix, `.joblib` or `.onnx`, chooses the format.
        pack_numbers : bool, default=False
            For ONNX: one input for all the numbers, dates and durations, in place of one for each. That is
            much quicker on single rows of a wide table.

        Returns
        -------
        Path
            The file.
        """
        return self._fitted.export(path, pack_numbers=pack_numbers)

    def report(
        self,
        path: StrPath,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        by: ColumnLike | None = None,
        *,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        history: HistoryLike = None,
    ) -> Path:
        """Write one self-contained HTML page: on the search, or with `X` and `y` on held-out rows.

        The page on the search makes extra fits, which take a few seconds and show progress.

        Parameters
        ----------
        path : str or path
            Where to write it.
        X : frame, array, dict or list of dicts, optional
            Rows that the model did not train on.
        y : array-like or str, optional
            Their labels, or the column of `X` that holds them.
        by : array-like or str, optional
            Also measure each segment. Dates are cut into calendar periods, and a quantity into quantiles.
        sample_weight, groups : array-like or str, optional
            As in `evaluate`.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        Path
            The file.
        """
        from autoimb.report.page import write_report

        if any(each is not None for each in (X, y, by, sample_weight, groups, history)):
            return self._fitted.report(
                path, X, y, by, sample_weight=sample_weight, groups=groups, history=history
            )
        return write_report(self._fitted.model, self.record_, path, self.verbose)

    def unfitted_pipeline(self) -> Pipeline:
        """Give the best single recipe, to read or to retrain.

        Returns
        -------
        imblearn.pipeline.Pipeline
            An unfitted encoder, sampler and classifier, without calibration or threshold.
        """
        encoder, options = self._fitted.model.encoder, self.record_.options
        return unfitted_pipeline(ranked(self.record_.trials, options.metric)[0].recipe, encoder, options.seed)

    @property
    def _scorer(self) -> MetricLike | None:
        """The pipeline keeps only a scorer's name, so calls that need the scorer itself are handed it."""
        return None if self._fitted.model.metric.is_measurable else self.metric

    def _copy(self, pipeline: FittedPipeline, metric: MetricLike) -> Self:
        adjusted = copy.copy(self)
        adjusted.pipeline_, adjusted.metric = pipeline, metric
        return adjusted

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "pipeline_" not in vars(self):
            return dict(super()._repr_mimebundle_(**options))
        return self._fitted._repr_mimebundle_() | {"text/plain": self.summary()}

    def _repr_html_(self) -> str | None:
        return self._fitted._repr_html_() if "pipeline_" in vars(self) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = self.n_trials is None or self.time_budget is not None
        return tags
