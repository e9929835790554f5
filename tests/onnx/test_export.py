import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from autoimb import FittedPipeline, InputError, Learner
from autoimb.features.training_set import TrainingSet
from autoimb.learners import LEARNERS
from autoimb.learners.projections import with_projections
from autoimb.metrics import Cost
from autoimb.onnx import export, to_inputs, to_onnx
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.predictors import Projected
from tests.conftest import fit_quietly, mixed_table, quick

BOOSTERS = ["lightgbm", "xgboost", "catboost", "hist_gradient_boosting"]


def fit(X, y, learner="linear", **options):
    return fit_quietly(quick(**{"n_trials": 1, "cv": 2, "learners": [learner], **options}), X, y).pipeline_


def session_of(pipeline, **options):
    content = to_onnx(pipeline, **options)
    onnx.checker.check_model(content, full_check=True)
    return onnxruntime.InferenceSession(content)


def with_ensemble(pipeline, predictors, calibrators, weights):
    card = replace(pipeline.card, members=pipeline.members_ * len(predictors))
    return FittedPipeline.from_model(
        replace(pipeline.model, ensemble=Ensemble(predictors, calibrators, weights), card=card)
    )


def assert_same(pipeline, X, **options):
    predictions, proba = session_of(pipeline, **options).run(None, to_inputs(pipeline, X, **options))
    np.testing.assert_allclose(proba, pipeline.predict_proba(X), atol=1e-5, rtol=0)
    assert predictions.tolist() == pipeline.predict(X).tolist()
    assert proba.min() >= 0
    return predictions


@pytest.fixture(scope="module")
def rows():
    """Training rows, whose values lie on thresholds, and new rows with odd cells."""
    new = mixed_table(200, seed=1)[0]
    new.loc[::7, "amount"] = np.resize([np.nan, np.inf, -np.inf, -5, 1e300], len(new[::7]))
    new.loc[::9, "city"] = "Atlantis"
    new.loc[::11, "opened"] = pd.NaT
    new.loc[::13, "opened"] = pd.Timestamp("1961-03-04 05:06:07")
    return pd.concat([mixed_table(300)[0], new])


@pytest.fixture(scope="module")
def linear():
    return fit(*mixed_table(300))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_exports(learner, n_classes, rows):
    assert_same(fit(*mixed_table(300, n_classes=n_classes), learner), rows)


@pytest.mark.parametrize("learner", [*BOOSTERS, "random_forest"])
def test_values_halfway_between_training_values_go_the_same_way(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"even": 2 * rng.integers(0, 40, 600), "other": rng.integers(0, 5, 600)})
    pipeline = fit(X, rng.random(600) < 0.1 + 0.5 * (X["even"] % 6 == 0), learner)
    assert_same(pipeline, X.assign(even=X["even"] + 1))


def test_a_model_of_projections_exports(rows):
    X, y = mixed_table(300)
    pipeline = fit(X, y, "tree")
    encoded = pipeline["encoding"].transform(X)
    weights = np.random.default_rng(0).normal(size=(encoded.shape[1], 20))
    data = TrainingSet(with_projections(encoded, weights), (y == "ok").to_numpy(int), np.ones(len(y)), 2)
    (trees,) = LEARNERS["random_forest"].fit(data, {}, [8])
    calibrators = pipeline.model.ensemble.calibrators
    assert_same(with_ensemble(pipeline, [Projected(weights, trees)], calibrators, [1.0]), rows)


