"""Trials on a Dask cluster.

The scheduler imports this module too. It gets jobs as bytes, so it need not stall to import the learners.
"""

from __future__ import annotations

import asyncio
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import cloudpickle
from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker

from autoimb.errors import InputError, SearchError
from autoimb.utils.threads import no_warnings, one_core

if TYPE_CHECKING:
    from autoimb.search.trial import Job, Trial
    from autoimb.validation.folds import CrossValidation

CONNECT_SECONDS = 4
WORKER_SECONDS = 30


class _FoldsPlugin(WorkerPlugin):  # type: ignore[misc]
    """Keeps the folds on every worker, those that join later included.

    Dask would drop its spare copies of scattered data between trials, and send them again.
    """

    def __init__(self, cv: CrossValidation) -> None:
        self.cv = cv


class _CleanupPlugin(SchedulerPlugin):  # type: ignore[misc]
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
        with _still_connected(client, scheduler):
            yield client
    finally:
        client.close()


@contextmanager
def _still_connected(client: Any, scheduler: str) -> Iterator[None]:
    """Without its scheduler, a search fails in many ways or ends early. Name the one cause."""
    try:
        yield
    finally:
        if client.status != "running":
            raise SearchError(
                f"Lost the Dask scheduler at {scheduler}. Start it and rerun: with storage (--storage), "
                "the search resumes."
            )


def _wait_for_worker(client: Any, scheduler: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {scheduler} has no worker. Start one with `dask worker`."
        ) from None


def share(client: Any, cv: CrossValidation) -> Callable[[Job], Future[Trial]]:
    """Send the folds to each worker once. Returns the way to start a trial on them."""
    name = f"autoimb-{uuid.uuid4().hex}"
    try:
        client.register_plugin(_CleanupPlugin(name, client.id), name)
        client.register_plugin(_FoldsPlugin(cv), name)
    except Exception as error:
        raise SearchError(
            f"The cluster could not take the table ({type(error).__name__}: {error}). Install the same "
            "release of autoimb on the scheduler and on every worker."
        ) from error
    executor = client.get_executor(pure=False)
    return lambda job: executor.submit(_run_on_worker, name, cloudpickle.dumps(job))


def _run_on_worker(name: str, job: bytes) -> Trial:
    from autoimb.search.trial import run_trial

    with one_core(), no_warnings():
        return run_trial(get_worker().plugins[name].cv, pickle.loads(job))
