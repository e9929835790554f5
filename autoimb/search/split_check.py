"""Check shuffled folds for leakage: train the winner once more, on a split that honours a column."""

from collections.abc import Callable

import numpy as np

from autoimb.data.split_candidates import SplitCandidate
from autoimb.search.problem import Problem
from autoimb.search.recipe import train
from autoimb.search.trial import Trial
from autoimb.validation.folds import encode_fold
from autoimb.validation.leakage import SplitLeakage, holdout_by, split_leakage


def check_split(
    candidate: SplitCandidate, trial: Trial, problem: Problem, should_stop: Callable[[], bool]
) -> SplitLeakage | None:
    """Compare a recipe's predictions on that split with those of its folds for the same rows."""
    table, cv, options = problem.unscreened, problem.cv, problem.options
    is_held_out = holdout_by(candidate, table, options.seed)
    training = np.flatnonzero(~is_held_out)
    compared = np.flatnonzero(is_held_out[cv.positions] & np.isin(cv.targets.y, table.y[training]))
    split = training, cv.positions[compared]
    if any(len(np.unique(table.y[side])) < 2 for side in split):
        return None
    fold = encode_fold(table, split)
    predictor = next(train(trial.recipe, fold.train, options.seed, should_stop).predictors)
    if should_stop():
        raise TimeoutError
    shuffled = cv.targets.scored(trial.proba).take(compared)
    apart = shuffled.scored(trial.calibrator.apply(predictor.predict(fold.valid)))
    return split_leakage(candidate, fold.positions, shuffled, apart, options.metric, trial.rule)
