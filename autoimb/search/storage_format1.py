"""The migration from search storage format 1.

Its trials are resumed as they are wherever today's rules give the same rows and folds. Elsewhere their
predictions no longer apply, so the storage is set aside and their recipes are validated again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autoimb.search.identity import search_identity
from autoimb.search.portfolio import Entry
from autoimb.search.problem import Problem
from autoimb.search.space import SearchSpace
from autoimb.search.storage import Storage


@dataclass(frozen=True)
class Resumption:
    space: SearchSpace
    #: Stored recipes to run again before any other.
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def resume(storage: Storage | None, problem: Problem) -> Resumption:
    """The space to search, given what is stored."""
    stored = storage.stored() if storage else {}
    if storage is None or stored.get("format") != 1:
        return Resumption(SearchSpace.of(problem))
    # Format 1 offered every learner, and Optuna lets no study change a parameter's choices.
    space = SearchSpace.of(problem, offers_all=True)
    identity = search_identity(problem, space)
    if not _rules_explain(
        {name for name in identity if identity[name] != stored["identity"].get(name)}, problem
    ):
        return Resumption(space)

    path, trials = storage.set_aside()
    space = SearchSpace.of(problem)
    entries = [
        Entry(
            {"resampler": "none", "ratio": 1.0} | trial.params,
            upgraded_result(trial.user_attrs["result"])["prior"],
        )
        for trial in trials
        if "result" in trial.user_attrs
    ]
    note = (
        "The storage was made by release 0.1, which chose other rows or folds for such a table. Its recipes "
        f"were validated again, and it is kept as {path.name!r}."
    )
    offered = [
        each for each in entries if each.learner in space.learners and each.resampler in space.resamplers
    ]
    return Resumption(space, offered, [note])


def _rules_explain(differences: set[str], problem: Problem) -> bool:
    """Whether the rules for duplicates, weights, gaps and classes could have caused these differences."""
    table = problem.table
    if "data" in differences:
        return bool(table.had_repeats or np.ptp(table.weight) or table.gap)
    return "folds" in differences and bool(table.gap or len(table.labels) > 2)


def upgraded_result(result: Mapping[str, Any]) -> Mapping[str, Any]:
    """A trial's stored result as today's format has it.

    Format 1 called the prior "trust", and counted prediction time for scoring that was ten times slower.
    """
    if "trust" not in result:
        return result
    return {**result, "prior": result["trust"], "cost": result["cost"] / 10, "probe_seconds": 0.0}
