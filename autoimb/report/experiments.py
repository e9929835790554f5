"""The setting of the report's extra fits: the search's own folds, on few enough rows to take seconds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from autoimb.data.subsampling import ROW_COST, class_cap, subsample
from autoimb.data.table import Table
from autoimb.errors import InputError
from autoimb.metrics import AveragePrecision, Metric
from autoimb.metrics.predictions import Predictions
from autoimb.search.packaging import FitRecord
from autoimb.search.progress import is_watched
from autoimb.search.recipe import Recipe
from autoimb.search.trial import Job, Trial, run_trial
from autoimb.utils.arrays import Array, Split, random_rows
from autoimb.utils.statistics import Z_95
from autoimb.utils.text import show_line
from autoimb.utils.threads import threads
from autoimb.validation.estimate import Estimate, bootstrap_weights
from autoimb.validation.folds import CrossValidation, encode_fold
from autoimb.validation.splits import FOLDS, usable

#: Rows times columns times a model's outputs for five folds, and the bounds on the rows that this leaves.
CELLS, MIN_ROWS, MAX_ROWS = 800_000, 3_000, 15_000
MAX_FOLDS = 10
#: What one analysis should spend on fits. A recipe that would take longer gives way to a quicker one.
SECONDS = 8.0
#: With fewer rows outside the largest class, every difference is noise.
MIN_RARE_ROWS = 10
#: No class is subsampled below this for the sake of its true share.
ENOUGH_ROWS = 400


@dataclass(frozen=True)
class Experiment:
    record: FitRecord
    #: The fit's table, with each row that is kept standing for those that are not.
    table: Table
    splits: Sequence[Split]
    n_rows: int
    verbose: int

    @classmethod
    def of(cls, record: FitRecord, n_features: int, verbose: int) -> Experiment:
        table, splits = record.table, _some_splits(record)
        validated = np.bincount(table.y[np.unique(np.concatenate([valid for _, valid in splits]))])
        if (n_rare := validated.sum() - validated.max()) < MIN_RARE_ROWS:
            raise InputError(
                f"Validation has too few rare rows to tell a difference from chance: {n_rare}, where "
                f"this takes {MIN_RARE_ROWS}. Collect more of them."
            )
        n_outputs = 1 if len(table.labels) == 2 else len(table.labels)
        limit = CELLS * FOLDS / (len(splits) * (n_features + ROW_COST) * n_outputs)
        counts = np.bincount(table.y)
        cap = class_cap(counts, int(np.clip(limit, MIN_ROWS, MAX_ROWS)))
        return cls._subsampled(record, np.full(len(counts), cap), verbose)

    @classmethod
    def _subsampled(cls, record: FitRecord, quotas: Array, verbose: int) -> Experiment:
        y = record.table.y
        kept, factors = subsample(y, quotas, record.options.seed)
        stands_for = record.table.stands_for.copy()
        stands_for[kept] *= factors
        is_kept = np.isin(np.arange(len(y)), kept)
        splits = [(train[is_kept[train]], valid[is_kept[valid]]) for train, valid in _some_splits(record)]
        return cls(
            record, replace(record.table, stands_for=stands_for), usable(splits, y), len(kept), verbose
        )

    def in_proportion(self) -> Experiment:
        """About as many rows, with the classes as near their true shares as leaves enough of each."""
        counts = np.bincount(self.table.y, self.record.table.stands_for)
        floor = min(ENOUGH_ROWS, self.n_rows // (2 * len(counts)))
        quotas = np.maximum(np.round(self.n_rows * counts / counts.sum()), floor)
        return self._subsampled(self.record, quotas, self.verbose)

    @property
    def seed(self) -> int:
        return self.record.options.seed

    @property
    def scope(self) -> str:
        """The rows and folds that it works on, in words."""
        n_folds, n_rows = len(self.record.splits), sum(self.record.table.counts)
        scope = "the search's folds"
        if len(self.splits) < n_folds:
            scope = f"{len(self.splits)} of the search's {n_folds} folds"
        if self.n_rows < n_rows:
            scope += f", with {self.n_rows:,} rows weighted to stand for {n_rows:,}"
        return scope

    @property
    def relative_time(self) -> float:
        """The time that a fit takes here, over its time in the search."""
        here = sum(len(train) for train, _ in self.splits)
        return here / sum(len(train) for train, _ in self.record.splits)

    def best_affordable(self, trials: Iterable[Trial], n_runs: float) -> Trial:
        """The best of the trials that there is time to run so often, or else the quickest."""
        factor = n_runs * self.relative_time
        return min(trials, key=lambda trial: (max(factor * trial.seconds, SECONDS), trial.loss))

    def encode(self, splits: Sequence[Split]) -> CrossValidation:
        folds = [encode_fold(self.table, split) for split in splits]
        return CrossValidation.of(self.table, folds)

    def cross_validate(self, recipe: Recipe, cv: CrossValidation) -> Trial:
        """The stage is chosen anew, as other rows or weights want more or fewer rounds."""
        return run_trial(cv, Job(replace(recipe, stage=None), AveragePrecision(), self.seed))

    def map[Item, Result](
        self, title: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Do the work on threads, and show progress."""
        has_bar = self.verbose and is_watched()
        if self.verbose and not has_bar:
            show_line(f"report: {title}")
        with threads(self.record.options.n_threads) as pool:
            return list(tqdm(pool.map(work, items), title, len(items), leave=False, disable=not has_bar))


def _some_splits(record: FitRecord) -> Sequence[Split]:
    n_folds = len(record.splits)
    return [record.splits[at] for at in np.arange(n_folds)[random_rows(n_folds, MAX_FOLDS)]]


def completed(trial: Trial) -> Trial:
    if not trial.is_complete:
        raise InputError(f"The extra fits of {trial.recipe} failed ({trial.reason}). Try other learners.")
    return trial


def interval(draws: Array) -> Estimate:
    """From a figure under the rows' own weights, followed by the same under bootstrap weights."""
    value = float(draws[0])
    margin = Z_95 * float(np.std(draws[1:], ddof=1))
    return Estimate(value, value - margin, value + margin)


def weightings(oof: Predictions, n_draws: int = Metric.n_draws) -> Array:
    """The weights that `interval` expects. Figures measured under the same ones give paired differences."""
    return np.vstack([oof.weight, bootstrap_weights(oof, n_draws)])


def mean_precision(scorings: Sequence[Predictions], weights: Array) -> Array:
    """Average precision under each weighting, as a mean over several scorings of the same rows."""
    return np.asarray(np.mean([AveragePrecision().measure(oof, oof.y, weights) for oof in scorings], axis=0))
