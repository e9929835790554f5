"""The migration from search storage format 1.

Its stored predictions come from another encoding, so they say nothing sure of today's models. Its trials stay
in the study as history, its recipes are validated again, best first, and its files are kept beside the new.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from optuna.trial import FixedTrial, FrozenTrial, TrialState, create_trial

from autoimb.search.identity import search_identity
from autoimb.search.portfolio import Entry
from autoimb.search.problem import Problem
from autoimb.search.space import Params, SearchSpace
from autoimb.search.storage import Storage

#: Format 1 subsampled no table of up to this many rows. Above it, its limit was not today's.
_WHOLE_ROWS = 6_000
#: The built-in learners' settings that format 1 lacked, with the values that leave its recipes as they were.
_LATER_SETTINGS = {"ranks": False, "refinements": 0, "whiten": False}


@dataclass(frozen=True)
class Migration:
    history: Sequence[FrozenTrial] = ()
    #: Recipes to run before any other.
    entries: list[Entry] = field(default_factory=list)
    notes: Sequence[str] = ()


def migrate(storage: Storage | None, problem: Problem, space: SearchSpace) -> Migration:
    """Nothing happens unless the storage is of format 1."""
    stored = storage.stored() if storage else {}
    if storage is None or stored.get("format") != 1:
        return Migration()
    # Columns are read otherwise now, but equal folds show the same labels in the same order.
    if not _may_have_other_folds(problem):
        storage.check_identity(stored["identity"], {"folds": search_identity(problem, space)["folds"]})

    path, trials = storage.set_aside()
    finished = [trial for trial in trials if "result" in trial.user_attrs]
    best_first = sorted(finished, key=lambda trial: trial.user_attrs["result"].get("loss", np.inf))
    entries = [
        Entry(_params(trial, space), trial.user_attrs["result"]["trust"])
        for trial in best_first
        if trial.params["learner"] in space.learners
    ]
    note = (
        "The storage was made by release 0.1, which encoded tables otherwise. Its trials stay in the study "
        f"as history, its recipes were validated again, and its files are kept as {path.name!r}."
    )
    return Migration(
        [_as_history(trial, space) for trial in finished],
        [each for each in entries if each.resampler in space.resamplers],
        [note],
    )


def _params(trial: FrozenTrial, space: SearchSpace) -> Params:
    learner = space.learners[trial.params["learner"]]
    later = {
        f"{learner.name}.{name}": value for name, value in _LATER_SETTINGS.items() if name in learner.space
    }
    return space.completed(later | trial.params)


def _may_have_other_folds(problem: Problem) -> bool:
    """Whether the table has something for which format 1 chose other rows or folds."""
    table = problem.table
    may_be_sample = len(table.y) > _WHOLE_ROWS or table.stands_for.max() > 1
    is_uneven = np.ptp(table.weight) or table.had_repeats
    return bool(may_be_sample or is_uneven or table.gap or len(table.labels) > 2)


def _as_history(trial: FrozenTrial, space: SearchSpace) -> FrozenTrial:
    """A parameter has one set of choices in a study, so the trial gets today's, if it fits them."""
    state = trial.state if trial.state.is_finished() else TrialState.FAIL
    record = {"format_1": {"params": trial.params, **trial.user_attrs["result"]}}
    create = partial(create_trial, state=state, value=trial.value, user_attrs=record)
    with suppress(ValueError, KeyError):
        fixed = FixedTrial(_params(trial, space))
        space.recipe(fixed)
        return create(params=fixed.params, distributions=fixed.distributions)
    return create()
