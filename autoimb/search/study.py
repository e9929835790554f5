"""Run trials until the budget, the count or the gains run out."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

import numpy as np
import optuna

from autoimb.errors import SearchError
from autoimb.search.budget import TimeBudget
from autoimb.search.portfolio import Entry, Params
from autoimb.search.progress import Progress
from autoimb.search.recipe import Recipe
from autoimb.search.selection import Blend, best_blend, ranked
from autoimb.search.trial import OUT_OF_TIME, Job, Trial
from autoimb.search.trial_store import TrialStore
from autoimb.search.workers import Workers

#: With no clock, this many trials are in flight and are told in order, whatever the number of workers.
WINDOW = 8
TICK_SECONDS = 0.05
#: A trial starts no stage that would take it past these seconds plus this share of the budget.
TRIAL_SECONDS, TRIAL_SHARE = 0.7, 0.2
#: The search ends after this many trials of TPE's that have not cut the blend's loss by a share of
#: `LEAST_GAIN`, plus `LUCK` over the number of rare rows: with few, a small gain is not real.
PATIENCE, LEAST_GAIN, LUCK = 16, 0.002, 2.0
#: It also ends after this many of TPE's proposals were too slow for the time left, or this many failures
#: with no trial complete.
MOST_TOO_SLOW, MOST_FAILURES = 3, 8
#: The search's closing steps take about this long, and this many times as long as scoring one trial.
CLOSING_SECONDS, CLOSING_SCORES = 0.06, 25


@dataclass
class Search:
    store: TrialStore
    workers: Workers
    clock: TimeBudget
    n_trials: int | None
    #: Seconds to refit a blend, and to do what else comes with it.
    refit_seconds: Callable[[Blend], float]
    progress: Progress
    running: dict["Future[Trial]", tuple[optuna.Trial, Job]] = field(default_factory=dict)
    blend: Blend | None = None
    best_brier: float = np.inf
    idle_trials: int = 0
    too_slow: int = 0
    last_in_time: float = 0.0

    def run(self, portfolio: Sequence[Entry]) -> None:
        """Ctrl-C ends the search, and what has finished is kept."""
        queue = deque(entry for entry in portfolio if not self._is_done(entry))
        try:
            self._take_stock()
            while self._start_trials(queue) and not self._is_overdue():
                # With no clock, trials are told in the order in which they were asked for.
                awaited = list(self.running)[: 1 if self.clock.budget is None else None]
                self._collect(wait(awaited, TICK_SECONDS, FIRST_COMPLETED).done)
                self._keep_waiting()
                self._show()
        except KeyboardInterrupt:
            self.clock.stopped = True
            wait([future for future in self.running if not future.cancel()], 6 * TICK_SECONDS)
        self._collect([future for future in self.running if future.done() and not future.cancelled()])
        for asked, job in self.running.values():
            self.store.tell(asked, Trial(job.recipe, "pruned", OUT_OF_TIME))
        if self.blend is None:
            raise KeyboardInterrupt if self.clock.stopped else self._all_failed()

    def _all_failed(self) -> SearchError:
        reasons = list(dict.fromkeys(f"{trial.recipe}: {trial.reason}" for trial in self.store.trials))
        return SearchError(
            f"Every trial failed. Mend the cause, or allow other methods. {'; '.join(reasons[:3])}"
        )

    def _start_trials(self, queue: deque[Entry]) -> bool:
        """Fill the free slots. Returns whether there is anything to wait for."""
        width = WINDOW if self.clock.budget is None else max(1, self.workers.slots())
        while len(self.running) < width and self._may_start(bool(queue)):
            entry = queue.popleft() if queue else None
            if entry is None or self._has_time_for(self._preview(entry)):
                self._start(entry or Entry(self._steer()))
            if entry is not None:
                self.idle_trials = 0
        return bool(self.running)

    def _start(self, entry: Entry) -> None:
        asked, recipe = self.store.ask(entry.params)
        if not self._has_time_for(recipe):
            self.store.tell(asked, Trial(recipe, "pruned", "too slow for the time left"))
            self.too_slow += 1
            return
        has_safeguard = self.blend is not None or any(job.must_finish for _, job in self.running.values())
        job = Job(
            recipe,
            self.clock,
            entry.trust,
            best_loss=min((trial.loss for trial in self.store.trials), default=np.inf),
            allowance=TRIAL_SECONDS + TRIAL_SHARE * (self.clock.budget or np.inf),
            must_finish=not has_safeguard,
        )
        self.running[self.workers.submit(job)] = asked, job

    def _is_overdue(self) -> bool:
        """A trial that cannot stop itself is left behind, once it has had a moment to."""
        if self.blend is None or not self.clock.is_up():
            self.last_in_time = self.clock.elapsed
        return self.clock.elapsed > self.last_in_time + 2 * TICK_SECONDS

    def _may_start(self, has_queue: bool) -> bool:
        if self.n_trials is not None and len(self.store.trials) + len(self.running) >= self.n_trials:
            return False
        if self.clock.is_up() and (self.blend is not None or self.running):
            return False
        is_stale = self.n_trials is None and self.idle_trials >= PATIENCE
        is_failing = self.blend is None and len(self.store.trials) >= MOST_FAILURES
        return has_queue or not (is_stale or is_failing or self.too_slow >= MOST_TOO_SLOW)

    def _has_time_for(self, recipe: Recipe) -> bool:
        if self.blend is None and not self.running:
            return True
        return 1.5 * self.store.space.seconds(recipe) < self.clock.left() - self.clock.refit

    def _preview(self, entry: Entry) -> Recipe:
        learner, resampler = (
            self.store.space.learners[entry.learner],
            self.store.space.resamplers[entry.resampler],
        )
        return Recipe(
            learner, resampler=resampler, ratio=entry.params["ratio"] if resampler.uses_ratio else None
        )

    def _is_done(self, entry: Entry) -> bool:
        """Whether a stored trial has already run this entry of the portfolio."""
        stored = self.store.study.get_trials(deepcopy=False)
        finished = (stored[trial.number].params for trial in self.store.trials)
        return any(params.items() <= (params | entry.params).items() for params in finished)

    def _steer(self) -> Params:
        """Two trials in three go to a learner of the blend, by its weight and its speed. TPE has the rest."""
        number = len(self.store.trials) + len(self.running)
        if self.blend is None or number % 3 == 0:
            return {}
        seconds = np.array([self.store.space.seconds(trial.recipe) for trial in self.blend.trials])
        odds = self.blend.weights / np.sqrt(seconds + 0.05)
        chosen = np.random.default_rng([self.store.problem.seed, number]).choice(
            len(odds), p=odds / odds.sum()
        )
        return {"learner": self.blend.trials[chosen].recipe.learner.name}

    def _collect(self, done: Iterable["Future[Trial]"]) -> None:
        for future in done:
            asked, job = self.running.pop(future)
            try:
                trial = future.result()
            except Exception as error:  # The trial killed its workers, or could not be sent to one.
                trial = Trial(job.recipe, "failed", f"{type(error).__name__}: {error}")
            self.store.tell(asked, trial)
            self.idle_trials += 1
            if trial.state == "complete":
                self._take_stock()

    def _keep_waiting(self) -> None:
        """Store the results that wait behind a slower trial, so that a kill cannot lose them."""
        for future, (asked, _) in self.running.items():
            if future.done() and not (future.cancelled() or future.exception()):
                self.store.keep(asked, future.result())

    def _take_stock(self) -> None:
        """Find the best blend so far, and keep back the time that shipping it would take."""
        complete = ranked(self.store.trials, self.store.problem.metric)
        if not complete:
            return
        blank = self.store.problem.folds.blank
        self.blend, brier = best_blend(complete, blank)
        if brier < (1 - LEAST_GAIN - LUCK / blank.n_minority) * self.best_brier:
            self.best_brier, self.idle_trials = brier, 0
        self.clock.refit = max(map(self.refit_seconds, [self.blend, Blend(complete[:1], np.ones(1))]))
        self.clock.kept_back = CLOSING_SECONDS + CLOSING_SCORES * float(
            np.median([t.score_seconds for t in complete])
        )

    def _show(self) -> None:
        complete = ranked(self.store.trials, self.store.problem.metric)
        self.progress.show(len(self.store.trials), complete[0] if complete else None)
