"""Thinning, on tables that are only big against a lowered limit."""

import datetime
import decimal
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit
from sklearn.metrics import f1_score

import autoimb
from autoimb import InputError
from autoimb.cli import app
from autoimb.data import subsampling
from tests.conftest import fit_quietly, mixed_table, quick

dd = pytest.importorskip("dask.dataframe")

LIMIT = 8_000


@pytest.fixture(autouse=True)
def _low_limit(monkeypatch):
    monkeypatch.setattr(subsampling, "MAX_ROWS", LIMIT)


def known_risks(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    risk = expit(-7 + 2 * X["a"] + X["b"]).to_numpy()
    return X.assign(label=np.where(rng.random(n_rows) < risk, "fraud", "ok")), risk


def write_parts(rows, folder, n_parts=3):
    for at, part in enumerate(np.array_split(np.arange(len(rows)), n_parts)):
        rows.iloc[part].to_parquet(folder / f"part.{at}.parquet", index=False)
    return folder


def linear():
    return quick(n_trials=1, learners=["linear"])


@pytest.mark.parametrize("form", ["pandas", "dask", "dask series", "folder", "command line"])
def test_a_subsampled_table_keeps_probabilities_threshold_and_estimate_right(form, tmp_path):
    rows = known_risks(100_000, seed=0)[0].sort_values("label", kind="stable")  # Rare rows lie in one part.
    if form == "command line":
        arguments = ["--target=label", f"--out={tmp_path}/model.joblib", "--n-trials=1", "--learners=linear"]
        (folder := tmp_path / "rows").mkdir()
        done = CliRunner().invoke(app, ["fit", str(write_parts(rows, folder)), *arguments, "--json"])
        assert json.loads(done.stdout)["target"] == "label"
        model = autoimb.load(tmp_path / "model.joblib")
    else:
        frame = dd.from_pandas(rows, 3, sort=False)
        given = {
            "pandas": (rows, "label"),
            "dask": (frame, "label"),
            "dask series": (frame[list("abc")], frame["label"]),
            "folder": (write_parts(rows, tmp_path), "label"),
        }
        estimator = linear().fit(*given[form])
        model, table = estimator.pipeline_, estimator.record_.table
        assert len(table.y) <= LIMIT + 1
        assert (table.y == 0).sum() == (rows["label"] == "fraud").sum()

    new, risk = known_risks(200_000, seed=1)
    is_rare = new.pop("label") == "fraud"
    f1 = f1_score(is_rare, model.predict(new) == "fraud")
    assert model.card.counts == rows["label"].value_counts().sort_index().tolist()
    assert model.card.target == "label"
    assert "subsampled" in model.summary()
    assert model.predict_risk(new).mean() == pytest.approx(risk.mean(), rel=0.1)
    assert f1 > max(f1_score(is_rare, risk > cut) for cut in (0.1, 0.15, 0.2, 0.25)) - 0.03
    assert model.estimate_.low < f1 < model.estimate_.high


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: y.astype(object),
        lambda y: y.astype("category"),
        lambda y: y == "fraud",
        lambda y: (y == "fraud") + 1,
    ],
    ids=["text", "category", "truth", "number"],
)
def test_a_small_folder_gives_the_model_of_its_frame(tmp_path, spell):
    X, y = mixed_table(600)
    X = X.assign(
        city=X["city"].astype("category"),
        is_new=X["is_new"].astype(object).where(X.index % 9 > 0, None),
        born=[datetime.date(1980, 1, 1) + datetime.timedelta(days=n * 7 % 500) for n in range(600)],
        fee=[decimal.Decimal(n % 13) / 4 for n in range(600)],
    )
    rows = X.assign(label=spell(y))
    whole, parted = (fit_quietly(linear(), given, "label") for given in (rows, write_parts(rows, tmp_path)))
    assert parted.pipeline_.schema.columns == whole.pipeline_.schema.columns
    assert repr(parted.classes_) == repr(whole.classes_)
    np.testing.assert_allclose(parted.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def test_parts_may_differ_in_their_categories_and_missing_values(tmp_path):
    X, y = mixed_table(600)
    rows = X.assign(label=y, visits=np.where(X.index < 590, X.index % 5, np.nan)).sort_values("city")
    for at, part in enumerate([rows[:300].dropna(subset="visits").astype({"visits": int}), rows[300:]]):
        part.astype({"city": "category"}).to_parquet(tmp_path / f"part.{at}.parquet", index=False)
    columns = fit_quietly(linear(), tmp_path, "label").pipeline_.schema.by_kind["category"]
    assert set(next(c for c in columns if c.name == "city").level_names) == set(X["city"])


@pytest.mark.parametrize("role", ["sample_weight", "groups", "timestamps"])
def test_weights_groups_and_times_are_subsampled_with_their_rows(role):
    rows = known_risks(30_000, seed=0)[0]
    frame = dd.from_pandas(rows.assign(extra=np.where(rows["c"] > 0, 1 + rows.index // 300, 200)), 3)
    by_name = linear().fit(frame, "label", **{role: "extra"})
    by_series = linear().fit(frame.drop(columns="extra"), "label", **{role: frame["extra"]})
    np.testing.assert_array_equal(by_name.predict_proba(rows), by_series.predict_proba(rows))
    with pytest.raises(InputError, match=f"{role} must be a column's name or a Dask Series"):
        linear().fit(frame, "label", **{role: np.ones(len(rows))})


def test_mistakes_with_a_partitioned_table_are_named(tmp_path):
    rows = known_risks(3_000, seed=0)[0]
    frame = dd.from_pandas(rows.assign(gaps=rows["label"].where(rows.index > 1)), 2)
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / "part.parquet").write_text("a,b")
    for X, y, message in [
        (frame, "lable", "Did you mean 'label'"),
        (frame, "gaps", "missing in 2 rows"),
        (frame, "a", "continuous"),
        (frame, rows["label"], "y must be a column's name"),
        (tmp_path / "absent", "label", "not a folder"),
        (tmp_path / "empty", "label", "Parquet"),
        (tmp_path / "junk", "label", "Parquet"),
    ]:
        with pytest.raises(InputError, match=message):
            linear().fit(X, y)
    with pytest.raises(InputError, match="no positions"):
        linear().set_params(cv=[([0], [1])]).fit(frame, "label")


def test_a_part_that_is_damaged_is_named(tmp_path):
    write_parts(known_risks(3_000, seed=0)[0], tmp_path)
    (tmp_path / "part.2.parquet").write_text("a,b")
    with pytest.raises(InputError, match=r"part\.2\.parquet"):
        linear().fit(tmp_path, "label")


def test_reading_a_folder_leaves_pandas_and_dask_as_they_were(tmp_path):
    """In a new process, which has not imported Dask yet."""
    code = """
import sys, pandas as pd
from autoimb import AutoImbalance

def state():
    return pd.Series(["a"]).dtype, pd.get_option("future.infer_string"), pd.get_option("mode.string_storage")

before = state()
model = AutoImbalance(n_trials=1, verbose=0).fit(sys.argv[1], "label")
assert state() == before
assert sys.modules["dask"].config.get("dataframe.convert-string") is None
assert [type(label) for label in model.classes_] == [str, str]
"""
    write_parts(known_risks(3_000, seed=0)[0], tmp_path)
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("is_folder", [False, True])
def test_subsampling_keeps_the_rows_that_carry_the_weight(is_folder, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=40_000), "w": np.where(np.arange(40_000) % 1000, 1.5, 5000)})
    rows["y"] = rows["x"] + rng.normal(size=40_000) > 3.3
    write_parts(rows, tmp_path)
    table = fit_quietly(linear(), tmp_path if is_folder else rows, "y", sample_weight="w").record_.table
    assert len(table.y) < 20_000
    assert np.count_nonzero(table.weight == table.weight.max()) == 40
    assert np.average(table.y, weights=table.true_weight) == pytest.approx(
        np.average(rows["y"], weights=rows["w"])
    )
