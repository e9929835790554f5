"""Ctrl-C as a request to finish soon, once there is work that it would lose."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

#: The first ends the search, and the second gives up the slower refits. One more is obeyed at once.
MAX_DEFERRED = 2
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class Interrupts:
    """A signal handler that counts, for the work to look at between its steps."""

    count: int = 0
    #: Until this is set, an interrupt raises KeyboardInterrupt as usual.
    are_deferred: bool = False

    def __call__(self, *_: object) -> None:
        self.count += 1
        if not self.are_deferred or self.count > MAX_DEFERRED:
            raise KeyboardInterrupt


@contextmanager
def counting_interrupts() -> Iterator[Interrupts]:
    """Take over the signals that would raise KeyboardInterrupt. A handler of the user's own stays.

    Nested uses share one count. Outside the main thread no signal arrives, and the count stays zero.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    interrupts = next((each for each in handlers.values() if isinstance(each, Interrupts)), Interrupts())
    with ExitStack() as stack:
        for number, handler in handlers.items():
            if handler is signal.default_int_handler:
                stack.callback(signal.signal, number, handler)
                signal.signal(number, interrupts)
        yield interrupts
