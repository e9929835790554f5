"""Interventional Shapley values of the whole model, by scoring mixes of a row and made-up usual rows.

Each reference row gets its own few orders of the players, so a row sees hundreds of orders for the price that
a handful shared by all the references would have. The orders are the same for every row.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from math import comb

import numpy as np
from scipy import sparse

from autoimb.data.values import Values
from autoimb.errors import InputError
from autoimb.model.model import Model
from autoimb.scoring.blocks import row_slices
from autoimb.utils.arrays import Array, divide

#: The mixes to score for each reference row. If the coalitions are no more, all are scored.
MIXES = 72
#: The orders to choose balanced ones from, and the most triples of players to balance them on.
N_CANDIDATES, MAX_TRIPLES = 1_000, 500
#: Of more inputs, the weaker ones play in teams, so that the work for a row is linear in the columns.
MAX_PLAYERS, N_TEAMS = 64, 16
#: The reference rows that tell the weaker inputs from the stronger.
STRENGTH_ROWS = 4
#: The cells of the mixed rows that are held at once.
MIXED_CELLS = 2_000_000


@dataclass(frozen=True)
class _Design:
    """The mixes to score for each row."""

    #: For each mix, its reference row, and which players take the row's own values.
    reference: Array
    is_own: Array
    #: Of shape (players, mixes): from the mixes' scores to the players' values.
    weights: sparse.csr_array

    @classmethod
    def exact(cls, n_players: int, n_references: int) -> _Design:
        players = range(n_players)
        is_own = np.array(
            [np.isin(players, each) for size in range(n_players + 1) for each in combinations(players, size)]
        )
        others = is_own.sum(axis=1, keepdims=True) - is_own
        weights = np.where(is_own, 1, -1) / (n_players * np.vectorize(comb)(n_players - 1, others))
        return cls(
            np.arange(n_references).repeat(len(is_own)),
            np.tile(is_own, (n_references, 1)),
            sparse.csr_array(np.tile(weights.T, n_references) / n_references),
        )

    @classmethod
    def sampled(cls, n_players: int, n_references: int) -> _Design:
        """Each reference row gets the same few orders and their reverses, with the players shuffled."""
        rng = np.random.default_rng(0)
        orders = _balanced_orders(n_players, max(1, MIXES // (2 * n_players - 2)), rng)
        orders = np.concatenate([orders, n_players - 1 - orders])
        turns = np.concatenate([orders[:, rng.permutation(n_players)] for _ in range(n_references)])
        is_own = (turns[:, None, :] < np.arange(n_players + 1)[:, None]).reshape(-1, n_players)
        reference = np.arange(n_references).repeat(len(is_own) // n_references)
        # A player's value is the mean change in the score at its turn.
        before = (turns + (n_players + 1) * np.arange(len(turns))[:, None]).ravel()
        players = np.tile(np.arange(n_players), 2 * len(turns))
        signs = np.repeat([1, -1], len(before)) / len(turns)
        # A mix that recurs, as the row itself does in every order, is scored once.
        mixes = np.column_stack([np.where(is_own.all(axis=1), 0, reference), np.packbits(is_own, axis=1)])
        _, first, mix_of = np.unique(mixes, axis=0, return_index=True, return_inverse=True)
        weights = sparse.csr_array((signs, (players, mix_of.ravel()[np.concatenate([before + 1, before])])))
        return cls(reference[first], is_own[first], weights)


@lru_cache(maxsize=8)
def _design(n_players: int, n_references: int) -> _Design:
    return (_Design.exact if 2**n_players <= MIXES else _Design.sampled)(n_players, n_references)


def _balanced_orders(n_players: int, n_orders: int, rng: np.random.Generator) -> Array:
    """Each player's turn in a few orders, chosen by herding (Welling 2009).

    An order and its reverse settle all interactions of two players. One of three is settled once each of
    them has been in the middle equally often.
    """
    candidates = rng.random((N_CANDIDATES, n_players)).argsort(axis=1)
    triples = rng.random((MAX_TRIPLES, n_players)).argsort(axis=1)[:, :3]
    middles = candidates[:, triples].argsort(axis=2)[:, :, 1]
    chosen, clashes = [], np.zeros(N_CANDIDATES)
    for _ in range(n_orders):
        chosen.append(clashes.argmin())
        clashes += (middles == middles[chosen[-1]]).sum(axis=1)
    return np.asarray(candidates[chosen])


@dataclass(frozen=True)
class Shapley:
    """An *input* is a user's column, or two dates' distance. A *player* is one input, or a team of them."""

    model: Model
    #: The class whose log-odds are explained.
    code: int
    references: Values

    @classmethod
    def of(cls, model: Model, like: Values, code: int) -> Shapley:
        if model.schema.is_sparse:
            raise InputError("A sparse matrix has no named columns to explain. Fit on a frame.")
        return cls(model, code, model.profile.reference_rows(like))

    @property
    def columns(self) -> list[str]:
        return [*self.model.schema.input_names, *self.model.schema.added]

    @cached_property
    def baseline(self) -> float:
        return float(self._log_odds(self.references).mean())

    def values(self, rows: Values) -> Array:
        """Shape (rows, columns)."""
        player_of, to_columns = self._players
        n_players = to_columns.shape[0]
        design = _design(n_players, len(self.references))
        by_player, player_of_cell = np.empty((len(rows), n_players)), player_of[self._input_of_cell]
        n_mixes, step = len(design.reference), max(1, MIXED_CELLS // len(player_of_cell))
        for some in row_slices(len(rows), max(1, step // n_mixes)):
            scores = [
                self._score_mixes(
                    rows.take(some), design.reference[mixes], design.is_own[mixes][:, player_of_cell]
                )
                for mixes in row_slices(n_mixes, step)
            ]
            by_player[some] = (design.weights @ np.hstack(scores).T).T
        return np.asarray(by_player @ to_columns)

    def _score_mixes(self, rows: Values, reference: Array, is_own: Array) -> Array:
        """Shape (rows, mixes). `is_own` is for the numbers, then the categories, then the texts."""
        usual, n_mixed = self.references.take(reference), len(rows) * len(reference)
        n_numbers = rows.numbers.shape[1]
        of_numbers, of_codes, of_texts = np.split(is_own, [n_numbers, n_numbers + len(rows.codes)], axis=1)
        numbers = np.where(of_numbers, rows.numbers[:, None], usual.numbers).reshape(n_mixed, n_numbers)
        codes = np.where(of_codes.T[:, None], rows.codes[:, :, None], usual.codes[:, None]).reshape(
            -1, n_mixed
        )
        texts = [
            sparse.kron(block, is_kept[:, None], format="csr")  # A reference row's text is empty.
            for block, is_kept in zip(rows.sparse, of_texts.T, strict=True)
        ]
        return self._log_odds(Values(numbers, codes, texts)).reshape(len(rows), -1)

    def _log_odds(self, rows: Values) -> Array:
        proba = self.model.proba(rows).clip(min=1e-300)
        return np.asarray(np.log(proba[self.code] / np.delete(proba, self.code, axis=0).sum(axis=0)))

    @cached_property
    def _sources(self) -> list[tuple[str, ...]]:
        """For each number, category and text, the user's columns that it comes from."""
        schema = self.model.schema
        others = [*schema.by_kind["category"], *schema.by_kind["text"]]
        return [*schema.number_inputs, *((column.name,) for column in others)]

    @cached_property
    def _inputs(self) -> dict[tuple[str, ...], int]:
        return {sources: at for at, sources in enumerate(dict.fromkeys(self._sources))}

    @cached_property
    def _input_of_cell(self) -> Array:
        return np.array([self._inputs[sources] for sources in self._sources])

    @cached_property
    def _players(self) -> tuple[Array, sparse.csr_array]:
        """Each input's player, and of shape (players, columns), each column's share of a player's value."""
        player_of, shares = np.arange(len(self._inputs)), np.ones(len(self._inputs))
        if len(player_of) > MAX_PLAYERS:
            strengths, n_single = self._strengths() + 1e-12, MAX_PLAYERS - N_TEAMS
            rank = np.argsort(np.argsort(-strengths, kind="stable"))
            player_of = np.where(rank < n_single, rank, n_single + rank % N_TEAMS)
            shares = divide(strengths, np.bincount(player_of, strengths)[player_of])
        position = {name: at for at, name in enumerate(self.columns)}
        to_columns = sparse.dok_array((player_of.max() + 1, len(position)))
        for sources, at in self._inputs.items():
            for name in sources:
                to_columns[player_of[at], position[name]] += shares[at] / len(sources)
        return player_of, to_columns.tocsr()

    def _strengths(self) -> Array:
        """How far each input moves a few reference rows' log-odds, when it takes an unusual value."""
        usual = self.references.take(slice(STRENGTH_ROWS))
        ordered = np.sort(self.references.numbers, axis=0)
        low, high = ordered[0], np.fmax.reduce(ordered)
        # A number that is the same in all of them, such as a rare flag, is moved by one.
        extremes = np.array([low, np.where(high > low, high, np.nan_to_num(low) + 1)])
        others = self.references.take(np.array([-1, -2]))
        unusual, base = Values(extremes, others.codes, others.sparse), self._log_odds(usual)
        strengths = np.empty(len(self._inputs))
        for some in row_slices(len(strengths), max(1, MIXED_CELLS // (2 * len(usual) * len(self._sources)))):
            inputs = np.arange(len(strengths))[some]
            is_own = self._input_of_cell == inputs.repeat(len(usual))[:, None]
            scores = self._score_mixes(unusual, np.tile(np.arange(len(usual)), len(inputs)), is_own)
            strengths[some] = np.abs(scores.reshape(2, len(inputs), -1) - base).mean(axis=(0, 2))
        texts = self._input_of_cell[len(self._sources) - len(usual.sparse) :]
        strengths[texts] = strengths.max() + 1  # No reference row has a text to try.
        return strengths
