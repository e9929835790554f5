"""Warn of a batch in which a column is nothing like it was in training, as after a change of unit."""

import warnings

import numpy as np

from autoimb.data.columns import UNSEEN
from autoimb.data.parsing.calendar import CYCLES
from autoimb.data.values import Values
from autoimb.errors import AutoImbWarning, listing
from autoimb.features.encoder import Encoder

#: Fewer rows may all be unusual by chance.
MIN_ROWS = 20
#: Only the columns that are unfamiliar in this many first rows are looked at in full.
FIRST_ROWS = 64


def warn_if_unfamiliar(encoder: Encoder, values: Values) -> None:
    if len(values) < MIN_ROWS:
        return
    if names := _without_known_level(encoder, values):
        message = (
            f"No row has a level of {listing(names)} that was seen in training, so the model cannot use it. "
            "Check that it is spelled and coded as it was then."
        )
        warnings.warn(message, AutoImbWarning, stacklevel=2)
    if names := _out_of_range(encoder, values):
        message = (
            f"Every value of {listing(names)} lies outside the range that it had in training. Check that it "
            "is in the same unit as it was then."
        )
        warnings.warn(message, AutoImbWarning, stacklevel=2)


def _without_known_level(encoder: Encoder, values: Values) -> list[str]:
    columns = encoder.schema.by_kind["category"]
    suspects = np.flatnonzero((values.codes[:, :FIRST_ROWS] == UNSEEN).all(axis=1))
    # A reference that counts only by being there has no level but the empty one.
    return [
        columns[at].name for at in suspects if any(columns[at].levels) and values.codes[at].max() == UNSEEN
    ]


def _out_of_range(encoder: Encoder, values: Values) -> list[str]:
    sources = encoder.schema.number_sources
    low, high = (end[: len(sources)] for end in encoder.numbers.training_range)
    first = values.numbers[:FIRST_ROWS]
    names = []
    for at in np.flatnonzero(~((first >= low) & (first <= high)).any(axis=0)):
        name, part = sources[at]
        if part != "time" and part not in CYCLES:  # New rows are later, and may be of one season.
            column = values.numbers[:, at]
            n_outside = np.count_nonzero((column < low[at]) | (column > high[at]))
            if MIN_ROWS <= n_outside == np.count_nonzero(~np.isnan(column)):
                names.append(name)
    return list(dict.fromkeys(names))
