import inspect
import io
import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from autoimb import AutoImbalance, InputError, Learner, load
from autoimb.cli import main
from tests.columns import table_of_every_kind
from tests.conftest import fit_quietly, mixed_table, quick

QUICK = "--n-trials 1 --learners linear"
FIT = f"fit train.csv --target label {QUICK}"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.BytesIO(self.out.encode()), engine="pyarrow")

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def model(table):
    return quick(n_trials=1, learners=["linear"]).fit(*table)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, table, model):
    """Run a command in this process, in a folder that holds train.csv and its model, m.joblib."""
    monkeypatch.chdir(tmp_path)
    table[0].assign(label=table[1]).to_csv("train.csv", index=False)
    model.export("m.joblib")

    def run(words, *more, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["autoimb", *words.split(), *more])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capsys.readouterr())

    return run


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_fit_gives_the_model_that_python_gives(run, table, model):
    status, out, err = run(FIT)
    assert (status, out) == (0, f"{model.summary()}\nSaved       model.joblib\n")
    assert "trial 1" in err
    assert set(files()) == {"train.csv", "m.joblib", "model.joblib"}
    np.testing.assert_array_equal(load("model.joblib").predict_risk(table[0]), model.predict_risk(table[0]))


def test_json_from_standard_input_with_no_progress(run, model):
    result = run(f"fit - --target LABEL {QUICK} --json --verbose 0", stdin=Path("train.csv").read_bytes())
    assert (result.status, result.err) == (0, "")
    assert result.json["estimate"]["value"] == model.estimate_.value
    assert (result.json["classes"], result.json["counts"]) == (["fraud", "ok"], [64, 736])


def test_every_option_has_a_flag(run):
    usage = run("fit --help").out
    assert [
        name
        for name in inspect.signature(AutoImbalance).parameters
        if f"--{name.replace('_', '-')}" not in usage
    ] == []


def test_flags_reach_the_search(run, table):
    X, y = table
    X.assign(label=y, w=X["amount"] % 2, who=np.arange(800) // 4, **{"a,b": X["age"]}).to_csv(
        "train.csv", index=False
    )
    result = run(
        f"{FIT} --json --metric f2 --pos-label ok --groups who --weight w --drop a,b --drop city,is_new "
        "--categorical age --resamplers random_under --ratio 0.5 --no-blend --calibration isotonic --cv 3 "
        "--n-jobs 1 --random-state 3 --storage trials --time-budget 30 --class-weight balanced"
    ).json
    assert (result["metric"], result["pos_label"]) == ("f2", "ok")
    assert result["columns"] == {
        "amount": "number",
        "age": "category",
        "channel": "category",
        "opened": "date",
    }
    params = result["members"][0]["params"]
    assert (params["resampler"], params["ratio"], params["class_weight"]) == ("random_under", 0.5, 1)
    assert "3 folds, groups kept whole" in load("model.joblib").summary()
    assert Path("trials").exists()
    assert "trained on the past" in run(f"{FIT} --timestamps opened --gap 2D").out


