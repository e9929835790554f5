"""Frames of text, files and single cells share one rule for what a number is."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autoimb.cli.frames import read_batches, read_table
from autoimb.data.kinds import Hints, find_kinds
from autoimb.data.parsing.cells import number_of, to_numbers
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io import Dialect, delimited

pytestmark = pytest.mark.filterwarnings("ignore::autoimb.errors.AutoImbWarning")

WHOLE = st.integers(-5000, 5000)
REAL = st.floats(-1e7, 1e7)
SPELLINGS = [
    WHOLE.map(str),
    REAL.map(repr),
    REAL.map("{:,.2f}".format),
    REAL.map("${:,.2f}".format),
    WHOLE.map("{} €".format),
    WHOLE.map("{}%".format),
    st.integers(0, 5000).map("({:,})".format),
    st.integers(0, 999).map("{:03}".format),
    st.integers(10**15, 10**20).map(str),
    st.sampled_from(["", " ", "NA", "n/a", "NaN", "-nan", "-", "#DIV/0!"]),
    st.sampled_from(["0", " 7 ", "true", "FALSE", "inf", "+2", ".5", "2-", "\uff11\uff12", "\u22123"]),
    st.sampled_from(["web", "1_000", "0x1F", "nan(1)", "2024-01-31", "12:30"]),
]
COLUMNS = st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=3).flatmap(
    lambda spellings: st.lists(st.one_of(spellings), min_size=1, max_size=60)
)


def judged(frame):
    """The column's kind or the reason to leave it out, or else the error."""
    try:
        kinds = find_kinds(frame, {0: "c"}, Hints(), np.arange(len(frame)) % 4 == 0, np.ones(len(frame)))
    except InputError as error:
        return str(error)
    return kinds.left_out.get("c") or kinds.columns[0].kind


@settings(max_examples=300)
@given(COLUMNS, st.sampled_from([object, "string"]), st.sampled_from([16, 2**16]))
@example(cells=["(1,000)", "(2,500)", "30"], dtype=object, block=16)
def test_a_frame_of_text_and_its_csv_give_the_same_kinds_and_values(tmp_path_factory, cells, dtype, block):
    frame = pd.DataFrame({"c": pd.Series(cells, dtype=dtype), "other": "x"})
    path = tmp_path_factory.getbasetemp() / "same.csv"
    frame.to_csv(path, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHARACTERS_PER_COLUMN", block)
        read = read_table(path)
        assert judged(read) == judged(frame)
        if judged(frame) == "number" and read["c"].dtype.kind != "O":
            expected = to_numbers(frame["c"], "c")
            np.testing.assert_array_equal(read["c"], expected)
            np.testing.assert_array_equal(
                pd.concat(batch.frame for batch in read_batches(path, kinds={"c": "number"}))["c"], expected
            )


@settings(max_examples=500)
@given(
    st.one_of(*SPELLINGS, st.text("0129.,eE+-$( )naif_x", max_size=7), st.floats(width=32).map(np.float32))
)
def test_a_cell_alone_has_the_value_that_it_has_in_a_column(cell):
    for neighbour in ("0", "NA", "1,000"):
        column = pd.Series([neighbour, cell], dtype=object)
        try:
            expected = number_of(cell)
        except ValueError:
            with pytest.raises(InputError, match="row 2 holds"):
                to_numbers(column, "c")
        else:
            np.testing.assert_array_equal(to_numbers(column, "c")[1:], [expected])


@given(st.lists(REAL, min_size=1, max_size=20), st.sampled_from(["{:,.2f} €", "{:,.0f}", "{:e}%"]))
def test_decimal_commas_mirror_decimal_points(tmp_path_factory, numbers, form):
    written = [form.format(number) for number in numbers]
    path = tmp_path_factory.getbasetemp() / "commas.csv"
    path.write_bytes("\n".join(["c", *written]).translate(str.maketrans(".,", ",.")).encode())
    expected = [float(text.replace(",", "").rstrip(" €%")) for text in written]
    assert read_table(path, Dialect(";", ","))["c"].tolist() == expected


def test_a_bare_number_beside_percentages_gets_a_warning_unless_it_is_zero(tmp_path):
    (tmp_path / "rates.csv").write_text("c\n5%\n0.05\n")
    with pytest.warns(AutoImbWarning, match="'c' holds numbers with and without a percent sign"):
        assert read_table(tmp_path / "rates.csv")["c"].tolist() == [5, 0.05]
    with pytest.warns(AutoImbWarning, match="'c' holds numbers with and without a percent sign"):
        assert to_numbers(pd.Series(["5%", "0.05"]), "c").tolist() == [5, 0.05]
    with warnings.catch_warnings(action="error"):
        assert to_numbers(pd.Series(["5%", "0", "0.0", "NA"]), "c")[:3].tolist() == [5, 0, 0]


def test_two_units_are_refused_in_frames_and_files(tmp_path):
    (tmp_path / "prices.csv").write_text("c\n$5\n7%\n")
    with pytest.raises(InputError, match=r"'7%' in line 3 .* another unit"):
        read_table(tmp_path / "prices.csv", kinds={"c": "number"})
    with pytest.raises(InputError, match=r"row 2 holds '7%', which is in another unit"):
        to_numbers(pd.Series(["$5", "7%"]), "c")
