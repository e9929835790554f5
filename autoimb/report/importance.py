"""Which columns matter? Permutation importance in average precision, on rows not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autoimb.errors import InputError
from autoimb.features.encoder import Feature
from autoimb.metrics.predictions import Predictions
from autoimb.report.experiments import SECONDS, Experiment, interval, mean_precision, weightings
from autoimb.scoring.ensemble import Ensemble
from autoimb.search.recipe import train
from autoimb.search.selection import Blend
from autoimb.utils.arrays import Array, Matrix, Proba, Split, random_rows
from autoimb.validation.estimate import Estimate
from autoimb.validation.folds import CrossValidation, Fold, encode_rows

#: Of more columns, only those that move the probabilities most are measured.
MAX_COLUMNS = 25
#: Rows predicted to find them, over all the columns, and the bounds on the rows for one.
PROBES, MIN_PROBES, MAX_PROBES = 60_000, 8, 400
#: A small table's columns are scrambled again, up to about this many probabilities and this many times.
REPEATED_CELLS, MAX_REPEATS = 20_000, 3
BOOTSTRAP_DRAWS = 50


@dataclass(frozen=True)
class Importance:
    #: The share of the blend's weight that was refitted.
    coverage: float
    scope: str
    n_columns: int
    #: The average precision lost with each measured column, the largest first.
    losses: Mapping[str, Estimate]


@dataclass(frozen=True)
class _FoldModel:
    """The model as trained on one fold."""

    fold: Fold
    ensemble: Ensemble
    features: Sequence[Feature]

    def scrambled(self, column: str, rows: Matrix, donors: Array) -> Proba:
        """Probabilities once each row has another validation row's value in this column."""
        at = np.flatnonzero([column in feature.sources for feature in self.features])
        changed = rows.copy()
        changed[:, at] = self.fold.valid[np.ix_(donors, at)]
        return self.ensemble.predict(changed)


def column_importance(experiment: Experiment) -> Importance:
    names = list(experiment.table.schema.kinds)
    if not names:
        raise InputError("A sparse matrix has no named columns to rank. Pass a frame.")
    blend, coverage = _affordable_part(experiment)
    fit_on_fold = partial(_fit_on_fold, experiment, blend)
    fold_models = experiment.map("refitting on the folds", fit_on_fold, experiment.splits)
    targets = CrossValidation.of(experiment.table, [fitted.fold for fitted in fold_models]).targets
    intact = targets.scored(np.hstack([fitted.ensemble.predict(fitted.fold.valid) for fitted in fold_models]))
    weights = weightings(intact, BOOTSTRAP_DRAWS)
    intact_precision = mean_precision([intact], weights)

    rng = np.random.default_rng(experiment.seed)
    n_repeats = int(np.clip(REPEATED_CELLS // intact.proba.size, 1, MAX_REPEATS))
    # For each repeat and each fold, the row that each row takes a column's value from.
    repeats = [
        [_donors(experiment, fitted, len(fitted.fold.valid), rng) for fitted in fold_models]
        for _ in range(n_repeats)
    ]

    def scrambled(column: str, donors: Sequence[Array]) -> Predictions:
        folds = zip(fold_models, donors, strict=True)
        return targets.scored(
            np.hstack([each.scrambled(column, each.fold.valid, rows) for each, rows in folds])
        )

    def loss(column: str) -> Estimate:
        return interval(
            intact_precision - mean_precision([scrambled(column, each) for each in repeats], weights)
        )

    measured = names if len(names) <= MAX_COLUMNS else _shortlist(experiment, fold_models[-1], names, rng)
    losses = zip(measured, experiment.map("scrambling columns", loss, measured), strict=True)
    largest_first = dict(sorted(losses, key=lambda pair: -pair[1].value))
    return Importance(coverage, experiment.scope, len(names), largest_first)


def _affordable_part(experiment: Experiment) -> tuple[Blend, float]:
    """The heaviest member, and as many of the next as there is time for."""
    blend = experiment.record.blend
    is_kept = experiment.relative_time * np.cumsum([trial.fit_seconds for trial in blend.trials]) <= SECONDS
    is_kept[0] = True
    return Blend.of(blend.trials, blend.weights * is_kept), float(blend.weights @ is_kept)


def _fit_on_fold(experiment: Experiment, blend: Blend, split: Split) -> _FoldModel:
    table, (training, valid) = experiment.table, split
    encoder, rows = encode_rows(table, training)
    # Weight the rows back to the search's class shares, at which the members' calibrators were fitted.
    factors = table.stands_for / experiment.record.table.stands_for
    rows = replace(rows, weight=rows.weight * factors[training])
    predictors = [next(train(trial.recipe, rows, experiment.seed).predictors) for trial in blend.trials]
    return _FoldModel(
        Fold(rows, encoder.transform(table.values.take(valid)), valid),
        Ensemble(predictors, [trial.calibrator for trial in blend.trials], blend.weights.tolist()),
        encoder.features(),
    )


def _donors(experiment: Experiment, fitted: _FoldModel, size: int, rng: np.random.Generator) -> Array:
    """Validation rows drawn by weight, so that a subsampled majority gives its true share of the values."""
    weight = experiment.table.true_weight[fitted.fold.positions]
    return rng.choice(len(weight), size, p=weight / weight.sum())


def _shortlist(
    experiment: Experiment, fitted: _FoldModel, names: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """The columns that most move a few rows' probabilities. No label has a say, so none is flattered."""
    half = int(np.clip(PROBES // len(names), MIN_PROBES, MAX_PROBES)) // 2
    proba = fitted.ensemble.predict(fitted.fold.valid)
    least_usual_first = np.argsort(proba[np.argmax(experiment.record.table.counts)])
    probes = np.union1d(least_usual_first[:half], least_usual_first[random_rows(proba.shape[1], half)])
    rows, donors = fitted.fold.valid[probes], _donors(experiment, fitted, len(probes), rng)

    def movement(column: str) -> float:
        return float(np.abs(fitted.scrambled(column, rows, donors) - proba[:, probes]).sum())

    order = np.argsort(experiment.map("screening columns", movement, names), kind="stable")[::-1]
    return [names[at] for at in order[:MAX_COLUMNS]]
