"""Everything that is made once before the search: the table, its splits and their encodings."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from autoimb.analysis.drift import DataProfile
from autoimb.data.arguments import FitArguments
from autoimb.data.table import SplitCandidate, Table, read_table
from autoimb.features.encoder import Encoder
from autoimb.options import Options
from autoimb.search.budget import TimeBudget
from autoimb.search.recipe import Rows
from autoimb.search.selection import Blend
from autoimb.search.trial import Problem
from autoimb.utils.arrays import Split
from autoimb.utils.threads import threads
from autoimb.validation.folds import encode_fold, encode_rows, gather
from autoimb.validation.leakage import target_leakage_notes
from autoimb.validation.splits import from_splitter, make_splits

#: A refit takes longer per row than a fold, and must not be late.
REFIT_MARGIN = 1.15
#: The share of the budget by which a refit may be late before it is given up.
LATENESS = 0.04
#: After Ctrl-C, members that would take longer than this to refit give way to quicker ones.
INTERRUPTED_SECONDS = 3.0


@dataclass(frozen=True)
class Plan:
    options: Options
    table: Table
    splits: Sequence[Split]
    #: How the rows were split, in words.
    validation: str
    problem: Problem
    #: The encoder of all the rows, and their encoding, for the refit.
    encoder: Encoder
    rows: Rows
    profile: DataProfile
    notes: Sequence[str]

    @property
    def split_candidates(self) -> Sequence[SplitCandidate]:
        """The columns to check a split by. A user's splitter decides alone."""
        return () if _has_splitter(self.options) else self.table.split_candidates

    def refit_seconds(self, blend: Blend) -> float:
        """How long the members' refits and the checks of the heaviest take, shared among the threads."""
        seconds = [trial.fit_seconds * self.problem.refit_share for trial in blend.trials]
        seconds += [0.02 + 0.8 * seconds[0]] * len(self.split_candidates)
        loads = np.zeros(self.options.n_jobs)
        for task in sorted(seconds, reverse=True):
            loads[loads.argmin()] += task
        return float(loads.max())

    def has_time(self, clock: TimeBudget) -> Callable[[Blend], bool]:
        """A test of whether a blend can still be refitted."""
        left = max(clock.left(), 0) + LATENESS * (clock.budget or 0)
        left = min(left, INTERRUPTED_SECONDS) if clock.stopped else left
        return lambda blend: self.refit_seconds(blend) <= REFIT_MARGIN * left

    def identity(self, space: Any) -> dict[str, str]:
        """Digests of all that stored trials depend on."""
        table, options = self.table, self.options
        values = table.values
        sparse = [part for block in values.sparse for part in (block.data, block.indices.astype(np.int64))]
        data = [values.numbers, *values.codes, *sparse, table.y, table.true_weight, *table.costs.values()]
        return {
            "data": _digest(table.schema.kinds, table.labels.names, *data),
            "folds": _digest(*(side.astype(np.int64) for split in self.splits for side in split)),
            "settings": _digest(options.metric.name, table.labels.rare, options.seed, space),
        }


def _digest(*items: Any) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
    return digest.hexdigest()


def make_plan(given: FitArguments, options: Options) -> Plan:
    gap = options.gap_in_units(given.times is not None, given.has_dates)
    table = read_table(given, options.reading)
    options.metric.check(table.labels.classes)
    splits, validation = _split(given, table, options, gap)
    with threads(options.n_jobs) as pool:
        whole = pool.submit(encode_rows, table, np.arange(len(table.y)), splits)
        profile = pool.submit(DataProfile.of, table.values, table.stands_for)
        folds = gather(table, list(pool.map(lambda split: encode_fold(table, split, splits), splits)))
        encoder, rows = whole.result()
        notes = [*table.notes, *target_leakage_notes(encoder, rows, table.labels.rare)]
        problem = Problem(folds, options.metric, options.seed, REFIT_MARGIN * len(table.y) / folds.n_trained)
        return Plan(options, table, splits, validation, problem, encoder, rows, profile.result(), notes)


def _has_splitter(options: Options) -> bool:
    return options.cv is not None and not isinstance(options.cv, Integral)


def _split(given: FitArguments, table: Table, options: Options, gap: float) -> tuple[list[Split], str]:
    if _has_splitter(options):
        labels = given.classes[given.y]
        splits = from_splitter(options.cv, given.rows, labels, given.group_values, table.positions)
        return splits, f"{len(splits)} folds of your splitter"
    splits = make_splits(table.y, options.cv, options.seed, table.groups, table.times, gap)
    kept = {"trained on the past": table.times, "groups kept whole": table.groups}
    rules = [rule for rule, values in kept.items() if values is not None]
    return splits, ", ".join([f"{len(splits)} folds", *rules])
