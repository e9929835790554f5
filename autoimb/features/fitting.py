"""Learn an encoder from training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from autoimb.data.schema import Schema, Values
from autoimb.features.encoder import CategoryEncoder, Encoder, NumberEncoder, SparseEncoder
from autoimb.utils.arrays import Array, Matrix, Split, divide, one_hot, spaced

#: Rows enough to find a column's median and shape.
SHAPE_ROWS = 2_000
#: Squares of larger numbers would overflow.
HUGE = 1e150
#: A column whose skew and excess kurtosis come to less than this is left straight.
BEND_ABOVE = 1.0
#: Up to this many levels each gets a column; of more, only those with `MARKED_SHARE` of the rows.
FEW_LEVELS = 16
MARKED_SHARE = 0.04
#: A level's class rate is pulled to the overall rate as if by this many rows of the class.
LIFT_PRIOR = 3.0
#: Class rates and sparse scores are kept for this many of the largest classes.
MOST_CLASSES = 8
PICKED_TERMS = 100


@dataclass(frozen=True)
class Encoded:
    encoder: Encoder
    matrix: Matrix
    #: Groups of columns that a synthetic row must take whole from a real one: flags and categories.
    blocks: Sequence[slice]


def fit_encoder(schema: Schema, values: Values, y: Array, splits: Sequence[Split]) -> Encoded:
    """Fit on these rows and encode them.

    What is learnt from labels is cross-fitted over `splits`, so that no row's features hold its own label.
    """
    common = np.argsort(-np.bincount(y), kind="stable")[: min(MOST_CLASSES, len(np.unique(y)))]
    targets = one_hot(y, y.max() + 1)[common[1:] if len(common) == 2 else common]
    numbers, is_flag = _fit_numbers(values.numbers)
    parts = numbers.transform(values.numbers)
    flags = np.flatnonzero(np.append(is_flag, np.ones(len(numbers.flagged))))
    blocks, width = [slice(at, at + 1) for at in flags], len(is_flag) + len(numbers.flagged)
    categories, sparse_blocks = [], []
    for column, codes in zip(schema.by_kind["category"], values.codes, strict=True):
        category, part = _fit_category(codes, max(column.levels.values(), default=-1) + 2, targets, splits)
        categories.append(category)
        parts.append(part)
        blocks.append(slice(width, width := width + part.shape[1]))
    for block in values.sparse:
        sparse_block, part = _fit_sparse(block, targets, splits)
        sparse_blocks.append(sparse_block)
        parts.append(part)
    matrix = np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))
    return Encoded(Encoder(schema, numbers, categories, sparse_blocks), matrix, blocks)


def _fit_numbers(numbers: Array) -> tuple[NumberEncoder, Array]:
    """The encoder, and which columns have just two values. Those become 0 and 1, the rest as wide."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    flagged, known = np.flatnonzero(np.isnan(low)), numbers
    if not (np.maximum(-low, high) < HUGE).all():
        known = np.where(np.abs(numbers) < HUGE, numbers, np.nan)
        low, high = (np.nan_to_num(extreme.reduce(known, axis=0)) for extreme in (np.fmin, np.fmax))
    is_flag = ~((known > low) & (known < high)).any(axis=0)
    span = np.where(high > low, high - low, 1)
    fill, mean, scale = low.copy(), low.copy(), span.copy()
    graded = np.flatnonzero(~is_flag)
    # Sorted, with the extremes beside the sample, so that each column has a spread and a median.
    sample = np.vstack([known[spaced(len(known), SHAPE_ROWS), graded], low[graded], high[graded]])
    sample = np.sort(np.ascontiguousarray(sample.T), axis=1)
    fill[graded] = sample[np.arange(len(graded)), np.isfinite(sample).sum(axis=1) // 2]
    sample = np.where(np.isnan(sample), fill[graded, None], sample)
    bent, origin, unit = _find_bends((sample - low[graded, None]) / span[graded, None])
    origin, unit = low[graded[bent]] + origin * span[graded[bent]], unit * span[graded[bent]]
    sample[bent] = np.arcsinh((sample[bent] - origin[:, None]) / unit[:, None])
    mean[graded] = sample.mean(axis=1)
    scale[graded] = np.maximum(2 * sample.std(axis=1), np.ptp(sample, axis=1) / 5)
    encoder = NumberEncoder(fill, low - span, high + span, graded[bent], origin, unit, mean, scale, flagged)
    return encoder, is_flag


def _find_bends(columns: Array) -> tuple[Array, Array, Array]:
    """Of columns scaled to [0, 1], those that asinh makes more bell-shaped, with the best origin and unit."""
    skewed = np.flatnonzero(_oddness(columns) > BEND_ABOVE)
    columns, each = columns[skewed], np.arange(len(skewed))
    median = np.median(columns, axis=1)
    bottom = np.zeros_like(median)
    # A spike at zero stands for both tails: its median distance is taken over the values off the spike.
    above, around = _typical(columns), _typical(np.abs(columns - median[:, None]))
    origins, units = np.array([median, bottom, bottom]), np.array([2 * around, above, above / 6])
    oddness = [
        _oddness(np.arcsinh((columns - o[:, None]) / u[:, None])) for o, u in zip(origins, units, strict=True)
    ]
    best = np.argmin(oddness, axis=0)
    return skewed, origins[best, each], units[best, each]


def _typical(distances: Array) -> Array:
    """Each row's median over the distances that are not zero."""
    middle = (distances.shape[1] + (distances == 0).sum(axis=1)) // 2
    return np.asarray(np.maximum(np.sort(distances, axis=1)[np.arange(len(distances)), middle], 1e-140))


def _oddness(columns: Array) -> Array:
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares = centred * centred
    variance = squares.mean(axis=1)
    skew = divide((squares * centred).mean(axis=1), variance**1.5)
    kurtosis = divide((squares * squares).mean(axis=1), variance**2)
    return np.asarray(np.abs(skew) + np.maximum(kurtosis - 3, 0) / 4)


def _fit_category(
    codes: Array, size: int, targets: Array, splits: Sequence[Split]
) -> tuple[CategoryEncoder, Matrix]:
    codes = codes % size  # Unseen levels take the last row.
    counts = np.bincount(codes, minlength=size)
    seen = np.flatnonzero(counts[:-1])
    is_few = len(seen) <= FEW_LEVELS and not counts[-1]
    marked = seen if is_few else seen[counts[seen] >= MARKED_SHARE * len(codes)]
    if is_few and len(seen) == 2:
        marked = seen[[np.argmin(counts[seen])]]
    table = (np.arange(size)[:, None] == marked).astype(np.float32)
    if is_few:
        return CategoryEncoder(table, marked), table[codes]
    # The least count is the same for levels seen once and never, as a new row's level adds to neither.
    frequency = np.log(np.maximum(np.append(counts[:-1], 0), 2) / 2) / np.log(len(codes) + 1)
    table = np.column_stack([table, frequency, _lifts(codes, targets, size)]).astype(np.float32)
    encoded = table[codes]
    encoded[:, -len(targets) :] = 0
    for train, valid in splits:
        encoded[valid, -len(targets) :] = _lifts(codes[train], targets[:, train], size)[codes[valid]]
    return CategoryEncoder(table, marked), encoded


def _lifts(codes: Array, targets: Array, size: int) -> Array:
    """For each level and class, the log of the rows found over the rows expected."""
    found = np.array([np.bincount(codes, target, size) for target in targets])
    expected = np.bincount(codes, minlength=size) * targets.mean(axis=1, keepdims=True)
    lifts: Array = np.log((found + LIFT_PRIOR) / (expected + LIFT_PRIOR)).T
    lifts[-1] = 0
    return lifts


def _fit_sparse(block: Any, targets: Array, splits: Sequence[Split]) -> tuple[SparseEncoder, Matrix]:
    scale = np.ravel(abs(block).max(axis=0).toarray())
    used = np.flatnonzero(scale)
    scaled = block[:, used] @ sparse.diags_array(1 / scale[used])
    present = abs(scaled)
    expected = present.sum(axis=0)[:, None] * targets.mean(axis=1)
    surprise = ((present.T @ targets.T - expected) ** 2 / (expected + 1)).sum(axis=1)
    picked = np.sort(used[np.argsort(-surprise, kind="stable")[:PICKED_TERMS]])
    coef = np.zeros((block.shape[1], len(targets)), dtype=np.float32)
    coef[used], intercept = _fit_linear(scaled, targets)
    coef[used] /= scale[used, None]
    encoder = SparseEncoder(picked, scale[picked], coef, intercept)
    encoded = encoder.transform(block)
    encoded[:, len(picked) :] = 0
    for train, valid in splits:
        inner_coef, inner_intercept = _fit_linear(scaled[train], targets[:, train])
        encoded[valid, len(picked) :] = np.arcsinh(scaled[valid] @ inner_coef + inner_intercept)
    return encoder, encoded


def _fit_linear(block: Any, targets: Array) -> tuple[Array, Array]:
    """One logistic regression per target, with scores centred on the training rows."""
    coef = np.zeros((block.shape[1], len(targets)))
    for index, target in enumerate(targets):
        if block.shape[1] and 0 < target.sum() < len(target):
            model = LogisticRegression(
                C=0.3, class_weight="balanced", solver="liblinear", tol=1e-2, random_state=0
            )
            coef[:, index] = model.fit(sparse.csr_matrix(block, copy=True), target).coef_[0]
    return coef, -(block @ coef).mean(axis=0)
