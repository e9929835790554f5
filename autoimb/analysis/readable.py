"""A single linear model or tree, written out in the original columns' names."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from autoimb.errors import listing
from autoimb.features.categories import CategoryEncoder
from autoimb.features.encoder import Encoder
from autoimb.features.numbers import NumberEncoder
from autoimb.model.model import Model
from autoimb.scoring.network import Network
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array

#: A number is rounded to within this much of its encoded unit: coarsely in a coefficient, finely in a rule.
STEP_PRECISION, THRESHOLD_PRECISION = 0.05, 1e-4
MAX_LEVELS = 20

#: For each feature that a path tests, the encoded values that pass: above the first, and up to the second.
Bounds = Mapping[int, tuple[float, float]]


def write_out(model: Model) -> tuple[str, list[str]] | None:
    """A heading and lines, the most telling first; None if the model is not one that a person can read.

    Each line is a figure, then what it is the figure of.
    """
    match model.ensemble.predictors:
        case [Network(basis=None, weights=[weights])]:
            return _coefficients_heading(model), _coefficients(model, weights)
        case [Trees(are_logits=False) as tree] if len(tree.roots) == 1:
            return "Rules", _rules(model, tree)
    return None


def _coefficients_heading(model: Model) -> str:
    labels = model.labels
    subject = repr(labels.names[labels.rare]) if len(labels) == 2 else "a class against the others' mean"
    heading = f"Change in the log-odds of {subject}"
    return f"{heading}, before isotonic calibration" if model.calibrator.curves else heading


def _coefficients(model: Model, weights: Array) -> list[str]:
    """`weights` has a column for each class, or for the second alone of two."""
    labels = model.labels
    weights = model.ensemble.calibrators[0].slope * model.calibrator.slope * weights
    if len(labels) == 2:
        effects = weights if labels.rare else -weights
        prefixes = [""]
    else:
        effects = (weights - weights.mean(axis=1, keepdims=True)) * len(labels) / (len(labels) - 1)
        prefixes = [f"{name!r}: " for name in labels.names]
    # A number's effect is given for a step between two round values, as its encoding may be curved.
    names = [feature.name for feature in model.encoder.features()]
    for first, numbers in _number_encoders(model.encoder):
        ends = _step_ends(numbers)
        n_numbers = ends.shape[1]
        for at, (start, end) in enumerate(ends.T, first):
            names[at] += f" from {start:.15g} to {end:.15g}"
        effects[first : first + n_numbers] *= np.diff(numbers.encode(ends)[:n_numbers], axis=1)
    order = np.unravel_index(np.argsort(-np.abs(effects), axis=None, kind="stable"), effects.shape)
    return [
        f"{effects[at, code]:+6.2f}  {prefixes[code]}{names[at]}" for at, code in zip(*order, strict=True)
    ]


def _number_encoders(encoder: Encoder) -> list[tuple[int, NumberEncoder]]:
    """Of the given numbers and of the derived ones, each with the position of its first feature."""
    return [(0, encoder.numbers), *([(encoder.n_given, encoder.derived.numbers)] if encoder.derived else [])]


def _encoded_medians(numbers: NumberEncoder) -> Array:
    return numbers.encode(numbers.fill[None])[: len(numbers.fill), 0].astype(np.float32)


def _step_ends(numbers: NumberEncoder) -> Array:
    """Two round values of each column: its median, and one an encoded unit away on its longer side."""
    median = _encoded_medians(numbers)
    other = median + np.where(numbers.high - numbers.fill >= numbers.fill - numbers.low, 1, -1)
    ends = [
        [_rounded(numbers, at, end, STEP_PRECISION) for at, end in enumerate(side)]
        for side in (median, other)
    ]
    return np.sort(ends, axis=0)


def _rounded(numbers: NumberEncoder, at: int, encoded: float, precision: float) -> float:
    """The user's value, with the digits that tell it from one that is `precision` away once encoded."""
    value = numbers.decode(at, encoded)
    gap = max(numbers.decode(at, encoded + precision) - value, float(np.spacing(abs(value))))
    return round(value, -int(np.floor(np.log10(gap)))) + 0.0  # Adding zero drops the sign of a zero.


