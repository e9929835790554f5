"""The Optuna study and its trials, kept in step with each other and with any storage."""

from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from autoimb.calibration import Calibrator
from autoimb.portfolio import Params
from autoimb.recipe import Recipe
from autoimb.space import SearchSpace
from autoimb.storage import STUDY_NAME, Storage
from autoimb.trial import OUT_OF_TIME, Problem, Trial, scored

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
#: The fields of a trial that are stored as they are.
_KEPT = ("state", "reason", "seconds", "fit_seconds", "cost", "counts", "trust")


class Ledger:
    def __init__(
        self, space: SearchSpace, problem: Problem, storage: Storage | None = None, journal: Any = None
    ) -> None:
        self.space, self.problem, self.storage = space, problem, storage
        direction = StudyDirection.MAXIMIZE if problem.metric.greater_is_better else StudyDirection.MINIMIZE
        self.study = optuna.create_study(
            storage=journal, study_name=STUDY_NAME, direction=direction, load_if_exists=True
        )
        self._close_unfinished()
        stored = self.study.get_trials(deepcopy=False)
        # A resumed search needs another seed, or it would propose the same recipes again.
        self.study.sampler = optuna.samplers.TPESampler(seed=problem.seed + len(stored), n_startup_trials=6)
        self.trials = [self._restore(found) for found in stored if _is_finished(found)]

    def ask(self, fixed: Params) -> tuple[optuna.Trial, Recipe]:
        """The next recipe: these settings, and TPE's choice of the rest."""
        if fixed:
            self.study.enqueue_trial(fixed)
        asked = self.study.ask()
        return asked, self.space.recipe(asked)

    def tell(self, asked: optuna.Trial, trial: Trial) -> None:
        """The state is written last, so a trial that counts as finished is stored whole."""
        result = {name: getattr(trial, name) for name in _KEPT}
        is_complete = trial.state == "complete"
        if is_complete:
            calibrator = [trial.calibrator.slope, *trial.calibrator.offsets.tolist()]
            result |= {"stage": trial.recipe.stage, "loss": trial.loss, "calibrator": calibrator}
            if self.storage:
                self.storage.save(asked.number, trial.proba)
        asked.set_user_attr("result", result)
        self.study.tell(asked, trial.score if is_complete else None, _STATES[trial.state])
        self.trials.append(replace(trial, number=asked.number))

    def _close_unfinished(self) -> None:
        """Trials that a kill left waiting or running have no result, and do not count."""
        for _ in self.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            self.study.ask()
        for found in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self.study.tell(found.number, state=TrialState.FAIL)

    def _restore(self, found: FrozenTrial) -> Trial:
        result = found.user_attrs["result"]
        recipe = replace(self.space.recipe(FixedTrial(found.params)), stage=result.get("stage"))
        trial = Trial(recipe, number=found.number, **{name: result[name] for name in _KEPT})
        if trial.state != "complete" or self.storage is None:
            return trial
        slope, *offsets = result["calibrator"]
        trial = replace(trial, calibrator=Calibrator(slope, np.array(offsets)), loss=result["loss"])
        return scored(replace(trial, proba=self.storage.load(found.number)), self.problem)


def _is_finished(found: FrozenTrial) -> bool:
    """A trial that was cut off by a kill, Ctrl-C, the clock or a lost scheduler does not count."""
    result = found.user_attrs.get("result")
    if not result or _STATES[result["state"]] != found.state:
        return False
    return not result["reason"].startswith((OUT_OF_TIME, CancelledError.__name__))
