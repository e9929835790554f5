"""Find the derived columns that explain what a quick model of the given columns gets wrong.

With few rare rows, a tree cannot learn a ratio in steps. So thousands of candidates are tried against
out-of-fold residuals, and those are kept whose gain clears a bar that allows for how many were tried.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from math import isqrt, log

import numpy as np

from autoimb.data.values import Values
from autoimb.features.crosses import Cross
from autoimb.features.derived import Derivation, DerivedEncoder, Family
from autoimb.features.derived_kernels import Aggregates
from autoimb.features.encoder import Encoder
from autoimb.features.families import find_families
from autoimb.features.pairs import OPERATORS, Pair, level_means
from autoimb.features.residuals import Residuals, Sample
from autoimb.features.targets import Targets
from autoimb.utils.arrays import Array, Matrix, Split

#: Seconds that a candidate takes for each row. The pairs get half of a screen's time.
CANDIDATE_SECONDS = 5e-9
#: The most used columns that are paired, that get their level's mean, and that are crossed.
MAX_NUMBERS, MAX_AVERAGED, MAX_CATEGORIES = 128, 16, 12
#: The best candidates that go on to the greedy selection, its rounds, and the most that each keeps.
SHORTLIST, ROUNDS, MAX_KEPT = 200, 2, 10
#: The bar for a gain is the log of the number of candidates (Bonferroni) plus this margin, and at least the
#: second figure, since each tries many runs of bins. Tuned on the benchmark's tables.
BAR_MARGIN, MIN_BAR = 2.0, 7.0
#: Each class needs a screen of its own, so only this many of the smallest get one.
MAX_CLASSES = 3
MIN_RARE_ROWS = 10
#: Categories of this many levels are also crossed all at once, as the gain is spread thinly over their pairs.
MANY_LEVELS, MAX_SPARSE_CATEGORIES = 30, 9
#: Of further columns, this many stay for having this share of their gain in a quick model.
MAX_USED, MIN_USAGE = 16, 0.005

Candidate = Pair | tuple[int, int]


@dataclass(frozen=True)
class Screen:
    """Encoded training rows, and what it takes to derive more columns from them."""

    encoder: Encoder
    matrix: Matrix
    values: Values
    targets: Targets
    #: Gives the splits for cross-fitting.
    make_splits: Callable[[], Sequence[Split]]
    groups: Array | None
    #: Numbers under a monotone constraint, which a derived column would break.
    constrained: Sequence[int] = ()

    def with_derived(self, derivation: Derivation) -> tuple[Encoder, Matrix]:
        if not derivation:
            return self.encoder, self.matrix
        schema = self.encoder.schema
        derived, features = DerivedEncoder.fit(
            derivation, schema, self.values, self.matrix, self.targets, self.make_splits()
        )
        return replace(self.encoder, derived=derived), np.hstack([self.matrix, features])

    def run(self, seconds: float, max_families: int) -> Derivation:
        """`seconds` sets the amount of work, which is counted and not timed."""
        if len(self._graded) + len(self.values.codes) < 2:
            return Derivation()
        kept: list[Candidate] = []
        families: list[Family] = []
        with np.errstate(all="ignore"):
            for sample in self._samples(seconds):
                matrix = self.matrix[sample.rows]
                logits, usage = sample.quick_model(matrix)
                kept += self._candidates_that_help(sample, matrix, logits, usage)
                # They are found without labels, so those that help one class serve all.
                families = families or self._families_that_help(sample, matrix, logits, usage, max_families)
        pairs = [each for each in dict.fromkeys(kept) if isinstance(each, Pair)]
        return Derivation(pairs, [each for each in dict.fromkeys(kept) if isinstance(each, tuple)], families)

    @property
    def _graded(self) -> Array:
        return np.setdiff1d(np.flatnonzero(~self.encoder.numbers.is_binary), self.constrained)

    @cached_property
    def _ordered_splits(self) -> list[Split]:
        """Each part is encoded by the parts before it alone, as in CatBoost (Prokhorenkova et al. 2018).

        Parts that encode each other betray their own labels, and noise would pass for a cross that helps.
        """
        splits = self.make_splits() if len(self.values.codes) > 1 else []
        part_of = np.full(len(self.matrix), -1)
        for part, (_, valid) in enumerate(splits):
            part_of[valid] = part
        earlier = [(train[part_of[train] < part], valid) for part, (train, valid) in enumerate(splits)]
        return [(train, valid) for train, valid in earlier if len(train)]

    def choose(self, columns: Array, seconds: float) -> Array:
        """The positions of the further columns that help, or of the first if there is no other feature."""
        chosen: list[int] = []
        for sample in self._samples(seconds):
            candidates = np.ascontiguousarray(columns[sample.rows].T)
            matrix = np.hstack([self.matrix[sample.rows], candidates[chosen].T], dtype=np.float32)
            others = [at for at in range(len(candidates)) if at not in chosen]
            without = sample.quick_model(matrix)
            chosen += _select([(others, candidates[others])], sample, matrix, without)
            # Windows of one thing add up, each too little to clear the bar. Those that a model uses stay.
            logits, usage = sample.quick_model(np.hstack([matrix, candidates.T], dtype=np.float32))
            if sample.is_clear_gain(without[0], logits):
                shares = usage[matrix.shape[1] :] / usage[matrix.shape[1] :].sum()
                used = np.argsort(-shares, kind="stable")[
                    : min(MAX_USED, np.count_nonzero(shares > MIN_USAGE))
                ]
                chosen += [at for at in used.tolist() if at not in chosen]
        return np.array(sorted(chosen or ([] if self.encoder.n_features else [0])), dtype=np.intp)

    def _samples(self, seconds: float) -> Iterator[Sample]:
        """One for each of the smallest classes that has rows enough."""
        classes = [each for each in self.targets.is_class[:MAX_CLASSES] if each.sum() >= MIN_RARE_ROWS]
        samples = (
            Sample.of(each, self.targets.weight, self.groups, seconds / len(classes)) for each in classes
        )
        return (sample for sample in samples if sample.can_learn)

    def _most_used(self, usage: Array, n_numbers: int) -> Array:
        """The positions of those numbers, in order."""
        return np.sort(self._graded[np.argsort(-usage[self._graded], kind="stable")][:n_numbers])

    def _candidates_that_help(
        self, sample: Sample, matrix: Matrix, logits: Array, usage: Array
    ) -> list[Candidate]:
        rows, seconds = sample.rows, sample.seconds
        n_numbers = min(
            MAX_NUMBERS, 1 + isqrt(int(seconds / (len(OPERATORS) * CANDIDATE_SECONDS * len(rows))))
        )
        numbers = self._most_used(usage, n_numbers)
        by_usage = np.argsort([-usage[span].sum() for span in self.encoder.category_spans], kind="stable")
        categories = by_usage[: min(MAX_CATEGORIES, n_numbers // 4)].tolist()
        averaged = numbers[np.argsort(-usage[numbers], kind="stable")[: min(MAX_AVERAGED, n_numbers // 4)]]

        targets, splits = Targets(sample.is_rare[None], self.targets.weight), self._ordered_splits
        crossed = {
            each: Cross.fit(*each, self.values.codes, targets, splits)[1][rows]
            for each in combinations(sorted(categories), 2)
        }
        batches = [
            self._pairs(numbers, rows),
            self._against_means(averaged, categories, rows),
            (([each], features.T[1:]) for each, features in crossed.items()),
        ]
        kept = _select(chain(*batches), sample, matrix, (logits, usage))

        sizes = self.encoder.schema.level_counts
        sparse = sorted([at for at in categories if sizes[at] >= MANY_LEVELS][:MAX_SPARSE_CATEGORIES])
        together = list(combinations(sparse, 2))
        if together and _help_together([crossed[each] for each in together], sample, matrix, logits):
            kept += together
        return kept

    def _families_that_help(
        self, sample: Sample, matrix: Matrix, logits: Array, usage: Array, limit: int
    ) -> list[Family]:
        """The aggregates of several families add up, so they are tried all at once."""
        families = find_families(matrix, self._most_used(usage, MAX_NUMBERS), limit)
        if families and _help_together([Aggregates(families).transform(matrix)], sample, matrix, logits):
            return families
        return []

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


def _help_together(parts: Sequence[Matrix], sample: Sample, matrix: Matrix, logits: Array) -> bool:
    """Whether these further features clearly improve the quick model that gave the log-odds."""
    return sample.is_clear_gain(logits, sample.quick_model(np.hstack([matrix, *parts]))[0])


def _select[Item](
    batches: Iterable[tuple[Sequence[Item], Array]],
    sample: Sample,
    matrix: Matrix,
    quick: tuple[Array, Array],
) -> list[Item]:
    """Greedy forward selection, in rounds. After each, the quick model learns the columns that were kept."""
    residuals = Residuals.of(sample.y, matrix, *quick)
    shortlist, bar = _shortlist(batches, residuals)
    kept: list[Item] = []
    for n_left in reversed(range(ROUNDS)):
        columns: list[Array] = []
        while shortlist and len(columns) < MAX_KEPT:
            gains = residuals.gains(np.array([column for _, column in shortlist]))
            if gains.max() <= bar:
                break
            candidate, column = shortlist.pop(int(gains.argmax()))
            kept.append(candidate)
            columns.append(column)
            residuals = residuals.after(column[None])
        if not (columns and shortlist and n_left):
            break
        matrix = np.hstack([matrix, np.transpose(columns)], dtype=np.float32)
        residuals = Residuals.of(sample.y, matrix, *sample.quick_model(matrix))
    return kept


def _shortlist[Item](
    batches: Iterable[tuple[Sequence[Item], Array]], residuals: Residuals
) -> tuple[list[tuple[Item, Array]], float]:
    """The best candidates with their values, and the bar for as many as were tried."""
    best: list[tuple[float, Item, Array]] = []
    n_tried, least = 0, MIN_BAR / 2
    for candidates, columns in batches:
        n_tried += len(candidates)
        gains = residuals.gains(columns)
        best += [
            (gains[at], candidates[at], columns[at].copy()) for at in np.flatnonzero(gains > least).tolist()
        ]
        if len(best) > SHORTLIST:
            best = sorted(best, key=lambda entry: -entry[0])[:SHORTLIST]
            least = best[-1][0]
    return [entry[1:] for entry in best], max(MIN_BAR, log(1 + n_tried) + BAR_MARGIN)
