import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from autoimb import AutoImbWarning, InputError
from autoimb.data.arguments import read_arguments
from autoimb.data.parsing.durations import to_seconds
from autoimb.data.table import ReadOptions, read_table
from tests.columns import EVERY_KIND, GRADE, table_of_every_kind
from tests.conftest import fit_quietly, quick


def linear(X, y, **options):
    return fit_quietly(quick(n_trials=1, learners=["linear"], **options), X, y)


def read(cells, name="c", **reading):
    """The table made of these cells beside a column of noise."""
    X = pd.DataFrame({"noise": np.random.default_rng(0).random(len(cells)), name: cells})
    return read_table(read_arguments(X, np.arange(len(X)) % 4 == 0), ReadOptions(**reading))


def codes(table, cells):
    return (
        table.schema.read(pd.DataFrame({"noise": 0, "c": pd.Series(cells, dtype=object)})).codes[0].tolist()
    )


@pytest.mark.parametrize("name", EVERY_KIND)
def test_each_kind_is_recognised_and_gives_its_signal(name):
    kind, cells = EVERY_KIND[name]
    X = pd.DataFrame({name: cells})
    model = linear(X, GRADE == 3)
    assert model.pipeline_.schema.kinds == {name: kind}
    assert roc_auc_score(GRADE == 3, model.predict_risk(X)) > 0.95


def test_a_row_gets_one_answer_alone_in_any_batch_and_in_any_column_order():
    X, y = table_of_every_kind()
    model = linear(X, y)
    expected = model.predict_risk(X)
    np.testing.assert_allclose(model.predict_risk(X.iloc[::-2, ::-1]), expected[::-2], atol=1e-6)
    for at, record in enumerate(X[:12].to_dict("records")):
        assert model.predict_risk(X.iloc[[at]]) == pytest.approx(expected[at], abs=1e-6)
        assert model.predict_risk(record) == pytest.approx(expected[at], abs=1e-6)


def test_the_order_and_spelling_of_names_cannot_change_the_model(table):
    X, y = table
    other = X.iloc[:, ::-1].rename(columns=lambda name: name.replace("_", " ").title())
    risks = [quick(n_trials=1, learners=["extra_trees"]).fit(rows, y).predict_risk(X) for rows in (X, other)]
    np.testing.assert_array_equal(*risks)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.to_dict("list"),
        lambda X: X.to_dict("records"),
        lambda X: X.to_records(index=False),
    ],
)
def test_other_containers_give_the_same_model(table, convert):
    X, y = table
    np.testing.assert_array_equal(
        linear(convert(X), pl.Series(y)).predict_risk(convert(X)), linear(X, y).predict_risk(X)
    )


def test_arrays_are_read_by_position(table):
    X, y = table
    model = linear(X, y)
    np.testing.assert_array_equal(model.predict_risk(X.to_numpy()), model.predict_risk(X))
    with pytest.raises(InputError, match="X has 5 features"):
        model.predict(X.to_numpy()[:, 1:])
    with pytest.raises(InputError, match="Expected a table"):
        model.predict(X["age"])


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1.0], [-999.0], [2.0], [3.0]], -999)
    numbers = read_table(read_arguments(X, [0, 0, 1, 1]), ReadOptions()).values.numbers
    np.testing.assert_array_equal(numbers[:, 0], [1, np.nan, 2, 3])


