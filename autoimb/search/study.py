"""Run trials until the budget, the count or the gains run out."""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import optuna

from autoimb.errors import SearchError
from autoimb.search.budget import TimeBudget
from autoimb.search.identity import search_identity
from autoimb.search.portfolio import Entry, portfolio
from autoimb.search.problem import Problem
from autoimb.search.progress import Progress, open_progress
from autoimb.search.recipe import Recipe
from autoimb.search.refit import refit_seconds, refit_test
from autoimb.search.selection import Blend, Selection, best_blend, select
from autoimb.search.space import Params, SearchSpace
from autoimb.search.storage import find_storage
from autoimb.search.storage_format1 import migrate
from autoimb.search.trial import OUT_OF_TIME, Job, Trial, ranked
from autoimb.search.trial_store import TrialStore
from autoimb.search.workers import Workers, connect, open_workers

#: With no clock, this many trials are in flight and are told in order, whatever the number of workers.
WINDOW = 8
TICK_SECONDS = 0.05
#: After the opening, one trial in this many tries another method. The rest tune a learner of the blend.
EXPLORE_EVERY = 3
#: A trial starts no stage that would take it past these seconds plus this share of the budget.
TRIAL_SECONDS, TRIAL_SHARE = 0.7, 0.2
#: A trial starts only if there is time for this many times its first stage.
START_MARGIN = 1.5
#: The search ends after `PATIENCE` trials past the opening that have not cut the blend's Brier score by
#: MIN_GAIN + NOISE / rare rows: with few, a small gain is not real. Tuned on the benchmark's tables.
PATIENCE, MIN_GAIN, NOISE = 16, 0.002, 2.0
#: It also ends after this many of TPE's proposals were too slow for the time left, or this many failures
#: with no trial complete.
MAX_TOO_SLOW, MAX_FAILURES = 3, 8
#: The steps after the search take about this long, plus this many times as long as scoring one trial.
CLOSING_SECONDS, CLOSING_SCORES = 0.06, 25


def search_and_select(problem: Problem, budget: TimeBudget) -> tuple[TrialStore, Selection]:
    """The trials, and the best blend of them that can still be refitted in time."""
    store, options = search(problem, budget), problem.options
    in_time = refit_test(problem, budget)
    return store, select(store.trials, problem.cv.targets, options.metric, options.blend, in_time)


def search(problem: Problem, budget: TimeBudget) -> TrialStore:
    """Try the portfolio, and then TPE's proposals. With storage, it goes on from the trials there."""
    options = problem.options
    storage, space = find_storage(options.storage), SearchSpace.of(problem)
    presets = portfolio(space, options.learners is not None, options.resamplers is not None)
    with ExitStack() as stack:
        client = stack.enter_context(connect(options.scheduler))
        migration = migrate(storage, problem, space)
        journal = None
        if storage:
            identity = search_identity(problem, space)
            journal = stack.enter_context(storage.journal(options.reading.seconds, identity))
        workers = stack.enter_context(open_workers(problem.cv, options.n_threads, client))
        progress = stack.enter_context(
            open_progress(options.metric.name, budget, options.n_trials, options.verbose)
        )
        store = TrialStore(space, problem, journal, migration)
        progress.n_stored = len(store.trials)
        repeated = [entry.params for entry in migration.entries]
        entries = migration.entries + [entry for entry in presets if not entry.is_among(repeated)]
        Search(problem, store, workers, budget, progress).run(entries)
    return store


