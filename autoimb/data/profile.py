"""A compact profile of the training rows, for finding drift. It holds no row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoimb.data.values import Values
from autoimb.utils.arrays import Array, divide

#: The cells that a profile is taken from, and the bounds on the rows that this comes to.
PROFILE_CELLS, MIN_ROWS, MAX_ROWS = 600_000, 400, 20_000
QUANTILES = np.linspace(0.1, 0.9, 9)
MAX_LEVELS = 15
#: A smaller level may be among the commonest by luck, and would then seem to fade.
MIN_LEVEL_ROWS, MIN_LEVEL_SHARE = 20, 0.005
#: A level or a term is familiar if this many training rows have it.
FAMILIAR_ROWS = 2
#: The made-up rows that `explain` compares a row with, and the real ones that give them their correlations.
N_REFERENCES, COPULA_ROWS = 64, 400


@dataclass(frozen=True)
class DataProfile:
    """The training rows' shares in a few bins of each column."""

    #: For the columns of `_measures`, the bins' upper edges and the shares. The last bin is for missing.
    edges: Array
    shares: Array
    #: For each category column, its commonest levels and their shares. The last bin is for all others.
    levels: Sequence[tuple[Array, Array]]
    #: For each category column and then each sparse block, which levels or terms are familiar.
    familiar: Sequence[Array]
    #: The effective size of the sample that it was taken from.
    n_rows: float
    #: For each of the `reference_rows`, the rank of each number among them. Model format 1 has none.
    reference_ranks: Array | None = None

    @classmethod
    def of(cls, values: Values, stands_for: Array) -> DataProfile:
        counts = [np.bincount(codes[codes >= 0]) for codes in values.codes]
        counts += [np.bincount(block.indices, minlength=block.shape[1]) for block in values.sparse]
        width = values.numbers.shape[1] + len(values.codes) + 1
        n_rows = min(len(values), int(np.clip(PROFILE_CELLS // width, MIN_ROWS, MAX_ROWS)))
        rows = np.random.default_rng(0).choice(len(values), n_rows, replace=False)
        sample, weight = values.take(rows), stands_for[rows] / stands_for[rows].sum()

        # A training row is in its own level's count and a new row is not, so it needs one more.
        measures = _measures(sample, [count > FAMILIAR_ROWS for count in counts])
        ordered = np.sort(measures, axis=0)
        n_known = (~np.isnan(ordered)).sum(axis=0)
        edges = np.take_along_axis(ordered, (QUANTILES[:, None] * n_known).astype(int), axis=0)
        levels = []
        for codes in sample.codes:
            commonest = _commonest(codes, weight)
            levels.append((commonest, _level_shares(codes, commonest, weight)))
        familiar = [count >= FAMILIAR_ROWS for count in counts]
        shares, ranks = bin_shares(measures, edges, weight), _copula_ranks(sample.numbers, weight)
        return cls(edges, shares, levels, familiar, 1 / (weight @ weight), ranks)

    def reference_rows(self, like: Values) -> Values:
        """Made-up usual rows: each number a decile, each level common or unseen, and each text empty."""
        rng, n_numbers = np.random.default_rng(0), like.numbers.shape[1]
        ranks = self.reference_ranks
        if ranks is None:
            ranks = rng.random((N_REFERENCES, n_numbers)).argsort(axis=0)
        places = (ranks + 0.5) / N_REFERENCES
        known = 1 - self.shares[-1, :n_numbers]
        deciles = np.rint(divide(places, known) * (len(QUANTILES) + 1) - 1).clip(0, len(QUANTILES) - 1)
        numbers = np.take_along_axis(self.edges[:, :n_numbers], deciles.astype(int), axis=0)
        codes = np.empty((len(self.levels), N_REFERENCES), dtype=np.int32)
        for own, (commonest, shares) in zip(codes, self.levels, strict=True):
            drawn = np.cumsum(shares[:-1]).searchsorted((rng.permutation(N_REFERENCES) + 0.5) / N_REFERENCES)
            own[:] = np.append(commonest, -1)[drawn]
        texts = [type(block)((N_REFERENCES, block.shape[1]), dtype=block.dtype) for block in like.sparse]
        return Values(np.where(places < known, numbers, np.nan), codes, texts)

    def histograms(self, values: Values) -> list[tuple[Array, Array]]:
        """Pairs of the training rows' shares and these rows', in the same bins.

        There is one for each column of `_measures`, and then one for each category's levels.
        """
        weight = np.full(len(values), 1 / len(values))
        now = bin_shares(_measures(values, self.familiar), self.edges, weight)
        pairs = list(zip(self.shares.T, now.T, strict=True))
        for (commonest, shares), codes in zip(self.levels, values.codes, strict=True):
            pairs.append((shares, _level_shares(codes, commonest, weight)))
        return pairs


def _copula_ranks(numbers: Array, weight: Array) -> Array:
    """Draws from the numbers' Gaussian copula: each is a random mix of many rows' ranks. NaN ranks last."""
    ranks = pd.DataFrame(numbers[:COPULA_ROWS]).rank(na_option="bottom").to_numpy()
    mixes = np.random.default_rng(0).normal(size=(N_REFERENCES, len(ranks))) * np.sqrt(weight[:COPULA_ROWS])
    draws = mixes @ (ranks - ranks.mean(axis=0))
    return np.asarray(draws.argsort(axis=0, kind="stable").argsort(axis=0), dtype=np.uint8)


def _measures(values: Values, familiar: Sequence[Array]) -> Array:
    """The numbers, the size of each text or sparse row, and how familiar each level and each text is."""
    of_levels, of_terms = familiar[: len(values.codes)], familiar[len(values.codes) :]
    sizes = [block.sum(axis=1) for block in values.sparse]
    levels = [
        np.isin(codes, np.flatnonzero(known)) for codes, known in zip(values.codes, of_levels, strict=True)
    ]
    terms = [
        divide((block != 0) @ known.astype(float), np.diff(block.indptr))
        for block, known in zip(values.sparse, of_terms, strict=True)
    ]
    return np.column_stack([values.numbers, *sizes, *levels, *terms])


def bin_shares(measures: Array, edges: Array, weight: Array) -> Array:
    """For each column, the weight in each bin. The last two are for larger values and missing ones."""
    cumulative = [weight @ (measures <= edge) for edge in edges]
    # Values equal to the top edge get a bin of their own, so that a flag's two values never share one.
    below_top = np.maximum(
        weight @ (measures < edges[-1]), np.where(edges[-2] < edges[-1], cumulative[-2], 0)
    )
    cumulative += [below_top, weight @ ~np.isnan(measures), np.ones(measures.shape[1])]
    return np.diff(np.sort(cumulative, axis=0), axis=0, prepend=0)


def _commonest(codes: Array, weight: Array) -> Array:
    shares = np.bincount(codes[codes >= 0], weight[codes >= 0])
    min_share = max(MIN_LEVEL_SHARE, MIN_LEVEL_ROWS * (weight @ weight)) if len(shares) > MAX_LEVELS else 0
    return np.argsort(-shares, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(shares > min_share))]


def _level_shares(codes: Array, levels: Array, weight: Array) -> Array:
    shares = np.array([weight @ (codes == level) for level in levels])
    return np.append(shares, max(0, 1 - shares.sum()))
