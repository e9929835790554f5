import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

SERVE = [sys.executable, str(Path(__file__).parents[1] / "examples" / "serve.py")]


@contextmanager
def serving(*arguments):
    with subprocess.Popen([*SERVE, *arguments, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[-1])
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def address(fitted, tmp_path_factory):
    with serving(fitted.export(tmp_path_factory.mktemp("served") / "model.joblib")) as address:
        yield address


@pytest.fixture(scope="module")
def rows(table):
    return json.loads(table[0].head(60).to_json(orient="records", date_format="iso"))


def post(address, body, path="/predict", headers=None):
    connection = HTTPConnection("127.0.0.1", address.port, timeout=60)
    try:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers or {})
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def test_it_listens_on_loopback_alone(address):
    assert address.hostname == "127.0.0.1"


def test_rows_get_the_models_answers(address, rows, fitted, table):
    status, results = post(address, rows)
    X = table[0].head(len(rows))
    assert status == 200
    assert [result["prediction"] for result in results] == fitted.predict(X).tolist()
    np.testing.assert_allclose([r["probabilities"]["fraud"] for r in results], fitted.predict_risk(X))
    assert post(address, []) == (200, [])


def test_single_rows_from_several_clients_at_once(address, rows, fitted, table):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda row: post(address, row)[1], rows[:12]))
    risks = [result["probabilities"]["fraud"] for (result,) in answers]
    np.testing.assert_allclose(risks, fitted.predict_risk(table[0].head(12)))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"", "not JSON"),
        (b"\xff{", "not JSON"),
        ([1, 2], "as an object"),
        ({"amount": 3}, "lack 'age'"),
        ({}, "lack 'amount'"),
    ],
)
def test_a_bad_body_gets_400_and_the_reason(address, body, said):
    status, answer = post(address, body)
    assert status == 400
    assert said in answer["error"]


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ({"amount": "a lot"}, "'amount' must hold numbers"),
        ({"amount": [1, 2]}, "must be a number"),
        ({"opened": "soon"}, "not a date"),
    ],
)
def test_a_bad_cell_gets_400_and_the_reason(address, rows, cell, said):
    status, answer = post(address, rows[0] | cell)
    assert status == 400
    assert said in answer["error"]


def test_other_paths_and_huge_bodies_are_refused(address, rows):
    assert post(address, rows[0], path="/")[0] == 404
    assert post(address, b"", headers={"Content-Length": str(10**9)})[0] == 413


def test_a_missing_model_is_one_message(tmp_path):
    done = subprocess.run([*SERVE, tmp_path / "none.joblib"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Cannot read the model" in done.stderr
    assert "Traceback" not in done.stderr


def test_with_a_history_each_row_counts_for_later_ones(log, log_model, tmp_path):
    known, unlabelled, new = log[:6000], log[6000:9000], log[9000:9150]
    past = log[:9000].assign(fraud=known["fraud"])
    past.to_csv(tmp_path / "past.csv", index=False)

    def records(rows):
        return json.loads(rows.to_json(orient="records", date_format="iso"))

    with serving(log_model.export(tmp_path / "m.joblib"), "--history", tmp_path / "past.csv") as address:
        assert post(address, records(unlabelled), "/label") == (200, {})
        answers = [post(address, row)[1][0] for row in records(new.drop(columns="fraud"))]
    risks = [answer["probabilities"]["yes"] for answer in answers]
    np.testing.assert_allclose(risks, log_model.predict_risk(new, history=log[:9000]), rtol=1e-5)
