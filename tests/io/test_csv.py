import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb.cli.frames import read_table
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io import Dialect, delimited
from tests.io import read_frames

CLEAN = """amount,age,zip,country,city
1234.5,30,01067,NA,Zürich
,41,10115,DE,"Paris, Texas"
-0.25,52,80331,FR,
"""
EXPECTED = {
    "amount": [1234.5, None, -0.25],
    "age": [30, 41, 52],
    "zip": ["01067", "10115", "80331"],
    "country": ["NA", "DE", "FR"],
    "city": ["Zürich", "Paris, Texas", None],
}
SEMICOLONS = CLEAN.replace(",", ";").replace('"Paris; Texas"', "Paris, Texas")


def values(frame):
    return {name: [None if pd.isna(value) else value for value in frame[name].tolist()] for name in frame}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "table.csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="module")
def read(save):
    return lambda content, kinds=None, **dialect: values(read_table(save(content), Dialect(**dialect), kinds))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 40)


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return packed.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "spaces": CLEAN.replace(",", " , ").replace("Paris ,  ", "Paris, "),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "missing spelling": CLEAN.replace("\n,", "\nN/A,"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zip": zipped(table=CLEAN),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_every_way_of_saving_gives_the_same_table(save, variant, recwarn):
    frame = read_table(save(SAME_TABLE[variant]))
    guessed = {"utf-16": "utf-16", "xz": "utf-16", "windows-1252": "cp1252"}.get(variant)
    assert [f"is read as {guessed}." in str(each.message) for each in recwarn] == [True] * bool(guessed)
    assert values(frame) == EXPECTED
    assert [str(dtype) for dtype in frame.dtypes] == ["float64", "int64", "str", "str", "str"]


@pytest.mark.parametrize("variant", ["clean", "gzip"])
def test_standard_input(save, monkeypatch, variant):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(save(SAME_TABLE[variant]).read_bytes())))
    assert values(read_table("-")) == EXPECTED


@pytest.mark.parametrize(
    "title",
    ["Report\n\n", "Report,,,,\n,,,,\n", "# By: me, myself, I\n# On: Monday\n", "sep=,\n", "Sums,,Place,,\n"],
)
def test_a_title_is_skipped_with_a_warning(read, title):
    with pytest.warns(AutoImbWarning, match=f"from line {title.count(chr(10)) + 1};"):
        assert read(title + CLEAN) == EXPECTED


def test_known_names_settle_which_row_is_the_header(read):
    assert read("note\nwell, then\nso, what\n", {"Note": "text"}) == {"note": ["well, then", "so, what"]}
    with pytest.warns(AutoImbWarning, match="line 2"):
        assert read("Sales,,\ny,2023,2024\na,1,2\n", {"y": "category"}) == {
            "y": ["a"],
            "2023": [1],
            "2024": [2],
        }


@pytest.mark.parametrize("header", ["a,a,,a.1", ",a,b,c", "a,,,", "a,a,a,b", "0,1,2,3"])
def test_names_are_made_unique_as_pandas_does(read, header):
    text = f"{header}\n1,2,3,4\n"
    assert read(text) == values(pd.read_csv(io.StringIO(text)))


def test_a_separator_at_the_end_of_the_rows_shifts_nothing(read):
    assert read("a,b\nx,y,\nz,w,\n") == {"a": ["x", "z"], "b": ["y", "w"], "Unnamed: 2": [None, None]}


