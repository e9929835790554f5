"""Where trials run: on this machine's threads or on a Dask cluster, behind one interface."""

import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from autoimb.errors import InputError
from autoimb.trial import Job, Problem, Trial, run_trial

CONNECT_SECONDS = 4
WORKER_SECONDS = 30


@dataclass(frozen=True)
class Workers:
    executor: Executor
    #: How many trials can run at once, now.
    slots: Callable[[], int]
    #: The problem, or the cluster's handle on it.
    problem: Any
    run: Callable[[Any, Job], Trial] = run_trial

    def submit(self, job: Job) -> "Future[Trial]":
        return self.executor.submit(self.run, self.problem, job)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def threads(n_jobs: int) -> Iterator[Executor]:
    """A pool in which each task uses one core. Leaving it does not wait for a learner that cannot be stopped."""
    pool = ThreadPoolExecutor(
        n_jobs, "autoimb", initializer=lambda: _libraries().limit(limits=1, user_api="openmp")
    )
    try:
        with _libraries().limit(limits=1):
            yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def connect(scheduler: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at this address, or None without one."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise InputError("scheduler needs Dask. Install autoimb with its extra: autoimb[dask].") from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). Check the address, or start one with "
            "`dask scheduler`."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {scheduler} has no worker. Start one with `dask worker`."
            ) from None
        yield client
    finally:
        client.close()


@contextmanager
def open_workers(problem: Problem, n_jobs: int, client: Any = None) -> Iterator[Workers]:
    if client is None:
        with threads(n_jobs) as pool:
            yield Workers(pool, lambda: n_jobs, problem)
        return
    import cloudpickle

    # As a task's result the data reaches each worker once, and the scheduler can remake it if they all die.
    shared = client.submit(pickle.loads, cloudpickle.dumps(problem), key=f"autoimb-folds-{uuid.uuid4().hex}")
    yield Workers(
        client.get_executor(pure=False), lambda: sum(client.nthreads().values()), shared, _run_on_worker
    )


def _run_on_worker(problem: Problem, job: Job) -> Trial:
    with _libraries().limit(limits=1), warnings.catch_warnings(action="ignore"):
        return run_trial(problem, job)
