from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb.data.parsing.dates import find_date_format, read_moments
from autoimb.errors import InputError

EVE = datetime(2024, 12, 31)
EVENING = datetime(2024, 12, 31, 18, 5)


def parsed(values, date_format=None):
    moments, _ = read_moments(pd.Series(values), "when", date_format)
    return (moments * 1e6).astype("datetime64[us]").tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, EVE) for text in ["2024-12-31", "31/12/2024", "12/31/2024", "31.12.2024", "2024/12/31"]],
        *[(text, EVE) for text in ["31-Dec-2024", "Dec 31, 2024", "31 December 2024", "31DEC2024"]],
        *[(text, EVE) for text in ["12/31/24", "31.12.24", "31-Dec-24", "Tuesday, December 31st, 2024"]],
        ("Sept. 3, 2024", datetime(2024, 9, 3)),
        ("2024-12", datetime(2024, 12, 1)),
        ("9999-12-31", datetime(9999, 12, 31)),
        (" 2024-12-31T18:05:00Z ", EVENING),
        ("2024-12-31 19:05:00+01:00", EVENING),
        ("2024-12-31 19:05:00+01", EVENING),
        ("2024-12-31 18:05:00 UTC", EVENING),
        ("2024-12-31 18:05:00.000000001", EVENING),
        ("20241231T180500", EVENING),
        ("12/31/2024 6:05 PM", EVENING),
        ("31/12/2024 18:05:00.000", EVENING),
        ("Tue, 31 Dec 2024 13:05:00 -0500", EVENING),
    ],
)
def test_usual_spellings(text, expected):
    date_format = find_date_format(pd.Series([None, "N/A", text]), "when")
    assert date_format is not None
    assert parsed([text, "-", None], date_format) == parsed([text, "", "NA"]) == [expected, None, None]


@pytest.mark.parametrize(
    "values",
    [
        ["red"],
        ["2024"],
        ["20241231"],
        ["1.2.10"],
        ["12-34-56"],
        ["1234-56-78"],
        ["May"],
        ["10:30"],
        [None],
        [],
    ],
)
def test_codes_and_words_are_no_dates(values):
    assert find_date_format(pd.Series(values, dtype=object), "code") is None


@pytest.mark.parametrize("stray", ["soon", "now", "2024", "2024-02-30"])
def test_a_stray_value_is_named(stray):
    values = ["2024-12-31"] * 100 + [stray]
    assert find_date_format(pd.Series(values), "when") is None
    with pytest.raises(InputError, match=f"'when' holds '{stray}'"):
        parsed(values, "ISO8601")


def test_ambiguous_order_needs_a_format():
    values = pd.Series(["01/01/2024", "01/02/2024"])
    with pytest.raises(InputError, match=r"'when'.*'01/02/2024'.*--date-format.*date_format="):
        find_date_format(values, "when")
    assert find_date_format(values, "when", "%m/%d/%Y") == "%m/%d/%Y"
    assert parsed(values, "%d/%m/%Y")[1] == datetime(2024, 2, 1)
    assert parsed(values[:1]) == [datetime(2024, 1, 1)]


def test_one_late_value_settles_the_order():
    assert find_date_format(pd.Series(["01/02/2024"] * 500 + ["01/13/2024"]), "when") == "%m/%d/%Y"


def test_a_format_that_does_not_apply_gives_way():
    assert find_date_format(pd.Series(["2024-12-31"]), "when", "%d/%m/%Y") == "ISO8601"
    assert parsed(["12/31/2024"], "ISO8601") == parsed(["2024-12-31"], "%d/%m/%Y") == [EVE]


def test_a_format_is_not_overruled_by_other_rows():
    with pytest.raises(InputError, match=r"'12/31/2024'.*--date-format"):
        parsed(["01/02/2024", "12/31/2024"], "%d/%m/%Y")


def test_times_may_come_and_go():
    assert parsed(["31/12/2024 18:05", "01/02/2024"]) == [EVENING, datetime(2024, 2, 1)]
    assert parsed(["01/02/2024"], "%d/%m/%Y %H:%M") == [datetime(2024, 2, 1)]
    assert parsed(["2024-12-31T19:05:00+01:00", "2024-12-31T18:05:00"]) == [EVENING, EVENING]


def test_digits_are_dates_only_on_request():
    assert find_date_format(pd.Series(["20241231"]), "when", "%Y%m%d") == "%Y%m%d"
    assert parsed([20241231, np.nan], "%Y%m%d") == [EVE, None]


def test_a_bad_format_is_named():
    with pytest.raises(InputError, match="'%Q' is not a date format"):
        parsed(["2024-12-31"], "%Q")


ZONED = pd.Series([EVENING, None], dtype="datetime64[ns]").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Series([EVENING, None], dtype="datetime64[s]"), EVENING),
        (ZONED, EVENING),
        (ZONED.astype(object), EVENING),
        (ZONED.astype(str), EVENING),
        (ZONED.astype("category"), EVENING),
        (ZONED.astype(pd.ArrowDtype(pa.timestamp("ns", "Asia/Tokyo"))), EVENING),
        (pd.Series([date(2024, 12, 31), None], dtype=pd.ArrowDtype(pa.date32())), EVE),
        (pd.Series([date(2024, 12, 31), None]), EVE),
        (pd.Series(["31/12/2024", None], dtype="category"), EVE),
        (pd.Series([np.nan, np.nan]), None),
    ],
)
def test_every_storage_agrees(values, expected):
    assert parsed(values) == parsed(values, "%d/%m/%Y") == [expected, None]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), max_size=6),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %B %Y", "%b %d, %Y"]),
)
def test_written_dates_are_read_back_alone_or_together(dates, written):
    texts = [moment.strftime(written) for moment in [*dates, EVENING]]
    expected = [datetime.strptime(text, written) for text in texts]
    found = find_date_format(pd.Series(texts), "when")
    assert parsed(texts, found) == expected
    assert parsed(texts[:1], found) == expected[:1]
