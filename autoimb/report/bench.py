"""Where the extra fits run: the search's own folds, on few enough rows to take seconds."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from autoimb.data.subsampling import ROW_COST
from autoimb.data.table import Table
from autoimb.errors import InputError
from autoimb.metrics import AveragePrecision
from autoimb.metrics.predictions import Predictions
from autoimb.search.progress import is_watched
from autoimb.search.recipe import Recipe
from autoimb.search.run import Run
from autoimb.search.trial import Job, Problem, Trial, run_trial
from autoimb.utils.arrays import Array, Split, spaced
from autoimb.utils.threads import threads
from autoimb.validation.estimate import DRAWS, Z_95, Estimate, bootstrap_weights
from autoimb.validation.folds import Folds, encode_fold, gather
from autoimb.validation.splits import FOLDS, usable

#: Rows times columns times a model's outputs for five folds, and the bounds on the rows that this leaves.
CELLS, LEAST_ROWS, MOST_ROWS = 800_000, 3_000, 15_000
MOST_FOLDS = 10
#: What one analysis should spend on fits. A recipe that would take longer gives way to a quicker one.
SECONDS = 8.0
#: With fewer rows outside the largest class, every difference is noise.
LEAST_RARE_ROWS = 10
#: No class is thinned below this for the sake of its true share.
ENOUGH_ROWS = 400

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Bench:
    run: Run
    #: The run's table, with each row that is kept standing for those that are not.
    table: Table
    splits: Sequence[Split]
    n_rows: int
    verbose: int

    @classmethod
    def of(cls, run: Run, n_columns: int, verbose: int) -> "Bench":
        table, splits = run.table, _some_splits(run)
        counts = np.bincount(table.y[np.unique(np.concatenate([valid for _, valid in splits]))])
        if (n_rare := counts.sum() - counts.max()) < LEAST_RARE_ROWS:
            raise InputError(
                f"Validation has too few rare rows to tell a difference from chance: {n_rare}, where "
                f"this takes {LEAST_RARE_ROWS}. Collect more of them."
            )
        outputs = 1 if len(table.labels) == 2 else len(table.labels)
        limit = CELLS * FOLDS / (len(splits) * (n_columns + ROW_COST) * outputs)
        return cls._thinned(
            run, _capped(np.bincount(table.y), int(np.clip(limit, LEAST_ROWS, MOST_ROWS))), verbose
        )

    @classmethod
    def _thinned(cls, run: Run, quotas: Array, verbose: int) -> "Bench":
        y = run.table.y
        shuffled, is_kept = (
            np.random.default_rng(run.options.seed).permutation(len(y)),
            np.zeros(len(y), bool),
        )
        for code, quota in enumerate(quotas):
            is_kept[shuffled[y[shuffled] == code][:quota]] = True
        splits = [(train[is_kept[train]], valid[is_kept[valid]]) for train, valid in _some_splits(run)]
        table = replace(run.table, stands_for=run.table.stands_for * np.bincount(y)[y] / quotas[y])
        return cls(run, table, usable(splits, y), int(quotas.sum()), verbose)

    def in_proportion(self) -> "Bench":
        """About as many rows, with the classes as near their true shares as leaves enough of each."""
        counts = np.bincount(self.table.y)
        true = np.bincount(self.table.y, self.run.table.stands_for)
        floor = min(ENOUGH_ROWS, self.n_rows // (2 * len(counts)))
        quotas = np.maximum(np.round(self.n_rows * true / true.sum()).astype(int), floor)
        return self._thinned(self.run, np.minimum(quotas, counts), self.verbose)

    @property
    def seed(self) -> int:
        return self.run.options.seed

    @property
    def scope(self) -> str:
        """The rows and folds that it works on, in words."""
        n_folds, n_rows = len(self.run.splits), sum(self.run.table.counts)
        folds = "the search's folds"
        if len(self.splits) < n_folds:
            folds = f"{len(self.splits)} of the search's {n_folds} folds"
        return folds + f", with {self.n_rows:,} rows weighted to stand for {n_rows:,}" * (
            self.n_rows < n_rows
        )

    @property
    def scale(self) -> float:
        """The time that a fit takes here, over its time in the search."""
        here, there = (sum(len(train) for train, _ in splits) for splits in (self.splits, self.run.splits))
        return here / there

    def best_affordable(self, trials: Iterable[Trial], n_runs: float) -> Trial:
        """The best of the trials that there is time to run so often, or else the quickest."""
        return min(trials, key=lambda trial: (max(n_runs * self.scale * trial.seconds, SECONDS), trial.loss))

    def encode(self, splits: Sequence[Split]) -> Folds:
        return gather(self.table, [encode_fold(self.table, split, self.run.splits) for split in splits])

    def cross_validate(self, recipe: Recipe, folds: Folds) -> Trial:
        """The stage is chosen anew, as other rows or weights want more or fewer rounds."""
        return run_trial(Problem(folds, AveragePrecision(), self.seed), Job(replace(recipe, stage=None)))

    def map(self, title: str, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do the work on threads, and show progress."""
        if self.verbose and not is_watched():
            print(f"report: {title}", file=sys.stderr, flush=True)
        with threads(self.run.options.n_jobs) as pool:
            hidden = not (self.verbose and is_watched())
            return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=hidden))


def _some_splits(run: Run) -> Sequence[Split]:
    return run.splits[spaced(len(run.splits), MOST_FOLDS)]


def _capped(counts: Array, limit: int) -> Array:
    """The rows to keep of each class, so that only the largest give any up."""
    caps = np.arange(1, limit + 1)
    return np.asarray(counts.clip(max=caps[np.minimum.outer(caps, counts).sum(axis=1) <= limit].max()))


def completed(trial: Trial) -> Trial:
    if trial.state != "complete":
        raise InputError(f"The extra fits of {trial.recipe} failed ({trial.reason}). Try other learners.")
    return trial


def interval(draws: Array) -> Estimate:
    """From a figure under the rows' own weights, followed by the same under bootstrap weights."""
    value, reach = float(draws[0]), Z_95 * float(np.std(draws[1:], ddof=1))
    return Estimate(value, value - reach, value + reach)


def weightings(sample: Predictions, draws: int = DRAWS) -> Array:
    """The weights that `interval` expects. Figures measured under the same ones give paired differences."""
    return np.vstack([sample.weight, bootstrap_weights(sample, draws)])


def mean_precision(samples: Sequence[Predictions], weights: Array) -> Array:
    """Average precision under each weighting, as a mean over several scorings of the same rows."""
    return np.asarray(np.mean([AveragePrecision().measure(s, s.y, weights) for s in samples], axis=0))
