"""Threads that use one core each, and the process-wide settings that a fit borrows."""

import atexit
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

NAME = "autoimb"
#: How long the process waits, as it ends, for learners that have been told to stop.
GRACE_SECONDS = 1.0

Setting = Callable[[], AbstractContextManager[Any]]


def shared(setting: Setting) -> Setting:
    """A process-wide setting that the first thread to enter makes, and the last to leave undoes.

    Fits that overlap would otherwise each restore what the other had set.
    """
    lock, undo, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def use() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return use


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


# Recording catches what slips through while scikit-learn, in another thread, resets the filters.
no_warnings = shared(lambda: warnings.catch_warnings(record=True, action="ignore"))
_one_blas_thread = shared(lambda: _libraries("blas").limit(limits=1))


@contextmanager
def one_core() -> Iterator[None]:
    """BLAS has one limit for the process, and OpenMP one for each thread."""
    with _one_blas_thread(), _libraries("openmp").limit(limits=1):
        yield


class _Pool(Executor):
    """Daemon threads, as `ThreadPoolExecutor` holds the process open for a learner that never returns."""

    def __init__(self, n_threads: int) -> None:
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._n_threads, self._is_closed = n_threads, False
        for _ in range(n_threads):
            threading.Thread(target=self._work, name=NAME, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._tasks.put((future, partial(function, *args, **kwargs)))
        return future

    def close(self) -> None:
        """Cancel the tasks that have not started, and wait for none."""
        self._is_closed = True
        for _ in range(self._n_threads):
            self._tasks.put(None)

    def _work(self) -> None:
        with _libraries("openmp").limit(limits=1):
            for future, call in iter(self._tasks.get, None):
                if self._is_closed:
                    future.cancel()
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(call())
                    except BaseException as error:
                        future.set_exception(error)


@contextmanager
def threads(n_jobs: int) -> Iterator[Executor]:
    """A pool in which each task uses one core. Leaving it waits for no task."""
    with one_core():
        pool = _Pool(n_jobs)
        try:
            yield pool
        finally:
            pool.close()


@atexit.register
def _let_learners_stop() -> None:
    """A booster that returns into an interpreter that is closing can abort the process."""
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threading.enumerate():
        if thread.name == NAME:
            thread.join(max(0, deadline - time.monotonic()))
