import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autoimb.cli.frames import read_table
from autoimb.cli.reading import read_labelled_folder
from autoimb.data.parsing.dates import read_moments
from autoimb.errors import AutoImbWarning, InputError
from autoimb.io import Dialect, parquet
from autoimb.io.partitions import read_folder
from tests.io import read_frames


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel_gives_what_its_csv_would(tmp_path):
    rows = [
        ["Report"],
        [],
        [None, " n ", "x", "zip", "when", "ok"],
        [None, 1, 1.234, "01067", datetime(2024, 1, 2, 3, 4), True],
        [],
        [None, 2, "n/a", 10115, date(2024, 5, 6), False],
    ]
    with pytest.warns(AutoImbWarning, match="row 3"):
        frame = read_table(workbook(tmp_path / "book.xlsx", rows))
    assert frame.columns.tolist() == ["n", "x", "zip", "when", "ok"]
    assert frame["n"].dtype == "int64"
    assert frame["x"].fillna(-1).tolist() == [1.234, -1]
    assert frame["zip"].tolist() == ["01067", "10115"]
    assert frame["ok"].tolist() == [1, 0]
    moments = pd.to_datetime(read_moments(frame["when"], "when")[0], unit="s")
    assert moments.tolist() == [datetime(2024, 1, 2, 3, 4), datetime(2024, 5, 6)]


def test_a_decimal_flag_leaves_typed_cells_alone(tmp_path):
    path = workbook(tmp_path / "book.xlsx", [["x"], [1.234], ["2,5"]])
    assert read_table(path, Dialect(decimal=","))["x"].tolist() == [1.234, 2.5]


def test_numbers_keyed_in_as_text_settle_the_mark(tmp_path):
    path = workbook(tmp_path / "book.xlsx", [["x", "n"], [1.234, "4.577"], ["2,5", "3"]])
    assert read_table(path).to_dict("list") == {"x": [1.234, 2.5], "n": [4577, 3]}


def test_a_cover_sheet_is_passed_over(tmp_path):
    path = workbook(tmp_path / "book.xlsx", [["Notes"], ["Draft"]], [["a", "b"], [1, 2]])
    with pytest.warns(AutoImbWarning, match="Only the sheet 'Sheet2'"):
        assert read_table(path).to_dict("list") == {"a": [1], "b": [2]}


def test_excel_names_the_row_and_the_sheet(tmp_path):
    path = workbook(tmp_path / "book.xlsx", [["x"], [1], ["two"]], [["other"]])
    with (
        pytest.warns(AutoImbWarning, match="Only the sheet"),
        pytest.raises(InputError, match="'two' in row 3"),
    ):
        read_table(path, kinds={"x": "number"})


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        " code ": ["1", " 2 "],
        "price": [Decimal("0.10"), Decimal("1234.57")],
        "day": [date(2024, 1, 31), None],
        "group": pa.array(["a", "b"]).dictionary_encode(),
        "id": [2**60 + 1, None],
        "flag": [True, False],
    }
    pq.write_table(pa.table(columns), tmp_path / "table")
    frame = read_table(tmp_path / "table")
    assert frame["code"].tolist() == ["1", "2"]
    assert frame["price"].tolist() == [0.1, 1234.57]
    assert frame["day"].dtype.kind == "M"
    assert frame["group"].dtype == "category"
    (batch,) = read_frames(tmp_path / "table", kinds={"code": "number", "flag": "number"})
    assert batch[["code", "flag"]].to_numpy().tolist() == [[1, 1], [2, 0]]
    assert batch["id"][0] == str(2**60 + 1)


def test_parquet_streams_without_its_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 10)
    pd.DataFrame({"n": range(50)}, index=[7] * 50).to_parquet(tmp_path / "table.parquet")
    batches = list(read_frames(tmp_path / "table.parquet", kinds={"n": "number"}))
    assert len(batches) > 1
    assert pd.concat(batches).to_dict("list") == {"n": list(range(50))}


def test_a_folder_is_read_in_order_with_its_partitions(tmp_path):
    for year, part, value in [(2023, 2, 1), (2023, 10, 2.5), (2024, 0, None)]:
        (tmp_path / f"year={year}").mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [value]}), tmp_path / f"year={year}" / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).fillna({"x": -1}).to_dict("list") == {
        "x": [1, 2.5, -1],
        "year": [2023, 2023, 2024],
    }


def test_a_folder_of_other_things_is_refused(tmp_path):
    with pytest.raises(InputError, match="nothing in"):
        read_table(tmp_path)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(InputError, match="nothing but Parquet"):
        read_table(tmp_path)


def test_a_single_file_gets_no_columns_from_its_path(tmp_path):
    (tmp_path / "run=7").mkdir()
    pq.write_table(pa.table({"x": [1]}), tmp_path / "run=7" / "table.parquet")
    assert list(read_table(tmp_path / "run=7" / "table.parquet")) == ["x"]
    assert list(read_table(tmp_path / "run=7")) == ["x"]


def test_int96_dates_do_not_overflow(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1500, 1, 1)]
    pq.write_table(pa.table({"day": days}), tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "spark.parquet")["day"].tolist() == days


def test_fit_and_predict_see_the_same_rows_and_columns_in_a_folder(tmp_path, monkeypatch):
    pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    for shop in (1, 2):
        (tmp_path / f"shop={shop}").mkdir()
    first = pd.DataFrame({"x": [1, 2]}, index=pd.Index(["a", "b"], name="key"))
    first.to_parquet(tmp_path / "shop=1" / "part.parquet", row_group_size=1)
    second = pa.table({"x": [2.5, 3], "key": ["c", "d"], "id": [2**60 + 1, None]})
    pq.write_table(second, tmp_path / "shop=2" / "000000_0")
    folder = read_folder(tmp_path)
    assert folder.npartitions == 3
    for frame in (folder.compute(), read_table(tmp_path)):
        assert frame.drop(columns="id").to_dict("list") == {
            "x": [1, 2, 2.5, 3],
            "key": ["a", "b", "c", "d"],
            "shop": [1, 1, 2, 2],
        }
        assert frame["id"].dropna().tolist() == [2**60 + 1]
        assert frame["shop"].dtype == "category"
    assert folder["shop"].compute().tolist() == [1, 1, 2, 2]


def test_other_files_in_a_folder_are_named_in_a_warning(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "part.parquet")
    (tmp_path / "README.txt").write_text("Notes")
    with pytest.warns(AutoImbWarning, match="not 'README.txt'"):
        assert len(read_table(tmp_path)) == 1


@pytest.mark.parametrize("partition_cols", [["shop"], ["label"]])
def test_whole_number_labels_in_a_folder_stay_whole_beside_missing_ones(tmp_path, partition_cols):
    pytest.importorskip("dask.dataframe")
    labels = pa.array([0, 1, 1, None], pa.int8())
    pq.write_to_dataset(
        pa.table({"x": range(4), "shop": list("aabb"), "label": labels}), tmp_path, partition_cols
    )
    with pytest.warns(AutoImbWarning, match="1 of 4 rows have no label"):
        frame, target = read_labelled_folder(tmp_path, "label")
    assert repr(frame[target].compute().tolist()) == "[0, 1, 1]"


def test_reading_and_writing_csv_imports_no_other_format(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,x\n")
    code = """
import sys
import pyarrow as pa
from autoimb.cli.reading import read_batches
from autoimb.io import write_table

write_table((pa.table(batch.cells) for batch in read_batches(sys.argv[1])), None)
assert not {"sklearn", "dask", "python_calamine", "pyarrow.dataset", "pyarrow.parquet"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "in.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
