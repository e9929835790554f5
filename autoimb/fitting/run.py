"""The steps of one fit, and the record that it leaves."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import optuna

from autoimb.arrays import Split
from autoimb.errors import InputError
from autoimb.fitting.plan import Plan
from autoimb.learners import LEARNERS
from autoimb.resamplers import RESAMPLERS
from autoimb.rows.given import Given, read_given
from autoimb.rows.partitions import is_partitioned, thin_partitions
from autoimb.rows.table import Table
from autoimb.sample import Sample
from autoimb.search.ledger import Ledger
from autoimb.search.loop import Search
from autoimb.search.options import Options
from autoimb.search.portfolio import portfolio
from autoimb.search.progress import open_progress
from autoimb.search.space import SearchSpace
from autoimb.search.storage import Storage, fingerprint
from autoimb.search.workers import open_workers
from autoimb.threads import no_warnings, shared
from autoimb.trials.blend import Blend
from autoimb.trials.clock import Clock
from autoimb.trials.trial import OUT_OF_TIME, Trial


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


def read_inputs(X: Any, y: Any, per_row: Sequence[Any], options: Options, client: Any) -> Given:
    stands_for = None
    if is_partitioned(X):
        if isinstance(options.cv, Iterable):
            raise InputError("A partitioned table's rows have no positions to list in cv. Pass a splitter.")
        X, (y, *per_row), stands_for = thin_partitions(X, [y, *per_row], options.reading, client)
    weight, groups, timestamps = per_row
    given = read_given(X, y, weight, groups, timestamps, options.reading.date_format)
    return replace(given, stands_for=stands_for)


def search(plan: Plan, clock: Clock, storage: Storage | None, client: Any, verbose: int) -> Ledger:
    options = plan.options
    space = SearchSpace.of(options, plan.problem.folds, options.pinned_class_weight(plan.table.labels))
    opened = storage.journal(options.reading.seconds, _identity(plan, space)) if storage else nullcontext()
    with (
        opened as journal,
        open_workers(plan.problem, options.n_jobs, client) as workers,
        open_progress(options.metric.name, clock, options.n_trials, verbose) as progress,
    ):
        ledger = Ledger(space, plan.problem, storage, journal)
        progress.n_stored = len(ledger.trials)
        entries = portfolio(space, options.learners is not None, options.resamplers is not None)
        Search(ledger, workers, clock, options.n_trials, plan.refit_seconds, progress).run(entries)
    return ledger


def _identity(plan: Plan, space: SearchSpace) -> dict[str, str]:
    """A name says what a built-in part is, but not what a user's is."""
    own = [part.estimator for name, part in space.learners.items() if part is not LEARNERS.get(name)]
    own += [part.sampler for name, part in space.resamplers.items() if part is not RESAMPLERS.get(name)]
    return plan.identity([space.describe(), fingerprint(own)])


def describe(plan: Plan, ledger: Ledger, clock: Clock) -> str:
    """How the search went, in words."""
    table, n_trials = plan.table, sum(trial.reason != OUT_OF_TIME for trial in ledger.trials)
    parts = [
        f"{n_trials} trial" + "s" * (n_trials != 1) + " until interrupted" * clock.stopped,
        plan.validation,
    ]
    if table.stands_for.max() > 1:
        parts.append(f"on {len(table.y):,} rows with the majority thinned")
    return ", ".join(parts)
