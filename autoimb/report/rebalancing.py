"""Did rebalancing help? One learner under each remedy, on the same folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from autoimb.learners import LEARNERS
from autoimb.metrics import F1, AveragePrecision, Metric
from autoimb.metrics.predictions import Predictions
from autoimb.report.experiments import Experiment, completed, interval, weightings
from autoimb.resamplers import RESAMPLERS, max_ratio
from autoimb.search.recipe import Recipe
from autoimb.search.trial import Trial
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate, nested_decisions
from autoimb.validation.folds import CrossValidation

NOTHING, OVERSAMPLING = "Nothing", "Oversampling"


@dataclass(frozen=True)
class Remedies:
    """The fits, which hold for any metric."""

    learner: str
    scope: str
    #: Whether it saw under half the rows.
    is_rough: bool
    trials: Mapping[str, Trial]
    targets: Predictions
    positions: Array


@dataclass(frozen=True)
class Outcome:
    """A score, and its difference from the score that it is compared with."""

    name: str
    score: float
    difference: Estimate


@dataclass(frozen=True)
class Comparison:
    """Remedies against the first of them."""

    title: str
    metric: Metric
    outcomes: Sequence[Outcome]

    def effect(self, outcome: Outcome) -> str:
        """`better` or `worse` where the whole interval says so, else `unclear`."""
        worst, best = sorted(
            self.metric.sign * end for end in (outcome.difference.low, outcome.difference.high)
        )
        if worst > 0:
            return "better"
        return "worse" if best < 0 else "unclear"

    def names(self, effect: str) -> list[str]:
        return [outcome.name for outcome in self.outcomes if self.effect(outcome) == effect]


@dataclass(frozen=True)
class Rebalancing:
    remedies: Remedies
    #: Each remedy alone; each with a tuned rule as well; and the quality of the probabilities under each.
    alone: Comparison
    tuned: Comparison
    ranking: Comparison
    #: Why a remedy could not be tried.
    failures: Mapping[str, str]
    oversampled: Trial | None


def try_remedies(experiment: Experiment) -> Remedies:
    # With only the majority subsampled, no remedy would mean heavy weights, and would lose for that reason.
    experiment = experiment.in_proportion()
    plain, cv = _plain_recipe(experiment), experiment.encode(experiment.splits)
    jobs = {
        NOTHING: (plain, _at_true_shares(cv, experiment)),
        "Class weights": (replace(plain, class_weight=1.0), cv),
        "Undersampling": (replace(plain, resampler=RESAMPLERS["random_under"], ratio=1.0), cv),
        OVERSAMPLING: (replace(plain, resampler=RESAMPLERS["smote"], ratio=max_ratio(cv.shape)), cv),
    }
    trials = experiment.map(
        "comparing remedies", lambda job: experiment.cross_validate(*job), list(jobs.values())
    )
    completed(trials[0])
    named = dict(zip(jobs, trials, strict=True))
    is_rough = 2 * experiment.n_rows < sum(experiment.record.table.counts)
    return Remedies(plain.learner.name, experiment.scope, is_rough, named, cv.targets, cv.positions)


def _plain_recipe(experiment: Experiment) -> Recipe:
    """A good learner of the search's that does not rebalance by itself, with its remedies taken off."""
    trials = [t for t in experiment.record.trials if t.is_complete and not t.recipe.learner.balances]
    n_runs = 3 + len(experiment.table.labels)  # Oversampling multiplies the rows by up to the classes.
    recipe = experiment.best_affordable(trials, n_runs).recipe if trials else Recipe(LEARNERS["linear"])
    return Recipe(recipe.learner, recipe.settings, derived=recipe.derived)


def _at_true_shares(cv: CrossValidation, experiment: Experiment) -> CrossValidation:
    """Weights that undo whatever change of the class shares the subsampling has still made."""
    weights = (experiment.table.true_weight[train] for train, _ in experiment.splits)
    pairs = zip(cv.folds, weights, strict=True)
    return replace(
        cv, folds=[replace(fold, train=replace(fold.train, weight=weight)) for fold, weight in pairs]
    )


def compare(
    remedies: Remedies, metric: Metric, adjust: Callable[[Predictions, Array], Predictions]
) -> Rebalancing:
    """`adjust` gives the predictions for some rows the model's own prevalence and costs."""
    of_decisions = metric if metric.uses_decisions and metric.judges_any_rule else F1()
    of_scores = AveragePrecision() if metric.uses_decisions else metric
    trials = {name: trial for name, trial in remedies.trials.items() if trial.is_complete}
    oofs = {name: adjust(remedies.targets.scored(t.proba), remedies.positions) for name, t in trials.items()}
    weights = weightings(oofs[NOTHING])
    untuned, tuned, ranking = {}, {}, {}
    for name, oof in oofs.items():
        # Calibration would undo a remedy. Without one it only undoes shrinkage, which would flatter the rest.
        proba = oof.proba if name == NOTHING else trials[name].raw_proba
        untuned[name] = of_decisions.measure(oof, proba.argmax(axis=0), weights)
        decisions = nested_decisions(of_decisions, of_decisions.choose_rule(oof), oof)
        tuned[name] = of_decisions.measure(oof, decisions, weights)
        ranking[name] = of_scores.measure(oof, decisions, weights)
    rule = "Tuned threshold" if remedies.targets.is_binary else "Tuned rule"
    tuning_alone = {rule: tuned.pop(NOTHING)}
    return Rebalancing(
        remedies,
        _against_first(
            "Each remedy alone", of_decisions, {NOTHING: untuned[NOTHING]} | tuning_alone | untuned
        ),
        _against_first("On top of tuning", of_decisions, tuning_alone | tuned),
        _against_first("Whatever the decision rule", of_scores, ranking),
        {name: trial.reason for name, trial in remedies.trials.items() if name not in trials},
        trials.get(OVERSAMPLING),
    )


def _against_first(title: str, metric: Metric, draws: Mapping[str, Array]) -> Comparison:
    first = next(iter(draws.values()))
    outcomes = [Outcome(name, float(scores[0]), interval(scores - first)) for name, scores in draws.items()]
    return Comparison(title, metric, outcomes)
