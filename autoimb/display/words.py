"""Names and figures as a reader would write them."""

from collections.abc import Mapping, Sequence

import numpy as np

from autoimb.metrics.predictions import Predictions
from autoimb.utils.text import figure, printable
from autoimb.validation.estimate import Estimate

#: A column is named as important if it has this share of the most important one's effect.
LEADING_SHARE = 0.25


def short(name: str, most: int = 60) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def quoted(name: str, most: int = 60) -> str:
    return f"“{short(name, most)}”"


def percent(share: float) -> str:
    """Two digits, and as many more as keep a share from reading as 100% when it is not."""
    room = min(share, 10 * (1 - share))
    decimals = 0 if room < 1e-9 else int(np.clip(-np.floor(np.log10(room)) - 1, 0, 5))
    return f"{share:.{decimals}%}"


def signed(number: float) -> str:
    digits = f"{abs(number):.3f}" if abs(number) < 1 else figure(abs(number))
    return digits if digits == "0.000" else ("+" if number > 0 else "\N{MINUS SIGN}") + digits


def span(difference: Estimate) -> str:
    return f"{signed(difference.low)} to {signed(difference.high)}"


def joined(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def on_importance(importance: Mapping[str, Estimate]) -> str:
    largest = next(iter(importance.values())).value
    leading = [quoted(name) for name, size in importance.items() if size.value > LEADING_SHARE * largest]
    return f"The model leans most on {joined(leading[:3])}." if leading else "No column moves the risk."


def mean_risk(oof: Predictions, code: int) -> str:
    return percent(float(np.average(oof.proba[code], weights=oof.weight)))
