"""Did rebalancing help? One learner under each remedy, on the same folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from autoimb.learners import LEARNERS
from autoimb.metrics import F1, AveragePrecision, Metric
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.scorer import Scorer
from autoimb.metrics.tuning import choose_rule
from autoimb.report.bench import Bench, completed, interval, weightings
from autoimb.report.validation import uncalibrated
from autoimb.resamplers import RESAMPLERS, most_ratio
from autoimb.search.recipe import Recipe
from autoimb.search.trial import Trial
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate, cross_decided
from autoimb.validation.folds import Folds

NOTHING, OVERSAMPLING = "Nothing", "Oversampling"


@dataclass(frozen=True)
class Remedies:
    """The fits, which hold for any metric."""

    learner: str
    scope: str
    #: Whether it saw under half the rows.
    is_rough: bool
    trials: Mapping[str, Trial]
    blank: Predictions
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
        return "better" if worst > 0 else "worse" if best < 0 else "unclear"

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


def try_remedies(bench: Bench) -> Remedies:
    # Were only the majority thinned, doing nothing would take heavy weights, and lose for that reason alone.
    bench = bench.in_proportion()
    plain, folds = _plain_recipe(bench), bench.encode(bench.splits)
    jobs = {
        NOTHING: (plain, _at_true_shares(folds, bench)),
        "Class weights": (replace(plain, class_weight=1.0), folds),
        "Undersampling": (replace(plain, resampler=RESAMPLERS["random_under"], ratio=1.0), folds),
        OVERSAMPLING: (replace(plain, resampler=RESAMPLERS["smote"], ratio=most_ratio(folds.shape)), folds),
    }
    trials = bench.map("comparing remedies", lambda job: bench.cross_validate(*job), list(jobs.values()))
    completed(trials[0])
    named = dict(zip(jobs, trials, strict=True))
    is_rough = 2 * bench.n_rows < sum(bench.run.table.counts)
    return Remedies(plain.learner.name, bench.scope, is_rough, named, folds.blank, folds.positions)


def _plain_recipe(bench: Bench) -> Recipe:
    """A good learner of the search's that does not rebalance by itself, with its remedies taken off."""
    trials = [t for t in bench.run.trials if t.state == "complete" and not t.recipe.learner.balances]
    n_runs = 3 + len(bench.table.labels)  # Oversampling multiplies the rows by up to the classes.
    recipe = bench.best_affordable(trials, n_runs).recipe if trials else Recipe(LEARNERS["linear"])
    return Recipe(recipe.learner, recipe.settings)


def _at_true_shares(folds: Folds, bench: Bench) -> Folds:
    """Weights that undo whatever undersampling the thinning has still done."""
    weights = (bench.table.true_weight[train] for train, _ in bench.splits)
    pairs = zip(folds.folds, weights, strict=True)
    return replace(folds, folds=[replace(f, train=replace(f.train, weight=weight)) for f, weight in pairs])


def compare(
    remedies: Remedies, metric: Metric, adjust: Callable[[Predictions, Array], Predictions]
) -> Rebalancing:
    """`adjust` gives a sample of some rows the model's own prevalence and costs."""
    # An untuned rule keeps no constraint, and the pipeline holds only a scorer's name.
    is_fair = metric.uses_decisions and not isinstance(metric, Constrained | Scorer)
    of_decisions = metric if is_fair else F1()
    of_scores = AveragePrecision() if metric.uses_decisions else metric
    trials = {name: trial for name, trial in remedies.trials.items() if trial.state == "complete"}
    samples = {name: adjust(remedies.blank.scored(t.proba), remedies.positions) for name, t in trials.items()}
    weights = weightings(samples[NOTHING])
    untuned, tuned, ranking = {}, {}, {}
    for name, sample in samples.items():
        # Calibration would undo a remedy. Without one it only undoes shrinkage, which would flatter the rest.
        proba = sample.proba if name == NOTHING else uncalibrated(trials[name])
        untuned[name] = of_decisions.measure(sample, proba.argmax(axis=0), weights)
        decisions = cross_decided(of_decisions, choose_rule(of_decisions, sample), sample)
        tuned[name] = of_decisions.measure(sample, decisions, weights)
        ranking[name] = of_scores.measure(sample, decisions, weights)
    rule = "Tuned threshold" if remedies.blank.is_binary else "Tuned rule"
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
