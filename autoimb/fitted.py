"""The public face of a fitted model: a scikit-learn pipeline round its plain data."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from autoimb.analysis.drift import Drift, find_drift
from autoimb.analysis.evaluation import Evaluation, evaluate
from autoimb.analysis.explanation import Explanation, explain
from autoimb.analysis.suggest import suggest_labels
from autoimb.analysis.summary import summarise, summarise_in_html
from autoimb.data.aliases import ColumnLike, HistoryLike, Partitioned, TableLike
from autoimb.data.schema import Schema
from autoimb.errors import InputError
from autoimb.metrics import Metric, get_metric
from autoimb.metrics.base import MetricLike
from autoimb.model import codec, format1
from autoimb.model.card import Member, ModelCard
from autoimb.model.file import RESTORE, check_model_path, file_content, read_model
from autoimb.model.model import Model
from autoimb.model.steps import Blending, Calibration, Decision, Encoding
from autoimb.model.versions import current_versions
from autoimb.utils.arrays import Array
from autoimb.utils.atomic import StrPath, atomic_write, check_output
from autoimb.validation.estimate import Estimate

if TYPE_CHECKING:
    from autoimb.data.history.store import History

_STEPS = {"encoding": Encoding, "model": Blending, "calibration": Calibration, "decision": Decision}


class FittedPipeline(Pipeline):  # type: ignore[misc]
    """A scikit-learn `Pipeline` from raw columns to decisions.

    Its steps are `encoding`, `model`, `calibration` and `decision`. Rows may be a pandas or Polars frame, an
    array, a dict or a list of dicts. It is safe to predict from many threads at once, and after a fork.

    Attributes
    ----------
    classes_ : ndarray
        The user's labels, sorted.
    model : Model
        The plain data that its steps read.
    """

    model: Model

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Wrap a model's plain data.

        Parameters
        ----------
        model : Model
            What a fit or a file gave.

        Returns
        -------
        FittedPipeline
            A pipeline whose steps read it.
        """
        pipeline = cls([])
        pipeline._hold(model)
        return pipeline

    def _hold(self, model: Model) -> None:
        self.model = model
        self.steps = [(name, step(model)) for name, step in _STEPS.items()]

    @property
    def schema(self) -> Schema:
        """The columns that it reads. `schema.kinds` gives each one's kind."""
        return self.model.schema

    @property
    def card(self) -> ModelCard:
        """How it was made: `left_out`, `notes`, `versions`, and the pinned `requirements` for serving."""
        return self.model.card

    @property
    def n_jobs(self) -> int | None:
        """The most threads that a batch may use; -1 for every core. It starts as the estimator's."""
        return self.model.n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._hold(self.model.with_n_jobs(n_jobs))

    @cached_property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given, without the labels, weights and groups."""
        return len(self.schema.input_names)

    @cached_property
    def feature_names_in_(self) -> Array:
        """The names of those columns, if they had any."""
        if not self.schema.named:
            raise AttributeError("feature_names_in_ exists only after fitting on named columns")
        return np.array(self.schema.input_names, dtype=object)

    @property
    def pos_label_(self) -> Any:
        """The rare class."""
        return self.model.labels.rare_label

    @property
    def threshold_(self) -> float | None:
        """The least risk that is flagged; None for several classes or per-row costs."""
        return self.model.rule.threshold

    @property
    def estimate_(self) -> Estimate:
        """The score to expect on new rows, with its 95% interval."""
        return self.model.operating_point.estimate

    @property
    def constraint_met_(self) -> bool | None:
        """For a constrained metric, whether validation could meet it; else None."""
        return self.model.rule.met

    @property
    def members_(self) -> list[Member]:
        """The recipes that ship, with their weights."""
        return list(self.card.members)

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
        X = self.model.with_history(X, history)
        return self.model.predict_both(X)[0]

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
        X = self.model.with_history(X, history)
        return np.ascontiguousarray(self.model.proba(self.model.read(X)).T)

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
        X = self.model.with_history(X, history)
        return np.asarray(self.model.proba(self.model.read(X))[self.model.labels.rare])

    def predict_both(self, X: TableLike, history: HistoryLike = None) -> tuple[Array, Array]:
        """Give what `predict` and `predict_proba` do, for the price of one.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows. Extra columns are ignored.
        history : History or frame, optional
            Earlier rows, for a model with `entities`.

        Returns
        -------
        labels : ndarray of shape (rows,)
            Under the decision rule.
        probabilities : ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        X = self.model.with_history(X, history)
        return self.model.predict_both(X)

    def score(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        metric: MetricLike | None = None,
        history: HistoryLike = None,
    ) -> float:
        """Measure one metric on labelled rows, under the model's decision rule.

        Parameters
        ----------
        X : frame, array, dict or list of dicts
            The rows.
        y : array-like or str
            Their labels, or the column of `X` that holds them.
        sample_weight : array-like or str, optional
            Their weights.
        metric : str, Metric or scorer, optional
            By default the model's own.
        history : History or frame, optional
            Earlier rows, for a model with `entities`. The labels in `y` then count too, once ripe.

        Returns
        -------
        float
            The metric. Costs and losses are negated, so that more is always better.
        """
        X = self.model.with_history(X, history, y)
        chosen = self._metric(metric)
        predictions = self.model.predictions(X, y, sample_weight, None, chosen)
        return chosen.sign * chosen.value(predictions, self.model.rule.apply(predictions))

    def evaluate(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        metric: MetricLike | None = None,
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
        metric : str, Metric or scorer, optional
            The metric to put first. By default the model's own.
        history : History or frame, optional
            Earlier rows, for a model with `entities`. The labels in `y` then count too, once ripe.
        by : array-like or str, optional
            Also measure each segment. Dates are cut into calendar periods, and a quantity into quantiles.

        Returns
        -------
        Evaluation
            The metrics and the confusion matrix.
        """
        X = self.model.with_history(X, history, y)
        return evaluate(self.model, X, y, sample_weight, groups, self._metric(metric), by)

    def with_decision(self, metric: MetricLike) -> Self:
        """Choose the decision rule for another metric or cost, without training again.

        Parameters
        ----------
        metric : str, Metric or scorer
            Such as `"recall@alerts=0.02"` or `"cost:fp=5,fn=amount"`.

        Returns
        -------
        FittedPipeline
            A copy with its own rule and estimate.
        """
        return self.from_model(self.model.with_decision(get_metric(metric)))

    def with_threshold(self, threshold: float, metric: MetricLike | None = None) -> Self:
        """Flag the rows whose risk is at least this, without training again.

        Parameters
        ----------
        threshold : float
            A probability of the rare class, between 0 and 1.
        metric : str, Metric or scorer, optional
            The metric to estimate. By default the model's own.

        Returns
        -------
        FittedPipeline
            A copy with that rule, and its own estimate.
        """
        return self.from_model(self.model.with_threshold(threshold, self._metric(metric)))

    def with_prevalence(self, share: float, metric: MetricLike | None = None) -> Self:
        """Adapt the probabilities and the rule to rows in which the rare class has another share.

        Parameters
        ----------
        share : float
            The rare class's share of those rows, between 0 and 1.
        metric : str, Metric or scorer, optional
            What to choose the rule for. By default the model's own metric.

        Returns
        -------
        FittedPipeline
            A copy with its own probabilities, rule and estimate.
        """
        return self.from_model(self.model.with_prevalence(share, self._metric(metric)))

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
        return self.model.history(log, y)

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
        return explain(self.model, self.model.with_history(X, history), label)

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
        X = self.model.with_history(X, history)
        return suggest_labels(self.model, X, n)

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
        X = self.model.with_history(X, history)
        return find_drift(self.model, X)

    def summary(self) -> str:
        """Say what ships and how well it should do.

        Returns
        -------
        str
            About fifteen lines.
        """
        return summarise(self.model)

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
        output = check_model_path(path, pack_numbers)
        if output.suffix.lower() == ".onnx":
            content = import_onnx().to_onnx(self, pack_numbers=pack_numbers)
        else:
            versions = current_versions(self.model.own_objects)
            stamped = replace(self.model, card=replace(self.card, versions=versions))
            content = file_content(self.from_model(stamped), versions)
        with atomic_write(output) as file:
            file.write(content)
        return output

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
        """Write one self-contained HTML page on held-out rows, for whoever must approve the model.

        Parameters
        ----------
        path : str or path
            Where to write it.
        X : frame, array, dict or list of dicts
            Rows that the model did not train on.
        y : array-like or str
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
        from autoimb.display.held_out import HeldOut

        if X is None or y is None:
            raise InputError("A report on held-out rows needs both X and y. Pass the rows and their labels.")
        rows = self.model.with_history(X, history, y)
        output = check_output(path)
        return HeldOut.of(self.model, rows, y, sample_weight, groups, by).write_report(output)

    def _repr_html_(self) -> str:
        return summarise_in_html(self.model)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _metric(self, metric: MetricLike | None) -> Metric:
        return self.model.metric if metric is None else get_metric(metric)

    def __getitem__(self, index: Any) -> Any:
        return Pipeline(self.steps)[index]

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return "FittedPipeline([\n" + "".join(f"    {step!r},\n" for step in self.steps) + "])"

    def __sklearn_clone__(self) -> Self:
        return self

    def __copy__(self) -> Self:
        return self.from_model(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_model, codec.encode(self.model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of format 1 has a state."""
        Pipeline.__init__(self, [])
        self._hold(format1.migrate(state))


def _restore_model(archive: bytes, objects: list[object]) -> FittedPipeline:
    return FittedPipeline.from_model(codec.decode(archive, objects))


# Pickles then name the package alone, and this module is free to move.
_restore_model.__module__ = RESTORE.rpartition(".")[0]


def load(path: StrPath, trusted: bool = False) -> FittedPipeline:
    """Open an exported model, after checking the file and the library versions.

    It runs no code from the file. It also opens a model, or a whole estimator, that was written with
    `joblib.dump` or `pickle`.

    Parameters
    ----------
    path : str or path
        A `.joblib` file.
    trusted : bool, default=False
        Allows a model that holds a learner or metric of your own. Loading those runs code from the file, so
        pass it only for files that you trust.

    Returns
    -------
    FittedPipeline
        The model.
    """
    return FittedPipeline.from_model(read_model(path, trusted))


def import_onnx() -> ModuleType:
    """The package `autoimb.onnx`, which needs an extra."""
    try:
        return import_module("autoimb.onnx")
    except ModuleNotFoundError as error:
        raise InputError(
            f"ONNX export needs {error.name}. Install autoimb with its extra: autoimb[onnx]."
        ) from error
