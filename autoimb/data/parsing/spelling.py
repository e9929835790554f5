"""How the same value or name may be written: the one place that says what counts as equal or missing."""

import ast
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

#: Folded spellings of a missing value, in any column.
MISSING = frozenset({"", "n/a", "#n/a", "nan", "<na>", "null", "nat", "?", "\\n"})
#: Missing among numbers and dates. Among categories they can be real: NA is Namibia, "none" an answer.
MAYBE_MISSING = frozenset({"na", "n.a.", "none", "nil", "missing", "-", "--", ".", "\u2013", "\u2014"})
MAYBE_MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "-nan", "+nan"}
#: Folded spellings of the two truth values, and the numbers that they count as.
TRUTH = {"true": "1", "false": "0"}
#: The keys of "no" and "yes" as tables write them.
TRUTH_WORDS = (("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))
#: Thai, Japanese and Chinese are written without spaces, so each character is a term.
UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")
#: As pandas writes bytes to a CSV.
_WRITTEN_BYTES = re.compile(r"b'(?:[ -&(-\[\]-~]|\\[\\'tnr]|\\x[0-9a-f]{2})*'")
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")


def text_of(value: object) -> str:
    """Bytes are the text that they spell."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def count_words(value: object) -> int:
    return len(_WORD.findall(text_of(value)))


def fold(value: object) -> str:
    """The value as text, without what varies between spellings: case, spacing, and the .0 of 7.0."""
    text = " ".join(unicodedata.normalize("NFKC", text_of(value)).split()).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def name_key(name: object) -> str:
    """What a column is known by, whether it is called is_new, isNew or Is New."""
    return fold(name).replace(" ", "").replace("_", "")


def category_key(value: object) -> str:
    """The folded value, or the empty string where it is missing. True is 1, as it is to Python."""
    if value is None or value is pd.NaT or (isinstance(value, float | np.floating) and value != value):
        return ""
    if isinstance(value, str) and value[:2] == "b'" and _WRITTEN_BYTES.fullmatch(value):
        value = ast.literal_eval(value)
    text = fold(value.tolist() if isinstance(value, np.ndarray) and value.ndim else value)
    if text.endswith(".") and text[-3:-1].isalpha():
        text = text[:-1]
    return "" if text in MISSING else TRUTH.get(text, text)


def is_present(key: str) -> bool:
    """Whether a cell with this `category_key` has a value, in a column of numbers or dates."""
    return bool(key) and key not in MAYBE_MISSING


def are_abbreviations(values: Iterable[object]) -> bool:
    """Whether NA among these values is one of them, such as Namibia or North America."""
    texts = {str(value).strip() for value in values}
    return "YES" not in texts and all(map(_ABBREVIATION.fullmatch, texts))
