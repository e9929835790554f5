"""In place of a search: cross-validate the members of an earlier model on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from autoimb.data.arguments import FitArguments
from autoimb.data.history.plan import HistoryPlan
from autoimb.data.names import match_names
from autoimb.errors import InputError, SearchError, listing
from autoimb.options import Options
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
    #: The columns that were features, and those that were not but may be there.
    features: Sequence[str]
    others: Sequence[str]

    def options_for(self, options: Options, arguments: FitArguments) -> Options:
        """Every feature must be there. Columns that are new, or were dropped, stay out."""
        names = arguments.names
        found = match_names([*self.features, *self.others], names)
        if absent := [name for name, at in zip(self.features, found, strict=False) if at is None]:
            raise InputError(f"The rows lack {listing(absent)}, which the model uses. Add each, or fit anew.")
        known = {names[at] for at in found if at is not None} | set(arguments.helpers)
        drop = [name for name in names if name not in known]
        return replace(options, reading=replace(options.reading, drop=drop))


def rerun(shipped: Shipped, problem: Problem) -> tuple[TrialStore, Selection]:
    options = problem.options
    store = TrialStore(SearchSpace.of(problem), problem, None, Migration())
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
