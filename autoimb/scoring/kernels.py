"""The loops that score rows, compiled by Numba when this module is first imported and then cached on disk.

Every kernel works on a block: a C-ordered array of shape (features, rows). Its inner loop runs along the
rows, so the compiler turns it into SIMD instructions, and a row's result does not depend on its block.

Kernels release the GIL and start no thread, so they are safe in a service's threads and after `fork`. Numba
checks no index unless asked. So a kernel checks its shapes, and `Trees` checks its nodes before it calls one.
"""

import math

import numpy as np

from autoimb.utils.arrays import TINY, Array
from autoimb.utils.compiled import CODES, compiled, inlined

#: Inputs that `affine` adds to an output between one load and one store of it.
_UNROLL = 8
#: Leaves that are added to a total between one load and one store of it.
TREES_PER_PASS = 4
#: In a smaller block, walking each row down a tree is quicker than sweeping its splits over all the rows.
_MIN_ROWS_TO_SWEEP = 24
_LOG_TINY = math.log(TINY)
#: math.exp overflows a little above this.
_MAX_EXPONENT = 700.0
_MISMATCH = "the model's arrays do not fit together"


@compiled("void(f8[:, ::1], u4[::1], f8[:, ::1], f8[:, ::1])")
def rescale(block: Array, sources: Array, settings: Array, out: Array) -> None:
    """out[j] = (clip(block[sources[j]], low, high) - shift) / scale, with `fill` in place of a NaN.

    Row j of `settings` holds fill, low, high, shift and scale.
    """
    n_outputs, n_rows = out.shape
    if block.shape[1] != n_rows or len(sources) != n_outputs or settings.size != 5 * len(settings):
        raise ValueError(_MISMATCH)
    for j in range(n_outputs):
        source = sources[j]
        if source >= len(block) or j >= len(settings):
            raise ValueError(_MISMATCH)
        fill, low, high = settings[j, 0], settings[j, 1], settings[j, 2]
        shift, scale = settings[j, 3], settings[j, 4]
        for row in range(n_rows):
            value = block[source, row]
            value = low if value < low else value
            value = high if value > high else value
            value = fill if value != value else value
            out[j, row] = (value - shift) / scale


@compiled(f"void({CODES}, i8[::1], i8[::1], f4[::1], f4[:, ::1])", checks_bounds=True)
def look_up(codes: Array, sources: Array, starts: Array, cells: Array, out: Array) -> None:
    """out[j] = cells[starts[j] + codes[sources[j]]]"""
    for j in range(len(out)):
        source, start = sources[j], starts[j]
        for row in range(out.shape[1]):
            out[j, row] = cells[start + codes[source, row]]


@compiled("void(f4[:, ::1], u4[::1], u4[::1], f8[::1], f8[::1], f4[:, ::1])")
def project(block: Array, bounds: Array, features: Array, weights: Array, total: Array, out: Array) -> None:
    """out = weights.T @ block, for weights in compressed sparse columns. `total` is scratch space."""
    n_rows = block.shape[1]
    for j in range(len(out)):
        for row in range(n_rows):
            total[row] = 0
        for at in range(bounds[j], bounds[j + 1]):
            feature, weight = features[at], weights[at]
            for row in range(n_rows):
                total[row] += weight * block[feature, row]
        for row in range(n_rows):
            out[j, row] = total[row]


@compiled("void(f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])")
def affine(block: Array, weights: Array, bias: Array, out: Array) -> None:
    """out = weights.T @ block + bias. Unlike BLAS, it has no thread pool that the process must share."""
    n_inputs, n_rows = block.shape
    n_outputs = len(out)
    if len(weights) != n_inputs or weights.shape[1] != n_outputs:
        raise ValueError(_MISMATCH)
    if len(bias) != n_outputs or out.shape[1] != n_rows:
        raise ValueError(_MISMATCH)
    for j in range(n_outputs):
        start = bias[j]
        for row in range(n_rows):
            out[j, row] = start
    n_unrolled = n_inputs - n_inputs % _UNROLL
    for first in range(0, n_unrolled, _UNROLL):
        for j in range(n_outputs):
            for row in range(n_rows):
                total = out[j, row]
                for step in range(_UNROLL):
                    total += weights[first + step, j] * block[first + step, row]
                out[j, row] = total
    for i in range(n_unrolled, n_inputs):
        for j in range(n_outputs):
            weight = weights[i, j]
            for row in range(n_rows):
                out[j, row] += weight * block[i, row]


