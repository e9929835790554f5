import mlflow
import numpy as np
import pytest

from tests.conftest import quick


@pytest.fixture
def tracking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/runs.db")
    yield
    mlflow.sklearn.autolog(disable=True)
    mlflow.set_tracking_uri(None)


def test_autologging_records_a_fit_as_one_run(tracking, table, tmp_path):
    model = quick(n_trials=1, cv=2, learners=["extra_trees"])
    model.fit(*table)
    assert mlflow.search_runs().empty
    mlflow.sklearn.autolog(log_models=False, log_datasets=False)
    model.fit(*table).report(tmp_path / "report.html")
    (run,) = mlflow.search_runs(output_format="list")
    assert run.data.metrics["estimate_f1"] == model.estimate_.value
    assert run.data.params["n_trials"] == "1"


def test_a_model_and_its_evaluation_are_logged_and_come_back(tracking, fitted, table):
    model = fitted.with_decision("cost:fp=5,fn=amount").pipeline_
    evaluation = model.evaluate(*table)
    with mlflow.start_run() as run:
        mlflow.log_metrics(evaluation.to_flat_dict())
        logged = mlflow.sklearn.log_model(
            model, name="model", serialization_format="cloudpickle", pip_requirements=model.card.requirements
        )
    metrics = mlflow.get_run(run.info.run_id).data.metrics
    assert len(metrics) == 3 * len(evaluation)
    assert metrics["cost_fp_5_fn_amount_high"] == evaluation["cost:fp=5,fn=amount"].high
    np.testing.assert_array_equal(
        mlflow.pyfunc.load_model(logged.model_uri).predict(table[0]), model.predict(table[0])
    )
