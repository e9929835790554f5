"""The loops that score rows, compiled by Numba when this module is first imported and then cached on disk.

Every kernel works on a block: a C-ordered array of shape (features, rows). Its inner loop runs along the
rows, so the compiler turns it into SIMD instructions, and a row's result does not depend on its block.

Kernels release the GIL and start no thread, so they are safe in a service's threads and after `fork`. Numba
checks no index. Each kernel therefore checks its shapes, and `Trees` checks its nodes before it calls one.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from autoimb.utils.arrays import TINY, Array

#: Inputs that `affine` adds to an output between one load and one store of it.
_UNROLL = 8
#: In a smaller block, walking each row down a tree is quicker than sweeping its splits over all the rows.
_MIN_ROWS_TO_SWEEP = 24
_LOG_TINY = math.log(TINY)
#: math.exp overflows a little above this.
_MAX_EXPONENT = 700.0
_MISMATCH = "the model's arrays do not fit together"

Kernel = Callable[..., None]


def _compiled(signature: str) -> Callable[[Kernel], Kernel]:
    """Compile for these argument types alone, so that no later call can start another compilation."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

    def decorate(function: Kernel) -> Kernel:
        try:
            kernel: Kernel = numba.njit(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # There is nowhere to write the cache, so each process compiles.
            kernel = numba.njit(signature, **options)(function)
        return kernel

    return decorate


@_compiled("void(f8[:, ::1], u4[::1], f8[:, ::1], f8[:, ::1])")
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


@_compiled("void(f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])")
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


@_compiled(
    "void(f4[:, ::1], u4[:, ::1], u4[::1], u4[::1], f4[::1], u4[::1], f4[:, ::1], u4[:, ::1], f8[:, ::1])"
)
def add_trees(
    block: Array,
    trees: Array,
    swept: Array,
    feature: Array,
    threshold: Array,
    left: Array,
    value: Array,
    scratch: Array,
    total: Array,
) -> None:
    """Add to `total` the leaf that each row reaches in each tree. `Trees` describes the arrays.

    A row of `trees` holds a tree's root, its first output, the range of its splits in `swept`, and whether
    those are all of its splits. They are swept first: each is tested on every row at once, with SIMD and no
    branch, and moves the rows that are at its node. Rows that are not yet at a leaf then walk on, a level at
    a time. Few rows walk from the root, down many trees together, so that their memory loads overlap.

    The three rows of `scratch` hold each (tree, row) pair's node, and the pairs and rows still walking.
    """
    n_rows = block.shape[1]
    one = np.uint32(1)
    group_size = scratch.shape[1] // n_rows
    for first in range(0, len(trees), group_size):
        end = min(first + group_size, len(trees))
        n_walking = np.uint32(0)
        for tree in range(first, end):
            offset = np.uint32((tree - first) * n_rows)
            root = trees[tree, 0]
            for row in range(np.uint32(n_rows)):
                scratch[0, offset + row] = root
            if n_rows >= _MIN_ROWS_TO_SWEEP:
                for position in range(trees[tree, 2], trees[tree, 3]):
                    split = swept[position]
                    column, cut, child = feature[split], threshold[split], left[split]
                    for row in range(np.uint32(n_rows)):
                        node = scratch[0, offset + row]
                        moved = np.uint32(child + one) if block[column, row] > cut else child
                        scratch[0, offset + row] = moved if node == split else node
                if trees[tree, 4]:
                    continue
            for row in range(np.uint32(n_rows)):
                node = scratch[0, offset + row]
                scratch[1, n_walking], scratch[2, n_walking] = offset + row, row
                n_walking += np.uint32(left[node] != node)

        while n_walking:
            n_left = np.uint32(0)
            for position in range(n_walking):
                pair, its_row = scratch[1, position], scratch[2, position]
                node = scratch[0, pair]
                node = np.uint32(left[node] + np.uint32(block[feature[node], its_row] > threshold[node]))
                scratch[0, pair] = node
                scratch[1, n_left], scratch[2, n_left] = pair, its_row
                n_left += np.uint32(left[node] != node)
            n_walking = n_left

        for tree in range(first, end):
            offset = np.uint32((tree - first) * n_rows)
            for k in range(np.uint32(len(value))):
                output = trees[tree, 1] + k
                for row in range(np.uint32(n_rows)):
                    total[output, row] += value[k, scratch[0, offset + row]]


@_compiled("void(f4[:, ::1], u4[:, ::1], f4[:, ::1], f4[:, :, ::1], u4[:, ::1], f8[:, ::1])")
def add_oblivious_trees(
    block: Array, feature: Array, threshold: Array, value: Array, scratch: Array, total: Array
) -> None:
    """Add to `total` the leaf that each row reaches in each tree. `ObliviousTrees` describes the arrays."""
    n_rows = block.shape[1]
    for tree in range(len(feature)):
        for row in range(n_rows):
            scratch[0, row] = 0
        for level in range(feature.shape[1]):
            column, cut, bit = feature[tree, level], threshold[tree, level], np.uint32(1 << level)
            for row in range(n_rows):
                scratch[0, row] |= bit if block[column, row] > cut else np.uint32(0)
        for k in range(len(total)):
            for row in range(n_rows):
                total[k, row] += value[tree, k, scratch[0, row]]


@_compiled("void(f8[:, ::1], b1, f8, f8[::1], f8, f8[:, ::1])")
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