@inlined
def _add_leaves(value: Array, leaves: Array, total: Array) -> None:
    """total[k, row] += value[k, leaves[tree, row]] for every tree."""
    n_rows = total.shape[1]
    n_unrolled = len(leaves) - len(leaves) % TREES_PER_PASS
    for k in range(len(value)):
        for first in range(0, n_unrolled, TREES_PER_PASS):
            for row in range(n_rows):
                partial = np.float32(0)
                for step in range(TREES_PER_PASS):
                    partial += value[k, leaves[first + step, row]]
                total[k, row] += partial
        for tree in range(n_unrolled, len(leaves)):
            for row in range(n_rows):
                total[k, row] += value[k, leaves[tree, row]]


@inlined
def _walk(
    block: Array,
    feature: Array,
    threshold: Array,
    left: Array,
    nodes: Array,
    pairs: Array,
    n_pairs: np.uint32,
) -> None:
    """Move some (tree, row) `pairs` of `nodes` down to their leaves.

    All take a step before any takes the next, so that their memory loads overlap.
    """
    while n_pairs:
        n_left = np.uint32(0)
        for position in range(n_pairs):
            tree, row = pairs[0, position], pairs[1, position]
            node = nodes[tree, row]
            node = np.uint32(left[node] + np.uint32(block[feature[node], row] > threshold[node]))
            nodes[tree, row] = node
            pairs[0, n_left], pairs[1, n_left] = tree, row
            n_left += np.uint32(left[node] != node)
        n_pairs = n_left


@compiled(
    "void(f4[:, ::1], u4[:, :, ::1], u4[:, ::1], u4[::1], f4[::1], u4[::1], f4[:, ::1], "
    "u4[:, ::1], u4[:, ::1], f8[:, ::1])"
)
def add_trees(
    block: Array,
    trees: Array,
    swept: Array,
    feature: Array,
    threshold: Array,
    left: Array,
    value: Array,
    nodes: Array,
    pairs: Array,
    total: Array,
) -> None:
    """Add to `total` the leaf that each row reaches in each tree. `Trees` describes the arrays.

    A tree's busy splits are swept: each is tested on every row at once, with SIMD and no branch. All rows
    start where going left at every swept split leads, and a split moves those that should have gone right.
    Rows that are not at a leaf after that walk on. In a small block, they walk from the root.

    `nodes` and `pairs` are scratch space for as many trees at a time as `nodes` has rows.
    """
    n_rows = block.shape[1]
    may_sweep = n_rows >= _MIN_ROWS_TO_SWEEP
    for turn in range(len(trees)):
        for first in range(0, trees.shape[1], len(nodes)):
            n_trees = min(len(nodes), trees.shape[1] - first)
            n_pairs = np.uint32(0)
            for slot in range(n_trees):
                tree = first + slot
                start = trees[turn, tree, 1] if may_sweep else trees[turn, tree, 0]
                for row in range(n_rows):
                    nodes[slot, row] = start
                if may_sweep:
                    for position in range(trees[turn, tree, 2], trees[turn, tree, 3]):
                        split, if_left, if_right = swept[position, 0], swept[position, 1], swept[position, 2]
                        column, cut = feature[split], threshold[split]
                        # Adding a jump stores every row. Storing only those that move compiles to a masked
                        # store, which is five times as slow on AMD processors without AVX-512.
                        jump = np.uint32(if_right - if_left)
                        for row in range(n_rows):
                            node = nodes[slot, row]
                            goes_right = (node == if_left) & (block[column, row] > cut)
                            nodes[slot, row] = node + (jump if goes_right else np.uint32(0))
                    if trees[turn, tree, 4]:
                        continue
                for row in range(n_rows):
                    node = nodes[slot, row]
                    pairs[0, n_pairs], pairs[1, n_pairs] = slot, row
                    n_pairs += np.uint32(left[node] != node)
            _walk(block, feature, threshold, left, nodes, pairs, n_pairs)
            _add_leaves(value, nodes[:n_trees], total[turn * len(value) :])