def test_an_unmet_constraint_saves_the_nearest_model_with_status_3(run):
    for command in (FIT, "adjust m.joblib"):
        result = run(f"{command} --out strict.joblib --metric recall@precision=0.9999")
        assert result.status == 3
        assert result.out.startswith("The constraint cannot be met")
        assert load("strict.joblib").constraint_met_ is False


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nothing.csv --target label", "no file 'nothing.csv'"),
        ("fit train.csv", "--target"),
        ("fit train.csv --target lable", "Did you mean 'label'?"),
        ("fit train.csv --target amount", "continuous"),
        ("fit train.csv --target opened", "limit is 100"),
        ("fit - --target label", "nothing in standard input"),
        ("fit m.joblib --target label", "as CSV, Parquet or Excel"),
        ("fit . --target label", "Parquet"),
        (f"{FIT} --metric accuracy", "accuracy"),
        (f"{FIT} --metric cost:fp=1,fn=age", "'age' is missing"),
        (f"{FIT} --learners lightbgm", "'lightgbm'"),
        (f"{FIT} --time-budget -1", "time_budget"),
        (f"{FIT} --time-budget nan", "time_budget"),
        (f"{FIT} --cv many", "--cv"),
        (f"{FIT} --ratio 7", "ratio"),
        (f"{FIT} --class-weight [1]", "class_weight"),
        (f"{FIT} --pos-label maybe", "'maybe'"),
        (f"{FIT} --drop nothing", "'nothing'"),
        (f"{FIT} --weight city", "must hold numbers"),
        (f"{FIT} --groups channel", "missing"),
        (f"{FIT} --timestamps city", "not a date"),
        (f"{FIT} --gap 7D", "--timestamps"),
        (f"{FIT} --date-format %Q", "not a date format"),
        (f"{FIT} --encoding klingon", "--encoding"),
        (f"{FIT} --encoding utf-16", "--encoding"),
        (f"{FIT} --out nowhere/m.joblib", "no folder"),
        (f"{FIT} --out m.pkl", ".joblib"),
        (f"{FIT} --storage train.csv", "same file"),
        (f"{FIT} --storage model.joblib", "different files"),
        ("predict train.csv m.joblib", "not an autoimb model"),
        ("predict nothing.joblib train.csv", "nothing.joblib"),
        ("predict m.joblib train.csv --out train.csv", "same file"),
        ("predict m.joblib train.csv --out ./m.joblib", "same file"),
        ("predict m.joblib train.csv --out .", "folder"),
        ("predict m.joblib train.csv --out p.xlsx", ".csv"),
        ("predict m.joblib train.csv --out p.csv --keep nothing", "'nothing'"),
        ("predict m.joblib train.csv --separator ;", "lack"),
        ("evaluate m.joblib train.csv --target city", "no class"),
        ("evaluate m.joblib train.csv --weight city", "must hold numbers"),
        ("adjust m.joblib --out new.joblib", "nothing to adjust"),
        ("adjust m.joblib --out m.joblib --metric f2", "same file"),
        ("adjust m.joblib --out new.joblib --prevalence 5", "between 0 and 1"),
        ("suggest m.joblib train.csv --n 0", "1 or more"),
        ("inspect .", "Cannot read"),
        ("train", "No such command"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2_before_any_training(run, monkeypatch, command, message):
    monkeypatch.delattr("autoimb.estimator.search_and_select")
    before = files()
    status, out, err = run(command)
    assert (status, out) == (2, "")
    assert message in err
    assert files() == before


def test_predict_writes_a_row_for_each_row(run, table, model, monkeypatch):
    monkeypatch.setattr("autoimb.io.delimited._CHARACTERS_PER_COLUMN", 1000)
    found = run("predict m.joblib - --keep city,label", stdin=Path("train.csv").read_bytes()).frame
    assert list(found) == ["city", "label", "prediction", "probability"]
    assert found["label"].tolist() == table[1].tolist()
    assert found["prediction"].tolist() == model.predict(table[0]).tolist()
    np.testing.assert_allclose(found["probability"], model.predict_risk(table[0]), atol=1e-6)


def test_several_classes_get_a_probability_each(run):
    X, y = mixed_table(n_classes=3)
    X.assign(label=y).to_parquet("train.parquet")
    run(f"fit train.parquet --target label {QUICK}")
    assert run("predict model.joblib train.parquet --out p.parquet") == (0, "", "")
    found = pd.read_parquet("p.parquet")
    assert list(found) == ["prediction", "probability_fault 1", "probability_fault 2", "probability_ok"]
    np.testing.assert_array_equal(found.iloc[:, 1:], load("model.joblib").predict_proba(X))


def test_a_python_model_scores_a_csv_of_every_kind_identically(run):
    X, y = table_of_every_kind()
    model = fit_quietly(quick(n_trials=1, learners=["linear"]), X, y)
    model.export("m.joblib")
    for rows in (X, X.iloc[[0]], X.iloc[[1]], pd.DataFrame(None, range(3), X.columns)):
        found = run("predict m.joblib -", stdin=rows.to_csv(index=False).encode()).frame
        np.testing.assert_array_equal(found["probability"], model.predict_risk(rows))


def test_a_command_line_model_scores_a_frame_of_every_kind_identically(run):
    X, y = table_of_every_kind()
    X.assign(label=y).to_csv("train.csv", index=False)
    run(FIT)
    expected, model = run("predict model.joblib train.csv").frame["probability"], load("model.joblib")
    as_pandas_reads = pd.read_csv("train.csv").assign(country=X["country"])
    np.testing.assert_allclose(model.predict_risk(as_pandas_reads), expected, atol=1e-12)
    # The digits that stand for a float32 in a file are only near its value.
    np.testing.assert_allclose(model.predict_risk(X), expected, atol=1e-5)


def test_a_model_of_an_array_reads_a_file_by_position(run):
    X = np.random.default_rng(0).normal(size=(200, 3)).astype("float32")
    y = X[:, 0] > 1
    model = fit_quietly(quick(n_trials=1, learners=["linear"]), X, y)
    model.export("m.joblib")
    rows = pd.DataFrame(X, columns=["2", "1", "0"])
    found = run("predict m.joblib -", stdin=rows.to_csv(index=False, sep=";", decimal=",").encode()).frame
    np.testing.assert_array_equal(found["probability"], model.predict_risk(X))
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y)[["y", "x0", "x1", "x2"]]
    result = run("evaluate m.joblib - --target y", stdin=rows.to_csv(index=False).encode())
    assert result.out == f"{model.evaluate(X, y)}\n"
    assert "column names" in run("predict m.joblib -", stdin=b"0.5,1.5,2.5\n1,2,3\n").err


