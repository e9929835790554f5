"""Compile a loop with Numba when its module is first imported, and cache it on disk."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., None]


def compiled(signature: str) -> Callable[[Kernel], Kernel]:
    """Compile for these argument types alone, so that no later call can start another compilation."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

    def decorate(function: Kernel) -> Kernel:
        try:
            kernel: Kernel = numba.njit(signature, cache=True, **options)(function)
        except RuntimeError, OSError:  # There is nowhere to write the cache, so each process compiles.
            kernel = numba.njit(signature, **options)(function)
        return kernel

    return decorate
