"""Against real `dask scheduler` and `dask worker` processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from autoimb import InputError, Learner, SearchError
from autoimb.search.progress import Progress
from autoimb.validation.folds import CrossValidation
from tests.conftest import fit_quietly, mixed_table, quick

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

X, y = mixed_table(400, share=0.12)
OPTIONS = {"learners": ["linear", "lightgbm", "kernel"], "resamplers": ["none", "smote"], "cv": 2}
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("Waited in vain.")


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.workers = []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        process = self.stack.enter_context(
            subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        )
        self.stack.callback(process.kill)
        return process

    def add_worker(self):
        options = ["--nthreads=1", "--no-nanny", f"--local-directory={self.folder}"]
        self.workers.append(self.start("worker", self.address, *options))

    def client(self):
        return distributed.Client(self.address, set_as_default=False)


@contextmanager
def open_cluster(folder, n_workers):
    with ExitStack() as stack:
        cluster = Cluster(folder, stack)
        for _ in range(n_workers):
            cluster.add_worker()
        with cluster.client() as client:
            client.wait_for_workers(n_workers, timeout=120)
        yield cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with open_cluster(tmp_path_factory.mktemp("cluster"), 2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def local():
    return fit_quietly(quick(n_trials=14, **OPTIONS), X, y)


def assert_same(model, local):
    pd.testing.assert_frame_equal(*(m.leaderboard_.drop(columns="seconds") for m in (model, local)))
    np.testing.assert_array_equal(model.predict_proba(X), local.predict_proba(X))


def once_a_trial_is_in(monkeypatch, action):
    pending = [action]
    monkeypatch.setattr(Progress, "show", lambda self, n_done, best: best and pending and pending.pop()())


def test_a_cluster_gives_what_threads_give_and_says_nothing(cluster, local, capfd):
    assert_same(fit_quietly(quick(n_trials=14, scheduler=cluster.address, **OPTIONS), X, y), local)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("time_budget", [None, 600])
def test_both_workers_work_on_one_copy_each_that_is_freed_afterwards(
    cluster, tmp_path, monkeypatch, time_budget
):
    class Traced:
        """A scorer that notes where it is used, and where it is unpickled."""

        def __init__(self, folder, name):
            self.folder, self.__name__ = folder, name

        def __setstate__(self, state):
            vars(self).update(state)
            self.note(f"{self.__name__}-arrived")

        def __call__(self, model, X, y):
            self.note("used")
            return (model.predict(X) == y).mean()

        def note(self, event):
            with (self.folder / f"{event}-{os.getpid()}").open("a") as file:
                file.write(".")

    def with_tracer(table, folds, make=CrossValidation.of):
        cv = make(table, folds)
        vars(cv)["tracer"] = Traced(tmp_path, "folds")
        return cv

    monkeypatch.setattr(CrossValidation, "of", with_tracer)
    options = {"n_trials": 8, "time_budget": time_budget, "scheduler": cluster.address, **OPTIONS}
    fit_quietly(quick(Traced(tmp_path, "metric"), **options), X, y)
    for worker in cluster.workers:
        assert (tmp_path / f"folds-arrived-{worker.pid}").read_text() == "."
        assert (tmp_path / f"used-{worker.pid}").exists()

    def held(dask_worker):
        return [name for name in dask_worker.plugins if name.startswith("autoimb")]

    with cluster.client() as client:
        until(lambda: not any(client.run(held).values()))


def test_a_users_learner_travels_to_the_workers(cluster):
    own = Learner("own", lambda C: LogisticRegression(C=C), {"C": (0.1, 1.0)})
    model = fit_quietly(quick(learners=[own], resamplers=["none"], scheduler=cluster.address), X, y)
    assert model.leaderboard_["state"].tolist() == ["complete"] * 2


def test_a_partitioned_table_is_read_on_the_cluster(cluster, local):
    model = quick(n_trials=14, scheduler=cluster.address, **OPTIONS)
    assert_same(fit_quietly(model, dd.from_pandas(X, 3), dd.from_pandas(y, 3)), local)


def test_losing_a_worker_loses_no_result(cluster, local, monkeypatch):
    once_a_trial_is_in(monkeypatch, cluster.workers.pop().kill)
    assert_same(fit_quietly(quick(n_trials=14, scheduler=cluster.address, **OPTIONS), X, y), local)


def test_a_worker_that_joins_late_takes_over_from_the_last(cluster, local, monkeypatch):
    def replace_all():
        while cluster.workers:
            cluster.workers.pop().kill()
        cluster.add_worker()

    once_a_trial_is_in(monkeypatch, replace_all)
    assert_same(fit_quietly(quick(n_trials=14, scheduler=cluster.address, **OPTIONS), X, y), local)


def test_the_budget_ends_a_search_whose_last_worker_died(cluster):
    fatal = Learner("fatal", lambda: os._exit(1))
    try:
        with pytest.raises(SearchError, match="lost its last worker"):
            quick(time_budget=1, learners=[fatal], scheduler=cluster.address).fit(X, y)
    finally:
        cluster.add_worker()


def test_losing_the_scheduler_is_an_error_and_the_search_resumes(cluster, monkeypatch, tmp_path):
    """Last of those that share the cluster, as it ends it."""
    once_a_trial_is_in(monkeypatch, cluster.scheduler.kill)
    model = quick(n_trials=14, scheduler=cluster.address, storage=tmp_path / "search.log", **OPTIONS)
    with pytest.raises(SearchError, match="Lost the Dask scheduler"):
        model.fit(X, y)
    board = fit_quietly(model.set_params(scheduler=None), X, y).leaderboard_
    assert len(board) == 14
    assert "failed" not in set(board["state"])


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "pigeon://127.0.0.1:{port}"])
def test_an_unreachable_scheduler_is_an_error(address, monkeypatch):
    monkeypatch.setattr("autoimb.search.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            quick(scheduler=address.format(port=closed.getsockname()[1])).fit(X, y)