def test_a_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.1
    terms = rng.integers(50, 100_000, (4000, 10))
    terms[y, 0] = rng.integers(0, 50, y.sum())
    X = sparse.coo_array((np.ones(terms.size), (np.repeat(np.arange(4000), 10), terms.ravel()))).tocsr()
    X.data[:3] = np.nan, np.inf, -np.inf
    tracemalloc.start()
    try:
        risk = linear(X[:3000], y[:3000]).predict_risk(X[3000:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert roc_auc_score(y[3000:], risk) > 0.95
    assert peak < X.shape[0] * X.shape[1] / 4


def test_a_sparse_model_reads_dense_rows_and_text():
    X = np.random.default_rng(0).poisson(0.5, (200, 5))
    model = linear(sparse.csc_matrix(X), X[:, 0] + X[:, 1] > 2)
    np.testing.assert_array_equal(model.predict_risk(X.astype(str)), model.predict_risk(sparse.csr_array(X)))


def test_a_category_of_100_000_levels():
    rng = np.random.default_rng(0)
    level = np.append(np.arange(100_000), rng.integers(0, 300, 12_000))
    X, y = (
        pd.DataFrame({"shop": [f"s{n}" for n in level]}),
        rng.random(len(level)) < np.where(level < 30, 0.7, 0.01),
    )
    risky, plain, unseen = linear(X, y).predict_risk({"shop": ["s3", "s200", "new"]})
    assert risky > 0.3
    assert max(plain, unseen) < 0.05


def test_free_text_gives_signal_on_new_rows():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.1
    words = rng.choice([f"word{n}" for n in range(800)], (1500, 12))
    words[y, 5] = rng.choice(["refund", "STOLEN", "dispute"], y.sum())
    X = pd.DataFrame({"note": [" ".join(row) for row in words]})
    assert roc_auc_score(y[1000:], linear(X[:1000], y[:1000]).predict_risk(X[1000:])) > 0.98


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("c", [7.0] * 200, "constant"),
        ("c", ["a", " A"] * 100, "constant"),
        ("c", [np.nan] * 200, "empty"),
        ("c", [None, "n/a"] * 100, "empty"),
        ("c", pd.Series([pd.NaT] * 200), "empty"),
        ("c", np.arange(200) * 37, "a row id"),
        ("c", np.random.default_rng(0).permutation(200), "a row id"),
        ("c", np.arange(200) + 2**60, "a row id"),
        ("c", [f"T-{n}" for n in range(200)], "a row id"),
        ("customer_id", np.arange(200) % 60, "a repeating id"),
    ],
)
def test_useless_columns_are_left_out_with_their_reason(name, cells, reason):
    assert read(cells, name).left_out[name].startswith(reason)


def test_an_id_in_label_order_teaches_nothing():
    X = pd.DataFrame({"n": np.arange(400), "noise": np.random.default_rng(0).random(400)})
    assert linear(X, X["n"].to_numpy() < 40, metric="roc_auc").estimate_.value < 0.65


def test_a_column_that_gives_the_answer_away_is_named(table):
    X, y = table
    with pytest.warns(AutoImbWarning, match="'outcome' alone separates"):
        quick(n_trials=1).fit(X.assign(outcome=y), y)


def test_the_target_left_among_the_columns_is_no_feature(table):
    X, y = table
    whole = X.assign(label=y)
    np.testing.assert_array_equal(linear(whole, whole["label"]).predict_risk(X), linear(X, y).predict_risk(X))


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "catboost"])
def test_any_names_will_do(table, learner):
    names = ["a[0]<1", 'b,"c":{}', "年齢", 7, ("x", 1), 7]
    model = quick(n_trials=1, learners=[learner]).fit(table[0][:300].set_axis(names, axis=1), table[1][:300])
    assert list(model.pipeline_.schema.kinds) == ["a[0]<1", 'b,"c":{}', "年齢", "7", "('x', 1)", "7.1"]


def test_new_levels_gaps_and_extra_columns_at_prediction(table, fitted):
    X = table[0][:40]
    assert np.isfinite(
        fitted.predict_proba(X.assign(city="Atlantis", amount=None, is_new=pd.NA, opened=None))
    ).all()
    np.testing.assert_array_equal(fitted.predict_risk(X.assign(extra="x")), fitted.predict_risk(X))
    with pytest.raises(InputError, match="lack 'age'"):
        fitted.predict(X.drop(columns="age"))
    with pytest.raises(InputError, match="'age' must hold numbers, but row 2 holds 'old'"):
        fitted.predict(X[:2].assign(age=[3, "old"]))


def test_a_column_left_out_never_stands_in_for_one_spelled_like_it():
    X = pd.DataFrame({"amount": np.random.default_rng(0).random(40), "Amount": 1.0})
    schema = read_table(read_arguments(X, np.arange(40) < 9), ReadOptions()).schema
    with pytest.raises(InputError, match="lack 'amount'"):
        schema.read(X[["Amount"]])


