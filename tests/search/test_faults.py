import io
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from imblearn import FunctionSampler
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import autoimb
from autoimb import Learner, Resampler, SearchError
from tests.conftest import fit_quietly, mixed_table, quick


def explode(*_):
    raise RuntimeError("out of coffee")


class Nonsense(LogisticRegression):
    def predict_proba(self, X):
        return np.full((len(X), 2), np.nan)


class FailsOnLastFold(LogisticRegression):
    n_fits = 0

    def fit(self, X, y):
        type(self).n_fits += 1
        return explode() if self.n_fits == 3 else super().fit(X, y)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"learners": [Learner("bad", explode), "tree"]}, "RuntimeError: out of coffee"),
        ({"learners": [Learner("bad", Nonsense), "tree"]}, "not finite"),
        ({"learners": [Learner("bad", FailsOnLastFold), "tree"], "cv": 3}, "out of coffee"),
        ({"resamplers": [Resampler("bad", FunctionSampler(func=explode)), "none"]}, "out of coffee"),
    ],
)
def test_a_part_that_fails_fails_its_trial_only_and_is_not_ranked(table, options, reason):
    model = quick(**{"learners": ["tree"], **options}).fit(*table)
    good, bad = model.leaderboard_.itertuples()
    assert (good.state, bad.state) == ("complete", "failed")
    assert reason in bad.reason
    assert np.isnan(bad.score)
    assert [member.name for member in model.members_] == ["tree"]


@pytest.mark.parametrize("limit", [{"n_trials": 3}, {"n_trials": None}])
def test_if_all_fail_the_error_says_why(table, limit):
    with pytest.raises(SearchError, match=r"Every trial failed.*bad: RuntimeError: out of coffee"):
        quick(learners=[Learner("bad", explode)], **limit).fit(*table)


def test_a_tiny_budget_still_gives_a_calibrated_model(table):
    X, y = table
    model = fit_quietly(quick(n_trials=None, time_budget=1e-3), X, y)
    assert model.predict_risk(X).mean() == pytest.approx((y == "fraud").mean(), rel=0.25)
    assert model.leaderboard_["state"][0] == "complete"


def test_a_learner_that_cannot_be_stopped_is_left_behind_and_not_ranked(table):
    release = threading.Event()
    stuck = Learner("stuck", lambda: release.wait(120) and LogisticRegression())
    try:
        model = quick(n_trials=2, time_budget=2, learners=["linear", stuck], n_jobs=2).fit(*table)
    finally:
        release.set()
    assert model.leaderboard_.set_index("learner")["state"].to_dict() == {
        "linear": "complete",
        "stuck": "pruned",
    }


#: `autoimb fit`, with one more learner, which never returns.
WITH_STUCK_LEARNER = """
import signal, sys, time
from autoimb import Learner
from autoimb.cli import main
from autoimb.learners import LEARNERS

def hang():
    print("stuck", file=sys.stderr, flush=True)
    time.sleep(1000)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
LEARNERS["stuck"] = Learner("stuck", hang)
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Needs POSIX signals.")
@pytest.mark.parametrize(
    ("learners", "limit"),
    [("linear,stuck,catboost", "--time-budget=1000"), ("linear,stuck,xgboost", "--n-trials=1000")],
)
def test_ctrl_c_saves_the_best_model_so_far_and_the_process_ends(tmp_path, learners, limit):
    X, y = mixed_table()
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["fit", "rows.csv", "--target=label", f"--learners={learners}", limit, "--n-jobs=3"]
    command = [sys.executable, "-c", WITH_STUCK_LEARNER, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            progress = ""
            while not ("stuck" in progress and "best f1" in progress) and process.poll() is None:
                progress += process.stderr.readline()
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0, progress + err
    assert "until interrupted" in out
    assert autoimb.load(tmp_path / "model.joblib").score(X, y) > 0.4


class FailsOnAllRows(LogisticRegression):
    def fit(self, X, y):
        return explode() if len(y) == 800 else super().fit(X, y)


@pytest.mark.parametrize("blend", [True, False])
def test_a_member_that_fails_on_all_the_rows_is_named_and_the_estimate_is_of_what_is_left(table, blend):
    options = {"resamplers": ["none"], "blend": blend, "metric": "roc_auc"}
    with pytest.warns(
        autoimb.AutoImbWarning, match="hungry was selected, but failed on all the rows.*coffee"
    ):
        model = quick(learners=[Learner("hungry", FailsOnAllRows), "anomaly"], **options).fit(*table)
    assert [member.learner for member in model.members_] == ["anomaly"]
    scores = model.leaderboard_.set_index("learner")["score"]
    assert model.estimate_.value == pytest.approx(scores["anomaly"], abs=0.03)
    assert scores["hungry"] > scores["anomaly"] + 0.1


class BrokenStream(io.StringIO):
    def write(self, _):
        raise BrokenPipeError


@pytest.mark.parametrize("stream", [None, BrokenStream()], ids=["absent", "broken"])
def test_fit_needs_no_standard_error(table, monkeypatch, capsys, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        model = fit_quietly(quick(verbose=1), *table)
    assert model.score(*table) > 0.5
    assert not capsys.readouterr().out


def test_overlapping_fits_leave_the_thread_limits_as_they_were(table):
    first_started, second_started, first_ended = (threading.Event() for _ in range(3))

    def fit(started, go_on):
        own = Learner("own", lambda: started.set() or (go_on.wait(60) and LogisticRegression()))
        fit_quietly(quick(n_trials=1, learners=[own], n_jobs=1), *table)

    second = threading.Thread(target=lambda: first_started.wait(60) and fit(second_started, first_ended))
    with threadpool_limits(2):
        before = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        second.start()
        fit(first_started, second_started)
        first_ended.set()
        second.join()
        assert before.items() <= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}.items()


def test_no_booster_is_first_imported_in_a_thread():
    code = "import sys, autoimb.estimator; assert {'catboost', 'lightgbm', 'xgboost'} <= sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
