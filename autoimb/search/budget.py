"""The time budget."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class TimeBudget:
    """Seconds left for searching. Trials on this machine share one, so they see each change at once."""

    #: None if no choice may depend on time.
    budget: float | None = None
    start: float = field(default_factory=time.monotonic)
    #: Seconds kept back for what follows the search, apart from refitting.
    kept_back: float = 0.0
    #: Seconds kept back for refitting the best so far.
    refit: float = 0.0
    stopped: bool = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def left(self) -> float:
        """Seconds until every model must be fitted."""
        return np.inf if self.budget is None else self.budget - self.kept_back - self.elapsed

    def is_up(self, own_refit: float = 0.0) -> bool:
        """Whether to stop searching, for a trial that would itself take this long to refit."""
        return self.stopped or self.left() <= max(self.refit, own_refit) + 0.3 * min(self.refit, own_refit)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"start": self.elapsed}  # Another machine's clock has another zero.

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, start=time.monotonic() - state["start"])