@pytest.mark.parametrize(
    ("levels", "spellings", "expected"),
    [
        (["web", "shop"], [" WEB ", "Shop.", "ｗｅｂ", "phone", None], [0, 1, 0, -1, -1]),  # noqa: RUF001
        (["01234", "20095"], [1234, 20095.0, "020095", 5], [0, 1, 1, -1]),
        (["01", "1", "001"], ["01", 1, "001"], [0, 1, 2]),
        ([1.5, 2.0], ["1.50", "1,5", "2", "2e0"], [0, 0, 1, 1]),
        ([True, False], ["TRUE", 1, 0.0], [0, 0, 1]),
        (["NA", "DE", None], ["NA", None, "N/A"], [0, 2, 2]),
        (["NA", "DE"], [None], [-1]),
        (["NA", "web"], [None], [0]),
    ],
)
def test_levels_are_known_however_they_are_spelled(levels, spellings, expected):
    table = read(levels * 10, categorical=["c"])
    assert codes(table, spellings) == expected
    assert codes(table, spellings * 40) == expected * 40


def test_a_word_among_numbers_is_named():
    assert "remarks such as 'unknown'" in read([*np.linspace(0, 1, 99), "unknown"]).notes[0]
    with pytest.raises(InputError, match="decimal commas"):
        read([f"{n},5" for n in range(99)])
    assert "but also '5+'" in read([*range(5), "5+"] * 5).notes[0]


def test_durations_are_seconds_however_they_are_written():
    cells = [
        "-1 day, 23:00:00",
        "-1 days +23:00:00",
        "2 days",
        "12:30",
        "0:00:01.5",
        "PT1M30S",
        "12:01 am",
        "NA",
        np.timedelta64(2, "m"),
    ]
    seconds = to_seconds(pd.Series(cells, dtype=object), "c")
    np.testing.assert_array_equal(seconds, [-3600, -3600, 172_800, 45_000, 1.5, 90, 60, np.nan, 120])
    for bare in (90, "90"):
        with pytest.raises(InputError, match=r"'c' must hold durations.*bare number"):
            to_seconds(pd.Series([bare]), "c")


def test_dates_give_their_parts_on_the_local_clock():
    days = pd.to_datetime(["2024-03-05 23:30", "1969-12-31 01:00", "2024-01-07 12:00"] * 4)
    schema = read(days.tz_localize("UTC").tz_convert("Asia/Tokyo")).schema
    local = pd.Timestamp("2024-03-06 08:30")
    for cell in (days[0].tz_localize("UTC"), local, "2024-03-06T08:30:00+09:00", "6 Mar 2024 08:30"):
        assert schema.read({"noise": 0, "c": cell}).numbers.tolist() == [[0, local.timestamp(), 8, 2, 6, 3]]
    with pytest.raises(InputError, match="spreadsheet's day number"):
        schema.read({"noise": 0, "c": 45356})


def test_any_year_that_stands_for_never_is_a_date():
    days = ["2024-01-31", "4712-12-31", "0100-01-01 00:00:00.5", "2023-05-06"]
    expected = (np.array(days, "M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    np.testing.assert_array_equal(read(days * 3).values.numbers[:4, 1], expected)


def test_a_date_format_claims_whole_numbers():
    days = [20240131, 20231205, 20240229, 20240101] * 5
    assert read(days).schema.kinds["c"] == "number"
    assert read(days, date_format="%Y%m%d").values.numbers[0, 1] == pd.Timestamp("2024-01-31").timestamp()
    assert read([202411, 202312] * 9, date_format="%Y%m%d").schema.kinds["c"] == "number"
    assert read_arguments({"c": days}, [0, 1] * 10, timestamps="c", date_format="%Y%m%d").has_dates


def test_rows_are_matched_by_position_whatever_the_index(table):
    X, y = table
    rng = np.random.default_rng(0)
    weight, groups = pd.Series(rng.random(len(y)) + 0.5), pd.Series(rng.integers(0, 90, len(y)))
    plain = quick(n_trials=1).fit(X, y, weight, groups)
    shuffled = (part.set_axis(rng.integers(0, 50, len(y))) for part in (X, y, weight, groups))
    np.testing.assert_array_equal(quick(n_trials=1).fit(*shuffled).predict_risk(X), plain.predict_risk(X))
