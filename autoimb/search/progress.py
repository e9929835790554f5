"""Progress on standard error: a bar in a terminal or a notebook, and plain lines elsewhere."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tqdm import tqdm

from autoimb.search.budget import TimeBudget
from autoimb.search.trial import Trial
from autoimb.utils.text import figure, printable, show_line


def is_watched() -> bool:
    """Whether standard error can redraw a line."""
    with suppress(AttributeError, ValueError):  # It is None under pythonw, and may be closed.
        return sys.stderr.isatty() or "ipykernel" in sys.modules
    return False


@dataclass
class Progress:
    metric: str
    budget: TimeBudget
    n_trials: int | None
    verbose: int
    bar: tqdm[None] | None = None
    shown: Trial | None = None
    #: Trials that a resumed search began with, which say nothing of its pace.
    n_stored: int = 0

    def show(self, n_done: int, best: Trial | None) -> None:
        if not self.verbose or best is None:
            return
        elapsed, n_new = self.budget.elapsed, n_done - self.n_stored
        by_trials = n_new / max(1, self.n_trials - self.n_stored) if self.n_trials else 0
        share = min(1, max(by_trials, elapsed / (self.budget.seconds or math.inf)))
        if not share:
            return
        qualifier = "about" if share == by_trials else "at most"
        left = f"{qualifier} {elapsed / share - elapsed:.0f} s left"
        line = printable(f"trial {n_done}, {left}, best {self.metric} {figure(best.score)} ({best.recipe})")
        if self.bar is not None:
            self.bar.set_description_str(line, refresh=False)
            self.bar.update(share - self.bar.n)
        elif best is not self.shown:
            show_line(line)
        self.shown = best


@contextmanager
def open_progress(metric: str, budget: TimeBudget, n_trials: int | None, verbose: int) -> Iterator[Progress]:
    if not (verbose and is_watched()):
        yield Progress(metric, budget, n_trials, verbose)
        return
    layout = {"bar_format": "{percentage:3.0f}%|{bar:10}| {desc}", "dynamic_ncols": True, "leave": False}
    with tqdm(total=1, desc="starting", miniters=0, mininterval=0, **layout) as bar:
        yield Progress(metric, budget, n_trials, verbose, bar)
