"""Serve an exported model over HTTP, with the standard library alone.

python examples/serve.py model.joblib [--history log.csv] [--trusted] [--host 127.0.0.1] [--port 8000]

POST /predict takes a JSON object (one row) or a list of them, and answers with a list of as many results.
With a history, each row then counts for later ones, and POST /label takes the same rows with their labels.
"""

import argparse
import json
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

import autoimb

MOST_BYTES = 10_000_000


def read_rows(body):
    try:
        rows = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise autoimb.InputError(f"The body is not JSON: {error}.") from error
    rows = rows if isinstance(rows, list) else [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise autoimb.InputError('Send a row as an object, such as {"amount": 12.5}, or a list of rows.')
    if any(isinstance(cell, list | dict) for row in rows for cell in row.values()):
        raise autoimb.InputError("Each value in a row must be a number, a string, true, false or null.")
    return rows


def predict(model, history, rows):
    if not rows:
        return []
    predictions, probabilities = model.predict_both(rows, history=history)
    if history is not None:
        history.add(rows)
    labels = [str(label) for label in model.classes_]
    return [
        {"prediction": prediction, "probabilities": dict(zip(labels, row, strict=True))}
        for prediction, row in zip(predictions.tolist(), probabilities.tolist(), strict=True)
    ]


def label(history, rows):
    history.label(rows)
    return {}


class Handler(BaseHTTPRequestHandler):
    #: Seconds that a silent client may hold a thread.
    timeout = 30

    def do_POST(self):
        status, answer = self.answer()
        body = json.dumps(answer, default=str).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return HTTPStatus.LENGTH_REQUIRED, {"error": "Send a Content-Length header."}
        if float(length) > MOST_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"Send at most {MOST_BYTES:,} bytes."}
        body = self.rfile.read(int(length))
        if self.path not in self.server.routes:
            return HTTPStatus.NOT_FOUND, {"error": "Post the rows to /predict."}
        try:
            return HTTPStatus.OK, self.server.routes[self.path](read_rows(body))
        except autoimb.InputError as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a .joblib file")
    parser.add_argument("--history", help="a CSV file of earlier rows, for a model with entities")
    parser.add_argument(
        "--trusted", action="store_true", help="let the file run code, for a learner of your own"
    )
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    arguments = parser.parse_args()
    try:
        model = autoimb.load(arguments.model, trusted=arguments.trusted)
        history = model.history(pd.read_csv(arguments.history, dtype=str)) if arguments.history else None
        server = ThreadingHTTPServer((arguments.host, arguments.port), Handler)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    server.routes = {"/predict": partial(predict, model, history)}
    if history is not None:
        server.routes["/label"] = partial(label, history)
    print("Listening on http://{}:{}/predict".format(*server.server_address), flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