def _rules(model: Model, tree: Trees) -> list[str]:
    labels = model.labels
    leaves, bounds = zip(*_leaves(tree, 0, {}), strict=True)
    values = tree.value[:, list(leaves)].astype(np.float64)
    raw = np.concatenate([1 - values, values]) if len(labels) == 2 else values
    proba = model.calibrator.apply(model.ensemble.calibrators[0].apply(raw))
    lines = []
    for at in np.argsort(-proba[labels.rare], kind="stable"):
        code = labels.rare if len(labels) == 2 else proba[:, at].argmax()
        lines.append(
            f"{proba[code, at]:6.1%} {labels.names[code]}  if {_conditions(model.encoder, bounds[at])}"
        )
    return lines


def _leaves(tree: Trees, node: int, bounds: Bounds) -> Iterator[tuple[int, Bounds]]:
    if tree.left[node] == node:
        yield node, bounds
        return
    at, threshold, left = int(tree.feature[node]), float(tree.threshold[node]), int(tree.left[node])
    low, high = bounds.get(at, (-np.inf, np.inf))
    yield from _leaves(tree, left, {**bounds, at: (low, threshold)})
    yield from _leaves(tree, left + 1, {**bounds, at: (threshold, high)})


def _conditions(encoder: Encoder, bounds: Bounds) -> str:
    """One condition for each of the user's columns, however many splits tested it, in the path's order."""
    features, by_feature = encoder.features(), {}
    for first, numbers in _number_encoders(encoder):
        own, n_numbers = {at - first: ends for at, ends in bounds.items()}, len(numbers.fill)
        indicators = {int(at): n_numbers + index for index, at in enumerate(numbers.had_missing)}
        for at in range(n_numbers):
            if tested := [feature for feature in (at, indicators.get(at)) if feature in own]:
                name = features[first + at].name
                by_feature[first + tested[0]] = _of_number(numbers, name, at, indicators.get(at), own)
    columns = encoder.schema.by_kind["category"]
    for column, category, span in zip(columns, encoder.categories, encoder.category_spans, strict=True):
        if tests := {at - span.start: bounds[at] for at in bounds if span.start <= at < span.stop}:
            first = span.start + next(iter(tests))
            by_feature[first] = _of_category(column.name, column.level_names, category, tests)
    first_term = encoder.spans[len(encoder.categories)].stop
    for at in bounds:
        if at >= first_term and at not in by_feature:  # A term, a text's score, a cross or an aggregate.
            by_feature[at] = _between(features[at].name, *np.round(bounds[at], 4))
    return " and ".join(by_feature[at] for at in bounds if at in by_feature) or "anything"


def _of_number(numbers: NumberEncoder, name: str, at: int, indicator: int | None, bounds: Bounds) -> str:
    """A missing value is filled with the median, so it passes the tests that the median passes."""
    is_indicator_tested = indicator is not None and indicator in bounds
    if indicator is not None and is_indicator_tested and bounds[indicator][0] >= 0:
        return f"{name} is missing"
    if at not in bounds:
        return f"{name} is known"
    low, high = bounds[at]
    if numbers.is_binary[at]:
        test = f"{name} = {numbers.decode(at, int(low >= 0)):.15g}"
    else:
        ends = [
            end if np.isinf(end) else _rounded(numbers, at, end, THRESHOLD_PRECISION) for end in (low, high)
        ]
        test = _between(name, *ends)
    may_be_missing = indicator is not None and not is_indicator_tested
    return f"({test} or missing)" if may_be_missing and low < _encoded_medians(numbers)[at] <= high else test


def _between(name: str, low: float, high: float) -> str:
    if np.isinf(high):
        return f"{name} > {low:.15g}"
    return f"{name} <= {high:.15g}" if np.isinf(low) else f"{low:.15g} < {name} <= {high:.15g}"


def _of_category(name: str, levels: Sequence[str], category: CategoryEncoder, tests: Bounds) -> str:
    """The levels that pass, or those that fail if a level never seen would pass."""
    table = category.table
    passes = np.all(
        [(low < table[:, at]) & (table[:, at] <= high) for at, (low, high) in tests.items()], axis=0
    )
    unseen_passes = passes[-1]
    named = [level for level, passed in zip(levels, passes, strict=False) if passed != unseen_passes]
    verb = "is not" if unseen_passes else "is"
    if len(named) > 1:
        verb += " one of"
    return f"{name} {verb} {listing(named, MAX_LEVELS)}"
