"""Over generated frames, `fit` gives a sound model, unless the frame has one of a few known faults."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoimb import InputError
from autoimb.data.arguments import read_arguments
from autoimb.data.columns import Column
from autoimb.data.parsing.calendar import CYCLES
from autoimb.data.schema import Schema
from autoimb.data.table import ReadOptions, read_table
from tests.columns import columns_of_every_kind
from tests.conftest import fit_quietly, quick

NAMES = (
    st.text(max_size=4)
    | st.integers(0, 2)
    | st.sampled_from(["id", "a", "A", "a.1", "user_id", ("a", 1), None])
)
CELLS = [
    st.floats(),
    st.floats(width=32),
    st.integers(),
    st.booleans(),
    st.text(max_size=12),
    st.text("0123456789.,-:/ e%", max_size=8),
    st.sampled_from(
        ["NA", "nan", "", " ", "None", "true", "1", "1.0", "01", "inf", "-", "1_0", "2024-01-31"]
    ),
    st.decimals(allow_nan=False),
    st.dates(),
    st.datetimes(),
    st.times(),
    st.timedeltas(),
]
LABELS = [(0, 1), (True, False), (-1.0, 1.0), ("no", "yes"), ("b", "a", "c"), (3, 2, 1, 0), ("x", 1)]
#: The only refusals that a generated table may meet, each with a test that the table earns it.
REFUSALS = {
    "No column is left to learn from": lambda X, y: all(
        _is_constant_or_id(name, cells) for name, cells in X.items()
    ),
    "has one class only": lambda X, y: len(set(y)) == 1,
    "has 1 sample": lambda X, y: (pd.Series(list(y)).value_counts() >= 2).sum() < 2,
    "may have the day or the month first": lambda X, y: any(
        map(_has_only_small_days, (c for _, c in X.items()))
    ),
}


def _is_constant_or_id(name, cells):
    texts = [str(cell).strip().lower() for cell in cells.dropna()]
    known = [text for text in texts if text not in ("", "na", "nan", "none", "-", ".")]
    return len(set(known)) <= 1 or len(set(known)) >= max(20, 0.98 * len(known))


def _has_only_small_days(cells):
    days = [re.match(r"(\d+)[-/.](\d+)[-/.]\d", str(cell)) for cell in cells.dropna()]
    return any(days) and all(max(map(int, day.groups())) <= 12 for day in days if day)


def assert_earned(error, X, y):
    reasons = [is_earned for message, is_earned in REFUSALS.items() if message in str(error)]
    assert reasons, f"an unexpected refusal: {error}"
    assert reasons[0](X, y), f"a refusal without cause: {error}"


@st.composite
def tables(draw):
    n_rows, rng = draw(st.integers(8, 70)), np.random.default_rng(draw(st.integers(0, 99)))
    grade = rng.integers(0, 4, n_rows)
    typed = [cells for _, cells in columns_of_every_kind(grade, rng).values()]

    def column():
        if draw(st.booleans()):
            cells = typed[draw(st.integers(0, len(typed) - 1))]
        else:
            pool = draw(st.lists(draw(st.sampled_from([*CELLS, st.one_of(CELLS)])), min_size=1, max_size=6))
            cells = pd.Series([pool[at] for at in rng.integers(len(pool), size=n_rows)], dtype=object)
            cells = cells.infer_objects() if all(isinstance(cell, float | str) for cell in pool) else cells
        return cells.mask(rng.random(n_rows) < draw(st.sampled_from([0, 0, 0.2, 0.9, 1])))

    X = pd.concat([column() for _ in range(draw(st.integers(1, 4)))], axis=1)
    X.columns = pd.Index([draw(NAMES) for _ in X], dtype=object, tupleize_cols=False)
    X.index = draw(st.sampled_from([X.index, grade, [f"r{n}" for n in rng.permutation(n_rows)]]))
    labels = draw(st.sampled_from(LABELS))
    y = [labels[max(0, len(labels) - 4 + at)] for at in rng.permutation(grade)]
    return X, draw(st.sampled_from([y, pd.Series(y), pd.Series(y, dtype="category")]))


def reordered(X):
    """Repeated names are told apart by their order alone, so those stay as they are."""
    return X.iloc[:, ::-1] if len(set(map(str, X.columns))) == X.shape[1] else X


@settings(max_examples=60)
@given(tables(), st.sampled_from(["linear", "spline", "lightgbm"]))
def test_fit_gives_a_sound_model_or_an_earned_refusal(table, learner):
    X, y = table
    before = X.copy()
    try:
        model = fit_quietly(quick(n_trials=1, learners=[learner], n_jobs=1), X, y)
    except InputError as error:
        assert_earned(error, X, y)
        return
    proba = model.predict_proba(X)
    assert np.isfinite(proba).all()
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict_proba(reordered(X)), proba)
    np.testing.assert_allclose(model.predict_proba(X.iloc[[3]]), proba[[3]], atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X.iloc[::-3]), proba[::-3], atol=1e-12)
    assert set(map(str, model.predict(X))) <= set(map(str, y))
    assert X.equals(before)


@settings(max_examples=150)
@given(tables())
def test_a_row_is_read_alike_alone_and_among_many(table):
    X, y = table
    try:
        schema = read_table(read_arguments(X, y), ReadOptions()).schema
    except InputError as error:
        assert_earned(error, X, y)
        return
    many = schema.read(X.iloc[list(range(len(X))) * 5])
    is_named_once = len(set(X.columns)) == X.shape[1]
    for at in range(6):
        row = X.iloc[[at]]
        cells = {name: column.iloc[0] for name, column in row.items()}
        for form in [row, *([cells, [cells]] if is_named_once and _is_a_row(cells) else [])]:
            assert_same_values(schema.read(form), many.take([at]))


def _is_a_row(cells):
    """A dict of nothing but lists is a dict of columns."""
    return not all(isinstance(cell, list) for cell in cells.values())


def assert_same_values(one, other):
    np.testing.assert_array_equal(one.numbers, other.numbers)
    np.testing.assert_array_equal(one.codes, other.codes)
    assert [block.indices.tolist() for block in one.sparse] == [
        block.indices.tolist() for block in other.sparse
    ]


ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-5, minutes=-30)), ZoneInfo("Europe/Berlin")])
MOMENTS = st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1), timezones=ZONES)
ANY_CELL = st.one_of(
    *CELLS,
    st.sampled_from(
        [None, pd.NA, pd.NaT, np.nan, "$1,200.50", "15%", "(3)", " 7 ", "14:30", "2 days 03:00:00"]
    ),
    st.sampled_from([np.float32(0.1), np.int8(3), np.bool_(True), np.str_("web"), np.timedelta64(90, "m")]),
    MOMENTS,
    MOMENTS.map(pd.Timestamp),
    MOMENTS.map(lambda moment: np.datetime64(moment.replace(tzinfo=None))),
    MOMENTS.map(datetime.isoformat),
    st.builds(
        datetime.strftime,
        MOMENTS,
        st.sampled_from(["%d/%m/%Y", "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M", "%d/%m/%y"]),
    ),
    st.sampled_from(["yes", "None given", b"7", b"web", "[1, 2.5]", "[1 2 3]", "PT1H", "2:30 pm"]),
)
ONE_OF_EACH_KIND = [
    Column("a", "number"),
    Column("a", "category", levels={"web": 0, "1": 1, "": 2, "0.1": 3}),
    Column("a", "duration"),
    Column("a", "text"),
    Column("a", "number", remarks=("none given", "")),
    Column("a", "number", levels={"no": 0, "yes": 1}),
    Column("a", "list", parts=("item 1", "item 2")),
    Column("a", "date", parts=("time",), zone="local", remarks=("",)),
    Column("a", "date", parts=("time",), date_format="%d/%m/%y", zone="+09:00", first_year=1920),
    *(
        Column("a", "date", parts=("time", *CYCLES), date_format=form, zone="America/New_York")
        for form in (None, "ISO8601", "%d/%m/%Y")
    ),
]


@pytest.mark.parametrize("column", ONE_OF_EACH_KIND, ids=lambda column: f"{column.kind} {column.date_format}")
@settings(max_examples=400)
@given(cell=ANY_CELL)
def test_any_cell_is_read_or_refused_alike_in_a_dict_and_in_a_column(column, cell):
    schema = Schema((column,), ["a"])

    def read(rows):
        try:
            return schema.read(rows).take([0])
        except InputError as error:
            return str(error)

    alone, among_many = read({"a": cell}), read(pd.DataFrame({"a": [cell] * 40}, dtype=object))
    if isinstance(among_many, str):
        assert alone == among_many
    else:
        assert_same_values(alone, among_many)
