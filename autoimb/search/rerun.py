"""In place of a search: cross-validate the members of an earlier model on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from autoimb.data.history.plan import HistoryPlan
from autoimb.errors import SearchError
from autoimb.search.problem import Problem
from autoimb.search.recipe import Recipe
from autoimb.search.selection import Blend, Selection
from autoimb.search.space import SearchSpace
from autoimb.search.storage_format1 import Migration
from autoimb.search.trial import Job, run_trial
from autoimb.search.trial_store import TrialStore
from autoimb.utils.threads import threads


@dataclass(frozen=True)
class Shipped:
    """The choices that an earlier search made."""

    recipes: Sequence[Recipe]
    weights: Sequence[float]
    #: As `Derivation.by_name` gives them.
    derived: Sequence[tuple[str, ...]]
    history: HistoryPlan | None


def rerun(shipped: Shipped, problem: Problem) -> tuple[TrialStore, Selection]:
    options = problem.options
    store = TrialStore(SearchSpace.of(problem), problem, None, None, Migration())
    jobs = [Job(recipe, options.metric, options.seed) for recipe in shipped.recipes]
    with threads(options.n_threads) as pool:
        for trial in pool.map(partial(run_trial, problem.cv), jobs):
            if not trial.is_complete:
                raise SearchError(
                    f"{trial.recipe} failed on these rows ({trial.reason}). Search anew with fit."
                )
            store.tell(store.study.ask(), trial)
    blend = Blend.of(store.trials, np.array(shipped.weights))
    return store, Selection(blend, blend.proba)
