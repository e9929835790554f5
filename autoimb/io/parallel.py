"""A map on threads that keeps its order and reads only a little ahead."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

#: Each thread holds a batch in memory, so there are few however large the machine. `count_threads` would
#: import joblib, which is slow beside a small `autoimb predict`.
_THREADS = min(os.process_cpu_count() or 1, 4)


def map_ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(function, items, buffersize=_THREADS)
