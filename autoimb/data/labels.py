"""The target: its classes, the rare one among them, and each row's code."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.parsing.cells import factorize
from autoimb.data.parsing.spelling import category_key
from autoimb.errors import InputError, listing, unknown
from autoimb.utils.arrays import Array

MAX_CLASSES = 100
#: A target with more spellings than this is over the limit, whatever their case and spacing.
MAX_SPELLINGS = 100 * MAX_CLASSES
#: Beyond this many classes, fewer than two rows for each mark a quantity or an id.
FEW_CLASSES = 10
#: 0/1 and boolean labels nearer to balance than this have 1 or True as their rare class.
NEAR_BALANCE = 2


@dataclass(frozen=True)
class Labels:
    """The user's labels in sorted order, and the position of the rare class."""

    classes: Array
    rare: int

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.classes]

    @property
    def rare_label(self) -> Any:
        return self.classes.tolist()[self.rare]

    def codes(self, y: Any) -> Array:
        """The positions of labels that this model must already know."""
        positions, distinct = _factorize_labels(y)
        return np.array([find_label(label, self.classes, "class") for label in distinct])[positions]


def read_labels(y: Any, allows_unlabelled: bool = False) -> tuple[Array, Array]:
    """The sorted classes and a code per row, or -1. Text that differs in case or spacing is one class."""
    if allows_unlabelled and np.ndim(y) == 1:
        y = pd.Series(y)
        is_known = ~_is_blank(*factorize(y))
        if is_known.any() and not is_known.all():
            codes = np.full(len(y), -1, dtype=np.int8)
            classes, codes[is_known] = read_labels(y[is_known].convert_dtypes())
            return classes, codes
    positions, distinct = _factorize_labels(y)
    if any(isinstance(label, float) and not label.is_integer() for label in distinct):
        raise InputError(
            "Unknown label type: continuous. The target holds fractions, so it is a quantity and not a "
            "class. Pass a column of classes, such as whether the quantity is above a limit."
        )
    keys = [category_key(label) for label in distinct[:MAX_SPELLINGS]]
    if len(set(keys)) > MAX_CLASSES or len(distinct) > MAX_SPELLINGS:
        raise InputError(
            f"The target has {len(distinct):,} different values, and the limit is {MAX_CLASSES} classes. "
            "If it is an id or a quantity, choose another target; else merge the smallest classes."
        )
    counts = np.bincount(positions)
    commonest = {keys[index]: distinct[index] for index in np.argsort(counts, kind="stable")}
    if any(isinstance(label, str) for label in distinct):
        commonest = {key: str(label).strip() for key, label in commonest.items()}
    try:
        order = sorted(commonest, key=commonest.__getitem__)
    except TypeError:
        raise InputError(
            f"Labels such as {distinct[0]!r} cannot be put in order. Pass text, booleans or whole numbers, "
            "such as an enum's names."
        ) from None
    labels = [commonest[key] for key in order]
    classes = np.array(labels, dtype=object if isinstance(labels[0], str) else None)
    return classes, np.array([order.index(key) for key in keys], dtype=np.int8)[positions]


def _factorize_labels(y: Any) -> tuple[Array, list[Any]]:
    if y is None:
        raise InputError(
            "This call requires y to be passed, but the target y is None. Pass each row's label."
        )
    if not isinstance(y, pd.Series):
        y = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
        if y.ndim != 1 and y.shape[1:] != (1,):
            raise InputError(f"y should be a 1d array with one label per row, but has the shape {y.shape}.")
        if y.dtype.kind == "c":
            raise InputError("Complex data not supported: the target must hold classes.")
        if y.ndim == 2:
            from sklearn.utils.validation import column_or_1d  # Slow to import, and rarely needed.

            y = column_or_1d(y, warn=True)
    if not len(y):
        raise InputError("There are no rows: found 0 sample(s). Pass a table with labelled rows.")
    positions, distinct = factorize(y)
    unlabelled = np.flatnonzero(_is_blank(positions, distinct))
    if len(unlabelled):
        raise InputError(
            f"The label is missing (NaN) in {len(unlabelled):,} rows, the first being row "
            f"{unlabelled[0] + 1:,}. Label those rows or remove them."
        )
    return positions, distinct


def _is_blank(positions: Array, distinct: list[Any]) -> Array:
    blank = [code for code, label in enumerate(distinct[:MAX_SPELLINGS]) if not category_key(label)]
    return np.isin(positions, [-1, *blank])


def find_label(label: object, classes: Array, purpose: str) -> int:
    """A label's position, whether it comes as 1, 1.0, "1", True or "TRUE"."""
    known = [category_key(known) for known in classes]
    if category_key(label) not in known:
        raise unknown(purpose, label, classes)
    return known.index(category_key(label))


def find_rare(classes: Array, counts: Array, weights: Array, pos_label: object) -> Labels:
    """Check that the classes can be learnt, and name the rare one, given each one's rows and weight."""
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"The target has one class only, {listing(classes[counts > 0])}. Pass rows of two or more."
        )
    if len(counts) > max(FEW_CLASSES, counts.sum() / 2):
        raise InputError(
            f"The target has {len(counts)} different values in {counts.sum():.0f} rows, so it is a "
            "quantity or an id. Pass a column of classes, or merge the smallest ones."
        )
    if np.count_nonzero(counts >= 2) < 2:
        raise InputError(
            f"Class {listing(classes[counts == 1])} has 1 sample: a single row cannot be both learnt and "
            "validated. Collect at least 2 rows of it, and 30 or more for a useful estimate."
        )
    if pos_label is not None:
        return Labels(classes, find_label(pos_label, classes, "class for pos_label called"))
    is_zero_one = [category_key(label) for label in classes] == ["0", "1"]
    if is_zero_one and weights.max() <= NEAR_BALANCE * weights.min():
        return Labels(classes, 1)
    # Weights that roughly balance the classes leave the choice to the rows.
    sizes = np.where(weights <= NEAR_BALANCE * weights.min(), counts, np.inf)
    return Labels(classes, len(counts) - 1 - int(np.argmin(sizes[::-1])))
