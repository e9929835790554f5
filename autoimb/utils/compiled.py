"""Compile a loop with Numba when its module is first imported, and cache it on disk."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., None]

#: For signatures: `Values.codes` and a column of `Values.numbers`, which may be strided or read-only.
CODES, COLUMN = "Array(i4, 2, 'A', readonly=True)", "Array(f8, 1, 'A', readonly=True)"


def compiled(signature: str, checks_bounds: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile for these argument types alone, so that no later call can start another compilation.

    With `checks_bounds`, a bad index raises IndexError. That rules out SIMD, so it suits look-ups.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    options["boundscheck"] = checks_bounds

    def decorate(function: Kernel) -> Kernel:
        try:
            kernel: Kernel = numba.njit(signature, cache=True, **options)(function)
        except RuntimeError, OSError:  # There is nowhere to write the cache, so each process compiles.
            kernel = numba.njit(signature, **options)(function)
        return kernel

    return decorate


def inlined(function: Kernel) -> Kernel:
    """A loop that only kernels call. It is compiled inside each of them, and not also on its own."""
    kernel: Kernel = numba.njit(inline="always")(function)
    return kernel
