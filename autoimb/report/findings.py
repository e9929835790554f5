"""All that the report and the plots can say about one fitted model, each part worked out on first use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autoimb.data.labels import Labels
from autoimb.data.names import find_column
from autoimb.display.curves import ClassView
from autoimb.display.importance import column_importance
from autoimb.metrics import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.model.model import Model
from autoimb.report.experiments import Experiment
from autoimb.report.learning import Learning, learning_curve
from autoimb.report.rebalancing import Rebalancing, compare, try_remedies
from autoimb.scoring.ensemble import Ensemble
from autoimb.search.packaging import FitRecord
from autoimb.search.quiet import quiet
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate

#: The extra fits' results, by the ensemble that a model shares with its copies. They go when it does.
_FITS: WeakKeyDictionary[Ensemble, dict[object, Any]] = WeakKeyDictionary()


@dataclass
class Findings:
    model: Model
    record: FitRecord
    verbose: int

    @property
    def labels(self) -> Labels:
        return self.record.table.labels

    @property
    def metric(self) -> Metric:
        return self.model.metric

    @cached_property
    def oof(self) -> Predictions:
        """The model's out-of-fold probabilities."""
        return self._adjusted(self.record.oof, np.concatenate([valid for _, valid in self.record.splits]))

    @cached_property
    def raw_oof(self) -> Predictions:
        """The same rows, as the members scored them before any calibration."""
        members = zip(self.record.blend.weights, self.record.blend.trials, strict=True)
        return self.oof.scored(np.asarray(sum(weight * trial.raw_proba for weight, trial in members)))

    @cached_property
    def decisions(self) -> Array:
        return self.model.rule.apply(self.oof)

    @cached_property
    def views(self) -> list[ClassView]:
        """The rare class first. Of several classes, the others that were validated follow, smallest first."""
        oof = self.oof
        others = [] if oof.is_binary else np.argsort(oof.shares, kind="stable").tolist()
        codes = dict.fromkeys([oof.rare, *others])
        return [ClassView.of(oof, self.decisions, code) for code in codes if oof.shares[code]]

    @cached_property
    def rebalancing(self) -> Rebalancing:
        return compare(self._once(try_remedies), self.metric, self._adjusted)

    @property
    def learning(self) -> Learning:
        return self._once(learning_curve)

    @cached_property
    def importance(self) -> dict[str, Estimate]:
        table = self.record.table
        return column_importance(
            self.model, self.record.values.take(table.usual_rows), table.true_weight[table.usual_rows]
        )

    def _once[Result](self, analysis: Callable[[Experiment], Result]) -> Result:
        done: dict[object, Result] = _FITS.setdefault(self.model.ensemble, {})
        if analysis not in done:
            with quiet():
                done[analysis] = analysis(
                    Experiment.of(self.record, self.model.encoder.n_features, self.verbose)
                )
        return done[analysis]

    def _adjusted(self, oof: Predictions, positions: Array) -> Predictions:
        """With the prevalence and the cost columns of this copy of the model."""
        oof = replace(oof, costs={name: self._cost_column(name)[positions] for name in self.metric.columns})
        prior = self.model.calibrator.prior
        return oof if prior is None else oof.with_prior(prior)

    def _cost_column(self, name: str) -> Array:
        table = self.record.table
        if name in table.costs:
            return table.costs[name]
        return np.asarray(table.values.numbers[:, find_column(name, table.schema.number_names, "cost")])
