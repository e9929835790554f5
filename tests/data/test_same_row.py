"""The same row gets the same answer, however it arrives."""

import enum
import json
import warnings
from datetime import UTC, datetime, timedelta

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb import AutoImbWarning, InputError
from autoimb.cli.reading import rows_for
from autoimb.data.parsing.calendar import date_parts
from autoimb.io import Dialect
from autoimb.onnx import to_inputs, to_onnx
from autoimb.onnx.check import open_session
from tests.conftest import fit_quietly, quick


def fit(X, y, learner="linear", **options):
    return fit_quietly(quick(n_trials=1, learners=[learner], **options), X, y)


def awkward_table(n_rows=300):
    rng = np.random.default_rng(0)
    grade = rng.integers(4, size=n_rows)

    def with_gaps(cells):
        return pd.Series(cells).mask(rng.random(n_rows) < 0.1)

    paid = pd.Timestamp("2023-01-01", tz="Europe/Berlin") + pd.to_timedelta(
        rng.integers(6e7, size=n_rows), "s"
    )
    X = pd.DataFrame(
        {
            "card": with_gaps(pd.array(10**17 + grade, "Int64")),
            "amount": with_gaps(np.where(grade, rng.lognormal(grade).round(2), -3.4e38)),
            "level": with_gaps(
                np.where(grade == 1, "too low", (grade + rng.random(n_rows)).round(3).astype(str))
            ),
            "abroad": np.where(grade > 1, "Yes", "No"),
            "paid": with_gaps(paid),
            "opened": with_gaps(
                pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(9e3, size=n_rows), "D")
            ),
            "vector": rng.normal(grade[:, None], size=(n_rows, 2)).round(3).tolist(),
        }
    )
    return X, grade + rng.normal(size=n_rows) > 3


X, Y = awkward_table()


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


def python_cells(rows):
    return rows.astype(object).where(rows.notna(), None)


CONTAINERS = {
    "dask": lambda rows: dask.dataframe.from_pandas(rows, 2, sort=False),
    "polars": pl.from_pandas,
    "lazy polars": lambda rows: pl.from_pandas(rows).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow batch": lambda rows: pa.RecordBatch.from_pandas(rows, preserve_index=False),
    "named tuples": lambda rows: list(rows.itertuples()),
    "an iterator": lambda rows: rows.itertuples(index=False),
    "series": lambda rows: [row for _, row in rows.iterrows()],
    "columns": lambda rows: python_cells(rows).to_dict("list"),
    "records spelled in two ways": lambda rows: [
        {name.upper() if at % 2 else name: cell for name, cell in record.items()}
        for at, record in enumerate(python_cells(rows).to_dict("records"))
    ],
    "json": lambda rows: json.loads(rows.to_json(orient="records", date_format="iso")),
    "bytes": lambda rows: rows.assign(abroad=rows["abroad"].str.encode("utf-8")),
    "booleans": lambda rows: rows.assign(abroad=rows["abroad"] == "Yes"),
    "another zone": lambda rows: rows.assign(paid=rows["paid"].dt.tz_convert("Asia/Tokyo")),
    "no zone": lambda rows: rows.assign(paid=rows["paid"].dt.tz_localize(None)),
    "short years": lambda rows: rows.assign(opened=rows["opened"].dt.strftime("%d-%b-%y")),
}
FILES = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "semicolons": lambda rows, path: rows.assign(level=rows["level"].str.replace(".", ",")).to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "parquet": lambda rows, path: rows.to_parquet(path),
}
SOME_ROWS = st.sampled_from([1, 5, 80]).flatmap(
    lambda size: st.integers(0, 200).map(lambda start: slice(start, start + size))
)


@pytest.mark.parametrize("name", CONTAINERS)
@settings(max_examples=8)
@given(rows=SOME_ROWS, order=st.permutations(list(X)))
def test_every_container_gives_the_same_probabilities(model, name, rows, order):
    held = CONTAINERS[name](X.iloc[rows][order])
    np.testing.assert_allclose(model.predict_risk(held), model.predict_risk(X)[rows], atol=1e-9)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=8)
@given(rows=SOME_ROWS, order=st.permutations(list(X)))
def test_every_file_format_gives_the_same_probabilities(model, tmp_path_factory, name, rows, order):
    path = tmp_path_factory.getbasetemp() / "rows"
    FILES[name](X.iloc[rows][order], path)
    read = rows_for(model.pipeline_.model, path, Dialect(decimal="," if name == "semicolons" else None))
    np.testing.assert_allclose(model.predict_risk(read), model.predict_risk(X)[rows], atol=1e-9)


