"""Where trials run: on this machine's threads or on a Dask cluster, behind one interface."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from autoimb.errors import InputError
from autoimb.search.trial import Job, Trial, run_trial
from autoimb.utils.threads import one_core, threads
from autoimb.validation.folds import CrossValidation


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
        from autoimb.search.cluster import open_client
    except ModuleNotFoundError as error:
        raise InputError("scheduler needs Dask. Install autoimb with its extra: autoimb[dask].") from error
    return open_client(scheduler)


@contextmanager
def open_workers(cv: CrossValidation, n_threads: int, client: Any = None) -> Iterator[Workers]:
    if client is None:
        with threads(n_threads) as pool:
            yield Workers(lambda job: pool.submit(run_trial, cv, job), lambda: n_threads)
        return
    from autoimb.search.cluster import share

    with one_core():  # The driver's own sums then round as they do beside local threads.
        yield Workers(share(client, cv), lambda: sum(client.nthreads().values()))
