"""Where trials run: on this machine's threads or on a Dask cluster, behind one interface."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from autoimb.errors import InputError
from autoimb.threads import threads
from autoimb.trial import Job, Problem, Trial, run_trial

__all__ = ["Workers", "connect", "open_workers", "threads"]


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Job], Future[Trial]]
    #: How many trials can run at once, now.
    slots: Callable[[], int]


def connect(scheduler: str | None) -> AbstractContextManager[Any]:
    """A client of the Dask scheduler at this address, or None without one."""
    if scheduler is None:
        return nullcontext()
    try:
        from autoimb.cluster import open_client
    except ModuleNotFoundError as error:
        raise InputError("scheduler needs Dask. Install autoimb with its extra: autoimb[dask].") from error
    return open_client(scheduler)


@contextmanager
def open_workers(problem: Problem, n_jobs: int, client: Any = None) -> Iterator[Workers]:
    with threads(n_jobs) as pool:
        if client is None:
            yield Workers(partial(pool.submit, run_trial, problem), lambda: n_jobs)
            return
        from autoimb.cluster import run_on_worker, share

        submit = partial(client.get_executor(pure=False).submit, run_on_worker, share(client, problem))
        yield Workers(submit, lambda: sum(client.nthreads().values()))
