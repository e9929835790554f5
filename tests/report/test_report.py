import re
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, make_scorer, matthews_corrcoef, roc_auc_score

from autoimb import InputError, Learner
from autoimb.display.curves import reliability
from autoimb.display.words import on_importance, percent
from autoimb.report import experiments, learning
from autoimb.report.experiments import Experiment
from autoimb.report.findings import Findings
from autoimb.report.rebalancing import try_remedies
from autoimb.report.words import on_learning
from autoimb.search import recipe
from autoimb.validation.folds import encode_fold
from tests.conftest import fit_quietly, mixed_table, quick

UNKNOWN = "This could not be measured."


def linear(X, y, metric="f1", fit=None, **options):
    options = {
        "learners": ["linear"],
        "resamplers": ["none"],
        "class_weight": "none",
        "n_trials": 1,
        **options,
    }
    return fit_quietly(quick(metric, **options), X, y, **(fit or {}))


def findings(model):
    return Findings(model.pipeline_.model, model.record_, 0)


def text_of(model, tmp_path):
    page = model.report(tmp_path / "report.html").read_text(encoding="utf-8")
    page = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]*>", " ", page)).split())


def known_risk(n_rows, n_columns=3, seed=0):
    """Rows whose first column alone decides the risk, their labels, and that risk."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    risk = expit(-4 + 1.5 * X["x0"].to_numpy())
    return X, rng.random(n_rows) < risk, risk


@pytest.fixture(scope="module")
def known():
    return linear(*known_risk(4000)[:2])


def test_the_page_leads_with_the_answer_and_has_every_section(known, tmp_path):
    text, recall = text_of(known, tmp_path), known.pipeline_.model.operating_point.expected["recall"]
    finds = f"{recall.value:.0%} ({recall.low:.0%} to {recall.high:.0%})"
    assert f"The model should find {finds} of the rows labelled “True”" in text[:200]
    assert f"Expected F1 {known.estimate_.value:.3f}" in text
    assert "The model leans most on “x0”." in text
    assert re.search(r"Did rebalancing help\? Not?\b", text)
    assert re.search(r"written out Change in the log-odds of 'True': \+\S+ x0 from", text)
    assert "linear + smote to 1" in text
    assert "having none" not in text
    assert UNKNOWN not in text
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_a_bad_path_is_refused_before_any_fit(table, tmp_path, capsys):
    model = linear(*table).set_params(verbose=1)
    with pytest.raises(InputError, match="there is no folder"):
        model.report(tmp_path / "absent" / "report.html")
    assert capsys.readouterr().err == ""


def test_extra_fits_show_progress_once_for_a_model_and_its_copies(table, tmp_path, capsys):
    model = linear(*table).set_params(verbose=1)
    first = model.report(tmp_path / "first.html").read_bytes()
    out, err = capsys.readouterr()
    assert (out, "comparing remedies" in err) == ("", True)
    assert model.report(tmp_path / "second.html").read_bytes() == first
    model.with_decision("f2").report(tmp_path / "copy.html")
    text_of(linear(*table), tmp_path)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar(table, monkeypatch, capsys):
    model = linear(*table)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert Findings(model.pipeline_.model, model.record_, 1).learning.scores
    assert "0%|" in capsys.readouterr().err


def test_curves_agree_with_scikit_learn_under_weights():
    X, y = mixed_table(n_classes=3)
    found = findings(linear(X, y, fit={"sample_weight": np.random.default_rng(0).uniform(0.2, 3, len(y))}))
    sample = found.oof
    assert [view.name for view in found.views] == y.value_counts().index[::-1].tolist()
    for view in found.views:
        truth, score = sample.y == view.code, sample.proba[view.code]
        for own, theirs in ((view.average_precision, average_precision_score), (view.roc_auc, roc_auc_score)):
            assert own == pytest.approx(theirs(truth, score, sample_weight=sample.weight))
        flagged = score >= view.thresholds[:, None]
        assert view.curve["tp"] == pytest.approx((flagged & truth) @ sample.weight)
        assert view.curve["fp"] == pytest.approx((flagged & ~truth) @ sample.weight, abs=1e-9)


def test_calibration_shows_the_inflation_of_class_weights_and_its_repair():
    X, y, _ = known_risk(4000)
    found = findings(linear(X, y, class_weight="balanced"))
    run = found.record
    fold = encode_fold(run.table, run.splits[0])
    raw = next(recipe.train(run.trials[0].recipe, fold.train, 0).predictors).predict(fold.valid)[1]
    assert found.raw_oof.risk[: len(raw)] == pytest.approx(raw, abs=0.01)
    before, after, observed = reliability(found.oof, found.raw_oof.risk)
    assert len(observed) >= 6
    assert np.median(before / observed) > 3
    assert np.median(after / observed) == pytest.approx(1, abs=0.2)


def test_tuning_beats_nothing_and_no_remedy_improves_a_true_model(known):
    result = findings(known).rebalancing
    names = ["Nothing", "Tuned threshold", "Class weights", "Undersampling", "Oversampling"]
    assert [outcome.name for outcome in result.alone.outcomes] == names
    _, y, risk = known_risk(4000)
    at_a_half = 2 * (y & (risk > 0.5)).sum() / (y.sum() + (risk > 0.5).sum())
    assert result.alone.outcomes[0].score == pytest.approx(at_a_half, abs=0.06)
    assert "Tuned threshold" in result.alone.names("better")
    assert result.tuned.names("better") == result.ranking.names("better") == []


def test_a_lower_cost_counts_as_better(known):
    alone = findings(known.with_decision("cost:fp=1,fn=30")).rebalancing.alone
    assert alone.outcomes[1].difference.high < 0
    assert alone.effect(alone.outcomes[1]) == "better"


def test_a_large_table_is_subsampled_and_doing_nothing_keeps_the_true_shares(monkeypatch):
    monkeypatch.setattr(experiments, "MAX_ROWS", 1500)
    monkeypatch.setattr(experiments, "ENOUGH_ROWS", 100)
    X, y, _ = known_risk(8000)
    small = Experiment.of(linear(X, y).record_, 3, 0)
    assert "1,500 rows weighted to stand for 8,000" in small.scope
    assert sum(y[valid].sum() for _, valid in small.splits) == y.sum()
    remedies = try_remedies(small)
    assert remedies.is_rough
    assert remedies.targets.y.sum() == 100
    assert remedies.targets.shares[1] == pytest.approx(y.mean())
    raw = remedies.trials["Nothing"].raw_proba[1]
    assert np.average(raw, weights=remedies.targets.weight) == pytest.approx(y.mean(), rel=0.15)


def test_the_learning_curve_tells_a_starved_model_from_a_sated_one(known):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 60))
    starved = findings(linear(X, X.sum(axis=1) > 9)).learning
    assert starved.gain.low > 0.03
    sated = findings(known).learning
    assert abs(sated.gain.value) < 0.02
    assert not sated.is_rough
    n_rare = 0.8 * known.pipeline_.card.counts[1]
    assert sated.rare_rows == pytest.approx([n_rare / 8, n_rare / 4, n_rare / 2, n_rare], abs=1)


def test_a_curve_on_a_sample_of_the_rare_rows_says_that_it_is_rough(monkeypatch):
    monkeypatch.setattr(experiments, "MAX_ROWS", 200)
    assert on_learning(findings(linear(*known_risk(4000)[:2]))).endswith("a rough guide.")


def test_the_learning_curve_keeps_groups_whole_and_trains_on_the_past():
    X, y, _ = known_risk(3000)
    groups, times = np.arange(3000) // 5, np.arange(3000)
    model = linear(X, y, fit={"groups": groups, "timestamps": times})
    splits = [
        split
        for size in learning._sizes(Experiment.of(model.record_, 3, 0))
        for draw in size
        for split in draw
    ]
    assert len(splits) > len(model.record_.splits)
    for train, valid in splits:
        assert train.max() < valid.min()
        assert not set(groups[train]) & set(groups[valid])
        assert set(np.bincount(groups[train])[np.unique(groups[train])[:-1]]) == {5}


def test_the_headline_the_chart_and_explain_agree_on_which_columns_matter(fitted, table):
    importance = findings(fitted).importance
    explained = fitted.explain(table[0]).values.abs().mean().sort_values(ascending=False)
    assert list(importance)[:2] == explained.index[:2].tolist()
    np.testing.assert_allclose(
        [importance[name].value for name in explained.index], explained, rtol=0.2, atol=0.01
    )
    assert on_importance(importance).startswith(f"The model leans most on “{explained.index[0]}”")


def test_a_wide_table_names_the_column_that_matters():
    X, y, _ = known_risk(1500, 120)
    importance = findings(linear(X[X.columns[::-1]].sample(frac=1, axis=1, random_state=0), y)).importance
    assert (next(iter(importance)), len(importance)) == ("x0", 120)


def test_a_copy_shows_its_own_rule_and_prevalence(known, tmp_path):
    keen = known.with_decision("cost:fp=1,fn=49")
    assert "probability of “True” is 2.0% or more" in text_of(keen, tmp_path)
    common = known.with_prevalence(0.3)
    assert "Of every 1,000 rows, about 300 are “True”" in text_of(common, tmp_path)
    sample = findings(common).oof
    assert np.average(sample.risk, weights=sample.weight) == pytest.approx(0.3, abs=0.01)


def test_two_rare_rows_lose_the_extra_fits_but_not_the_report(tmp_path):
    X, _ = mixed_table(60)
    text = text_of(linear(X, np.arange(60) < 2), tmp_path)
    assert text.count(f"{UNKNOWN} Validation has too few rare rows") == 4
    assert "validation held only 2 of its rows" in text
    assert "not clearly better than having none" in text
    assert "Leaderboard" in text


def test_a_learner_that_fails_later_loses_its_sections_only(table, tmp_path):
    def build():
        if is_broken:
            raise RuntimeError("the licence <b>ran out</b>")
        return LogisticRegression()

    is_broken = False
    model = linear(*table, learners=[Learner("own", build)])
    is_broken = True
    text = text_of(model, tmp_path)
    assert text.count("the licence <b>ran out</b>") == 4
    assert "Average precision is" in text


def test_an_unmet_constraint_and_a_giveaway_come_before_the_figures(tmp_path):
    X, y, _ = known_risk(1000)
    text = text_of(linear(X, y, "recall@precision=0.95"), tmp_path)
    assert text.index("The constraint cannot be met") < text.index("Of every")
    text = text_of(linear(X.assign(refund=y), y), tmp_path)
    assert text.index("a warning about the data") < text.index("Expected F1")
    assert "'refund' alone separates the classes" in text


@pytest.mark.parametrize(
    ("metric", "options", "expected"),
    [
        ("log_loss", {"calibration": "isotonic"}, "Whatever the decision rule log loss"),
        (make_scorer(matthews_corrcoef), {}, "Each remedy alone F1"),
        ("cost:fp=1,fn=amount", {}, "the class with the least expected cost"),
        ("f1", {"learners": [Learner("own", LogisticRegression(), balances=True)]}, "One learner, linear"),
        ("f1", {"learners": ["tree"], "blend": False}, "written out Rules:"),
        ("f1", {"resamplers": ["random_under"], "ratio": 0.5, "cv": 12}, "10 of the search's 12 folds"),
        ("f1", {"class_weight": {"ok": 1, "fraud": 3}}, "none given"),
    ],
)
def test_other_metrics_and_options(table, tmp_path, metric, options, expected):
    text = text_of(linear(*table, metric, **options), tmp_path)
    assert expected in text
    assert UNKNOWN not in text


def test_a_model_that_missed_nothing_in_validation_is_not_said_to_miss_nothing(tmp_path):
    y = np.arange(600) < 30
    X = np.random.default_rng(0).normal(size=(600, 2)) + 20 * y[:, None]
    most = re.search(r"to miss between 0 and (\d+) of them", text_of(linear(X, y), tmp_path))[1]
    assert int(most) == 6  # Of 50, by Wilson's bound for 30 of 30.


def test_a_class_of_one_row_keeps_every_analysis(tmp_path):
    X, y = mixed_table(n_classes=3)
    y[0] = "lone"
    text = text_of(linear(X, y), tmp_path)
    assert "has a single row or none" in text
    assert UNKNOWN not in text


def test_a_sparse_matrix_has_no_columns_to_rank(tmp_path):
    X, y, _ = known_risk(600)
    text = text_of(linear(sparse.csr_array(X.clip(lower=0)), y), tmp_path)
    assert text.count(UNKNOWN) == text.count("A sparse matrix has no named columns") == 2


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.00042, "0.042%"), (0.048, "4.8%"), (0.921, "92%"), (0.9996, "99.96%"), (1, "100%")],
)
def test_a_share_never_rounds_to_none_or_all(share, text):
    assert percent(share) == text