def test_a_cost_that_is_no_feature_is_read_with_the_decimal_mark_of_the_file(run, table):
    X = table[0].assign(loss=table[0]["amount"] + 0.001)
    X.assign(label=table[1]).to_csv("train.csv", index=False, sep=";", decimal=",")
    run(f"{FIT} --metric cost:fp=5,fn=loss --drop loss")
    found = run("predict model.joblib train.csv").frame
    assert found["prediction"].tolist() == load("model.joblib").predict(X).tolist()


def test_predict_accepts_the_percentages_that_fit_accepts(run, table):
    X = table[0].assign(discount=["0", "5%", "12.5%", "0"] * 200)
    X.assign(label=table[1]).to_csv("train.csv", index=False)
    assert run(f"{FIT} --json").json["columns"]["discount"] == "number"
    result = run("predict model.joblib train.csv")
    assert result.err == ""
    np.testing.assert_array_equal(result.frame["probability"], load("model.joblib").predict_risk(X))


def test_a_row_with_every_cell_empty_is_still_scored(run, model):
    header = "amount,age,channel,city,is_new,opened\n"
    row = "9.5,40,web,city 1,True,2025-01-05\n"
    found = run("predict m.joblib -", stdin=f"{header}{row},,,,,\n{row}".encode())
    assert len(found.frame) == 3


@pytest.mark.parametrize(
    ("written", "classes", "n_unlabelled"),
    [
        (["0", "1", "1.0", ""], [0, 1], 200),
        (["TRUE", "false", "NA", "true"], [False, True], 200),
        (["yes", "no", " yes", "-"], ["no", "yes"], 200),
        (["01", "02", "02", "?"], ["01", "02"], 200),
        (["EU", "NA", "AS", "EU"], ["AS", "EU", "NA"], 0),
        (["mild", "none", "severe", "none"], ["mild", "none", "severe"], 0),
    ],
)
def test_labels_are_typed_and_rows_without_one_are_counted(run, table, written, classes, n_unlabelled):
    pd.concat([table[0], pd.Series(written * 200, name="self")], axis=1).to_csv("train.csv", index=False)
    result = run(f"fit train.csv --target self {QUICK} --json")
    assert repr(result.json["classes"]) == repr(classes)
    assert sum(result.json["counts"]) == 800 - n_unlabelled
    assert ("200 of 800 rows have no label" in result.err) == bool(n_unlabelled)


def test_ambiguous_dates_name_their_flag_and_the_model_remembers_it(run, table):
    days = pd.Series(
        pd.to_datetime({"year": 2024, "month": np.arange(800) % 11 + 1, "day": np.arange(800) % 7 + 1})
    )
    X = table[0].assign(opened=days)
    X.assign(label=table[1]).to_csv("train.csv", index=False, date_format="%d/%m/%Y")
    assert "--date-format" in run(FIT).err
    run(f"{FIT} --date-format %d/%m/%Y")
    found = run("predict model.joblib train.csv").frame
    np.testing.assert_array_equal(found["probability"], load("model.joblib").predict_risk(X))


def test_evaluate_uses_the_training_target(run, table, model):
    f1 = f1_score(table[1], model.predict(table[0]), pos_label="fraud")
    assert run("evaluate m.joblib train.csv --json").json == json.loads(
        json.dumps(model.evaluate(*table).to_dict())
    )
    assert f"{f1:.3f}" in run("evaluate m.joblib train.csv").out
    weighted = model.evaluate(*table, table[0]["amount"], table[0]["city"])
    assert run("evaluate m.joblib train.csv --weight amount --groups city").out == f"{weighted}\n"


def test_adjust_writes_a_copy(run, model):
    result = run("adjust m.joblib --out new.joblib --metric f2 --prevalence 0.01 --json").json
    expected = model.with_prevalence(0.01).with_decision("f2")
    assert result["threshold"] == load("new.joblib").threshold_ == expected.threshold_


