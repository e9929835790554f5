import csv
import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb.cli.frames import read_table
from autoimb.errors import InputError
from autoimb.io import write_table

FRAME = pa.table({"label": ["a", 'say "b", twice', None], "p": [0.1, 1 / 3, None], "n": [-1, 2, 3]})


def test_standard_output_has_one_header_and_quotes_only_where_needed(capsys):
    assert write_table([FRAME[:0], FRAME[:1], FRAME[1:]], None) == 3
    assert capsys.readouterr().out == 'label,p,n\na,0.1,-1\n"say ""b"", twice",0.3333333333333333,2\n,,3\n'


@pytest.mark.parametrize(
    "name", ["p.csv", "p.TSV", "p.parquet", "p.csv.gz", "p.tsv.gz", "p.csv.bz2", "p.csv.xz"]
)
def test_the_suffix_names_the_format(tmp_path, name):
    path = tmp_path / name
    assert write_table([FRAME[2:], FRAME[:2]], path) == 3
    separator = "\t" if "tsv" in name.lower() else ","
    written = pd.read_parquet(path) if "parquet" in name else pd.read_csv(path, sep=separator)
    assert written.to_csv(index=False) == FRAME.take([2, 0, 1]).to_pandas().to_csv(index=False)


def test_other_types_are_written_plainly(capsys):
    frame = pa.table(
        {
            "flag": [True, False],
            "when": pd.to_datetime(["2024-01-31 10:00", None]),
            "group": pd.Categorical(["=x", None]),
            "price": [Decimal("1.50"), Decimal("12345678901234567890")],
        }
    )
    write_table([frame], None)
    assert capsys.readouterr().out.splitlines() == [
        "flag,when,group,price",
        "True,2024-01-31 10:00:00,'=x,1.50",
        "False,,,12345678901234567890.00",
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *[(text, f"'{text}") for text in ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\tx", " =1"]],
        *[(text, text) for text in ["-1", "+2.5e3", "-1,5", "a=b", "two\r\nlines"]],
        ("\rx", "'\\x0dx"),
        ("\x1b[31mred\x9b", "\\x1b[31mred\\x9b"),
    ],
)
def test_text_cannot_run_as_a_formula_or_steer_a_terminal(capsys, text, written):
    write_table([pa.table({text: [text]})], None)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [[written], [written]]


def test_a_lone_empty_cell_is_still_a_row(tmp_path):
    write_table([pa.table({"p": [1.5, None]})], tmp_path / "p.csv")
    assert len(read_table(tmp_path / "p.csv")) == 2


def test_a_failure_midway_keeps_the_old_file(tmp_path):
    def batches():
        yield FRAME
        raise InputError("bad row")

    path = tmp_path / "p.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="bad row"):
        write_table(batches(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parquet_takes_a_late_gap_but_never_rounds(tmp_path):
    whole, path = pa.table({"n": [1]}), tmp_path / "p.parquet"
    assert write_table([whole, pa.table({"n": [2, None]})], path) == 3
    with pytest.raises(InputError, match="changes its type"):
        write_table([whole, pa.table({"n": [2.5]})], path)


def test_a_format_that_is_only_read_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.xlsx"):
        write_table([FRAME], tmp_path / "p.xlsx")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(allow_nan=False), max_size=10))
def test_floats_round_trip(tmp_path_factory, numbers):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    write_table([pa.table({"x": [0.5, *numbers], "y": [1] * (len(numbers) + 1)})], path)
    assert read_table(path)["x"].tolist() == [0.5, *numbers]