@pytest.mark.parametrize("pack_numbers", [False, True])
@pytest.mark.parametrize("learner", ["linear", "lightgbm", "hist_gradient_boosting"])
def test_onnx_gives_the_pipelines_answers(learner, pack_numbers):
    pipeline = fit(X, Y, learner).pipeline_
    session = open_session(to_onnx(pipeline, pack_numbers=pack_numbers))
    for rows in (X.assign(abroad=X["abroad"] + " "), CONTAINERS["no zone"](X), CONTAINERS["booleans"](X)):
        _, proba = session.run(None, to_inputs(pipeline, rows, pack_numbers=pack_numbers))
        np.testing.assert_allclose(proba, pipeline.predict_proba(X), atol=1e-5)


def test_one_row_may_be_a_series_or_a_named_tuple(model):
    for row in (X.iloc[3], list(X.itertuples())[3], python_cells(X).to_records()[3:4]):
        assert model.predict_risk(row) == pytest.approx(model.predict_risk(X)[3])
    assert model.predict_proba([]).shape == (0, 2)


def test_float32_codes_match_their_printed_form_and_words_match_flags():
    codes, flags = np.resize([1.1, 2.7, 3.3], 300), np.resize([True, False], 300)
    noise = np.random.default_rng(0).normal(size=300)
    for trained, given_ in [(np.float32, str), (str, np.float32)]:
        y = (codes > 3) & flags
        model = fit({"code": codes.astype(trained), "flag": flags, "x": noise}, y, categorical="code")
        rows = {"code": codes.astype(given_), "flag": np.where(flags, "yes", "N"), "x": noise}
        assert (model.predict(rows) == y).all()


@given(st.datetimes(datetime(1, 1, 1), datetime(9999, 1, 1)))
def test_the_parts_of_a_date_are_the_calendars(moment):
    seconds = (moment - datetime(1970, 1, 1)) // timedelta(seconds=1)
    parts = date_parts(float(seconds), ["hour", "weekday", "day of month", "month"], np.floor)
    assert parts == [moment.hour, moment.weekday(), moment.day, moment.month]


def hours(model, cells):
    schema = model.pipeline_.schema
    return schema.read({"paid": cells}).numbers[:, schema.number_names.index("paid (hour)")].tolist()


def test_offsets_in_text_give_the_zone_and_its_summer_time():
    model = fit(X[["paid"]].astype(str), Y)
    assert hours(model, ["2031-01-05T12:00:00Z", "2031-07-05T12:00:00Z", "2031-07-05 12:00"]) == [13, 14, 12]


def test_times_from_all_over_the_world_keep_their_own_clocks():
    model = fit({"paid": [f"2024-03-05T{n % 24:02}:00:00+{n % 11:02}:00" for n in range(300)]}, Y)
    assert hours(model, ["2024-03-05T07:00:00-05:00", datetime(2024, 3, 5, 12, tzinfo=UTC)]) == [7, 12]


def test_a_zone_that_training_lacked_is_read_as_written_with_a_warning():
    model = fit(CONTAINERS["no zone"](X)[["paid"]], Y)
    with pytest.warns(AutoImbWarning, match="'paid' has a time zone"):
        assert hours(model, ["2024-03-05T07:00:00+09:00"]) == [7]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channel": "fax"}, "No row has a level of 'channel'"),
        ({"amount": -5.0}, "Every value of 'amount' lies outside"),
    ],
)
def test_a_batch_unlike_training_gets_a_warning(table, fitted, change, message):
    rows = table[0][:100]
    with pytest.warns(AutoImbWarning, match=message):
        fitted.predict(rows.assign(**change))
    with warnings.catch_warnings(action="error"):
        fitted.predict(rows[:5].assign(**change))
        fitted.predict(pd.concat([rows.assign(**change), rows[:1]]))
        fitted.predict(rows.assign(opened=pd.Timestamp("2031-01-01"), age=None, is_new=False))


@pytest.mark.parametrize("name", [7, ("label", ""), 1.5, "label"])
def test_the_target_may_have_any_name_or_be_a_frame(table, name):
    rows, y = table
    whole = pd.concat([rows, y], axis=1).set_axis(pd.Index([*rows, name], tupleize_cols=False), axis=1)
    expected = fit(rows, y).predict_risk(rows)
    for target in (name, whole.iloc[:, [-1]]):
        model = fit(whole, target)
        np.testing.assert_array_equal(model.predict_risk(rows), expected)
        assert model.score(whole, target) == model.score(rows, y)


def test_labels_with_no_order_are_refused():
    state = enum.Enum("State", "sound faulty")
    with pytest.raises(InputError, match="enum's names"):
        fit(X, [state(1 + int(label)) for label in Y])
