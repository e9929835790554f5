"""Progress on standard error: a bar in a terminal or a notebook, and plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from autoimb.clock import Clock
from autoimb.estimate import figure
from autoimb.text import printable
from autoimb.trial import Trial


def is_watched() -> bool:
    """Whether standard error can redraw a line."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@dataclass
class Progress:
    metric: str
    clock: Clock
    n_trials: int | None
    verbose: int
    bar: "tqdm[None] | None" = None
    shown: Trial | None = None

    def show(self, n_done: int, best: Trial | None) -> None:
        if not self.verbose or best is None:
            return
        elapsed = self.clock.elapsed
        share = min(
            1, max(elapsed / (self.clock.budget or float("inf")), n_done / (self.n_trials or float("inf")))
        )
        left = f"{'at most' if self.clock.budget else 'about'} {elapsed / share - elapsed:.0f} s left"
        line = printable(f"trial {n_done}, {left}, best {self.metric} {figure(best.score)} ({best.recipe})")
        if self.bar is not None:
            self.bar.set_description_str(line, refresh=False)
            self.bar.update(share - self.bar.n)
        elif best is not self.shown:
            print(line, file=sys.stderr, flush=True)
        self.shown = best


@contextmanager
def open_progress(metric: str, clock: Clock, n_trials: int | None, verbose: int) -> Iterator[Progress]:
    if not (verbose and is_watched()):
        yield Progress(metric, clock, n_trials, verbose)
        return
    with tqdm(
        total=1, desc="starting", bar_format="{percentage:3.0f}%|{bar:16}| {desc}", leave=False, miniters=0
    ) as bar:
        yield Progress(metric, clock, n_trials, verbose, bar)