def test_suggest_copies_other_columns_as_written(run, table, model):
    table[0].assign(ref="1.50").to_csv("pool.csv", index=False)
    result = run("suggest m.joblib pool.csv --n 5")
    assert result.frame["position"].tolist() == model.suggest_labels(table[0], 5).tolist()
    assert result.out.count(",1.50,") == 5


def test_drift_names_the_column(run, table):
    assert run("drift m.joblib train.csv").out.startswith("No drift found.")
    table[0].assign(age=table[0]["age"] + 20).to_csv("recent.csv", index=False)
    assert run("drift m.joblib recent.csv --json").json["moved"] == ["age"]


def test_inspect_shows_columns_and_requirements(run, model):
    out = run("inspect m.joblib").out
    assert out.startswith(model.summary())
    assert "  opened   date\n" in out
    assert f"  pandas=={pd.__version__}\n" in out
    assert run("inspect m.joblib --json").json["target"] == "label"


def test_a_header_alone_gives_a_header_or_a_message(run):
    header = Path("train.csv").read_bytes().splitlines()[0]
    assert run("predict m.joblib -", stdin=header) == (0, "prediction,probability\n", "")
    for command in ("evaluate", "suggest", "drift"):
        assert "no rows" in run(f"{command} m.joblib -", stdin=header).err


def test_formulas_and_terminal_escapes_stay_text(run, table):
    X = table[0].rename(columns={"age": "\x1b[2Jage"}).assign(memo="@SUM(A1)\x1b[31m")
    X.assign(label=table[1].replace("fraud", "=1+1\x1b[5m")).to_csv("train.csv", index=False)
    commands = ["predict model.joblib train.csv --keep memo", FIT, "inspect model.joblib", f"{FIT} --drop x"]
    commands += [f"{name} model.joblib train.csv" for name in ("evaluate", "drift", "suggest")]
    run(FIT)
    results = list(map(run, commands))
    assert not any("\x1b" in result.out + result.err for result in results)
    assert set(results[0].frame["prediction"]) == {"ok", "'=1+1\\x1b[5m"}
    assert set(results[0].frame["memo"]) == {"'@SUM(A1)\\x1b[31m"}


def in_a_new_process(words, **options):
    command = [sys.executable, "-m", "autoimb", *words.split()]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.usefixtures("run")
def test_a_real_process_is_silent_and_tidy_even_in_an_ascii_terminal(table):
    table[0].assign(label=table[1].replace("fraud", "詐欺"))[:300].to_csv("train.csv", index=False)
    words = "fit train.csv --target label --n-trials 3 --learners lightgbm,xgboost,catboost --verbose 0"
    result = in_a_new_process(words, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Rows")
    assert set(files()) == {"train.csv", "m.joblib", "model.joblib"}


@pytest.mark.usefixtures("run")
def test_a_file_on_standard_input_is_not_replaced():
    before = files()
    with Path("train.csv").open() as file:
        result = in_a_new_process("predict m.joblib - --out train.csv", stdin=file)
    assert result.returncode == 2
    assert files() == before


@pytest.mark.parametrize(
    "command",
    [
        "predict own.joblib train.csv",
        "evaluate own.joblib train.csv",
        "adjust own.joblib --metric f2 --out new.joblib",
        "suggest own.joblib train.csv",
        "drift own.joblib train.csv",
        "inspect own.joblib",
    ],
)
def test_every_command_asks_for_trust_in_a_users_own_learner(run, table, command):
    fit_quietly(quick(n_trials=1, learners=[Learner("own", GaussianNB())]), *table).export("own.joblib")
    refused = run(command)
    assert (refused.status, refused.out) == (2, "")
    assert "--trusted" in refused.err
    assert run(command, "--trusted").status == 0


def test_the_number_of_threads_does_not_change_predictions(run):
    assert run("predict m.joblib train.csv --n-jobs 1").out == run("predict m.joblib train.csv").out
    assert "n_jobs must be" in run("predict m.joblib train.csv --n-jobs 0").err


def test_numbers_are_packed_for_onnx_alone(run):
    assert run("adjust m.joblib --out packed.onnx --pack-numbers").status == 0
    assert [each.name for each in onnx.load("packed.onnx").graph.input] == ["numbers", "channel", "city"]
    assert "is for ONNX" in run(FIT, "--pack-numbers").err


def test_keep_returns_cells_as_the_file_holds_them(run, table):
    rows = table[0][:3]
    rows.assign(amount=["1.50", "$2", "NA"], id=["007", "1e5", ""]).to_csv("new.csv", index=False)
    lines = run("predict m.joblib new.csv --keep id,amount").out.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["007", "1.50"], ["1e5", "$2"], ["", "NA"]]

    ids = pa.array([Decimal(10**30 + 1), None, Decimal(2)], pa.decimal128(38, 0))
    pq.write_table(pa.table(rows).append_column("id", ids), "new.parquet")
    assert run("predict m.joblib new.parquet --keep id --out p.parquet").status == 0
    assert pq.read_table("p.parquet")["id"].combine_chunks() == ids


