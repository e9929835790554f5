"""How the same value or name may be written: the one place that says what counts as equal or missing."""

import re
import unicodedata

import numpy as np
import pandas as pd

#: Folded spellings of a missing value, in any column.
MISSING = frozenset({"", "n/a", "#n/a", "nan", "<na>", "null", "nat", "?", "\\n"})
#: Missing among numbers and dates. Among categories they can be real: NA is Namibia, "none" an answer.
MAYBE_MISSING = frozenset({"na", "n.a.", "none", "nil", "missing", "-", "--", ".", "\u2013", "\u2014"})
MAYBE_MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
#: Folded spellings of the two truth values.
TRUTH = {"true": 1.0, "false": 0.0}

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def fold(value: object) -> str:
    """The value as text, without what varies between spellings: case, spacing, and the .0 of 7.0."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def category_key(value: object) -> str:
    """The folded value, or the empty string where it is missing."""
    if value is None or value is pd.NaT or (isinstance(value, float | np.floating) and value != value):
        return ""
    text = fold(value)
    return "" if text in MISSING else text
