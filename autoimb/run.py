"""The steps of one fit, and the record that it leaves."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import optuna

from autoimb.arrays import Split
from autoimb.blend import Blend
from autoimb.clock import Clock
from autoimb.given import Given, read_given
from autoimb.ledger import Ledger
from autoimb.options import Options
from autoimb.partitions import is_partitioned, thin_partitions
from autoimb.plan import Plan
from autoimb.portfolio import portfolio
from autoimb.progress import open_progress
from autoimb.sample import Sample
from autoimb.search import Search
from autoimb.space import SearchSpace
from autoimb.storage import Storage
from autoimb.table import Table
from autoimb.trial import Trial
from autoimb.workers import open_workers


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
    sample: Sample


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the dependencies, and restore their settings afterwards."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def as_stored(options: Options, storage: Storage | None) -> Options:
    """A resumed search keeps the rows and methods that suited its first budget."""
    seconds = storage.stored().get("seconds") if storage else None
    return options if seconds is None else replace(options, reading=replace(options.reading, seconds=seconds))


def read_inputs(X: Any, y: Any, per_row: Sequence[Any], options: Options, client: Any) -> Given:
    stands_for = None
    if is_partitioned(X):
        X, y, stands_for = thin_partitions(X, y, options.reading, client)
    return replace(read_given(X, y, *per_row, date_format=options.reading.date_format), stands_for=stands_for)


def search(plan: Plan, clock: Clock, storage: Storage | None, client: Any, verbose: int) -> Ledger:
    options = plan.options
    space = SearchSpace.of(options, plan.problem.folds, options.pinned_class_weight(plan.table.labels))
    journal = storage.journal(options.reading.seconds, plan.identity(space.describe())) if storage else None
    ledger = Ledger(space, plan.problem, storage, journal)
    with (
        open_workers(plan.problem, options.n_jobs, client) as workers,
        open_progress(options.metric.name, clock, options.n_trials, verbose) as progress,
    ):
        entries = portfolio(space, options.learners is not None, options.resamplers is not None)
        Search(ledger, workers, clock, options.n_trials, plan.refit_seconds, progress).run(entries)
    return ledger


def describe(plan: Plan, ledger: Ledger, clock: Clock) -> str:
    """How the search went, in words."""
    table = plan.table
    parts = [f"{len(ledger.trials)} trials" + " until interrupted" * clock.stopped, plan.validation]
    if table.stands_for.max() > 1:
        parts.append(f"on {len(table.y):,} rows with the majority thinned")
    return ", ".join(parts)