def test_a_file_without_a_header_is_read_by_position(run, table, model):
    table[0].assign(label=table[1]).to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in run(f"fit bare.csv --target 6 {QUICK}").err
    assert run(f"fit bare.csv --target 6 --no-header {QUICK}").status == 0
    table[0].to_csv("bare.csv", index=False, header=False)
    risk = run("predict m.joblib bare.csv --no-header").frame["probability"]
    np.testing.assert_allclose(risk, model.predict_risk(table[0]))


def test_every_command_takes_a_history(run, log, log_model):
    past, new = log[:9000], log[9000:]
    past.to_csv("past.csv", index=False)
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    options = "--metric average_precision --n-trials 2 --timestamps paid_at --gap 7D"
    assert run(f"fit past.csv --target fraud {options} --entities customer_id,terminal_id").status == 0

    risks = run("predict model.joblib new.csv --history past.csv").frame["probability"]
    np.testing.assert_allclose(risks, log_model.predict_risk(new, history=past), rtol=1e-4)
    measured = run("evaluate model.joblib new.csv --history past.csv").out
    assert measured == f"{log_model.evaluate(new, 'fraud', history=past)}\n"
    assert (
        run("drift model.joblib new.csv --history past.csv").out == f"{log_model.drift(new, history=past)}\n"
    )
    positions = run("suggest model.joblib new.csv --history past.csv --n 5").frame["position"]
    assert positions.tolist() == log_model.suggest_labels(new, 5, history=past).tolist()

    status, _, err = run("predict model.joblib new.csv")
    assert status == 2
    assert "--history" in err


def test_reasons_are_pythons_and_stay_text(run, table):
    X = table[0].rename(columns={"amount": "=amount"})
    X.assign(label=table[1]).to_csv("train.csv", index=False)
    assert run(f"{FIT} --monotone =amount=+1,age=-1").status == 0
    assert load("model.joblib").card.provenance.options["monotone"] == {"=amount": 1, "age": -1}
    written = run("predict model.joblib train.csv --reasons 2").frame[["reason_1", "reason_2"]].fillna("")
    expected = load("model.joblib").explain(pd.read_csv("train.csv")).reasons(2)
    assert written["reason_1"].str.startswith("'=amount is ").any()
    assert written["reason_1"].str.removeprefix("'").tolist() == expected["reason_1"].tolist()


def test_a_model_is_refitted_adjusted_compared_and_reported_on(run):
    X, y = mixed_table(seed=1)
    X.assign(label=y).to_csv("new.csv", index=False)
    assert run("refit m.joblib new.csv --out new.joblib --json").json["provenance"]["n_rows"] == 800
    assert run("adjust new.joblib --threshold 0.9 --out strict.joblib --json").json["threshold"] == 0.9
    compared = run("compare m.joblib strict.joblib train.csv --json").json
    assert compared["verdict"].startswith("The champion is better")
    evaluated = run("evaluate m.joblib new.csv --by channel --report r.html --json").json
    assert list(evaluated["segments"]) == ["phone", "shop", "web", "(missing)"]
    assert "Where is it weaker?" in Path("r.html").read_text()
    assert load("new.joblib").card.provenance.digest in run("inspect new.joblib").out
    assert run("refit m.joblib new.csv --out m.joblib").status == 2


def test_what_onnx_cannot_hold_is_refused_before_the_search(run, table, monkeypatch):
    monkeypatch.setattr("autoimb.estimator.search_and_select", lambda *_: pytest.fail("It searched."))
    notes = [f"some free words {at}" for at in range(800)]
    table[0].assign(label=table[1], note=notes).to_csv("train.csv", index=False)
    assert "'note' holds free text" in run(FIT, "--out=m.onnx").err


def test_a_winner_without_an_onnx_form_is_saved_beside_an_earlier_model(run, monkeypatch, table):
    def refuse(*_):
        raise InputError("No ONNX form.")

    monkeypatch.setattr("autoimb.onnx.export.check", refuse)
    earlier = Path("m.joblib").read_bytes()
    assert "saved as m1.joblib instead" in run(FIT, "--out=m.onnx").err
    assert Path("m.joblib").read_bytes() == earlier
    assert load("m1.joblib").score(*table) > 0.5
