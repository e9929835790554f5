"""A model in about fifteen lines."""

from collections.abc import Iterator

import numpy as np

from autoimb.analysis.readable import explain
from autoimb.data.labels import Labels
from autoimb.errors import listing
from autoimb.features.encoder import Encoder
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.cost import Cost
from autoimb.metrics.rules import DecisionWeights, Threshold
from autoimb.metrics.tuning import is_met
from autoimb.model.card import ModelCard, SplitLeakage
from autoimb.model.steps import Blending, Decision
from autoimb.utils.text import MOST_CLASSES, confusion_lines, labelled_lines, printable
from autoimb.validation.calibration import Calibrator
from autoimb.validation.estimate import figure
from autoimb.validation.operating_point import OperatingPoint

MOST_LINES = 16
MOST_NAMES = 50


def summarise(
    card: ModelCard, encoder: Encoder, model: Blending, calibrator: Calibrator, decision: Decision
) -> str:
    labels, operating_point = decision.labels, decision.operating_point
    rows = list(_facts(card, calibrator, labels, operating_point))
    rows += [("", line) for line in confusion_lines(operating_point.confusion, labels.names)]
    if readable := explain(encoder, model, calibrator, labels):
        heading, lines = readable
        rows += [("Reading it", f"{heading}:"), *(("", line) for line in lines[:MOST_LINES])]
    for reason in dict.fromkeys(card.left_out.values()):
        names = [name for name, why in card.left_out.items() if why == reason]
        rows.append(("Left out", f"{listing(names, MOST_NAMES)}: {reason}"))
    rows += [("Note", note) for note in card.notes]
    return "\n".join(map(printable, [*cautions(card, operating_point), *labelled_lines(rows)]))


def cautions(card: ModelCard, operating_point: OperatingPoint) -> list[str]:
    """What the reader must know before any figure."""
    found = [] if card.split_leakage is None else [_flattery(card.split_leakage)]
    metric = operating_point.metric
    if isinstance(metric, Constrained) and not is_met(operating_point.rule):
        promised, objective = metric.promised.name, metric.objective.name
        found.append(
            f"The constraint cannot be met: no threshold assures {promised} of {metric.limit:g} or "
            f"{'more' if metric.is_floor else 'less'} on new rows. This model is at the nearest point, with "
            f"{promised} {figure(operating_point.rates[promised])} and {objective} "
            f"{figure(operating_point.rates[objective])} in validation. Relax the limit, or collect more rare rows."
        )
    return found


def _flattery(found: SplitLeakage) -> str:
    rows = "later rows" if found.option == "timestamps" else "values never trained on"
    return (
        f"Expect {found.metric} nearer {figure(found.score)} on {rows}: that is the score on a split by "
        f"{found.column!r}, against {figure(found.shuffled)} on shuffled folds. Pass {found.option}="
        f"{found.column!r} (--{found.option}), or the estimate below flatters."
    )


def _facts(
    card: ModelCard, calibrator: Calibrator, labels: Labels, operating_point: OperatingPoint
) -> Iterator[tuple[str, str]]:
    total, order = sum(card.counts), np.argsort(card.counts, kind="stable")
    counts = ", ".join(f"{card.counts[code]:,} {labels.names[code]!r}" for code in order[:MOST_CLASSES][::-1])
    n_more = len(order) - MOST_CLASSES
    yield "Rows", f"{total:,}: {counts}" + f" and {n_more} larger classes" * (n_more > 0)
    adjusted = "" if card.prevalence is None else f"; adjusted to {card.prevalence:.2%}"
    yield (
        "Rare class",
        f"{labels.names[labels.rare]!r}, {card.counts[labels.rare] / total:.2%} of rows{adjusted}",
    )
    yield "Search", card.method
    shares = ", ".join(f"{member.name} {member.weight:.0%}" for member in card.members)
    ships = f"a blend of {shares}" if len(card.members) > 1 else card.members[0].name
    yield "Model", f"{ships}; {calibrator.method} calibration"
    unit = " per row" if isinstance(operating_point.metric, Cost) else ""
    yield "Estimate", f"{operating_point.metric}{unit} {operating_point.estimate}"
    yield (
        "Baseline",
        ", ".join(f"{name} {figure(value)}" for name, value in operating_point.baselines.items()),
    )
    yield describe_rule(operating_point, labels)
    shown = ("precision", "recall", "specificity", "alerts") if len(labels) == 2 else ("precision", "recall")
    mean = "" if len(labels) == 2 else "mean "
    yield "Validation", ", ".join(f"{mean}{name} {figure(operating_point.rates[name])}" for name in shown)


def describe_rule(operating_point: OperatingPoint, labels: Labels) -> tuple[str, str]:
    rule = operating_point.rule
    if isinstance(rule, Threshold):
        kept = "; the constraint is met" if rule.met else ""
        return (
            "Threshold",
            f"{labels.names[labels.rare]!r} at a probability of {figure(rule.value)} or more{kept}",
        )
    if isinstance(rule, DecisionWeights):
        weights = [f"{name!r} {weight:.2g}" for name, weight in zip(labels.names, rule.weights, strict=True)]
        shown = ", ".join(weights[:MOST_CLASSES]) + ", ..." * (len(weights) > MOST_CLASSES)
        return "Decision", f"the most probable class after weights: {shown}"
    return "Decision", "the class with the least expected cost for each row"
