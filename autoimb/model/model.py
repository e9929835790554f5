"""A fitted model as plain data, and the way of a row through it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from autoimb.data.arguments import CostReader, as_series, check_length, read_groups, read_weights
from autoimb.data.columns import Column
from autoimb.data.frames import as_column, as_rows, is_name
from autoimb.data.history.plan import HistoryPlan
from autoimb.data.labels import Labels
from autoimb.data.profile import DataProfile
from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.errors import InputError
from autoimb.features.encoder import Encoder
from autoimb.metrics import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule, Threshold
from autoimb.model.card import ModelCard
from autoimb.model.unfamiliar import warn_if_unfamiliar
from autoimb.scoring.blocks import row_slices
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.utils.arrays import Array, Proba
from autoimb.utils.threads import check_n_jobs, run_in_threads, threads_for
from autoimb.validation.oof_summary import OutOfFoldSummary
from autoimb.validation.operating_point import OperatingPoint

if TYPE_CHECKING:
    from autoimb.data.history.store import History


@dataclass(frozen=True, eq=False)
class Model:
    """All that ships. It needs neither scikit-learn nor a booster, and any number of threads may use it."""

    encoder: Encoder
    ensemble: Ensemble
    calibrator: Calibrator
    labels: Labels
    operating_point: OperatingPoint
    #: For choosing another rule or prevalence.
    oof_summary: OutOfFoldSummary
    #: For finding drift.
    profile: DataProfile
    card: ModelCard
    #: The most threads that a batch may use, as the estimator's option has it.
    n_jobs: int | None = -1
    history_plan: HistoryPlan | None = None

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    @property
    def metric(self) -> Metric:
        return self.operating_point.metric

    @property
    def rule(self) -> Rule:
        return self.operating_point.rule

    def history(self, log: Any, y: Any = None, is_indexed: bool = True) -> History:
        from autoimb.data.history.store import History  # It compiles a kernel.

        if self.history_plan is None:
            raise InputError(
                "The model has no use for history. Leave it out, or fit with entities (--entities)."
            )
        return History(self.history_plan, self.schema, log, y, is_indexed)

    def with_history(self, X: Any, history: Any, y: Any = None) -> Any:
        """The rows with their history columns, from a `History` or a log. Labels in `y` count once ripe."""
        if history is None:
            return X
        if not hasattr(type(history), "complete"):
            history = self.history(history, is_indexed=False)
        elif history.plan is not self.history_plan and history.plan != self.history_plan:
            raise InputError(
                "The History was made by another model. Make it anew with this model's history()."
            )
        return history.complete(X, y)

    def read(self, X: Any) -> Values:
        values = self.schema.read(X, self.n_jobs)
        warn_if_unfamiliar(self.encoder, values)
        return values

    def read_some(self, X: Any) -> Values:
        """For an analysis that has no answer without rows."""
        values = self.schema.read(X, self.n_jobs)
        if not len(values):
            raise InputError("There are no rows. Pass at least one.")
        return values

    def proba(self, values: Values) -> Proba:
        """Calibrated probabilities."""
        n_rows = len(values)
        if 0 < n_rows <= self._block_rows:
            return self._block_proba(values)
        proba = np.empty((len(self.labels), n_rows))

        def fill(rows: slice) -> None:
            proba[:, rows] = self._block_proba(values.take(rows))

        jobs = [partial(fill, rows) for rows in row_slices(n_rows, self._block_rows)]
        run_in_threads(jobs, threads_for(n_rows, self.n_jobs))
        return proba

    def decide(self, X: Any, proba: Proba) -> Array:
        """Each row's class code under the rule. The rows themselves are read for per-row costs alone."""
        return self.rule.decide(proba, self.labels.rare, self._read_costs(X))

    def predict_both(self, X: Any) -> tuple[Array, Array]:
        """The user's labels, and the probabilities with a row for each row."""
        proba = self.proba(self.read(X))
        return self.labels.classes[self.decide(X, proba)], proba.T

    def predictions(self, X: Any, y: Any, weight: Any, groups: Any, metric: Metric) -> Predictions:
        """Labelled rows with their probabilities, ready to be measured by the metric."""
        rows, is_named = as_rows(X)
        X = rows if is_named else X  # A lazy frame is computed once.
        codes = self.labels.codes(as_series(y, rows, "target") if is_name(y, rows) else as_column(y))
        check_length(codes, rows, "y")
        return Predictions(
            self.proba(self.read(X)),
            codes,
            np.ones(len(codes)) if weight is None else read_weights(as_series(weight, rows, "weight")),
            self.labels.classes,
            self.labels.rare,
            np.arange(len(codes)) if groups is None else read_groups(as_series(groups, rows, "groups")),
            CostReader(self.schema, [*metric.columns, *self.metric.columns])(X),
        )

    def with_decision(self, metric: Metric) -> Model:
        return replace(self, operating_point=self.oof_summary.operating_point(metric))

    def with_threshold(self, threshold: float, metric: Metric) -> Model:
        if len(self.labels) > 2:
            raise InputError(
                "A threshold needs two classes. For several, pass a cost matrix to with_decision."
            )
        if not isinstance(threshold, int | float | np.floating) or not 0 < threshold < 1:
            raise InputError(f"The threshold must be a risk between 0 and 1, such as 0.1, not {threshold!r}.")
        point = self.oof_summary.operating_point(metric, Threshold(float(threshold)))
        return replace(self, operating_point=point)

    def with_prevalence(self, share: float, metric: Metric) -> Model:
        factors = self.oof_summary.prior_for(share)
        prior = factors if self.calibrator.prior is None else factors * self.calibrator.prior
        shifted = replace(
            self,
            calibrator=replace(self.calibrator, prior=prior),
            oof_summary=self.oof_summary.with_prior(factors),
            card=replace(self.card, prevalence=float(share)),
        )
        return shifted.with_decision(metric)

    def with_n_jobs(self, n_jobs: int | None) -> Model:
        check_n_jobs(n_jobs)
        return replace(self, n_jobs=n_jobs)

    def with_date_format(self, date_format: str) -> Model:
        """For rows that write their dates in another way than training's did."""

        def reformatted(column: Column) -> Column:
            return replace(column, date_format=date_format) if column.kind == "date" else column

        schema, plan = (
            replace(self.schema, columns=tuple(map(reformatted, self.schema.columns))),
            self.history_plan,
        )
        plan = plan and replace(plan, fields=replace(plan.fields, time=reformatted(plan.fields.time)))
        return replace(self, encoder=replace(self.encoder, schema=schema), history_plan=plan)

    @property
    def own_objects(self) -> Sequence[object]:
        """The parts that may come from a user's code."""
        return [*self.ensemble.estimators, self.metric]

    def _block_proba(self, values: Values) -> Proba:
        return self.calibrator.apply(self.ensemble.proba(self.encoder.block(values)))

    @cached_property
    def _block_rows(self) -> int:
        return self.ensemble.rows_per_block(self.encoder.n_features)

    @cached_property
    def _read_costs(self) -> CostReader:
        return CostReader(self.schema, self.metric.columns)


def model_of(fitted: Any) -> Model:
    """The plain data of a fitted estimator or a loaded pipeline."""
    model = getattr(getattr(fitted, "pipeline_", fitted), "model", None)
    if not isinstance(model, Model):
        raise InputError(f"Pass a fitted AutoImbalance or a model from autoimb.load, not {fitted!r:.80}.")
    return model
