"""A single linear model or tree, in the original columns' names."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from autoimb.data.labels import Labels
from autoimb.errors import listing
from autoimb.features.encoder import CategoryEncoder, Encoder, NumberEncoder
from autoimb.model.steps import Blending
from autoimb.scoring.network import Network
from autoimb.scoring.trees import Trees
from autoimb.utils.arrays import Array
from autoimb.validation.calibration import Calibrator

#: A number is rounded to within this much of its column's encoded unit: coarsely in a step, finely in a rule.
STEP_GRAIN, CUT_GRAIN = 0.05, 1e-4
MOST_LEVELS = 20

#: For each feature that a path tests, the encoded values that pass: above the first, and up to the second.
Bounds = Mapping[int, tuple[float, float]]


def explain(
    encoder: Encoder, model: Blending, final: Calibrator, labels: Labels
) -> tuple[str, list[str]] | None:
    """A heading and lines, the most telling first; None if the model is not one that a person can read.

    Each line is a figure, then what it is the figure of.
    """
    if len(model.models) > 1:
        return None
    (only,), (own,) = model.models, model.calibrators
    if isinstance(only, Network) and only.basis is None and len(only.weights) == 1:
        of = repr(labels.names[labels.rare]) if len(labels) == 2 else "a class against the others' mean"
        heading = f"Change in the log-odds of {of}" + ", before isotonic calibration" * bool(final.curves)
        return heading, _coefficients(encoder, own.slope * final.slope * only.weights[0], labels)
    if isinstance(only, Trees) and len(only.roots) == 1 and not only.are_logits:
        leaves, bounds = zip(*_leaves(only, 0, {}), strict=True)
        values = only.value[:, list(leaves)].astype(np.float64)
        proba = final.apply(own.apply(np.concatenate([1 - values, values]) if len(labels) == 2 else values))
        shown = np.full(len(leaves), labels.rare) if len(labels) == 2 else proba.argmax(axis=0)
        return "Rules", [
            f"{proba[shown[at], at]:6.1%} {labels.names[shown[at]]}  if {_conditions(encoder, bounds[at])}"
            for at in np.argsort(-proba[labels.rare], kind="stable")
        ]
    return None


def _coefficients(encoder: Encoder, weights: Array, labels: Labels) -> list[str]:
    """`weights` has a column for each class, or for the second alone of two."""
    if len(labels) == 2:
        effects, prefixes = weights * (1 if labels.rare else -1), [""]
    else:
        effects = (weights - weights.mean(axis=1, keepdims=True)) * len(labels) / (len(labels) - 1)
        prefixes = [f"{name!r}: " for name in labels.names]
    names, ends = [feature.name for feature in encoder.features()], _steps(encoder.numbers)
    for at, (start, end) in enumerate(ends.T):
        names[at] += f" from {start:.15g} to {end:.15g}"
    effects[: ends.shape[1]] *= np.diff(encoder.numbers.transform(ends)[0], axis=0).T
    order = np.unravel_index(np.argsort(-np.abs(effects), axis=None, kind="stable"), effects.shape)
    return [
        f"{effects[at, code]:+6.2f}  {prefixes[code]}{names[at]}" for at, code in zip(*order, strict=True)
    ]


def _steps(numbers: NumberEncoder) -> Array:
    """Two round values of each column: its median, and one an encoded unit away on its longer side."""
    median = numbers.transform(numbers.fill[None])[0][0]
    other = median + np.where(numbers.high - numbers.fill >= numbers.fill - numbers.low, 1, -1)
    ends = [
        [_rounded(numbers, at, end, STEP_GRAIN) for at, end in enumerate(side)] for side in (median, other)
    ]
    return np.sort(ends, axis=0)


def _rounded(numbers: NumberEncoder, at: int, encoded: float, grain: float) -> float:
    """The user's value, with the digits that tell it from one a grain away."""
    value = numbers.original(at, encoded)
    gap = max(numbers.original(at, encoded + grain) - value, float(np.spacing(abs(value))))
    return round(value, -int(np.floor(np.log10(gap)))) + 0.0  # Adding zero drops the sign of a zero.


def _leaves(tree: Trees, node: int, bounds: Bounds) -> Iterator[tuple[int, Bounds]]:
    if tree.left[node] == node:
        yield node, bounds
        return
    at, cut, left = int(tree.feature[node]), float(tree.threshold[node]), int(tree.left[node])
    low, high = bounds.get(at, (-np.inf, np.inf))
    yield from _leaves(tree, left, {**bounds, at: (low, cut)})
    yield from _leaves(tree, left + 1, {**bounds, at: (cut, high)})


def _conditions(encoder: Encoder, bounds: Bounds) -> str:
    """One condition for each of the user's columns, however many splits tested it."""
    numbers, features = encoder.numbers, encoder.features()
    n_numbers, found = len(numbers.scale), {}
    flag_of = {int(at): n_numbers + index for index, at in enumerate(numbers.flagged)}
    for at in range(n_numbers):
        if own := [tested for tested in (at, flag_of.get(at)) if tested in bounds]:
            found[own[0]] = _of_number(numbers, features[at].name, at, flag_of.get(at), bounds)
    start = n_numbers + len(flag_of)
    for column, category in zip(encoder.schema.by_kind["category"], encoder.categories, strict=True):
        end = start + category.table.shape[1]
        if tests := {at - start: bounds[at] for at in bounds if start <= at < end}:
            found[start + next(iter(tests))] = _of_category(column.name, column.level_names, category, tests)
        start = end
    found |= {at: _between(features[at].name, *np.round(bounds[at], 4)) for at in bounds if at >= start}
    return " and ".join(found[at] for at in bounds if at in found) or "anything"


def _of_number(numbers: NumberEncoder, name: str, at: int, flag: int | None, bounds: Bounds) -> str:
    """A missing value is filled with the median, so it passes the tests that the median passes."""
    tested = None if flag is None else bounds.get(flag)
    if tested and tested[0] >= 0:
        return f"{name} is missing"
    if at not in bounds:
        return f"{name} is known"
    may_be_missing = flag is not None and not tested
    low, high = bounds[at]
    median = numbers.transform(numbers.fill[None])[0][0, at]
    if _has_two_values(numbers, at):
        test = f"{name} = {numbers.original(at, int(low >= 0)):.15g}"
    else:
        ends = (end if np.isinf(end) else _rounded(numbers, at, end, CUT_GRAIN) for end in (low, high))
        test = _between(name, *ends)
    return f"({test} or missing)" if may_be_missing and low < np.float32(median) <= high else test


def _has_two_values(numbers: NumberEncoder, at: int) -> bool:
    """Only such a column starts at zero, and has its lower bound one unit below that."""
    start, unit = numbers.fill[at], numbers.scale[at]
    return bool(start == numbers.mean[at] and start - unit == numbers.low[at])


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
    named = [level for level, passed in zip(levels, passes, strict=False) if passed != passes[-1]]
    return f"{name} is {'not ' * bool(passes[-1])}{'one of ' * (len(named) > 1)}{listing(named, MOST_LEVELS)}"
