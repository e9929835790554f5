"""Everything that is made once before the search: the table, its splits and their encodings."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from autoimb.arrays import Split
from autoimb.encoding.encoder import Encoder
from autoimb.pipeline.drift import Profile
from autoimb.rows.given import Given
from autoimb.rows.splits import from_splitter, make_splits
from autoimb.rows.table import Suspect, Table, read_table
from autoimb.search.options import Options
from autoimb.threads import threads
from autoimb.trials.blend import Blend
from autoimb.trials.checks import giveaways
from autoimb.trials.clock import Clock
from autoimb.trials.folds import encode_fold, encode_rows, gather
from autoimb.trials.recipe import Rows
from autoimb.trials.trial import Problem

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
    profile: Profile
    notes: Sequence[str]

    @property
    def suspects(self) -> Sequence[Suspect]:
        """The columns to check a split by. A user's splitter decides alone."""
        return () if _has_splitter(self.options) else self.table.suspects

    def refit_seconds(self, blend: Blend) -> float:
        """How long the members' refits and the checks of the heaviest take, shared among the threads."""
        seconds = [trial.fit_seconds * self.problem.refit_share for trial in blend.trials]
        seconds += [0.02 + 0.8 * seconds[0]] * len(self.suspects)
        loads = np.zeros(self.options.n_jobs)
        for task in sorted(seconds, reverse=True):
            loads[loads.argmin()] += task
        return float(loads.max())

    def has_time(self, clock: Clock) -> Callable[[Blend], bool]:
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


def make_plan(given: Given, options: Options) -> Plan:
    gap = options.gap_in_units(given.times is not None, given.has_dates)
    table = read_table(given, options.reading)
    options.metric.check(table.labels.classes)
    splits, validation = _split(given, table, options, gap)
    with threads(options.n_jobs) as pool:
        whole = pool.submit(encode_rows, table, np.arange(len(table.y)), splits)
        profile = pool.submit(Profile.of, table.values, table.stands_for)
        folds = gather(table, list(pool.map(lambda split: encode_fold(table, split, splits), splits)))
        encoder, rows = whole.result()
        notes = [*table.notes, *giveaways(encoder, rows, table.labels.rare)]
        problem = Problem(folds, options.metric, options.seed, REFIT_MARGIN * len(table.y) / folds.n_trained)
        return Plan(options, table, splits, validation, problem, encoder, rows, profile.result(), notes)


def _has_splitter(options: Options) -> bool:
    return options.cv is not None and not isinstance(options.cv, Integral)


def _split(given: Given, table: Table, options: Options, gap: float) -> tuple[list[Split], str]:
    if _has_splitter(options):
        labels = given.classes[given.y]
        splits = from_splitter(options.cv, given.rows, labels, given.group_values, table.positions)
        return splits, f"{len(splits)} folds of your splitter"
    splits = make_splits(table.y, options.cv, options.seed, table.groups, table.times, gap)
    kept = {"trained on the past": table.times, "groups kept whole": table.groups}
    rules = [rule for rule, values in kept.items() if values is not None]
    return splits, ", ".join([f"{len(splits)} folds", *rules])
