"""A model in about fifteen lines."""

from collections.abc import Iterator

import numpy as np

from autoimb.analysis.readable import write_out
from autoimb.errors import listing
from autoimb.model.model import Model
from autoimb.utils.text import (
    MAX_CLASSES_SHOWN,
    confusion_lines,
    figure,
    html_table,
    labelled_lines,
    printable,
)

MAX_READABLE_LINES = 16
MAX_NAMES, MAX_DERIVED = 50, 12


def summarise(model: Model) -> str:
    return "\n".join(map(printable, [*cautions(model), *labelled_lines(_rows(model))]))


def summarise_in_html(model: Model) -> str:
    return html_table([*(("Caution", caution) for caution in cautions(model)), *_rows(model)])


def _rows(model: Model) -> list[tuple[str, str]]:
    card = model.card
    rows = list(_facts(model))
    rows += [("", line) for line in confusion_lines(model.operating_point.confusion, model.labels.names)]
    if readable := write_out(model):
        heading, lines = readable
        rows.append(("Reading it", f"{heading}:"))
        rows += [("", line) for line in lines[:MAX_READABLE_LINES]]
    for reason in dict.fromkeys(card.left_out.values()):
        names = [name for name, why in card.left_out.items() if why == reason]
        rows.append(("Left out", f"{listing(names, MAX_NAMES)}: {reason}"))
    if ids := list(card.recurring_ids):
        rows.append(
            ("Tip", f"To learn from each one's own past, pass entities={ids} (--entities {','.join(ids)}).")
        )
    return rows + [("Note", note) for note in card.notes]


def cautions(model: Model) -> list[str]:
    """What the reader must know before any figure."""
    leakage = model.card.split_leakage
    of_metric = model.metric.cautions(model.rule, model.operating_point.rates)
    return of_metric if leakage is None else [str(leakage), *of_metric]


def _facts(model: Model) -> Iterator[tuple[str, str]]:
    card, labels, point = model.card, model.labels, model.operating_point
    yield "Rows", _class_counts(model)
    rare_class = f"{labels.names[labels.rare]!r}, {card.counts[labels.rare] / sum(card.counts):.2%} of rows"
    if card.weighted_share is not None:
        rare_class += f" and {card.weighted_share:.2%} of the weight"
    if card.prevalence is not None:
        rare_class += f"; adjusted to {card.prevalence:.2%}"
    yield "Rare class", rare_class
    yield "Search", card.method
    shares = ", ".join(f"{member.name} {member.weight:.0%}" for member in card.members)
    members = f"a blend of {shares}" if len(card.members) > 1 else card.members[0].name
    yield "Model", f"{members}; {model.calibrator.method} calibration"
    if plan := model.history_plan:
        yield "History", listing(plan.names, MAX_DERIVED) or f"none of {listing(plan.entities)} helped"
    if derived := model.encoder.derived_names:
        yield "Derived", listing(derived, MAX_DERIVED)
    if monotone := card.provenance and card.provenance.options.get("monotone"):
        yield (
            "Monotone",
            ", ".join(f"{'rises' if way > 0 else 'falls'} with {name!r}" for name, way in monotone.items()),
        )
    metric = f"{point.metric} per row" if point.metric.is_cost else point.metric.name
    yield "Estimate", f"{metric} {point.estimate}"
    yield "Baseline", ", ".join(f"{name} {figure(value)}" for name, value in point.baselines.items())
    rule_kind = "Decision" if point.rule.threshold is None else "Threshold"
    yield rule_kind, point.rule.describe(labels.names, labels.rare)
    for name, expected in point.expected.items():
        yield (name if len(labels) == 2 else f"mean {name}").capitalize(), str(expected)
    if len(labels) == 2:
        yield (
            "Validation",
            ", ".join(f"{name} {figure(point.rates[name])}" for name in ("specificity", "alerts")),
        )
    else:
        yield "Validation", "rows by true and predicted class"


def _class_counts(model: Model) -> str:
    counts, names = model.card.counts, model.labels.names
    smallest = np.argsort(counts, kind="stable")[:MAX_CLASSES_SHOWN]
    text = f"{sum(counts):,}: " + ", ".join(f"{counts[code]:,} {names[code]!r}" for code in smallest[::-1])
    n_more = len(counts) - len(smallest)
    return f"{text} and {n_more} larger classes" if n_more else text
