"""The compiled encoder against its formulas, and against scikit-learn's hashing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer

from autoimb.data.arguments import read_arguments
from autoimb.data.parsing.terms import hash_terms
from autoimb.data.table import ReadOptions, read_table
from autoimb.features.encoder import fit_encoder
from autoimb.features.numbers import fit_numbers
from autoimb.validation.folds import encode_rows
from autoimb.validation.splits import stratified_splits


@given(seed=st.integers(0, 999), n_rows=st.sampled_from([1, 30, 300]))
def test_numbers_are_filled_clipped_and_scaled_as_the_encoder_says(seed, n_rows):
    rng = np.random.default_rng(seed)

    def draw(size):
        return np.column_stack([rng.normal(size=size), rng.lognormal(0, 2, size), rng.random(size) < 0.2])

    training = draw(200)
    training[::7, 1:] = np.nan
    encoder = fit_numbers(training, np.ones(200), np.arange(200) < 20)
    assert (encoder.had_missing.tolist(), encoder.is_binary.tolist()) == ([1, 2], [False, False, True])
    assert 1 in encoder.asinh_columns

    numbers = np.where(
        rng.random((n_rows, 3)) < 0.3, rng.choice([np.nan, np.inf, -1e9], (n_rows, 3)), draw(n_rows)
    )
    expected = np.where(np.isnan(numbers), encoder.fill, numbers.clip(encoder.low, encoder.high))
    skewed = encoder.asinh_columns
    expected[:, skewed] = np.arcsinh((expected[:, skewed] - encoder.origin) / encoder.unit)
    expected = np.hstack([(expected - encoder.mean) / encoder.scale, np.isnan(numbers[:, 1:])])
    np.testing.assert_array_equal(encoder.encode(numbers).T, expected)


@given(st.lists(st.text("abcé_19 ,-", max_size=30).map("x {} x".format), min_size=1, max_size=5))
def test_terms_fall_in_the_buckets_of_scikit_learns_hashing(texts):
    expected = HashingVectorizer(n_features=2**16, alternate_sign=False, binary=True, norm=None).transform(
        texts
    )
    assert (hash_terms(texts) != expected).nnz == 0


def test_levels_and_terms_are_looked_up_and_only_the_training_rows_are_cross_fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"few": rng.choice(list("abc"), 3000), "many": rng.choice([f"m{n}" for n in range(40)], 3000)}
    )
    X["note"] = [f"call {n % 40} about order {n % 997}" for n in range(len(X))]
    is_rare = (np.arange(len(X)) % 40 < 2) | X["many"].isin(X["many"].unique()[:3])
    table = read_table(read_arguments(X, is_rare), ReadOptions())
    splits = stratified_splits(table.y, np.arange(len(X)), 3, seed=0)
    encoder, cross_fitted = fit_encoder(table.schema, table.values, table.y, table.weight, lambda: splits)

    new = table.schema.read(X.assign(few=X["few"].replace("a", "unseen")))
    (terms,), (words,) = encoder.terms, new.sparse
    expected = [category.table[codes] for category, codes in zip(encoder.categories, new.codes, strict=True)]
    expected += [
        words[:, terms.selected].toarray() / terms.scale,
        np.arcsinh(words @ terms.coef + terms.intercept),
    ]
    np.testing.assert_allclose(encoder.transform(new), np.hstack(expected), atol=1e-6)

    differs = (cross_fitted != encoder.transform(table.values)).any(axis=0)
    names = np.array([feature.name for feature in encoder.features()])
    assert names[differs].tolist() == ["many (target encoding)", "note (score)"]


def target_encodings(levels, y, **per_row):
    """Each training row's own, and the one that a new row of its level gets."""
    table = read_table(
        read_arguments(pd.DataFrame({"shop": pd.Categorical(levels)}), y, **per_row), ReadOptions()
    )
    encoder, rows = encode_rows(table, np.arange(len(y)))
    return rows.X[:, -1], encoder.transform(table.values)[:, -1]


@pytest.mark.parametrize("seed", range(8))
def test_a_target_encoding_of_noise_is_never_inverted_for_the_learner(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(2000) < 0.05
    own, _ = target_encodings(rng.integers(60, size=2000), y)
    assert own[y].mean() >= own[~y].mean()


def test_under_time_a_target_encoding_rests_on_the_past_and_covers_nearly_every_row():
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=4000)
    y = rng.random(4000) < np.where(shop < 4, 0.6, 0.02)
    own, _ = target_encodings(shop, y, timestamps=np.arange(4000))
    assert (own[400:][shop[400:] < 4] > 0).all()
    changed, _ = target_encodings(shop, np.append(y[:3500], y[:3499:-1]), timestamps=np.arange(4000))
    np.testing.assert_allclose(changed / changed.max(), own / own.max(), atol=1e-6)


def test_a_target_encoding_counts_weights():
    rng = np.random.default_rng(0)
    shop, y = rng.integers(40, size=8000), rng.random(8000) < 0.1
    _, new = target_encodings(shop, y, weight=np.where(y & (shop < 4), 6.5, 1))
    assert new[shop < 4].min() > new[shop >= 4].max()
