"""The time budget."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autoimb.utils.interrupts import Interrupts

#: A refit takes longer per row than a fold, and must not be late.
REFIT_MARGIN = 1.15
#: Two refits side by side take the longer one's time, plus this share of the shorter one's.
OVERLAP_SHARE = 0.3
#: The share of the budget by which a refit may be late before it is given up.
LATENESS = 0.04


@dataclass
class TimeBudget:
    """The time left for searching. Trials on this machine share one, so they see each change at once."""

    #: For the whole fit. None if no choice may depend on time.
    seconds: float | None = None
    interrupts: Interrupts = field(default_factory=Interrupts)
    start: float = field(default_factory=lambda: time.monotonic())
    #: Seconds kept back for refitting the best blend so far, and for the other steps after the search.
    for_refit: float = 0.0
    for_closing: float = 0.0

    @property
    def is_interrupted(self) -> bool:
        return self.interrupts.count > 0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def lateness(self) -> float:
        return LATENESS * (self.seconds or 0)

    def left(self) -> float:
        """Seconds until every model must be fitted."""
        return np.inf if self.seconds is None else self.seconds - self.for_closing - self.elapsed

    def is_up(self, own_refit: float = 0.0) -> bool:
        """Whether to stop searching, for a trial that would itself take this long to refit."""
        needed = max(self.for_refit, own_refit) + OVERLAP_SHARE * min(self.for_refit, own_refit)
        return self.is_interrupted or self.left() <= needed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"start": self.elapsed}  # Another machine's clock has another zero.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, start=time.monotonic() - state["start"])
