"""The Optuna study and its trials, kept in step with each other and with any storage."""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from autoimb.search.portfolio import Params
from autoimb.search.recipe import Recipe
from autoimb.search.space import SearchSpace
from autoimb.search.storage import STUDY_NAME, Storage
from autoimb.search.trial import OUT_OF_TIME, Problem, Trial, scored
from autoimb.validation.calibration import Calibrator

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
#: The fields of a trial that are stored as they are.
_KEPT = ("state", "reason", "seconds", "fit_seconds", "cost", "counts", "trust")


class TrialStore:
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

    def keep(self, asked: optuna.Trial, trial: Trial) -> None:
        """Store a result, its predictions first. The search hears of it only once it is told."""
        if "result" in asked.user_attrs:
            return
        result = {name: getattr(trial, name) for name in _KEPT}
        if trial.state == "complete":
            calibrator = [trial.calibrator.slope, *trial.calibrator.offsets.tolist()]
            result |= {"stage": trial.recipe.stage, "loss": trial.loss, "calibrator": calibrator}
            result["score"] = float(trial.score)
            if self.storage:
                self.storage.save(asked.number, trial.proba)
        asked.set_user_attr("result", result)

    def tell(self, asked: optuna.Trial, trial: Trial) -> None:
        self.keep(asked, trial)
        self._close(asked.number, asked.user_attrs["result"])
        self.trials.append(replace(trial, number=asked.number))

    def _close(self, number: int, result: Mapping[str, Any]) -> None:
        self.study.tell(number, result.get("score"), _STATES[result["state"]])

    def _close_unfinished(self) -> None:
        """Tell what a kill left waiting or running: its result if that was kept, else a failure."""
        for _ in self.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            self.study.ask()
        for found in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self._close(found.number, found.user_attrs.get("result", {"state": "failed"}))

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
    return bool(result and not result["reason"].startswith((OUT_OF_TIME, CancelledError.__name__)))
