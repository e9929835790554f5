"""All that the report and the plots can say about one fitted model, each part worked out on first use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autoimb.data.frames import find_column
from autoimb.data.labels import Labels
from autoimb.fitted import FittedPipeline
from autoimb.metrics import Metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.tuning import decide
from autoimb.model.steps import Blending
from autoimb.report.bench import Bench, Result
from autoimb.report.importance import Importance, column_importance
from autoimb.report.learning import Learning, learning_curve
from autoimb.report.rebalancing import Rebalancing, compare, try_remedies
from autoimb.report.validation import ClassView, uncalibrated
from autoimb.search.run import Run, quiet
from autoimb.utils.arrays import Array
from autoimb.validation.calibration import shift_prior

#: The extra fits' results, by the step that a model shares with its copies. They go when it does.
_FITS: WeakKeyDictionary[Blending, dict[object, Any]] = WeakKeyDictionary()


@dataclass
class Findings:
    pipeline: FittedPipeline
    run: Run
    verbose: int

    @property
    def labels(self) -> Labels:
        return self.run.table.labels

    @property
    def metric(self) -> Metric:
        return self.pipeline.operating_point.metric

    @cached_property
    def sample(self) -> Predictions:
        """The model's out-of-fold probabilities."""
        return self._adjusted(self.run.sample, np.concatenate([valid for _, valid in self.run.splits]))

    @cached_property
    def raw_sample(self) -> Predictions:
        """The same rows, as the members scored them before any calibration."""
        members = zip(self.run.blend.weights, self.run.blend.trials, strict=True)
        return self.sample.scored(np.asarray(sum(weight * uncalibrated(trial) for weight, trial in members)))

    @cached_property
    def decisions(self) -> Array:
        return decide(self.pipeline.operating_point.rule, self.sample)

    @cached_property
    def views(self) -> list[ClassView]:
        """The rare class first. Of several classes, the others that were validated follow, smallest first."""
        sample = self.sample
        codes = [
            sample.rare,
            *([] if sample.is_binary else np.argsort(sample.shares, kind="stable").tolist()),
        ]
        return [ClassView.of(sample, self.decisions, c) for c in dict.fromkeys(codes) if sample.shares[c]]

    @cached_property
    def rebalancing(self) -> Rebalancing:
        return compare(self._once(try_remedies), self.metric, self._adjusted)

    @property
    def learning(self) -> Learning:
        return self._once(learning_curve)

    @property
    def importance(self) -> Importance:
        return self._once(column_importance)

    def _once(self, analysis: Callable[[Bench], Result]) -> Result:
        encoding, model, _, _ = self.pipeline.parts
        done: dict[object, Result] = _FITS.setdefault(model, {})
        if analysis not in done:
            with quiet():
                done[analysis] = analysis(Bench.of(self.run, len(encoding.encoder.features()), self.verbose))
        return done[analysis]

    def _adjusted(self, sample: Predictions, positions: Array) -> Predictions:
        """With the prevalence and the cost columns of this copy of the model, which the run lacks."""
        table, prior = self.run.table, self.pipeline.parts[2].calibrator.prior
        costs = {
            name: table.costs[name][positions]
            if name in table.costs
            else table.values.numbers[positions, find_column(name, table.schema.number_names, "cost")]
            for name in self.metric.columns
        }
        if prior is not None:
            weight = sample.weight * prior[sample.y]
            sample = replace(sample, proba=shift_prior(sample.proba, prior), weight=weight)
        return replace(sample, costs=costs)
