import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from itertools import count

import numpy as np
import optuna
import pandas as pd
import pytest
from filelock import FileLock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from autoimb import InputError, Learner
from autoimb.search import workers
from autoimb.search.progress import Progress
from tests.conftest import fit_quietly, mixed_table, quick

X, y = mixed_table(400, share=0.12)
OPTIONS = {"learners": ["linear", "tree", "spline"], "resamplers": ["none", "smote"], "cv": 2}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.log"


@pytest.fixture
def runs(monkeypatch):
    """The recipes of the trials that are run."""
    recipes, run_trial = [], workers.run_trial
    monkeypatch.setattr(
        workers, "run_trial", lambda *args: recipes.append(args[1].recipe) or run_trial(*args)
    )
    return recipes


def search(path, n_trials, X=X, y=y, arguments=None, **options):
    return fit_quietly(quick(n_trials=n_trials, storage=path, **OPTIONS | options), X, y, **arguments or {})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != "lock"}


def finished(path):
    """The trials that have a result, as Optuna alone reads them."""
    study = optuna.load_study(study_name="autoimb", storage=JournalStorage(JournalFileBackend(str(path))))
    results = [(trial, trial.user_attrs.get("result")) for trial in study.trials]
    return {trial.number: (trial.params, result.get("score")) for trial, result in results if result}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_finished_search_ships_the_same_model_again_without_a_trial(path, runs, n_classes):
    X, y = mixed_table(400, n_classes=n_classes)
    first, again = search(path, 6, X, y), search(path, 6, X, y)
    assert len(runs) == 6
    pd.testing.assert_frame_equal(again.leaderboard_, first.leaderboard_, atol=1e-5)
    assert again.members_ == first.members_
    np.testing.assert_allclose(again.predict_proba(X), first.predict_proba(X), atol=1e-6)
    assert finished(path) == finished(path) | {
        t.number: (t.params, t.value) for t in pickle.loads(pickle.dumps(first)).study_.trials
    }


def test_a_finished_search_can_be_given_more_trials_and_then_more_time(path, runs):
    search(path, 3)
    assert len(search(path, 7).leaderboard_) == len(runs) == 7
    assert len({str(recipe.params) for recipe in runs}) == 7
    before = finished(path)
    assert len(search(path, 9, time_budget=500).leaderboard_) == 9
    assert finished(path) == finished(path) | before


def test_trials_that_ctrl_c_cut_off_do_not_use_up_the_count(path, monkeypatch):
    def interrupt(self, n_done, best):
        if best:
            self.budget.interrupts.count = 1

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "show", interrupt)
        assert "until interrupted" in search(path, 8, n_jobs=1).summary()
    board = search(path, 8).leaderboard_
    assert len(board) == 8
    assert "out of time" not in set(board["reason"])


def test_a_kill_after_any_line_or_within_one_loses_and_repeats_nothing(path, runs):
    """The journal is only ever added to, so each of its beginnings is what some kill would leave."""
    search(path, 3)
    whole = path.read_bytes()
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for end in [0, ends[0], ends[1], ends[4] + 9, *ends[-7:-1], len(whole) - 1]:
        path.write_bytes(whole[:end])
        before = finished(path) if end else {}
        runs.clear()
        model = search(path, 3)
        assert len(runs) == 3 - len(before)
        assert len({str(trial.recipe.params) for trial in model.record_.trials}) == 3
        assert finished(path) == finished(path) | before


def test_a_trial_that_waits_for_an_earlier_one_is_stored_already(path, monkeypatch, runs):
    release, ticks, at_kill = threading.Event(), iter(range(200)), []
    learners = [Learner("slow", lambda: release.wait(120) and LogisticRegression()), "linear"]

    def watch(*_):
        if not release.is_set() and (finished(path) or next(ticks, None) is None):
            at_kill.append(path.read_bytes())
            release.set()

    monkeypatch.setattr(Progress, "show", watch)
    search(path, 2, learners=learners, n_jobs=2)
    path.write_bytes(at_kill[0])
    runs.clear()
    search(path, 2, learners=learners)
    assert [recipe.learner.name for recipe in runs] == ["slow"]


