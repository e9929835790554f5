import copy
import logging
import pickle
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from autoimb import Learner
from tests.conftest import fit_quietly, mixed_table, quick

REPEATS = "Repeated rows fall into other folds than one weighted row does, so calibration differs."
EXCUSED = {
    "check_classifiers_train": "predict follows the tuned decision rule, not the likeliest class.",
    "check_class_weight_classifiers": "Weights shape training; calibration restores the true shares.",
    "check_sample_weight_equivalence_on_dense_data": REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": REPEATS,
}


@pytest.mark.filterwarnings("ignore::autoimb.AutoImbWarning")
@parametrize_with_checks([quick(n_trials=1, n_jobs=1)], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_clone_is_unfitted_and_fits_to_the_same_model(table):
    own = Learner("own", LogisticRegression(), {"C": (0.1, 10.0)})
    model = quick(learners=["linear", own], class_weight={"fraud": 2}, cv=3).fit(*table)
    twin = clone(model)
    with pytest.raises(NotFittedError):
        twin.predict(table[0])
    np.testing.assert_array_equal(twin.fit(*table).predict_proba(table[0]), model.predict_proba(table[0]))


def test_it_cross_validates_at_the_end_of_a_pipeline(table):
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.drop(columns="city")), quick(n_trials=1))
    assert cross_val_score(pipeline, *table, cv=2, scoring="roc_auc", error_score="raise").min() > 0.85
    assert cross_val_score(pipeline, *table, cv=2, error_score="raise").min() > 0.4


def test_metadata_routing_hands_it_the_groups(table):
    groups, found = np.arange(800) % 40, []

    def scorer(model, X, y):
        found.append(model.pipeline_.card.method)
        return 0

    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(n_trials=1).set_fit_request(groups=True)
        cross_val_score(model, *table, cv=GroupKFold(2), params={"groups": groups}, scoring=scorer)
    assert ["groups kept whole" in method for method in found] == [True, True]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_the_fitted_estimator_pickles_whole(fitted, table, duplicate):
    twin = duplicate(fitted)
    np.testing.assert_array_equal(twin.predict_proba(table[0]), fitted.predict_proba(table[0]))
    assert twin.summary() == fitted.summary()
    assert twin.study_.best_value == fitted.study_.best_value
    assert repr(twin.unfitted_pipeline()) == repr(fitted.unfitted_pipeline())


def global_state():
    return {
        "numpy": (pickle.dumps(np.random.get_state()), np.geterr()),
        "random": random.getstate(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "logging": (optuna.logging.get_verbosity(), logging.root.level, list(logging.root.handlers)),
        "threads": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "sklearn": sklearn.get_config(),
        "streams": (sys.stdout, sys.stderr),
    }


def assert_unchanged(before):
    after = global_state()
    after["threads"] = {path: after["threads"][path] for path in before["threads"]}
    assert after == before


def test_fit_changes_neither_its_inputs_nor_global_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table(400)
    inputs = [X, y, np.linspace(1, 2, 400), np.arange(400) % 50]
    options = {"learners": ["catboost", "random_forest", "mlp"], "resamplers": ["cluster_centroids", "smote"]}
    kept, model = copy.deepcopy(inputs), quick(n_trials=3, cv=2, random_state=None, **options)
    params = copy.deepcopy(model.get_params())
    with threadpool_limits(2):
        before = global_state()
        model.fit(*inputs)
        assert_unchanged(before)
    for given, original in zip(inputs, kept, strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(given), pd.DataFrame(original))
    assert model.get_params() == params
    assert not list(tmp_path.iterdir())


def test_fits_that_overlap_restore_global_state(table):
    """The first fit starts first and ends first, so the second must not put back what the first had set."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def fit(entered, awaited):
        def make():
            entered.set()
            assert awaited.wait(60)
            return LogisticRegression()

        return quick(n_trials=1, learners=[Learner("waits", make)]).fit(*table)

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = global_state()
        first = pool.submit(fit, first_in, second_in)
        assert first_in.wait(60)
        second = pool.submit(fit, second_in, first_out)
        first.result()
        first_out.set()
        second.result()
        assert_unchanged(before)


def test_with_no_clock_the_result_is_the_same_for_any_number_of_threads():
    X, y = mixed_table(400)
    options = {"n_trials": 14, "cv": 2, "learners": ["linear", "lightgbm", "kernel", "tree"]}
    one, many = (fit_quietly(quick(n_jobs=n_jobs, **options), X, y) for n_jobs in (1, 4))
    pd.testing.assert_frame_equal(*(model.leaderboard_.drop(columns="seconds") for model in (one, many)))
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))
    assert (one.threshold_, one.estimate_) == (many.threshold_, many.estimate_)


SILENT = """
from autoimb import AutoImbalance
from autoimb.learners import LEARNERS
from autoimb.resamplers import RESAMPLERS
from sklearn.datasets import make_classification

X, y = make_classification(200, 6, weights=[0.8], class_sep=0.5, random_state=0)
options = dict(cv=2, n_jobs=4, verbose=0)
every = dict(n_trials=len(LEARNERS), learners=LEARNERS, resamplers=RESAMPLERS)
AutoImbalance(**every, **options).fit(X, y).predict(X)
AutoImbalance(n_trials=3, learners=["catboost"], **options).fit(X, y).predict(X)
"""


def test_verbose_0_writes_nothing_to_either_descriptor_and_leaves_no_file(tmp_path):
    done = subprocess.run([sys.executable, "-c", SILENT], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_the_summary_as_text():
    X, y = mixed_table(300)
    model = quick(n_trials=1)
    assert "AutoImbalance" in model._repr_mimebundle_()["text/html"]
    shown = fit_quietly(model, X, y.replace("fraud", "<b>fraud"))._repr_mimebundle_()
    assert shown["text/plain"] == model.summary()
    assert "&lt;b&gt;fraud" in shown["text/html"]
    assert "<b>" not in shown["text/html"]
