import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.metrics import geometric_mean_score
from sklearn import metrics as sk

from autoimb import InputError, metrics
from autoimb.metrics import Cost, get_metric
from tests.predictions import random_predictions

OF_DECISIONS = {
    "f1": lambda y, d, w, average: sk.f1_score(y, d, sample_weight=w, average=average),
    "f2": lambda y, d, w, average: sk.fbeta_score(y, d, beta=2, sample_weight=w, average=average),
    "fbeta=0.5": lambda y, d, w, average: sk.fbeta_score(y, d, beta=0.5, sample_weight=w, average=average),
    "f1_macro": lambda y, d, w, _: sk.f1_score(y, d, sample_weight=w, average="macro"),
    "balanced_accuracy": lambda y, d, w, _: sk.balanced_accuracy_score(y, d, sample_weight=w),
    "mcc": lambda y, d, w, _: sk.matthews_corrcoef(y, d, sample_weight=w),
    "kappa": lambda y, d, w, _: sk.cohen_kappa_score(y, d, sample_weight=w),
    "g_mean": lambda y, d, w, _: geometric_mean_score(y, d, sample_weight=w),
}


@pytest.mark.parametrize("name", OF_DECISIONS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_of_decisions_match_the_libraries(name, n_classes, seed):
    sample = random_predictions(300, n_classes, seed, weighted=True)
    decisions = (sample.proba / sample.shares[:, None]).argmax(axis=0)
    expected = OF_DECISIONS[name](sample.y, decisions, sample.weight, "binary" if n_classes == 2 else "macro")
    assert get_metric(name).value(sample, decisions) == pytest.approx(expected)


@given(seed=st.integers(0, 1000), n_classes=st.integers(2, 4), decimals=st.sampled_from([1, 8]))
def test_ranking_metrics_match_scikit_learn_with_ties_and_weights(seed, n_classes, decimals):
    sample = random_predictions(120, n_classes, seed, weighted=True)
    sample = sample.scored(sample.proba.round(decimals))
    codes = [1] if n_classes == 2 else range(n_classes)
    for name, reference in [("average_precision", sk.average_precision_score), ("roc_auc", sk.roc_auc_score)]:
        expected = np.mean(
            [reference(sample.y == c, sample.proba[c], sample_weight=sample.weight) for c in codes]
        )
        assert get_metric(name).value(sample, sample.y) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_losses_match_scikit_learn(n_classes):
    sample = random_predictions(200, n_classes, weighted=True)
    for name, reference in [("log_loss", sk.log_loss), ("brier", sk.brier_score_loss)]:
        expected = reference(sample.y, sample.proba.T, sample_weight=sample.weight)
        assert get_metric(name).value(sample, sample.y) == pytest.approx(expected)


def test_cost_is_the_mean_of_what_each_mistake_costs():
    sample = random_predictions(200)
    decisions, amount = (sample.risk > 0.2).astype(int), sample.costs["amount"]
    false_alarm, miss = (decisions == 1) & (sample.y == 0), (decisions == 0) & (sample.y == 1)
    assert Cost(2, 30).value(sample, decisions) == pytest.approx(np.mean(2 * false_alarm + 30 * miss))
    assert Cost(2, "amount").value(sample, decisions) == pytest.approx(
        np.mean(2 * false_alarm + amount * miss)
    )
    assert Cost(matrix=[[0, 2], [30, 0]]).value(sample, decisions) == Cost(2, 30).value(sample, decisions)


def without_weights(y, decisions):
    return sk.precision_score(y, decisions)


def test_a_scorer_that_takes_no_weights_still_sees_the_true_shares():
    sample = random_predictions(2000, weighted=True)
    decisions = (sample.risk > 0.3).astype(int)
    expected = sk.precision_score(sample.y, decisions, sample_weight=sample.weight)
    assert get_metric(sk.make_scorer(without_weights)).value(sample, decisions) == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("f1", metrics.F1()),
        ("f2", metrics.F2()),
        ("fbeta=0.5", metrics.FBeta(0.5)),
        ("recall@precision=0.9", metrics.RecallAtPrecision(0.9)),
        ("precision@recall=0.8", metrics.PrecisionAtRecall(0.8)),
        ("recall@fpr=0.01", metrics.RecallAtFPR(0.01)),
        ("recall@alerts=0.02", metrics.RecallAtAlerts(0.02)),
        ("specificity@recall=0.95", metrics.SpecificityAtRecall(0.95)),
        ("cost:fp=1,fn=20", Cost(fp=1, fn=20)),
        ("cost:fp=5,fn=Amount, net", Cost(fp=5, fn="Amount, net")),
        ("cost:[[0,1.5],[20,0]]", Cost(matrix=np.array([[0, 1.5], [20, 0]]))),
    ],
)
def test_names_and_objects_agree(name, metric):
    assert get_metric(name) == metric
    assert str(metric) == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("accuracy", "balanced_accuracy"),
        ("recall", "recall@precision"),
        ("Precision", "precision@recall"),
        ("avg_precision", "Did you mean 'average_precision'"),
        ("recal@fpr=0.003", "Did you mean 'recall@fpr=0.003'"),
        ("costs:fp=7,fn=amount", "Did you mean 'cost:fp=7,fn=amount'"),
        ("recall@precision", "needs a number"),
        ("recall@precision=90", "between 0 and 1"),
        ("fbeta=-1", "above 0"),
        ("cost:fp=1", "cost:fp=1,fn=20"),
        ("cost:fp=-1,fn=2", "0 or more"),
        ("cost:[[0,1]]", "square"),
        (3, "must be a name"),
    ],
)
def test_bad_metrics_name_the_remedy(name, message):
    with pytest.raises(InputError, match=message):
        get_metric(name)


def test_sensitivity_means_recall():
    assert get_metric("specificity@Sensitivity=0.95") == metrics.SpecificityAtRecall(0.95)
