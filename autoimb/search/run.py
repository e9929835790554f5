"""The steps of one fit, and the record that it leaves."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import optuna

from autoimb.data.arguments import FitArguments, read_arguments
from autoimb.data.partitions import is_partitioned, thin_partitions
from autoimb.data.table import Table
from autoimb.errors import InputError
from autoimb.learners import LEARNERS
from autoimb.metrics.predictions import Predictions
from autoimb.options import Options
from autoimb.resamplers import RESAMPLERS
from autoimb.search.budget import TimeBudget
from autoimb.search.plan import Plan
from autoimb.search.portfolio import portfolio
from autoimb.search.progress import open_progress
from autoimb.search.selection import Blend
from autoimb.search.space import SearchSpace
from autoimb.search.storage import Storage, fingerprint
from autoimb.search.study import Search
from autoimb.search.trial import OUT_OF_TIME, Trial
from autoimb.search.trial_store import TrialStore
from autoimb.search.workers import open_workers
from autoimb.utils.arrays import Split
from autoimb.utils.threads import no_warnings, shared


@dataclass(frozen=True)
class Run:
    """What the estimator keeps for its report. It holds training rows, and is never exported."""

    options: Options
    table: Table
    splits: Sequence[Split]
    #: In the order in which they finished.
    trials: Sequence[Trial]
    blend: Blend
    #: The shipped model's out-of-fold probabilities.
    sample: Predictions


@shared
@contextmanager
def quiet() -> Iterator[None]:
    """Silence the dependencies, and restore their settings afterwards."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        with no_warnings():
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def as_stored(options: Options, storage: Storage | None) -> Options:
    """A resumed search keeps the rows and methods that suited its first budget."""
    seconds = storage.stored().get("seconds") if storage else None
    return options if seconds is None else replace(options, reading=replace(options.reading, seconds=seconds))


def read_inputs(X: Any, y: Any, per_row: Sequence[Any], options: Options, client: Any) -> FitArguments:
    stands_for = None
    if is_partitioned(X):
        if isinstance(options.cv, Iterable):
            raise InputError("A partitioned table's rows have no positions to list in cv. Pass a splitter.")
        X, (y, *per_row), stands_for = thin_partitions(X, [y, *per_row], options.reading, client)
    weight, groups, timestamps = per_row
    given = read_arguments(X, y, weight, groups, timestamps, options.reading.date_format)
    return replace(given, stands_for=stands_for)


def search(plan: Plan, clock: TimeBudget, storage: Storage | None, client: Any, verbose: int) -> TrialStore:
    options = plan.options
    space = SearchSpace.of(options, plan.problem.folds, options.pinned_class_weight(plan.table.labels))
    opened = storage.journal(options.reading.seconds, _identity(plan, space)) if storage else nullcontext()
    with (
        opened as journal,
        open_workers(plan.problem, options.n_jobs, client) as workers,
        open_progress(options.metric.name, clock, options.n_trials, verbose) as progress,
    ):
        store = TrialStore(space, plan.problem, storage, journal)
        progress.n_stored = len(store.trials)
        entries = portfolio(space, options.learners is not None, options.resamplers is not None)
        Search(store, workers, clock, options.n_trials, plan.refit_seconds, progress).run(entries)
    return store


def _identity(plan: Plan, space: SearchSpace) -> dict[str, str]:
    """A name says what a built-in part is, but not what a user's is."""
    own = [part.estimator for name, part in space.learners.items() if part is not LEARNERS.get(name)]
    own += [part.sampler for name, part in space.resamplers.items() if part is not RESAMPLERS.get(name)]
    return plan.identity([space.describe(), fingerprint(own)])


def describe(plan: Plan, store: TrialStore, clock: TimeBudget) -> str:
    """How the search went, in words."""
    table, n_trials = plan.table, sum(trial.reason != OUT_OF_TIME for trial in store.trials)
    parts = [
        f"{n_trials} trial" + "s" * (n_trials != 1) + " until interrupted" * clock.stopped,
        plan.validation,
    ]
    if table.stands_for.max() > 1:
        parts.append(f"on {len(table.y):,} rows with the majority thinned")
    return ", ".join(parts)
