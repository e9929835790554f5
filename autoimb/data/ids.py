"""Tell ids from features: those that number the rows, and those that stand for a person."""

import re

import numpy as np

from autoimb.utils.arrays import Array, divide

ROW_ID = "a row id"
REPEATING_ID = "a repeating id; pass it as groups to validate on unseen ones, or as categorical to use it"
#: With fewer rows, any column may be free of repeats by chance.
MIN_ROWS = 20
#: With fewer values, a column named like an id is a code, such as one of a dozen shops.
MIN_VALUES = 50
#: An id is present in this share of the rows. In fewer, whether it is present is a feature.
MIN_PRESENT = 0.97
#: A row id has this share of distinct values.
MIN_DISTINCT = 0.98
#: A running number leaves out at most this share of the numbers in its range.
MAX_SKIPPED = 0.75
#: A shop or a terminal has this many rows. A person has fewer, or all but one label in all of them.
MANY_ROWS, PERSON_CORRELATION = 8, 0.9

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)|^(index|row|key|unnamed: 0))$|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"(?i:(^|[\W_])(no|nr|number|ref|reference|serial|key)\.?)$|[a-z](No|Nr|Number)$")
_ENTITY_NAME = re.compile(
    r"(?i)(account|card|client|customer|device|group|household|machine|member|patient|person|site|subject|user)"
    r"[\W_]?(no|nr|num|number|code|key|id)?"
)


def names_an_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def names_an_entity(name: str) -> bool:
    """Whether a column is named for people or things that have several rows each."""
    return bool(_ENTITY_NAME.fullmatch(name))


def hardly_repeats(n_distinct: int, n_present: int) -> bool:
    return n_distinct >= max(MIN_ROWS, MIN_DISTINCT * n_present)


def is_running_number(whole: Array, name: str, n_rows: int) -> bool:
    """Whether whole numbers, sampled from so many rows, count off those rows.

    A quantity that filled its range as densely would repeat a value about every third time that it came
    within a step of another. Being in order is no sign by itself, as a table may be sorted by any quantity.
    """
    gaps = np.diff(np.sort(whole))
    if not hardly_repeats(1 + int(np.count_nonzero(gaps)), len(whole)):
        return False
    step = gaps[gaps > 0].min()
    low, high = np.quantile(whole, [0.01, 0.99])
    is_dense = (1 - MAX_SKIPPED) * (high - low) < step * n_rows
    avoids_repeats = 10 * np.count_nonzero(gaps == 0) <= np.count_nonzero(gaps == step)
    changes = np.sign(np.diff(whole))
    is_in_order = abs(changes.sum()) >= MIN_DISTINCT * len(changes)
    return bool((is_dense and avoids_repeats) or (is_in_order and _SERIAL_NAME.search(name)))


def stands_for_a_person(groups: Array, is_rare: Array, stands_for: Array) -> bool:
    """Whether a model could learn little from an id but to recognise those that it trained on."""
    sizes = np.bincount(groups, stands_for)
    n_rows = 1 + np.average(sizes[groups] - stands_for, weights=stands_for)
    return bool(n_rows < MANY_ROWS or label_correlation(groups, is_rare, stands_for) > PERSON_CORRELATION)


def label_correlation(groups: Array, is_rare: Array, weight: Array) -> float:
    """The intraclass correlation: 1 if a rare row's companions are all rare, and 0 if they are as any."""
    rare_weight = weight * is_rare
    companions, rare_companions = (np.bincount(groups, each)[groups] - each for each in (weight, rare_weight))
    by_chance = rare_weight.sum() / weight.sum()
    return float(
        divide(divide(rare_weight @ rare_companions, rare_weight @ companions) - by_chance, 1 - by_chance)
    )
