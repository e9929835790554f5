"""What is exported: everything that prediction needs, and nothing that searches."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.pipeline import Pipeline

from autoimb.analysis.drift import DataProfile, Drift, find_drift
from autoimb.analysis.evaluation import Evaluation, evaluate
from autoimb.analysis.suggest import pick_varied, shortlist
from autoimb.analysis.summary import summarise
from autoimb.data.arguments import as_series, check_length, read_costs, read_groups, read_weights
from autoimb.data.frames import as_rows
from autoimb.data.schema import Schema, Values
from autoimb.errors import InputError
from autoimb.metrics import Metric, get_metric
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import threshold_of
from autoimb.metrics.tuning import decide, is_met
from autoimb.model.card import Member, ModelCard
from autoimb.model.file import save
from autoimb.model.steps import Blending, Calibration, Decision, Encoding
from autoimb.utils.arrays import Array, Proba
from autoimb.utils.atomic import StrPath
from autoimb.validation.estimate import Estimate
from autoimb.validation.oof_summary import OutOfFoldSummary
from autoimb.validation.operating_point import OperatingPoint

#: Rows encoded at once, which bounds the memory that a prediction takes.
CHUNK_ROWS = 8_192
#: Microseconds of work that are worth a thread.
THREAD_WORK = 2_000


@cache
def _n_cores() -> int:
    return int(joblib.cpu_count())


class FittedPipeline(Pipeline):  # type: ignore[misc]
    """A scikit-learn `Pipeline` from raw columns to decisions.

    Its steps are `encoding`, `model`, `calibration` and `decision`. Rows may be a pandas or Polars frame, an
    array, a dict or a list of dicts. It is safe to predict from many threads at once.
    """

    card: ModelCard
    evidence: OutOfFoldSummary
    profile: DataProfile

    @classmethod
    def assemble(
        cls, steps: tuple[Encoding, Blending, Calibration, Decision], **records: Any
    ) -> "FittedPipeline":
        pipeline = cls(list(zip(("encoding", "model", "calibration", "decision"), steps, strict=True)))
        pipeline.__dict__.update(records)
        return pipeline

    @property
    def parts(self) -> tuple[Encoding, Blending, Calibration, Decision]:
        encoding, model, calibration, decision = (step for _, step in self.steps)
        return encoding, model, calibration, decision

    @property
    def schema(self) -> Schema:
        return self.parts[0].encoder.schema

    @property
    def operating_point(self) -> OperatingPoint:
        return self.parts[3].operating_point

    @property
    def pos_label_(self) -> Any:
        """The rare class."""
        return self.classes_.tolist()[self.parts[3].labels.rare]

    @property
    def threshold_(self) -> float | None:
        """The least risk that is flagged; None for several classes or per-row costs."""
        return threshold_of(self.operating_point.rule)

    @property
    def estimate_(self) -> Estimate:
        """The score to expect on new rows, with its 95% interval."""
        return self.operating_point.estimate

    @property
    def constraint_met_(self) -> bool | None:
        """For a constrained metric, whether validation could meet it; else None."""
        return is_met(self.operating_point.rule)

    @property
    def members_(self) -> list[Member]:
        """The recipes that ship, with their weights."""
        return list(self.card.members)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`."""
        return np.ascontiguousarray(self._proba(self.schema.read(X)).T)

    def predict_risk(self, X: Any) -> Array:
        """The rare class's probability."""
        return np.asarray(self._proba(self.schema.read(X))[self.parts[3].labels.rare])

    def predict(self, X: Any) -> Array:
        """The user's labels, under the decision rule."""
        return self.predict_both(X)[0]

    def predict_both(self, X: Any) -> tuple[Array, Array]:
        """What `predict` and `predict_proba` give, for the price of one."""
        proba = self._proba(self.schema.read(X))
        codes = self.operating_point.rule.decide(
            proba, self.parts[3].labels.rare, self._costs(X, self.operating_point.metric)
        )
        return self.classes_[codes], proba.T

    def score(self, X: Any, y: Any, sample_weight: Any = None, metric: Any = None) -> float:
        """The model's metric, or another, under its decision rule. Costs and losses are negated."""
        chosen = self.operating_point.metric if metric is None else get_metric(metric)
        sample = self._sample(X, y, sample_weight, None, chosen)
        return chosen.sign * chosen.value(sample, decide(self.operating_point.rule, sample))

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, metric: Any = None
    ) -> Evaluation:
        """Every metric with its interval, and the confusion matrix, on labelled rows."""
        chosen = self.operating_point.metric if metric is None else get_metric(metric)
        return evaluate(chosen, self.operating_point.rule, self._sample(X, y, sample_weight, groups, chosen))

    def with_decision(self, metric: Any) -> "FittedPipeline":
        """A copy with the decision rule chosen for another metric or cost, without training again."""
        return self._adjusted(get_metric(metric), self.evidence, self.parts[2], self.card)

    def with_prevalence(self, share: float, metric: Any = None) -> "FittedPipeline":
        """A copy whose probabilities and rule suit rows in which the rare class has another share."""
        prior, calibrator = self.evidence.prior_for(share), self.parts[2].calibrator
        shifted = replace(calibrator, prior=prior if calibrator.prior is None else prior * calibrator.prior)
        chosen = self.operating_point.metric if metric is None else get_metric(metric)
        card = replace(self.card, prevalence=float(share))
        return self._adjusted(chosen, self.evidence.shifted(prior), Calibration(shifted), card)

    def suggest_labels(self, X: Any, n: int = 100) -> Array:
        """Positions of the `n` rows most worth labelling next: doubtful, and unlike each other."""
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n must be a whole number of rows, 1 or more, not {n!r}.")
        values = self._some_rows(X)
        rows = shortlist(self._proba(values), n)
        return np.asarray(rows[pick_varied(self.parts[0].encoder.transform(values.take(rows)), n)])

    def drift(self, X: Any) -> Drift:
        """How far new rows, their scores and their alert rate have moved from the training data."""
        values, seen = self._some_rows(X), self.evidence.plain
        proba = self._proba(values)
        decisions = self.operating_point.rule.decide(
            proba, seen.rare, self._costs(X, self.operating_point.metric)
        )
        return find_drift(
            self.profile,
            self.schema,
            values,
            proba[seen.rare],
            decisions,
            seen,
            self.operating_point.confusion,
        )

    def summary(self) -> str:
        """What ships and how well it should do, in a few lines."""
        encoding, model, calibration, decision = self.parts
        return summarise(self.card, encoding.encoder, model, calibration.calibrator, decision)

    def export(self, path: StrPath) -> Path:
        """Write a `.joblib` or an `.onnx` file, whole or not at all."""
        return save(self, path)

    def _proba(self, values: Values) -> Proba:
        encoding, model, calibration, _ = self.parts

        def of_rows(rows: Values) -> Proba:
            return calibration.calibrator.apply(model.proba(encoding.encoder.transform(rows)))

        n_rows = len(values)
        if not n_rows:
            return np.empty((len(self.classes_), 0))
        n_threads = min(
            _n_cores(), n_rows // 64, int(n_rows * sum(m.cost for m in model.models) / THREAD_WORK)
        )
        size = min(CHUNK_ROWS, -(-n_rows // max(n_threads, 1)))
        if size == n_rows:
            return of_rows(values)
        with ThreadPoolExecutor(max(n_threads, 1)) as pool:
            chunks = pool.map(
                lambda start: of_rows(values.take(slice(start, start + size))), range(0, n_rows, size)
            )
            return np.concatenate(list(chunks), axis=1)

    def _costs(self, X: Any, *metrics: Metric) -> dict[str, Array]:
        columns = [name for metric in metrics for name in metric.columns]
        return read_costs(self.schema.with_names(X), columns) if columns else {}

    def _some_rows(self, X: Any) -> Values:
        if not len(values := self.schema.read(X)):
            raise InputError("There are no rows. Pass at least one.")
        return values

    def _sample(self, X: Any, y: Any, weight: Any, groups: Any, metric: Metric) -> Predictions:
        rows, labels = as_rows(X)[0], self.parts[3].labels
        codes = labels.codes(as_series(y, rows, "target") if isinstance(y, str) else y)
        check_length(codes, rows, "y")
        return Predictions(
            self._proba(self.schema.read(X)),
            codes,
            np.ones(len(codes)) if weight is None else read_weights(as_series(weight, rows, "weight")),
            labels.classes,
            labels.rare,
            np.arange(len(codes)) if groups is None else read_groups(as_series(groups, rows, "groups")),
            self._costs(X, metric, self.operating_point.metric),
        )

    def _adjusted(
        self, metric: Metric, evidence: OutOfFoldSummary, calibration: Calibration, card: ModelCard
    ) -> "FittedPipeline":
        encoding, model, _, decision = self.parts
        steps = encoding, model, calibration, Decision(decision.labels, evidence.operating_point(metric))
        return self.assemble(steps, card=card, evidence=evidence, profile=self.profile)

    def __getitem__(self, index: Any) -> Any:
        return Pipeline(self.steps)[index]

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return "FittedPipeline([\n" + "".join(f"    {step!r},\n" for step in self.steps) + "])"

    def __sklearn_clone__(self) -> "FittedPipeline":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """None of scikit-learn's own attributes, which change between its releases."""
        return {name: getattr(self, name) for name in ("steps", "card", "evidence", "profile")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Pipeline.__init__(self, state["steps"])
        self.__dict__.update(state)
