"""Columns by name, however the names are typed or spelled."""

import re
from collections.abc import Iterable, Sequence

from autoimb.data.parsing.spelling import name_key
from autoimb.errors import unknown


def column_names(labels: Iterable[object]) -> list[str]:
    """Names as text, with repeats numbered as `pandas.read_csv` numbers them: a, a.1, a.2."""
    names = [str(label) for label in labels]
    if len(set(names)) == len(names):
        return names
    taken, seen = set(names), set()
    for position, name in enumerate(names):
        if name in seen:
            names[position] = next(
                f"{name}.{n}" for n in range(1, len(taken) + 2) if f"{name}.{n}" not in taken
            )
            taken.add(names[position])
        seen.add(name)
    return names


def match_names(wanted: Iterable[object], names: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: its exact match, else the only one that is spelled like it."""
    exact = {name: position for position, name in enumerate(names)}
    asked = [str(name) for name in wanted]
    if all(name in exact for name in asked):
        return [exact[name] for name in asked]
    loose: dict[str, int | None] = {}
    for name in exact.keys() - set(asked):
        loose[name_key(name)] = None if name_key(name) in loose else exact[name]
    return [exact[name] if name in exact else loose.get(name_key(name)) for name in asked]


def natural_order(name: str) -> list[int | str]:
    """A key for sorting that puts x2 before x10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d{1,18})", name))]


def find_column(name: object, names: Sequence[str], purpose: str) -> int:
    """The position of a column that the user named."""
    (position,) = match_names([name], names)
    if position is None:
        raise unknown(f"{purpose} column", name, names)
    return position