@compiled("void(f4[:, ::1], u4[:, ::1], f4[:, ::1], f4[:, ::1], u4[:, ::1], f8[:, ::1])")
def add_oblivious_trees(
    block: Array, feature: Array, threshold: Array, value: Array, leaves: Array, total: Array
) -> None:
    """Add to `total` the leaf that each row reaches in each tree. `ObliviousTrees` describes the arrays.

    `value` has every tree's leaves end to end. `leaves` is scratch space, with a row for each tree at a time.
    """
    n_rows, n_levels = block.shape[1], feature.shape[1]
    for first in range(0, len(feature), len(leaves)):
        n_trees = min(len(leaves), len(feature) - first)
        for slot in range(n_trees):
            tree = first + slot
            for row in range(n_rows):
                leaves[slot, row] = tree << n_levels
            for level in range(n_levels):
                column, cut, bit = feature[tree, level], threshold[tree, level], np.uint32(1 << level)
                for row in range(n_rows):
                    leaves[slot, row] |= bit if block[column, row] > cut else np.uint32(0)
        _add_leaves(value, leaves[:n_trees], total)


@compiled("void(f8[:, ::1], b1, f8, f8[::1], f8, f8[:, ::1])")
def add_calibrated(
    scores: Array, are_logits: bool, slope: float, offsets: Array, weight: float, total: Array
) -> None:
    """total += weight * softmax(slope * log(max(p, TINY)) + offsets), for the probabilities p of `scores`.

    The scores are logits or probabilities: one row for each class, or for the second alone of two. With
    more than two classes, they are overwritten.
    """
    n_classes, n_rows = total.shape
    n_scores = len(scores)
    is_one_of_two = n_scores == 1 and n_classes == 2
    if scores.shape[1] != n_rows or len(offsets) != n_classes or not (n_scores == n_classes or is_one_of_two):
        raise ValueError(_MISMATCH)
    for row in range(n_rows):
        if n_classes == 2:
            second = scores[n_scores - 1, row]
            if are_logits:
                log_odds = second if is_one_of_two else second - scores[0, row]
                log_odds = min(max(log_odds, _LOG_TINY), -_LOG_TINY)
            else:
                first = 1 - second if is_one_of_two else scores[0, row]
                log_odds = math.log(max(second, TINY) / max(first, TINY))
            odds = math.exp(min(slope * log_odds + offsets[1] - offsets[0], _MAX_EXPONENT))
            total[0, row] += weight / (1 + odds)
            total[1, row] += weight * odds / (1 + odds)
            continue

        log_sum, highest = 0.0, -math.inf
        if are_logits:
            for k in range(n_classes):
                highest = max(highest, scores[k, row])
            for k in range(n_classes):
                log_sum += math.exp(scores[k, row] - highest)
            log_sum, highest = highest + math.log(log_sum), -math.inf
        for k in range(n_classes):
            log_p = scores[k, row] - log_sum if are_logits else math.log(max(scores[k, row], TINY))
            scores[k, row] = slope * max(log_p, _LOG_TINY) + offsets[k]
            highest = max(highest, scores[k, row])
        odds_sum = 0.0
        for k in range(n_classes):
            scores[k, row] = math.exp(scores[k, row] - highest)
            odds_sum += scores[k, row]
        for k in range(n_classes):
            total[k, row] += weight * scores[k, row] / odds_sum