@pytest.mark.parametrize("delay", [0.0, 0.13])
def test_a_real_kill_loses_and_repeats_nothing(path, runs, delay):
    endless = quick(n_trials=10**6, storage=path, **OPTIONS)
    code = "import pickle, sys; model, X, y = pickle.load(sys.stdin.buffer); model.fit(X, y)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        try:
            with process.stdin:
                pickle.dump((endless, X, y), process.stdin)
            while len(list(path.parent.glob("*/*.npy"))) < 5 and process.poll() is None:
                time.sleep(0.01)
            time.sleep(delay)
        finally:
            process.kill()
    before = finished(path)
    model = search(path, len(before) + 2)
    assert len(before) >= 2
    assert len(runs) == 2
    assert finished(path) == finished(path) | before
    candidates = {trial.number for trial in model.record_.trials if trial.proba.size}
    assert candidates >= {number for number, (_, score) in before.items() if score is not None}


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"X": X.assign(amount=X["amount"].where(X.index != 7, 1.0))}, "data"),
        ({"y": y.where(y.index != (y == "ok").idxmax(), "fraud")}, "data"),
        ({"drop": ["age"]}, "data"),
        ({"arguments": {"sample_weight": np.linspace(1, 2, 400)}}, "data"),
        ({"arguments": {"groups": np.arange(400) // 4}}, "folds"),
        ({"cv": 3}, "folds"),
        ({"metric": "f2"}, "settings"),
        ({"pos_label": "ok"}, "settings"),
        ({"learners": ["linear"]}, "settings"),
        ({"ratio": 0.5}, "settings"),
        ({"class_weight": "balanced"}, "settings"),
        ({"random_state": 1}, "settings"),
    ],
)
def test_other_data_or_settings_are_refused_and_change_nothing(path, change, differs):
    search(path, 1)
    before = contents(path.parent)
    with pytest.raises(InputError, match=f"made for other .*{differs}"):
        search(path, 2, **change)
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda: LogisticRegression(), lambda: DecisionTreeClassifier()),
        (lambda: LogisticRegression, lambda: DecisionTreeClassifier),
        (lambda: make_pipeline(LogisticRegression(C=1)), lambda: make_pipeline(LogisticRegression(C=2))),
        (lambda: lambda: LogisticRegression(C=1), lambda: lambda: LogisticRegression(C=2)),
    ],
)
def test_a_users_learner_is_known_by_more_than_its_name(path, runs, one, other):
    for _ in range(2):
        search(path, 1, learners=[Learner("own", one())])
    assert len(runs) == 1
    with pytest.raises(InputError, match="other settings"):
        search(path, 1, learners=[Learner("own", other())])


@pytest.mark.parametrize("has_folder", [False, True], ids=["alone", "beside an old folder"])
@pytest.mark.parametrize("foreign", [b"a,b\n1,2", b"\x00\xff", b"[1]\n", b'{"study_name": "theirs"}\n'])
def test_a_foreign_file_is_never_written_to(path, foreign, has_folder):
    if has_folder:
        search(path, 1)
    path.write_bytes(foreign)
    before = contents(path.parent)
    with pytest.raises(InputError, match="not an autoimb storage"):
        search(path, 1)
    assert contents(path.parent) == before


def test_a_damaged_later_or_busy_storage_is_named(path):
    search(path, 1)
    folder = path.with_name("search.log.predictions")
    with FileLock(folder / "lock"), pytest.raises(InputError, match="Another search"):
        search(path, 1)
    (folder / "0.npy").write_bytes(b"")
    with pytest.raises(InputError, match="Cannot read trial 0"):
        search(path, 1)
    (folder / "search.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="later release"):
        search(path, 1)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="is gone"):
        search(path, 1)


def test_bad_input_leaves_no_storage_behind(path):
    with pytest.raises(InputError, match="no drop column"):
        search(path, 1, drop=["absent"])
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("n_writes", [3, 12, 20, 21, 22, 30])
def test_a_full_disk_ends_the_storing_but_not_the_search(path, monkeypatch, n_writes):
    writes, whole = count(), search(None, 3)

    def fsync(_):
        if next(writes) >= n_writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        model = search(path, 3)
    assert "'search.log' could not be written (No space left on device)" in model.summary()
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert not list(path.parent.rglob("*.tmp"))
    assert len(search(path, 3).leaderboard_) == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"op_code":4', b'"op_code"\x00'), (b'"op_code":5', b'"op":5'), (b'"calibrator"', b'"calibrated"')],
)
def test_a_damaged_journal_is_named_and_spared(path, old, new):
    search(path, 2)
    path.write_bytes(path.read_bytes().replace(old, new, 1) + b'{"half a li')
    before = contents(path.parent)
    with pytest.raises(InputError, match=r"search\.log' is damaged .* left as it is"):
        search(path, 3)
    assert contents(path.parent) == before


def test_functions_as_choices_resume_and_stay_apart(path):
    def knn(power=2):
        choices = [
            lambda distances: 1 / (1 + distances),
            lambda distances, power=power: 1 / (1 + distances**power),
        ]
        return Learner("knn", KNeighborsClassifier(), {"weights": choices})

    first, second = knn(), knn()
    search(path, 1, learners=[first])
    board = search(path, 8, learners=[second]).leaderboard_
    assert {settings["weights"] for settings in board["settings"]} == set(second.space["weights"])
    with pytest.raises(InputError, match="other settings"):
        search(path, 9, learners=[knn(power=3)])