def test_one_column_keeps_its_gaps_and_its_commas(read):
    assert read('a\n1\n\n3\n""\n\n\n') == {"a": [1, None, 3, None]}
    assert read("a\n1,5\n2,25\n") == {"a": [1.5, 2.25]}
    assert read("a\nx\ny, z\nw\n") == {"a": ["x", "y, z", "w"]}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1e3", "-INF", "Infinity", "+2", ".5"], [1000, -np.inf, np.inf, 2, 0.5]),
        (["1", "NA", "null", "-", "#DIV/0!"], [1, None, None, None, None]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["0", "5%", "0.0"], [0, 5, 0]),
        (["true", "FALSE"], [1, 0]),
        (["\u22121.5", "2-", "1\u202f000", "1'000", "1,00,000"], [-1.5, -2, 1000, 1000, 100000]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_spellings_of_numbers(read, written, expected):
    assert read("a,b\n" + "".join(f'"{text}",x\n' for text in written))["a"] == expected


@pytest.mark.parametrize(
    "written",
    [
        ["1"] * 20 + ["007"],
        ["NA", "NA"],
        ["2024-01-31"],
        ["$5", "€5"],
        ["1.2.3"],
        ["0x1F"],
        ["9007199254740993", "NA"],
        ["123456789012345678901234567890"],
    ],
)
def test_what_is_no_quantity_stays_text(read, written):
    assert read("a,b\n" + "".join(f"{text},x\n" for text in written))["a"] == written


def test_an_ambiguous_mark_is_settled_by_the_file_or_the_flag(read):
    with pytest.raises(InputError, match=r"'a' holds '1\.234' in line 3.*--decimal"):
        read("a;b\n5;x\n1.234;y\n")
    assert read("a;b\n1.234;x\n", decimal=",")["a"] == [1234]
    assert read("a;b\n1.234;0,5\n")["a"] == [1234]
    assert read("a;b\n1.234;0.5\n")["a"] == [1.234]
    assert read("a,b\n1.234,x\n")["a"] == [1.234]
    assert read('a,b\n"1,234","0,5"\n')["a"] == [1.234]


def test_an_ambiguous_separator_is_settled_by_the_flag(read):
    with pytest.raises(InputError, match="--separator"):
        read("a,b\tc\nx,y\tz\n")
    assert read("a,b\tc\nx,y\tz\n", separator="tab") == {"a,b": ["x,y"], "c": ["z"]}


def test_symbols_in_utf8_are_not_taken_for_another_encoding(read):
    assert read("id,name,v\n0,€5 a,0.25\n")["name"] == ["€5 a"]
    assert read("a,b\n" + "\u22121.337,x\n" * 50)["a"] == [-1.337] * 50


def test_another_encoding_is_settled_by_the_flag(read):
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250")["a"] == ["Łódź"]
    with pytest.raises(InputError, match="--encoding"):
        read(b"a,b\n" + b"xxxxxxxx,y\n" * 100_000 + b"\xe9,y\n")


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("1,2,3,4", "has 4 cells"),
        ("1,2", "has 2 cells"),
        ('1,2,"open', "not closed"),
        ('1,"a,3\n1,"b,3', "not closed"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, before, bad, message):
    text = 'a,b,c\n\n1,"two\nlines",3\n' + "1,2,3\n" * before + f"{bad}\n" + "1,2,3\n" * 2
    with pytest.raises(InputError, match=f"[Ll]ine {before + 5} .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "nothing in"),
        (b" \n\n", "nothing in"),
        (b'a,"b\n' + b"1,2\n" * 300, "line 1 .* not closed"),
        (np.random.default_rng(0).bytes(5000), "as CSV, Parquet or Excel"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (zipped(table=CLEAN)[:-30], "damaged"),
        (zipped(one=CLEAN, two=CLEAN), "holds 2 files"),
        (b"PAR1\x15 cut short", "as Parquet"),
        (b"\xd0\xcf\x11\xe0 cut short", "as a workbook"),
    ],
    ids=range(10),
)
def test_unreadable_files_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no file .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("flag", ["separator", "decimal", "encoding"])
def test_a_bad_flag_is_named(flag):
    with pytest.raises(InputError, match=f"--{flag}"):
        Dialect(**{flag: "what"})


def test_kinds_override_the_look_of_the_batch(read):
    kinds = {"CODE": "category", "zip": "number", "flag": "number", "gap": "number", "day": "date"}
    assert read("code,zip,flag,gap,day\n7.0,007,TRUE,,20240131\n", kinds) == {
        "code": ["7.0"],
        "zip": [7],
        "flag": [1],
        "gap": [None],
        "day": ["20240131"],
    }
    assert read("a,A\n1,2\n", {"A": "category"}) == {"a": [1], "A": ["2"]}


@pytest.mark.parametrize("text", ["1.5,a,0\n2.5,b,1\n3,a,0\n4,b,1\n", "1.5  a 0\n2.5 b  1\n 3 a 0\n4 b 1\n"])
def test_a_first_line_that_is_data_is_named(read, text):
    with pytest.raises(InputError, match=r"looks like data.*--no-header"):
        read(text)
    assert read(text, has_header=False) == {"0": [1.5, 2.5, 3, 4], "1": list("abab"), "2": [0, 1, 0, 1]}
    assert list(read(text, has_header=True)) == ["1.5", "a", "0"]


@pytest.mark.parametrize(
    "text",
    [
        "% note\n@RELATION r\n@attribute 'size' real\n@attribute kind {a,b}\n@data\n1.5,'a'\n% note\n?,b\n",
        "@relation r\n@attribute size real[0,2]\n@attribute kind{a,b}\n@inputs a\n@data\n1.5, a\n<null>, b",
        "size   kind\n 1.5   a\n  NA   b\n",
    ],
    ids=["arff", "keel", "spaced"],
)
def test_other_text_tables_are_read(read, text):
    assert read(text) == {"size": [1.5, None], "kind": ["a", "b"]}


@pytest.mark.usefixtures("small_batches")
def test_a_late_word_among_numbers_is_named_and_nothing_is_rewritten(read):
    text = "a,b\n" + "1.50,x\n" * 300 + "\nabout 2,x\n"
    assert read(text)["a"] == ["1.50"] * 300 + ["about 2"]
    with pytest.raises(InputError, match=r"'a' holds 'about 2' in line 303.*not a number"):
        read(text, {"a": "number"})


@pytest.mark.usefixtures("small_batches")
def test_bare_separators_are_a_row_within_the_table_but_not_below_it(read):
    with pytest.warns(AutoImbWarning, match="empty rows from line 105"):
        assert read("a,b\n1,x\n" + ",\n" * 100 + "\n2,y\n" + ",\n" * 100)["a"] == [1, *[None] * 100, 2]
    assert read("a,b\n,\n") == {"a": [None], "b": [None]}


def test_a_row_of_totals_is_left_out_with_a_warning(read):
    with pytest.warns(AutoImbWarning, match="totals in line 4"):
        assert read("id,n,y\n1,2,a\n2,3,b\nTotal,5,\n") == {"id": [1, 2], "n": [2, 3], "y": ["a", "b"]}
    assert read("brand,n\nAcme,1\nZenith,2\nTotal,7\n")["n"] == [1, 2, 7]


def test_a_header_alone_is_one_empty_frame(save):
    (frame,) = read_frames(save("a,b\n"), kinds={"a": "number"})
    assert values(frame) == values(read_table(save("a,b"))) == {"a": [], "b": []}
    assert pd.api.types.is_numeric_dtype(frame["a"])


@pytest.mark.usefixtures("small_batches")
def test_batches_agree_with_a_whole_read_and_leave_other_columns_as_written(save):
    path = save("n;id\n0,5;1.0\n" + "NA;2.0\n" * 100 + "1.234;3.0\n" * 100)
    batches = list(read_frames(path, kinds={"n": "number", "id": "category"}))
    assert max(map(len, batches)) < 20
    pd.testing.assert_frame_equal(pd.concat(batches), read_table(path, kinds={"id": "category"}))
    assert batches[-1]["n"].iloc[-1] == 1234
    assert next(read_frames(path)).iloc[0].tolist() == ["0,5", "1.0"]


@pytest.mark.parametrize("n_rows", [2, 3, 300])
def test_a_separator_within_quoted_lines_is_not_taken_for_the_files(read, n_rows):
    frame = pd.DataFrame({"amount": np.arange(n_rows) + 0.5, "n": 0, "address": "Main Street\nBerlin, DE"})
    assert read(frame.to_csv(sep=";", decimal=",", index=False)) == values(frame)


WORDS = st.text('ab é,;"\n\t', max_size=8).map(lambda text: f"w{text}w")
ROWS = st.tuples(st.floats(allow_nan=False), st.integers(-(2**63), 2**63 - 1), WORDS)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=25), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]))
def test_what_pandas_writes_is_read_back_exactly_in_any_batches(save, rows, separator, encoding):
    frame = pd.DataFrame([(0.5, 0, "w"), *rows], columns=["real", "whole", "words"])
    text = frame.to_csv(sep=separator, decimal="," if separator == ";" else ".", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 30)
        assert values(read_table(save(text.encode(encoding)))) == values(frame)


