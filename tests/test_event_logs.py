"""Fitting with `entities`, and every way to use such a model."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from autoimb import InputError, load, refit
from autoimb.onnx import to_inputs, to_onnx
from tests.conftest import fit_quietly, quick

ENTITIES = ["customer_id", "terminal_id"]


def fit(rows, target="fraud", **options):
    model = quick("average_precision", **{"entities": ENTITIES, "gap": "7D", "n_trials": 1, **options})
    return fit_quietly(model, rows, target, timestamps="paid_at")


def test_the_past_finds_what_a_row_alone_cannot(log, log_model):
    past, new = log[:9000], log[9000:]
    is_fraud, risk = new["fraud"] == "yes", log_model.predict_risk(new, history=log)
    plain = fit(past, entities=None)
    score = average_precision_score(is_fraud, risk)
    assert score > average_precision_score(is_fraud, plain.predict_risk(new)) + 0.1
    assert log_model.estimate_.low < score < log_model.estimate_.high
    assert risk.mean() == pytest.approx(is_fraud.mean(), rel=0.2)
    assert "amount over customer_id's" in log_model.summary()
    assert f"entities={ENTITIES}" in plain.summary()


def test_training_a_batch_and_a_service_see_the_same_columns(log, log_model):
    history, table = log_model.history(log[:9000]), log_model.record_.table
    served = log_model.pipeline_.schema.read(history.features(log[:9000])).numbers[table.positions]
    late = table.usual_rows
    np.testing.assert_allclose(log_model.record_.values.numbers[late], served[late])

    risks = []
    for row in log[9000:9300].to_dict("records"):
        risks.append(log_model.predict_risk(row, history=history)[0])
        history.add(row)
    np.testing.assert_allclose(risks, log_model.predict_risk(log[9000:9300], history=log), rtol=1e-5)


def test_evaluate_is_a_back_test(log, log_model):
    new = log[9000:]
    expected = average_precision_score(new["fraud"] == "yes", log_model.predict_risk(new, history=log))
    assert log_model.evaluate(new, "fraud", history=log[:9000])["average_precision"].value == pytest.approx(
        expected
    )


def test_the_file_holds_no_id_and_onnx_agrees(log, log_model, tmp_path):
    path, new = log_model.export(tmp_path / "m.joblib"), log[9000:9500]
    expected = log_model.predict_proba(new, history=log)
    assert not load(path).schema.by_kind["category"]
    np.testing.assert_array_equal(load(path).predict_proba(new, history=log), expected)
    np.testing.assert_array_equal(load(path).predict_proba(log_model.history(log).features(new)), expected)
    session = onnxruntime.InferenceSession(to_onnx(log_model.pipeline_))
    (proba,) = session.run(["probabilities"], to_inputs(log_model.pipeline_, new, history=log))
    np.testing.assert_allclose(proba, expected, atol=1e-4)


def test_the_report_names_the_history_columns(log_model, tmp_path):
    assert "amount over customer_id" in log_model.report(tmp_path / "report.html").read_text()


def test_without_a_gap_no_label_is_used(log):
    assert not fit(log[:6000], gap=None).pipeline_.model.history_plan.uses_labels


def test_random_labels_stay_at_chance(log):
    labels = np.random.default_rng(0).permutation(log["fraud"])
    model = fit(log.assign(fraud=labels), gap="0D")
    assert model.estimate_.low < (labels == "yes").mean() < model.estimate_.high


def test_timestamps_may_be_numbers_and_rows_in_any_order(log):
    days = log.assign(paid_at=(log["paid_at"] - log["paid_at"].min()).dt.total_seconds() / 86400)
    model = fit(days[:9000].sample(frac=1, random_state=0), gap=7)
    assert model.score(days[9000:], "fraud", history=days[:9000]) > 0.5


@pytest.mark.parametrize("container", ["frame", "dask", "folder"])
def test_history_comes_from_all_rows_though_the_majority_is_subsampled(log, container, tmp_path, monkeypatch):
    for module in ("autoimb.data.table", "autoimb.io.partitions"):
        monkeypatch.setattr(f"{module}.row_limit", lambda *_: 3000)
    rows = dd.from_pandas(log, npartitions=3) if container != "frame" else log
    if container == "folder":
        rows.to_parquet(tmp_path / "log")
    model = fit(tmp_path / "log" if container == "folder" else rows)
    table = model.record_.table
    assert len(table.y) <= 3000

    whole = model.pipeline_.schema.read(model.history(log).features(log)).numbers
    kept = model.record_.values.numbers[table.usual_rows]
    assert cdist(np.nan_to_num(kept), np.nan_to_num(whole), "chebyshev").min(axis=1).max() < 1e-6


def test_rows_without_labels_and_an_earlier_log_serve_as_history(log):
    unlabelled = fit(log.assign(fraud=log["fraud"].where(log.index >= 3000)))
    model = quick("average_precision", entities=ENTITIES, gap="7D", n_trials=1)
    model.fit(log[3000:], "fraud", timestamps="paid_at", history=log[:3000].assign(fraud=None))
    np.testing.assert_allclose(
        model.predict_risk(log, history=log), unlabelled.predict_risk(log, history=log)
    )


def test_mistakes_are_named(log, log_model, fitted, table):
    with pytest.raises(InputError, match="history="):
        log_model.predict(log)
    with pytest.raises(InputError, match="lack 'customer_id'"):
        log_model.predict(log, history=log.drop(columns="customer_id"))
    with pytest.raises(InputError, match="no use for history"):
        fitted.predict(table[0], history=table[0])
    with pytest.raises(InputError, match="needs timestamps"):
        quick(entities=ENTITIES).fit(log, "fraud")
    with pytest.raises(InputError, match="No value of 'customer_id' occurs at two"):
        fit(log.assign(customer_id=log.index))


def test_explain_and_refit_keep_the_history_columns(log, log_model, tmp_path):
    added, new = log_model.pipeline_.schema.added, log[9000:9100]
    reasons = log_model.explain(new, history=log).reasons(1)["reason_1"]
    assert reasons.iloc[log_model.predict_risk(new, history=log).argmax()].startswith(added)
    refitted = refit(load(log_model.export(tmp_path / "m.joblib")), log[3000:], history=log[:3000])
    assert refitted.pipeline_.schema.added == added
    assert refitted.estimate_.value > 0.5