@dataclass
class Search:
    """The loop that starts trials on the workers and collects their results."""

    problem: Problem
    store: TrialStore
    workers: Workers
    budget: TimeBudget
    progress: Progress
    running: dict[Future[Trial], tuple[optuna.Trial, Job]] = field(default_factory=dict)
    #: The portfolio's entries that come before TPE's proposals, and those that take turns with them.
    opening: deque[Entry] = field(default_factory=deque)
    exploring: deque[Entry] = field(default_factory=deque)
    #: The best so far. Both are None until a trial is complete.
    best_trial: Trial | None = None
    blend: Blend | None = None
    best_brier: float = np.inf
    n_without_gain: int = 0
    n_too_slow: int = 0
    #: When the search last had time left.
    last_in_time: float = 0.0

    def run(self, entries: Sequence[Entry]) -> None:
        """Ctrl-C ends the search, and what has finished is kept."""
        finished = self.store.finished_params
        for entry in entries:
            if not entry.is_among(finished):
                (self.exploring if entry.is_exploring else self.opening).append(entry)
        self.budget.interrupts.are_deferred = any(trial.is_complete for trial in self.store.trials)
        self._update_best()
        while self._start_trials() and not self._is_overdue():
            # With no clock, trials are told in the order in which they were asked for.
            awaited = list(self.running)[:1] if self.budget.seconds is None else list(self.running)
            self._collect(wait(awaited, TICK_SECONDS, FIRST_COMPLETED).done)
            self._save_waiting_results()
            self.progress.show(len(self.store.trials), self.best_trial)
        self._collect([future for future in self.running if future.done() and not future.cancelled()])
        for asked, job in self.running.values():
            self.store.tell(asked, Trial(job.recipe, "pruned", OUT_OF_TIME))
        if self.blend is None:
            raise self._no_result()

    def _no_result(self) -> SearchError:
        if not self.workers.slots():
            return SearchError(
                "The cluster lost its last worker before a trial finished. Start one and rerun."
            )
        reasons = list(dict.fromkeys(f"{trial.recipe}: {trial.reason}" for trial in self.store.trials))
        return SearchError(
            f"Every trial failed. Mend the cause, or allow other methods. {'; '.join(reasons[:3])}"
        )

    def _start_trials(self) -> bool:
        """Fill the free slots. Returns whether there is anything to wait for."""
        n_slots = WINDOW if self.budget.seconds is None else max(1, self.workers.slots())
        while len(self.running) < n_slots and self._may_start():
            number = len(self.store.trials) + len(self.running)
            is_free_turn = self.blend is None or number % EXPLORE_EVERY == 0
            if self.opening:
                self.n_without_gain = 0
            if queue := self.opening or (self.exploring if is_free_turn else None):
                if self._has_time_for(self._outline(entry := queue.popleft())):
                    self._start(entry)
            else:
                self._start(Entry({} if is_free_turn else self._learner_to_tune(number)))
        return bool(self.running)

    def _start(self, entry: Entry) -> None:
        asked, recipe = self.store.ask(entry.params)
        if not self._has_time_for(recipe):
            self.store.tell(asked, Trial(recipe, "pruned", "too slow for the time left"))
            self.n_too_slow += 1
            return
        will_have_result = self.blend is not None or any(job.must_finish for _, job in self.running.values())
        job = Job(
            recipe,
            self.problem.options.metric,
            self.problem.options.seed,
            self.budget,
            entry.prior,
            best_loss=min((trial.loss for trial in self.store.trials), default=np.inf),
            allowance=TRIAL_SECONDS + TRIAL_SHARE * (self.budget.seconds or np.inf),
            must_finish=not will_have_result,
            may_be_second=self._lacks_second_result(),
        )
        self.running[self.workers.submit(job)] = asked, job

    def _lacks_second_result(self) -> bool:
        """The first is the quickest learner's and may be poor. So a second comes before the checks."""
        return sum(trial.is_complete for trial in self.store.trials) < 2

    def _is_overdue(self) -> bool:
        """A trial that cannot stop itself is left behind, once it has had a moment to."""
        if not self.budget.is_up() or self._must_wait():
            self.last_in_time = self.budget.elapsed
        return self.budget.elapsed > self.last_in_time + 2 * TICK_SECONDS

    def _must_wait(self) -> bool:
        """Whether there is no result yet, but a worker that can give one."""
        return self.blend is None and not self.budget.is_interrupted and self.workers.slots() > 0

    def _may_start(self) -> bool:
        n_trials = self.problem.options.n_trials
        if n_trials is not None and len(self.store.trials) + len(self.running) >= n_trials:
            return False
        if self.budget.is_up() and (self.running or not self._must_wait()):
            return False
        has_converged = n_trials is None and self.n_without_gain >= PATIENCE
        is_failing = self.blend is None and not self.exploring and len(self.store.trials) >= MAX_FAILURES
        return bool(self.opening) or not (has_converged or is_failing or self.n_too_slow >= MAX_TOO_SLOW)

    def _has_time_for(self, recipe: Recipe) -> bool:
        if self.blend is None and not self.running:
            return True
        return START_MARGIN * self.store.space.seconds(recipe) < self.budget.left() - self.budget.for_refit

    def _outline(self, entry: Entry) -> Recipe:
        """As much of an entry's recipe as its time depends on, without using up a trial of the study."""
        space = self.store.space
        resampler = space.resamplers[entry.resampler]
        ratio = entry.params["ratio"] if resampler.uses_ratio else None
        return Recipe(space.learners[entry.learner], resampler=resampler, ratio=ratio)

    def _learner_to_tune(self, number: int) -> Params:
        """A learner of the blend, by its weight and its speed."""
        assert self.blend is not None
        seconds = np.array([self.store.space.seconds(trial.recipe) for trial in self.blend.trials])
        odds = self.blend.weights / np.sqrt(seconds + 0.05)
        rng = np.random.default_rng([self.problem.options.seed, number])
        chosen = self.blend.trials[rng.choice(len(odds), p=odds / odds.sum())]
        return {"learner": chosen.recipe.learner.name}

    def _collect(self, done: Iterable[Future[Trial]]) -> None:
        for future in done:
            asked, job = self.running.pop(future)
            try:
                trial = future.result()
            except Exception as error:  # The trial killed its workers, or could not be sent to one.
                trial = Trial(job.recipe, "failed", f"{type(error).__name__}: {error}")
            self.budget.interrupts.are_deferred |= trial.is_complete
            self.store.tell(asked, trial)
            self.n_without_gain += 1
            if trial.is_complete:
                self._update_best()

    def _save_waiting_results(self) -> None:
        """Store the results that wait behind a slower trial, so that a kill cannot lose them."""
        for future, (asked, _) in self.running.items():
            if future.done() and not (future.cancelled() or future.exception()):
                self.store.save(asked, future.result())
                self.budget.interrupts.are_deferred |= future.result().is_complete

    def _update_best(self) -> None:
        """Find the best blend so far, and keep back the time that shipping it would take."""
        targets = self.problem.cv.targets
        complete = ranked(self.store.trials, self.problem.options.metric)
        if not complete:
            return
        self.best_trial = complete[0]
        self.blend, brier = best_blend(complete, targets)
        if brier < (1 - MIN_GAIN - NOISE / targets.n_minority) * self.best_brier:
            self.best_brier, self.n_without_gain = brier, 0
        may_ship = self.blend, Blend.of_one(self.best_trial)
        with_checks = not self._lacks_second_result()
        self.budget.for_refit = max(refit_seconds(blend, self.problem, with_checks) for blend in may_ship)
        score_seconds = float(np.median([trial.score_seconds for trial in complete]))
        self.budget.for_closing = CLOSING_SECONDS + CLOSING_SCORES * score_seconds