@pytest.mark.filterwarnings("ignore::autoimb.errors.AutoImbWarning")
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text('a10.,;" \n\r\t\0é', max_size=30), st.sampled_from([None, {"a": "number"}]))
def test_any_text_gives_a_table_or_a_clear_error(save, text, kinds):
    try:
        frame = read_table(save(text), kinds=kinds)
    except InputError:
        return
    assert len(frame) == sum(map(len, read_frames(save(text), kinds=kinds)))


def test_a_cell_that_names_a_charset_does_not_change_the_encoding(read):
    assert read("a,b\ncharset=windows-1252,Zürich\n")["b"] == ["Zürich"]


def test_an_index_saved_twice_is_named_as_pandas_does(read):
    assert list(read(",Unnamed: 0,a\n1,2,3\n")) == ["Unnamed: 0.1", "Unnamed: 0", "a"]


@pytest.mark.usefixtures("small_batches")
def test_spaces_before_quotes_are_dropped_only_outside_cells(read):
    rows = '1, "said, ""no"", twice", ""\n' * 50
    assert read("a, b, c\n" + rows) == {"a": [1] * 50, "b": ['said, "no", twice'] * 50, "c": [None] * 50}


@pytest.mark.usefixtures("small_batches")
def test_one_column_keeps_a_gap_that_is_longer_than_a_batch(read):
    assert read("a\n1\n" + "\n" * 300 + "2\n" + "\n" * 300) == {"a": [1, *[None] * 300, 2]}


QUOTED = st.text('a,"\n ', max_size=6).map(lambda text: '"' + text.replace('"', '""') + '"')


@settings(max_examples=300)
@given(
    st.lists(QUOTED | st.sampled_from(["x", '5" nail', 'a "b" c']), min_size=1, max_size=12),
    st.sampled_from([",", ", "]),
    st.integers(1, 8),
)
def test_blocks_are_never_cut_within_a_cell(save, written, separator, size):
    text = "".join(f"{cell}{separator}w{separator}{cell}{separator}w\n" for cell in ["x", *written])
    expected = [row[2].strip() or None for row in csv.reader(io.StringIO(text), skipinitialspace=True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHARACTERS_PER_COLUMN", size)
        batches = read_frames(save("a,b,c,d\n" + text), Dialect(separator=","))
        assert values(pd.concat(batches))["c"] == expected
