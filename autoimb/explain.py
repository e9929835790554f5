"""A single linear model or tree, in the original columns' names."""

from collections.abc import Iterator, Sequence

import numpy as np

from autoimb.calibration import Calibrator
from autoimb.encoding import Encoder
from autoimb.labels import Labels
from autoimb.models.network import Network
from autoimb.models.trees import Trees
from autoimb.steps import Blending


def explain(
    encoder: Encoder, model: Blending, final: Calibrator, labels: Labels
) -> tuple[str, list[str]] | None:
    """A heading and lines, the most telling first; None if the model is not one that a person can read."""
    if len(model.models) > 1:
        return None
    (only,), (own,) = model.models, model.calibrators
    if isinstance(only, Network) and only.basis is None and len(only.weights) == 1:
        heading = f"Change in the log-odds of {labels.names[labels.rare]!r}"
        return heading, _coefficients(encoder, only, own.slope * final.slope, labels)
    if isinstance(only, Trees) and len(only.roots) == 1 and not only.are_logits:
        leaves = list(_leaves(encoder, only, 0, []))
        values = only.value[:, [leaf for leaf, _ in leaves]].astype(np.float64)
        proba = final.apply(own.apply(np.concatenate([1 - values, values]) if len(labels) == 2 else values))
        shown = np.full(len(leaves), labels.rare) if len(labels) == 2 else proba.argmax(axis=0)
        return "Rules", [
            f"{proba[shown[at], at]:6.1%} {labels.names[shown[at]]}  if {' and '.join(leaves[at][1]) or 'anything'}"
            for at in np.argsort(-proba[labels.rare], kind="stable")
        ]
    return None


def _coefficients(encoder: Encoder, linear: Network, slope: float, labels: Labels) -> list[str]:
    weights = linear.weights[0]
    if len(labels) == 2:
        effects = slope * weights[:, 0] * (1 if labels.rare else -1)
    else:
        effects = slope * (weights[:, labels.rare] - np.delete(weights, labels.rare, axis=1).mean(axis=1))
    features, numbers, lines = encoder.features(), encoder.numbers, []
    for at in np.argsort(-np.abs(effects), kind="stable"):
        step = ""
        if at < len(numbers.scale):
            ends = (0, 1) if numbers.mean[at] == numbers.fill[at] else (-0.5, 0.5)
            step = " from {:.4g} to {:.4g}".format(*(numbers.original(at, end) for end in ends))
        lines.append(f"{effects[at]:+6.2f}  {features[at].name}{step}")
    return lines


def _leaves(
    encoder: Encoder, tree: Trees, node: int, path: Sequence[str]
) -> Iterator[tuple[int, Sequence[str]]]:
    if tree.left[node] == node:
        yield node, path
        return
    at, cut = int(tree.feature[node]), float(tree.threshold[node])
    name = encoder.features()[at].name
    if at < len(encoder.numbers.scale):
        cut = encoder.numbers.original(at, cut)
    is_flag = at >= len(encoder.numbers.scale) and not name.endswith(")")
    tests = (f"not ({name})", name) if is_flag else (f"{name} <= {cut:.5g}", f"{name} > {cut:.5g}")
    for side, test in enumerate(tests):
        yield from _leaves(encoder, tree, int(tree.left[node]) + side, [*path, test])
