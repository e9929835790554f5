"""The Optuna study and its trials, kept in step with each other and with any storage."""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.storages import JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from autoimb.scoring.calibrator import Calibrator
from autoimb.search.journal import STUDY_NAME, Journal
from autoimb.search.problem import Problem
from autoimb.search.recipe import Recipe
from autoimb.search.sampler import LearnerwiseTPE
from autoimb.search.space import Params, SearchSpace
from autoimb.search.steering import metric_say
from autoimb.search.storage_format1 import Migration
from autoimb.search.trial import OUT_OF_TIME, Trial, scored

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
#: The fields of a trial that are stored as they are.
_STORED_FIELDS = ("state", "reason", "seconds", "fit_seconds", "probe_seconds", "cost", "counts", "prior")


class TrialStore:
    def __init__(
        self, space: SearchSpace, problem: Problem, journal: Journal | None, migration: Migration
    ) -> None:
        self.space, self._journal, self._migration = space, journal, migration
        self._targets, self._metric = problem.cv.targets, problem.options.metric
        # All is read before anything is written, so that a damaged journal stays as it is.
        self.trials = self._restore_all(journal) if journal else []
        direction = StudyDirection.MAXIMIZE if self._metric.greater_is_better else StudyDirection.MINIMIZE
        self.study = optuna.create_study(
            storage=JournalStorage(journal) if journal else None,
            study_name=STUDY_NAME,
            direction=direction,
            load_if_exists=True,
        )
        self.study.add_trials(migration.history)
        self._close_unfinished()
        # A resumed search needs another seed, or it would propose the same recipes again.
        seed = problem.options.seed + len(self.study.get_trials(deepcopy=False))
        self.study.sampler = LearnerwiseTPE(space, metric_say(self._targets), seed)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the stored trials."""
        return [*self._migration.notes, *(self._journal.notes if self._journal else ())]

    def ask(self, fixed: Params) -> tuple[optuna.Trial, Recipe]:
        """The next recipe: these settings, and TPE's choice of the rest."""
        if fixed:
            self.study.enqueue_trial(fixed)
        asked = self.study.ask()
        return asked, self.space.recipe(asked)

    def save(self, asked: optuna.Trial, trial: Trial) -> None:
        """Store a result, its predictions first. TPE hears of it only once it is told."""
        if "result" in asked.user_attrs:
            return
        result = {name: getattr(trial, name) for name in _STORED_FIELDS}
        if trial.is_complete:
            result |= {
                "stage": trial.recipe.stage,
                "loss": trial.loss,
                "calibrator": [trial.calibrator.slope, *trial.calibrator.offsets.tolist()],
                "score": float(trial.score),
            }
            if self._journal:
                self._journal.save(asked.number, trial.proba, trial.probe_proba)
        asked.set_user_attr("result", result)

    def tell(self, asked: optuna.Trial, trial: Trial) -> None:
        self.save(asked, trial)
        self._close(asked.number, asked.user_attrs["result"])
        self.trials.append(replace(trial, number=asked.number))

    @property
    def finished_params(self) -> list[Params]:
        stored = self.study.get_trials(deepcopy=False)
        return [stored[trial.number].params for trial in self.trials]

    def _close(self, number: int, result: Mapping[str, Any]) -> None:
        self.study.tell(number, result.get("score"), _STATES[result["state"]])

    def _close_unfinished(self) -> None:
        """Tell what a kill left waiting or running: its result if that was saved, else a failure."""
        for _ in self.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            self.study.ask()
        for frozen in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self._close(frozen.number, frozen.user_attrs.get("result", {"state": "failed"}))

    def _restore_all(self, journal: Journal) -> list[Trial]:
        with journal.reading():
            return [self._restore(each, journal) for each in journal.stored_trials() if _is_finished(each)]

    def _restore(self, frozen: FrozenTrial, journal: Journal) -> Trial:
        result = frozen.user_attrs["result"]
        recipe = replace(self.space.recipe(FixedTrial(frozen.params)), stage=result.get("stage"))
        trial = Trial(recipe, number=frozen.number, **{name: result[name] for name in _STORED_FIELDS})
        if not trial.is_complete:
            return trial
        slope, *offsets = result["calibrator"]
        proba, probe_proba = journal.load(frozen.number)
        calibrator = Calibrator(slope, np.array(offsets))
        trial = replace(
            trial, proba=proba, probe_proba=probe_proba, calibrator=calibrator, loss=result["loss"]
        )
        return scored(trial, self._targets, self._metric)


def _is_finished(frozen: FrozenTrial) -> bool:
    """A trial that was cut off by a kill, Ctrl-C, the clock or a lost scheduler does not count."""
    result = frozen.user_attrs.get("result")
    return bool(result and not result["reason"].startswith((OUT_OF_TIME, CancelledError.__name__)))
