import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from autoimb import InputError, Learner
from autoimb.learners import LEARNERS
from autoimb.onnx import to_inputs, to_onnx
from tests.conftest import mixed_table, quick

WAYS = {"zeta": 1, "alpha": -1}
GRID = np.concatenate([[-np.inf, -1e30], np.linspace(-4, 4, 60), [1e30, np.inf]])


@pytest.fixture(scope="module")
def wavy():
    """The risk rises and falls with both columns, and depends on a ratio of one of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["zeta", "free", "alpha"])
    signal = X["zeta"] + np.sin(4 * X["zeta"]) + X["alpha"] ** 2 / 2 + X["alpha"] * X["free"] + X["free"]
    return X, np.where(signal + rng.logistic(0, 0.3, 2000) > 3, "bad", "good")


def steps(predict, X, column):
    """For each of some rows, the changes in its risk as the column rises."""
    rows = X[:40].loc[np.arange(40).repeat(len(GRID))].assign(**{column: np.tile(GRID, 40)})
    return np.diff(predict(rows).reshape(40, -1))


@pytest.mark.parametrize("learner", [name for name, each in LEARNERS.items() if each.keeps_monotone])
def test_each_learner_keeps_the_constraints_after_resampling_too(wavy, learner):
    model = quick(learners=[learner], resamplers=["none", "smote"], monotone=WAYS).fit(*wavy)
    for column, way in WAYS.items():
        assert (way * steps(model.predict_risk, wavy[0], column)).min() >= 0
    assert steps(model.predict_risk, wavy[0], "zeta").max() > 0.01


def test_a_blend_keeps_them_for_either_order_of_labels_and_in_onnx(wavy):
    X, y = wavy[0], wavy[1] == "bad"
    assert steps(quick().fit(X, y).predict_risk, X, "alpha").max() > 0.01
    model = quick(n_trials=10, monotone=WAYS, calibration="isotonic").fit(X, y).pipeline_
    session = onnxruntime.InferenceSession(to_onnx(model))
    for predict in (
        model.predict_risk,
        lambda rows: session.run(["probabilities"], to_inputs(model, rows))[0][:, 1],
    ):
        for column, way in WAYS.items():
            assert (way * steps(predict, X, column)).min() >= 0
    assert "rises with 'zeta', falls with 'alpha'" in model.summary()


def test_what_cannot_keep_them_is_refused(wavy):
    with pytest.raises(InputError, match="'mlp' cannot keep"):
        quick(learners=["mlp", "linear"], monotone=WAYS).fit(*wavy)
    with pytest.raises(InputError, match="two classes"):
        quick(monotone={"age": 1}).fit(*mixed_table(n_classes=3))


@pytest.mark.parametrize(("constraints", "named"), [([1, 0, -1], False), (WAYS, True)])
def test_your_own_learner_can_tell_which_column_is_which(wavy, constraints, named):
    own = Learner("own", HistGradientBoostingClassifier(max_iter=20, monotonic_cst=constraints), named=named)
    model = quick(learners=[own], n_trials=1, derive=False).fit(wavy[0], wavy[1] == "bad")
    for column, way in WAYS.items():
        assert (way * steps(model.predict_risk, wavy[0], column)).min() >= 0
    assert steps(model.predict_risk, wavy[0], "zeta").max() > 0.01