@pytest.mark.parametrize("learner", [*BOOSTERS, "tree", "spline"])
def test_a_table_of_flags_exports(learner):
    X = pd.DataFrame({"a": np.arange(200) % 2, "b": np.arange(200) < 3})
    assert_same(fit(X, np.arange(200) % 10 < 2, learner), X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [GaussianNB(var_smoothing=0.1), RidgeClassifier(), make_pipeline(StandardScaler(), GaussianNB())],
)
def test_a_users_classifier_exports(estimator, n_classes):
    X, y = mixed_table(300, n_classes=n_classes)
    assert_same(fit(X[["amount", "age"]], y, Learner("own", estimator)), X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_blend_exports(n_classes, rows):
    X, y = mixed_table(300, n_classes=n_classes)
    own = Learner("own", GaussianNB(var_smoothing=0.1))
    learners = ["kernel", "lightgbm", "hist_gradient_boosting", own, own]
    pipelines = [fit(X, y, learner) for learner in learners]
    predictors = [pipeline.model.ensemble.predictors[0] for pipeline in pipelines]
    calibrators = [pipeline.model.ensemble.calibrators[0] for pipeline in pipelines]
    assert_same(with_ensemble(pipelines[0], predictors, calibrators, list(np.arange(1, 6) / 15)), rows)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_calibrators_export_with_and_without_a_prior(calibration, n_classes, rows):
    pipeline = fit(*mixed_table(300, n_classes=n_classes), calibration=calibration)
    assert pipeline.model.calibrator.method == calibration
    assert_same(pipeline, rows)
    assert_same(pipeline.with_prevalence(0.3), rows)


@pytest.mark.parametrize("rare_first", [True, False])
@pytest.mark.parametrize(
    "metric", ["f1", "cost:fp=5,fn=amount", "cost:fp=amount,fn=400", Cost("amount", "fee")]
)
def test_binary_rules_export(metric, rare_first):
    X, y = mixed_table(300)
    X["fee"] = np.arange(len(X)) % 17 * 40.0
    pipeline = fit(X, y if rare_first else y.replace("fraud", "theft"), metric=metric)
    assert len(set(assert_same(pipeline, X))) == 2


def test_a_cost_matrix_exports(rows):
    metric = Cost(matrix=[[0, 1, 9], [2, 0, 20], [1, 1, 0]])
    assert len(set(assert_same(fit(*mixed_table(300, n_classes=3), metric=metric), rows))) == 3


@pytest.mark.parametrize("bad", [np.nan, -np.inf, np.inf])
def test_a_bad_cost_is_an_error(linear, table, bad):
    pipeline = linear.with_decision("cost:fp=1,fn=amount")
    with pytest.raises(Exception, match="a cost in amount"):
        session_of(pipeline).run(None, to_inputs(pipeline, table[0][:2].assign(amount=[1, bad])))


def test_a_cost_that_is_no_feature_is_an_input():
    X, y = mixed_table(300)
    pipeline = fit(X, y, metric="cost:fp=5,fn=amount", drop=["amount"])
    assert len(set(assert_same(pipeline, X))) == 2


@pytest.mark.parametrize(("usual", "rare"), [(False, True), (7, -1), (0.0, 1.0), ("é", "ü")])
def test_the_labels_keep_their_type(usual, rare):
    X, y = mixed_table(300)
    predictions = assert_same(fit(X, np.where(y == "ok", usual, rare)), X)
    assert {type(label) for label in predictions.tolist()} == {type(rare)}


def test_the_file_runs_on_inputs_written_by_hand(tmp_path):
    X, y = mixed_table(300)
    X["waited"] = pd.to_timedelta(X.pop("age"), "h")
    pipeline = fit(X, y)
    session = onnxruntime.InferenceSession(pipeline.export(tmp_path / "model.onnx"))
    row = {"amount": 80.0, "channel": "web", "city": "", "is_new": True}
    dated = row | {"opened": pd.Timestamp("2025-02-01 10:00"), "waited": pd.Timedelta("30h")}
    cells = row | {"is_new": 1.0, "opened": 1_738_404_000.0, "waited": 108_000.0}
    inputs = {name: np.array([[cell]]) for name, cell in cells.items()}
    prediction, proba = session.run(["prediction", "probabilities"], inputs)
    np.testing.assert_allclose(proba, pipeline.predict_proba(dated))
    assert prediction.tolist() == pipeline.predict(dated).tolist()
    facts = {name: json.loads(fact) for name, fact in session.get_modelmeta().custom_metadata_map.items()}
    assert facts["inputs"] == {
        **dict.fromkeys(["amount", "is_new"], "number"),
        **dict.fromkeys(["channel", "city"], "category"),
        "opened": "date",
        "waited": "duration",
    }
    assert (facts["metric"], facts["classes"], facts["pos_label"]) == ("f1", ["fraud", "ok"], "fraud")
    assert facts["threshold"] == pipeline.threshold_


@pytest.mark.parametrize("metric", ["f1", "cost:fp=5,fn=amount"])
def test_the_packed_graph_has_one_input_for_all_the_numbers(metric, rows, tmp_path):
    X, y = mixed_table(300)
    names = {"city": "numbers"}  # The packed input must give way to a category of its name.
    pipeline = fit(X.rename(columns=names), y, "lightgbm", metric=metric)
    assert_same(pipeline, rows[rows["amount"].between(0, 1e6)].rename(columns=names), pack_numbers=True)

    session = onnxruntime.InferenceSession(pipeline.export(tmp_path / "model.onnx", pack_numbers=True))
    packed = json.loads(session.get_modelmeta().custom_metadata_map["packed"])
    assert packed == {"numbers_": ["amount", "age", "is_new", "opened"]}
    by_hand = {"numbers_": [[80.0, np.nan, 1, 1_738_404_000]], "channel": [["web"]], "numbers": [["city 3"]]}
    row = {"amount": 80, "age": None, "is_new": True, "opened": "2025-02-01 10:00"}
    expected = pipeline.predict_proba(row | {"channel": "web", "numbers": "city 3"})
    proba = session.run(["probabilities"], {name: np.array(cells) for name, cells in by_hand.items()})[0]
    np.testing.assert_allclose(proba, expected, atol=1e-6)


def test_packing_is_refused_for_a_joblib_file(linear, tmp_path):
    with pytest.raises(InputError, match="is for ONNX"):
        linear.export(tmp_path / "model.joblib", pack_numbers=True)


def test_usual_spellings_of_a_category_count_as_in_the_pipeline():
    X, y = mixed_table(300)
    X = X.assign(channel=X["channel"].replace({"web": "Web shop", "phone": "7"}))
    pipeline = fit(X, y)
    written = [
        "Web shop",
        "WEB SHOP",
        "web shop",
        "Web Shop",
        "7",
        "7.0",
        "",
        "NaN",
        "NULL",
        "None",
        "n/a",
        "new",
    ]
    inputs = to_inputs(pipeline, X.iloc[[0] * len(written)]) | {"channel": np.array(written)[:, None]}
    expected = pipeline.predict_proba(X.iloc[[0] * len(written)].assign(channel=written))
    assert len(np.unique(expected[:, 0].round(9))) == 4
    np.testing.assert_allclose(session_of(pipeline).run(None, inputs)[1], expected)


@pytest.mark.parametrize("columns", [["channel"], ["channel", "city"], ["amount"], ["opened"]])
def test_tables_of_one_kind_of_column_export(columns, rows):
    X, y = mixed_table(300)
    assert_same(fit(X[columns], y), rows)


def test_any_column_names_export():
    X, y = mixed_table(300)
    X.columns = ["prediction", "_Concat0", "probabilities", "città [a], 'b'", "金額", "__constant1"]
    pipeline = fit(X, y)
    assert_same(pipeline, X)
    assert [output.name for output in session_of(pipeline).get_outputs()] == ["prediction_", "probabilities_"]


def test_a_model_of_an_array_exports():
    X, y = mixed_table(300)
    assert_same(fit(X[["amount", "age"]].to_numpy(), y), X[["amount", "age"]].to_numpy())


@pytest.mark.parametrize("n_rows", [0, 1])
def test_no_rows_and_one_row(linear, table, n_rows):
    predictions, proba = session_of(linear).run(None, to_inputs(linear, table[0][:n_rows]))
    assert (predictions.shape, proba.shape) == ((n_rows,), (n_rows, 2))


def test_free_text_is_refused_by_name(tmp_path):
    X, y = mixed_table(300)
    X["note"] = [f"call {n} about the order {n % 7} again" for n in range(len(X))]
    with pytest.raises(InputError, match=r"'note' holds free text\. Fit with drop=\['note'\]"):
        fit(X, y).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_sparse_input_is_refused():
    X, y = mixed_table(300)
    with pytest.raises(InputError, match=r"sparse matrix.*dense table"):
        to_onnx(fit(sparse.csr_array(X[["amount", "is_new"]].to_numpy(float)), y))


class Homemade(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
        return self

    def decision_function(self, X):
        return -X[:, 0]


def test_a_classifier_without_a_converter_is_refused_by_name():
    with pytest.raises(InputError, match=r"Homemade of mine.*Leave it out of learners"):
        to_onnx(fit(*mixed_table(300), Learner("mine", Homemade())))


def test_a_missing_extra_is_named(linear, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("autoimb.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"autoimb\[onnx\]"):
        linear.export(tmp_path / "model.onnx")


def break_encoder(monkeypatch, change):
    encode = export.encode
    monkeypatch.setattr(export, "encode", lambda graph, encoder: encode(graph, change(encoder)))


def test_the_check_finds_a_graph_that_is_wrong_on_missing_values_alone(linear, monkeypatch):
    break_encoder(monkeypatch, lambda e: replace(e, numbers=replace(e.numbers, fill=e.numbers.low)))
    with pytest.raises(InputError, match="probabilities differ"):
        to_onnx(linear)


def test_the_check_finds_a_graph_that_is_wrong_on_unseen_levels_alone(linear, monkeypatch):
    def as_first_level(category):
        return replace(category, table=np.vstack([category.table[:-1], category.table[:1]]))

    break_encoder(monkeypatch, lambda e: replace(e, categories=[*map(as_first_level, e.categories)]))
    with pytest.raises(InputError, match="probabilities differ"):
        to_onnx(linear)


def test_the_check_finds_a_graph_that_is_wrong_on_thresholds_alone(monkeypatch):
    def shifted(graph, X, trees, name):
        return predict(graph, X, replace(trees, threshold=np.nextafter(trees.threshold, np.inf)), name)

    X, y = mixed_table(300)
    pipeline, predict = fit(X[["amount"]], y, "tree"), export.predict
    monkeypatch.setattr(export, "predict", shifted)
    with pytest.raises(InputError, match="probabilities differ"):
        to_onnx(pipeline)


def test_the_check_finds_wrong_decisions(linear, monkeypatch):
    decide, other = export.decide, linear.with_decision("cost:fp=1,fn=1000").model.rule
    monkeypatch.setattr(export, "decide", lambda graph, proba, _, labels: decide(graph, proba, other, labels))
    with pytest.raises(InputError, match="decisions differ"):
        to_onnx(linear)
