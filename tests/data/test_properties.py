"""Over generated frames, `fit` gives a sound model or one of the product's own errors."""

import numpy as np
import pandas as pd
from hypothesis import event, given, settings
from hypothesis import strategies as st

from autoimb import InputError
from autoimb.data.arguments import read_arguments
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
#: BLAS may sum float32 in another order for another number of rows.
ROUNDING = 1e-4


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
def test_fit_gives_a_sound_model_or_a_clear_error(table, learner):
    X, y = table
    before = X.copy()
    try:
        model = fit_quietly(quick(n_trials=1, learners=[learner], n_jobs=1), X, y)
    except InputError as error:
        event(str(error)[:20])
        return
    proba = model.predict_proba(X)
    assert np.isfinite(proba).all()
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict_proba(reordered(X)), proba)
    np.testing.assert_allclose(model.predict_proba(X.iloc[[3]]), proba[[3]], atol=ROUNDING)
    np.testing.assert_allclose(model.predict_proba(X.iloc[::-3]), proba[::-3], atol=ROUNDING)
    assert set(map(str, model.predict(X))) <= set(map(str, y))
    assert X.equals(before)


@settings(max_examples=150)
@given(tables())
def test_a_row_is_read_alike_alone_and_among_many(table):
    X, y = table
    try:
        schema = read_table(read_arguments(X, y), ReadOptions()).schema
    except InputError as error:
        event(str(error)[:20])
        return
    many = schema.read(X.iloc[list(range(len(X))) * 5])
    for at in range(6):
        alone = schema.read(X.iloc[[at]])
        np.testing.assert_array_equal(alone.numbers[0], many.numbers[at])
        assert [codes[0] for codes in alone.codes] == [codes[at] for codes in many.codes]
