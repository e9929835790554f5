"""The errors and warnings that autoimb raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class AutoImbError(Exception):
    """Base of every error that autoimb raises on purpose."""


class InputError(AutoImbError, ValueError):
    """The user's data, file or option cannot be used as it is."""


class SearchError(AutoImbError, RuntimeError):
    """The search could not run, or none of its trials finished."""


class OutOfMemoryError(AutoImbError, MemoryError):
    """The table is within the limits, but too big for this machine."""


class AutoImbWarning(UserWarning):
    """Something that the user should know, though the call went through."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items, and count the rest."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is none of the known ones, with the nearest of them."""
    names = [str(item) for item in known]
    nearest = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"There is no {what} {str(name)!r}.{hint} Choose from {listing(names, 24)}.")


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(
            "There is not enough memory for this table. Pass fewer columns or a shorter time_budget, which "
            "keeps fewer rows; or pass the rows as a folder of Parquet files."
        ) from error
