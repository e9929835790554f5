"""Find the derived columns that explain what a quick model of the given columns gets wrong.

With few rare rows, a tree cannot learn a ratio in steps. So thousands of candidates are tried against
out-of-fold residuals, and those are kept whose gain clears a bar that allows for how many were tried.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import isqrt, log

import numpy as np

from autoimb.data.subsampling import subsample
from autoimb.data.values import Values
from autoimb.features.crosses import Cross
from autoimb.features.derived import Derivation, DerivedEncoder
from autoimb.features.encoder import Encoder
from autoimb.features.pairs import OPERATORS, Pair, level_means
from autoimb.features.residuals import Residuals, quick_model
from autoimb.features.targets import Targets
from autoimb.utils.arrays import Array, Matrix, Split

#: The rows that a screen samples for each of its seconds, within these bounds. A third may be rare.
ROWS_PER_SECOND, MIN_ROWS, MAX_ROWS = 30_000, 1_500, 12_000
#: More other rows than this for each rare one add time, and next to no evidence.
OTHERS_PER_RARE = 8
#: Seconds that a candidate takes for each row. The pairs get half of a screen's time.
CANDIDATE_SECONDS = 5e-9
#: The most used columns that are paired, that get their level's mean, and that are crossed.
MAX_NUMBERS, MAX_AVERAGED, MAX_CATEGORIES = 128, 16, 12
#: The best candidates that go on to the greedy selection, and the most that it keeps for a class.
SHORTLIST, MAX_KEPT = 100, 12
#: The bar for a gain is the log of the number of candidates (Bonferroni) plus this margin, and at least the
#: second figure, since each tries many runs of bins. Tuned on the benchmark's tables.
BAR_MARGIN, MIN_BAR = 0.75, 6.0
#: Each class needs a screen of its own, so only this many of the smallest get one.
MAX_CLASSES = 3
MIN_RARE_ROWS = 10
#: Categories of this many levels are also crossed all at once, as the gain is spread thinly over their pairs.
#: The crosses stay if they lower the quick model's loss by this many standard errors.
MANY_LEVELS, MAX_SPARSE_CATEGORIES, MIN_Z = 30, 9, 2.0

Candidate = Pair | tuple[int, int]


@dataclass(frozen=True)
class Screen:
    """Encoded training rows, and what it takes to derive more columns from them."""

    encoder: Encoder
    matrix: Matrix
    values: Values
    targets: Targets
    #: For cross-fitting.
    splits: Sequence[Split]
    groups: Array | None

    def with_derived(self, derivation: Derivation) -> tuple[Encoder, Matrix]:
        if not derivation:
            return self.encoder, self.matrix
        schema = self.encoder.schema
        derived, features = DerivedEncoder.fit(derivation, schema, self.values, self.targets, self.splits)
        return replace(self.encoder, derived=derived), np.hstack([self.matrix, features])

    def run(self, seconds: float) -> Derivation:
        """`seconds` sets the amount of work, which is counted and not timed."""
        is_class = [each for each in self.targets.is_class[:MAX_CLASSES] if each.sum() >= MIN_RARE_ROWS]
        if len(self._graded) + len(self.values.codes) < 2:
            return Derivation()
        with np.errstate(all="ignore"):
            kept = [each for rows in is_class for each in self._for_class(rows, seconds / len(is_class))]
        pairs = [each for each in dict.fromkeys(kept) if isinstance(each, Pair)]
        return Derivation(pairs, [each for each in dict.fromkeys(kept) if isinstance(each, tuple)])

    @property
    def _graded(self) -> Array:
        return np.flatnonzero(~self.encoder.numbers.is_binary)

    def _for_class(self, is_rare: Array, seconds: float) -> list[Candidate]:
        rows = _sample(is_rare, self.targets.weight, seconds)
        y = is_rare[rows]
        halves = np.arange(len(rows)) % 2 if self.groups is None else self.groups[rows] % 2
        if not all(0 < y[halves == half].sum() < np.count_nonzero(halves == half) for half in (0, 1)):
            return []
        logits, usage = quick_model(self.matrix[rows], y, halves, seconds)

        n_numbers = min(
            MAX_NUMBERS, 1 + isqrt(int(seconds / (len(OPERATORS) * CANDIDATE_SECONDS * len(rows))))
        )
        numbers = np.sort(self._graded[np.argsort(-usage[self._graded], kind="stable")[:n_numbers]])
        by_usage = np.argsort([-usage[span].sum() for span in self.encoder.category_spans], kind="stable")
        categories = by_usage[: min(MAX_CATEGORIES, n_numbers // 4)].tolist()
        averaged = numbers[np.argsort(-usage[numbers], kind="stable")[: min(MAX_AVERAGED, n_numbers // 4)]]

        targets = Targets(is_rare[None], self.targets.weight)
        crossed = {
            each: Cross.fit(*each, self.values.codes, targets, self.splits)[1][rows]
            for each in combinations(sorted(categories), 2)
        }
        batches = [
            self._pairs(numbers, rows),
            self._against_means(averaged, categories, rows),
            (([each], features.T[1:]) for each, features in crossed.items()),
        ]
        given = np.vstack([logits, self.matrix[rows][:, np.flatnonzero(usage)].T])
        kept = _select((batch for each in batches for batch in each), given, Residuals(y, logits))

        sizes = self.encoder.schema.level_counts
        sparse = sorted([at for at in categories if sizes[at] >= MANY_LEVELS][:MAX_SPARSE_CATEGORIES])
        if together := list(combinations(sparse, 2)):
            extended = np.hstack([self.matrix[rows], *(crossed[each] for each in together)])
            gains = (
                Residuals(y, logits).losses
                - Residuals(y, quick_model(extended, y, halves, seconds)[0]).losses
            )
            if gains.sum() > MIN_Z * np.sqrt(gains @ gains):
                kept += together
        return kept

    def _pairs(self, numbers: Array, rows: Array) -> Iterator[tuple[Sequence[Candidate], Array]]:
        columns = np.ascontiguousarray(self.values.numbers[np.ix_(rows, numbers)].T)
        positions = numbers.tolist()
        for at, first in enumerate(positions[:-1]):
            for name, combine in OPERATORS.items():
                pairs = [Pair(first, name, second) for second in positions[at + 1 :]]
                yield pairs, combine(columns[at], columns[at + 1 :])

    def _against_means(
        self, numbers: Array, categories: Sequence[int], rows: Array
    ) -> Iterator[tuple[Sequence[Candidate], Array]]:
        values, sizes = self.values, self.encoder.schema.level_counts
        for at in numbers.tolist() if categories else ():
            column = np.ascontiguousarray(values.numbers[:, at])
            means = np.array(
                [
                    level_means(column, values.codes[by], sizes[by], self.targets.weight)[1][rows]
                    for by in categories
                ]
            )
            for name in "/-":
                yield [Pair(at, name, at, by) for by in categories], OPERATORS[name](column[rows], means)


def _sample(is_rare: Array, weight: Array, seconds: float) -> Array:
    """Some rare rows and others, in random order. Heavy rows are likelier, and then count alike."""
    size = int(np.clip(ROWS_PER_SECOND * seconds, MIN_ROWS, MAX_ROWS))
    n_rare = min(int(is_rare.sum()), size // 3)
    n_others = min(size - n_rare, max(OTHERS_PER_RARE * n_rare, MIN_ROWS - n_rare))
    rows, _ = subsample(is_rare.astype(np.intp), np.array([n_others, n_rare]), 0, weight)
    return np.random.default_rng(0).permutation(rows)


def _select(
    batches: Iterator[tuple[Sequence[Candidate], Array]], given: Array, residuals: Residuals
) -> list[Candidate]:
    """Greedy forward selection. The given columns go first, so that no candidate is kept for echoing one."""
    residuals = residuals.after(given)
    shortlist: list[tuple[float, Candidate, Array]] = []
    n_tried, least = 0, MIN_BAR
    for candidates, columns in batches:
        n_tried += len(candidates)
        gains = residuals.gains(columns)
        shortlist += [
            (gains[at], candidates[at], columns[at].copy()) for at in np.flatnonzero(gains > least).tolist()
        ]
        if len(shortlist) > SHORTLIST:
            shortlist = sorted(shortlist, key=lambda entry: -entry[0])[:SHORTLIST]
            least = shortlist[-1][0]

    bar = max(MIN_BAR, log(1 + n_tried) + BAR_MARGIN)
    kept: list[Candidate] = []
    shortlist = [entry for entry in shortlist if entry[0] > bar]
    while shortlist and len(kept) < MAX_KEPT:
        gains = residuals.gains(np.array([column for _, _, column in shortlist]))
        if gains.max() <= bar:
            break
        _, candidate, column = shortlist.pop(int(gains.argmax()))
        kept.append(candidate)
        residuals = residuals.after(column[None])
    return kept
