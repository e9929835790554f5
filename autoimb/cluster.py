"""Trials on a Dask cluster. Importing this module imports Dask."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker

from autoimb.errors import InputError, SearchError
from autoimb.threads import no_warnings, one_core
from autoimb.trial import Job, Problem, Trial, run_trial

CONNECT_SECONDS = 4
WORKER_SECONDS = 30


class _Holder(WorkerPlugin):  # type: ignore[misc]
    """Keeps the folds on every worker, those that join later included.

    Dask would drop its spare copies of scattered data between trials, and send them again.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class _Sweeper(SchedulerPlugin):  # type: ignore[misc]
    """Frees the folds when their search's client goes, even if it was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            self.freeing = asyncio.ensure_future(scheduler.unregister_worker_plugin(None, self.name))


@contextmanager
def open_client(scheduler: str) -> Iterator[Any]:
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). Check the address, or start one with "
            "`dask scheduler`."
        ) from error
    try:
        _wait_for_worker(client, scheduler)
        yield client
    finally:
        client.close()


def _wait_for_worker(client: Any, scheduler: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {scheduler} has no worker. Start one with `dask worker`."
        ) from None


def share(client: Any, problem: Problem) -> str:
    """Send the problem to each worker once. Returns the name that they know it by."""
    name = f"autoimb-{uuid.uuid4().hex}"
    try:
        client.register_plugin(_Sweeper(name, client.id), name)
        client.register_plugin(_Holder(problem), name)
    except Exception as error:
        raise SearchError(
            f"The cluster could not take the table ({type(error).__name__}: {error}). Install the same release "
            "of autoimb on the scheduler and on every worker."
        ) from error
    return name


def run_on_worker(name: str, job: Job) -> Trial:
    with one_core(), no_warnings():
        return run_trial(get_worker().plugins[name].problem, job)
