"""Keep a command's start and exit short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pause the garbage collector, and afterwards exempt what was imported from its passes.

    Modules live as long as the process, yet searching them for cycles takes a third of a short command.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
