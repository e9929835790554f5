"""The recipes that every search starts with: varied, cheap, and in order of gain per second."""

from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from autoimb.learners import LEARNERS
from autoimb.resamplers import RESAMPLERS
from autoimb.search.space import SearchSpace

Params = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    #: Optuna's parameters. TPE chooses any that are left out.
    params: Params
    #: Its weight in a blend that serves well on most tables. With few rare rows, blends lean to that one.
    trust: float = 0.0

    @property
    def learner(self) -> str:
        return str(self.params["learner"])

    @property
    def resampler(self) -> str:
        return str(self.params["resampler"])

    def changed(self, **params: Any) -> "Entry":
        return replace(self, params=self.params | params)


_PLAIN: Params = {"resampler": "none", "ratio": 0.3, "class_weight": 0}


def _entry(learner: str, *values: Any, trust: float = 0.0, **rebalancing: Any) -> Entry:
    """The values follow the order of the learner's `space`."""
    names = [f"{learner}.{name}" for name in LEARNERS[learner].space]
    return Entry(
        {"learner": learner, **_PLAIN, **rebalancing, **dict(zip(names, values, strict=True))}, trust
    )


_XGBOOST = ("xgboost", 0, 0.08, 0.5, 5, 0.5, 2.0, 0.8)

#: What adds most to a blend per second on the benchmark's tables.
CORE = [
    _entry("linear"),
    _entry("lightgbm", 24, 0.1, 0.5, 16, 3, 1.0, 0.9, True, trust=0.25),
    _entry("kernel", 150, 1.0, 0.5, trust=0.1),
    _entry("xgboost", 24, 0.08, 0.25, 5, 0.5, 2.0, 0.7, trust=0.15),
    _entry("extra_trees", 0, 0.3, 1, trust=0.15),
    _entry("spline", 6),
    _entry(*_XGBOOST),
    _entry("extra_trees", 24, 0.2, 2, trust=0.15),
    _entry("kernel", 300, 3.0, 0.5),
    _entry("catboost", 0, 0.1, 0.5, 5, 3.0, 1.0, trust=0.1),
    _entry("mlp", 64, 1, 0.3, 0.005, 4, trust=0.1),
    _entry("lightgbm", 0, 0.1, 0.7, 24, 3, 1.0, 0.9, True),
    _entry(*_XGBOOST, resampler="smote"),
    _entry("xgboost", 48, 0.08, 0.3, 3, 0.5, 2.0, 0.8, class_weight=0.5),
    _entry("random_forest", 0, 0.2, 3),
    _entry("catboost", 24, 0.06, 0.25, 6, 3.0, 1.0, trust=0.15),
    _entry("xgboost", 48, 0.035, 0.15, 5, 0.3, 1.0, 0.6, trust=0.15),
    _entry("mlp", 128, 2, 0.05, 0.004, 0),
    _entry("kernel", 400, 1.5, 0.0),
]
#: With this many rare rows, deep trees pay, and these go in among the first of the core.
MANY_RARE_ROWS = 500
DEEP = [
    _entry("xgboost", 0, 0.08, 0.5, 8, 1.0, 2.0, 0.8),
    _entry(*_XGBOOST),
    _entry("lightgbm", 0, 0.07, 0.4, 60, 20, 2.0, 0.9, False),
]
#: Every other method once, so that each gets a fair try.
REST = [
    _entry("balanced_random_forest", 0.3, 1, 3.0),
    _entry("majority_chunks", 3, 8),
    _entry("majority_subclasses", 3, 8),
    _entry("tree", 8, 5),
    *(_entry(*_XGBOOST, resampler=name) for name in RESAMPLERS if name not in ("none", "smote")),
    _entry("anomaly", 256),
    _entry("balanced_bagging", 0.7, 2, 3.0),
    _entry("easy_ensemble", 2, 10),
    _entry("rusboost", 3, 25, 0.2),
    _entry("hist_gradient_boosting", 0.1, 8, 10, 1.0, 0.5),
]


def portfolio(space: SearchSpace, named_learners: bool, named_resamplers: bool) -> list[Entry]:
    """The entries that this space allows. Whatever the user named is tried before anything is tried twice."""
    core = CORE
    if space.shape.smallest >= MANY_RARE_ROWS:
        core = [CORE[0], DEEP[0], CORE[1], *DEEP[1:], *(entry for entry in CORE[2:] if entry not in DEEP)]
    entries = [entry for entry in core + REST if LEARNERS[entry.learner] == space.learners.get(entry.learner)]
    if named_learners:
        first_of = {entry.learner: entry for entry in reversed(entries)}
        firsts = [first_of.get(name) or Entry({"learner": name, **_PLAIN}) for name in space.learners]
        entries = firsts + [entry for entry in entries if entry not in firsts]
    if named_resamplers:
        plain = [entry for entry in entries if entry.resampler == "none"]
        pairs = islice(zip(cycle(plain), cycle(space.resamplers)), max(len(plain), len(space.resamplers)))
        entries = [entry.changed(resampler=name) for entry, name in pairs]
    ratio = max(_PLAIN["ratio"], space.own_ratio**0.5)
    return [entry.changed(ratio=ratio) for entry in entries if entry.resampler in space.resamplers]
