"""Probes: unlabelled, made-up rows on which the refit is compared with the fold models that were validated.

The refit's scale differs a little from the fold models', and it gives one score to rows that each fold
scored differently. A threshold chosen on out-of-fold scores would thus flag other rows than it seemed to. No
real row is new to the refit, so both sides score probes, and quantile mapping carries the out-of-fold scores
over to the refit's scale. The map keeps their order, so it cannot make a model look better than it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from autoimb.data.table import Table
from autoimb.data.values import Values
from autoimb.scoring.calibrator import Calibrator
from autoimb.utils.arrays import Array, Proba, log, random_rows, softmax

#: As many probes as validation rows, within these bounds, and fewer where they would pass `MAX_CELLS`.
MIN_PROBES, MAX_PROBES, MAX_CELLS = 5_000, 30_000, 2_000_000
#: This share of them is spread evenly over the classes, since thresholds lie among the rare rows.
EVEN_SHARE = 0.5
#: Numbers are crossed together if their rank correlation on this many rows is above this.
CORRELATION_ROWS, CLOSE_CORRELATION = 300, 0.8
#: Steps of iterative scaling.
MATCHING_STEPS = 8
#: Noise in the log-odds that breaks ties, and the log-odds beyond any that a model gives.
_JITTER, _FAR = 1e-6, 50.0


@dataclass(frozen=True)
class Probes:
    values: Values
    #: They sum to one, and bring the probes to the true class shares.
    weight: Array


def count_probes(n_validated: int, width: int) -> int:
    return int(
        min(np.clip(n_validated, MIN_PROBES, MAX_PROBES), max(MAX_CELLS / (width + 1), MIN_PROBES / 5))
    )


def make_probes(table: Table, rows: Array, n_probes: int, seed: int) -> Probes:
    """Each takes every column, or set of correlated numbers, from one of two rows of the same class."""
    rng = np.random.default_rng(seed)
    y, weight = table.y[rows], table.true_weight[rows]
    shares = np.bincount(y, weight) / weight.sum()
    boost = 1 - EVEN_SHARE + EVEN_SHARE / np.count_nonzero(shares) / shares[y]
    first = rng.choice(len(rows), n_probes, p=weight * boost / (weight @ boost))
    first = first[np.argsort(y[first], kind="stable")]
    second = first[np.lexsort((rng.random(n_probes), y[first]))]
    ones, others = table.values.take(rows[first]), table.values.take(rows[second])

    def coins(*shape: int) -> Array:
        return rng.integers(2, size=shape, dtype=bool)

    crossed = Values(
        np.where(coins(*ones.numbers.shape)[:, _clusters(ones.numbers)], ones.numbers, others.numbers),
        np.where(coins(*ones.codes.shape), ones.codes, others.codes),
        [
            _crossed_terms(one, other, coins(one.shape[1]))
            for one, other in zip(ones.sparse, others.sparse, strict=True)
        ],
    )
    return Probes(crossed, 1 / boost[first] / (1 / boost[first]).sum())


def _clusters(numbers: Array) -> Array:
    """For each number, a label that it shares with those that are closely correlated with it.

    Crossed apart, they would make rows unlike any real one, which models extrapolate to each in its own way.
    """
    sample = numbers[random_rows(len(numbers), CORRELATION_ROWS)]
    ranks = rankdata(np.nan_to_num(sample), axis=0).astype(np.float32) - (len(sample) + 1) / 2
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    _, labels = connected_components(sparse.csr_array(np.abs(ranks.T @ ranks) > CLOSE_CORRELATION))
    return np.asarray(labels)


def _crossed_terms(one: Any, other: Any, is_from_one: Array) -> Any:
    from_one, from_other = (
        sparse.diags_array(side.astype(np.float32)) for side in (is_from_one, ~is_from_one)
    )
    return sparse.csr_array(one @ from_one + other @ from_other)


def match_means(
    calibrator: Calibrator, raw: Proba, weight: Array, wanted: Array, classes: Array
) -> Calibrator:
    """Shift some classes' offsets until their mean probabilities on the probes are those `wanted`."""
    one_probe = 1 / len(weight)
    for _ in range(MATCHING_STEPS):
        shift = np.log((wanted + one_probe) / (calibrator.apply(raw) @ weight + one_probe))
        calibrator = replace(calibrator, offsets=calibrator.offsets + np.where(classes, shift, 0))
    return calibrator


def to_refit_scale(oofs: Sequence[Proba], by_folds: Proba, by_refit: Proba, weight: Array) -> list[Proba]:
    """Sets of out-of-fold probabilities of two classes, moved to the same quantiles of the refit's scores."""
    rng = np.random.default_rng(0)

    def log_odds(proba: Proba) -> Array:
        return np.asarray(log(proba[1]) - log(proba[0]))

    def untied(proba: Proba) -> Array:
        return np.asarray(log_odds(proba) + _JITTER * rng.random(proba.shape[1]))

    def with_quantiles(scores: Array) -> tuple[Array, Array]:
        order = np.argsort(scores)
        return scores[order], np.cumsum(weight[order]) - weight[order] / 2

    fold_scores, fold_quantiles = with_quantiles(untied(by_folds))
    refit_scores, refit_quantiles = with_quantiles(log_odds(by_refit))
    knots = fold_scores, np.interp(fold_quantiles, refit_quantiles, refit_scores)
    # Beyond the probes' range, the map goes on with a slope of one.
    x, y = (np.concatenate([[side[0] - _FAR], side, [side[-1] + _FAR]]) for side in knots)
    return [softmax(np.interp(untied(oof), x, y)[None]) for oof in oofs]
