"""Which columns matter? The loss in average precision when one is scrambled, on rows not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autoimb.errors import InputError
from autoimb.model.steps import Blending
from autoimb.report.bench import SECONDS, Bench, interval, mean_precision, weightings
from autoimb.search.recipe import train
from autoimb.search.selection import Blend
from autoimb.utils.arrays import Array, Matrix, Proba, Split, spaced
from autoimb.validation.estimate import Estimate
from autoimb.validation.folds import Fold, encode_rows, gather

#: Of more columns, only those that move the probabilities most are measured.
MOST_COLUMNS = 25
#: Rows predicted to find them, over all the columns, and the bounds on the rows for one.
PROBES, LEAST_PROBES, MOST_PROBES = 60_000, 8, 400
#: A small table's columns are scrambled again, up to about this many probabilities and this many times.
REPEATED_CELLS, MOST_REPEATS = 20_000, 3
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
class _Refit:
    """The model as trained on one fold."""

    fold: Fold
    model: Blending
    #: The user's column that each encoded one comes from.
    sources: Array

    def scrambled(self, column: str, rows: Matrix, donors: Array) -> Proba:
        """Probabilities once each row has another validation row's value in this column."""
        (at,) = np.nonzero(self.sources == column)
        changed = rows.copy()
        changed[:, at] = self.fold.valid[np.ix_(donors, at)]
        return self.model.proba(changed)


def column_importance(bench: Bench) -> Importance:
    names = list(bench.table.schema.kinds)
    if not names:
        raise InputError("A sparse matrix has no named columns to rank. Pass a frame.")
    blend, coverage = _affordable_part(bench)
    refits = bench.map("refitting on the folds", partial(_refit, bench, blend), bench.splits)
    folds = gather(bench.table, [refit.fold for refit in refits])
    intact = folds.sample(np.hstack([refit.model.proba(refit.fold.valid) for refit in refits]))
    weights = weightings(intact, BOOTSTRAP_DRAWS)
    whole = mean_precision([intact], weights)
    n_repeats = int(np.clip(REPEATED_CELLS // intact.proba.size, 1, MOST_REPEATS))
    rng = np.random.default_rng(bench.seed)
    repeats = [[(r, _donors(bench, r, len(r.fold.valid), rng)) for r in refits] for _ in range(n_repeats)]

    def loss(column: str) -> Estimate:
        probas = [
            np.hstack([r.scrambled(column, r.fold.valid, at) for r, at in repeat]) for repeat in repeats
        ]
        return interval(whole - mean_precision([folds.sample(proba) for proba in probas], weights))

    measured = names if len(names) <= MOST_COLUMNS else _shortlist(bench, refits[-1], names, rng)
    losses = zip(measured, bench.map("scrambling columns", loss, measured), strict=True)
    return Importance(
        coverage, bench.scope, len(names), dict(sorted(losses, key=lambda pair: -pair[1].value))
    )


def _affordable_part(bench: Bench) -> tuple[Blend, float]:
    """The heaviest member, and as many of the next as there is time for."""
    blend = bench.run.blend
    is_kept = bench.scale * np.cumsum([trial.fit_seconds for trial in blend.trials]) <= SECONDS
    is_kept[0] = True
    return Blend.of(blend.trials, blend.weights * is_kept), float(blend.weights @ is_kept)


def _refit(bench: Bench, blend: Blend, split: Split) -> _Refit:
    encoder, rows = encode_rows(bench.table, split[0], bench.run.splits)
    # A member's calibrator was fitted at the search's class shares, which the bench may have thinned further.
    rows = replace(rows, weight=rows.weight * (bench.table.stands_for / bench.run.table.stands_for)[split[0]])
    models = [next(train(trial.recipe, rows, bench.seed).models) for trial in blend.trials]
    return _Refit(
        Fold(rows, encoder.transform(bench.table.values.take(split[1])), split[1]),
        Blending([], models, [trial.calibrator for trial in blend.trials], blend.weights),
        np.array([feature.source for feature in encoder.features()]),
    )


def _donors(bench: Bench, refit: _Refit, size: int, rng: np.random.Generator) -> Array:
    """Validation rows drawn by weight, so that a thinned majority gives its true share of the values."""
    weight = bench.table.true_weight[refit.fold.positions]
    return rng.choice(len(weight), size, p=weight / weight.sum())


def _shortlist(bench: Bench, refit: _Refit, names: Sequence[str], rng: np.random.Generator) -> list[str]:
    """The columns that most move a few rows' probabilities. No label has a say, so none is flattered."""
    half = int(np.clip(PROBES // len(names), LEAST_PROBES, MOST_PROBES)) // 2
    proba = refit.model.proba(refit.fold.valid)
    least_usual_first = np.argsort(proba[np.argmax(bench.run.table.counts)])
    probes = np.union1d(least_usual_first[:half], least_usual_first[spaced(proba.shape[1], half)])
    rows, donors = refit.fold.valid[probes], _donors(bench, refit, len(probes), rng)

    def movement(column: str) -> float:
        return float(np.abs(refit.scrambled(column, rows, donors) - proba[:, probes]).sum())

    order = np.argsort(bench.map("screening columns", movement, names), kind="stable")[::-1]
    return [names[at] for at in order[:MOST_COLUMNS]]
