"""Threads that use one core each, and the process-wide settings that a fit borrows."""

import atexit
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Any, cast

from threadpoolctl import OpenBLASController, ThreadpoolController

from autoimb.errors import InputError

NAME = "autoimb"
#: How long the process waits, as it ends, for learners that have been told to stop.
GRACE_SECONDS = 1.0
MAX_JOBS = 1024
#: Starting a thread takes as long as scoring a few hundred rows, so each must get this many.
ROWS_PER_THREAD = 1_500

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


@shared
@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Only the thread that set OpenBLAS's limit can restore it, so the last to leave takes its place."""
    limits = _libraries("blas").limit(limits=1)
    try:
        yield
    finally:
        OpenBLASController.clear_controlling_thread(force=True)
        limits.restore_original_limits()
        OpenBLASController.clear_controlling_thread()


@contextmanager
def one_core() -> Iterator[None]:
    """BLAS has one limit for the process, and OpenMP one for each thread."""
    with _one_blas_thread(), _libraries("openmp").limit(limits=1):
        yield


def one_openmp_thread(user: type) -> AbstractContextManager[Any]:
    """Keep a class's OpenMP code on the calling thread. GNU OpenMP's other threads hang after a fork."""
    return cast(AbstractContextManager[Any], _openmp_beside(user).limit(limits=1))


@cache
def _openmp_beside(user: type) -> ThreadpoolController:
    """The OpenMP libraries that are loaded. Importing another class may load another."""
    return ThreadpoolController().select(user_api="openmp")


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for, as in scikit-learn: None is 1, and -1 is every core."""
    if n_jobs is None or n_jobs > 0:
        return int(n_jobs or 1)
    return max(1, _count_cores() + 1 + int(n_jobs))


def threads_for(n_rows: int, n_jobs: int | None) -> int:
    """The threads that are worth starting for a batch, within `n_jobs`."""
    worthwhile = n_rows // ROWS_PER_THREAD
    return min(worthwhile, count_threads(n_jobs)) if worthwhile > 1 else 1


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is None:
        return
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not 0 < abs(int(n_jobs)) <= MAX_JOBS:
        raise InputError(f"n_jobs must be a number of threads, or -1, not {n_jobs!r}.")


@cache
def _count_cores() -> int:
    import joblib  # Slow to import, and small predictions never ask.

    return int(joblib.cpu_count())


def run_in_threads(jobs: Sequence[Callable[[], None]], n_threads: int) -> None:
    """Run the jobs in this thread and up to `n_threads - 1` more that end with the call.

    Where several fail, the first one's error is raised, as it would be in a loop.
    """
    queue = deque(enumerate(jobs))
    errors: dict[int, Exception] = {}

    def work() -> None:
        with suppress(IndexError):  # Another thread may take the last job.
            while not errors:
                position, job = queue.popleft()
                try:
                    job()
                except Exception as error:
                    errors[position] = error

    helpers = [threading.Thread(target=work) for _ in range(min(n_threads, len(jobs)) - 1)]
    for helper in helpers:
        helper.start()
    try:
        work()
    finally:
        queue.clear()  # After Ctrl-C, the other threads stop too.
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[min(errors)]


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
