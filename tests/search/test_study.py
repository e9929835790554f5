from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from sklearn.metrics import average_precision_score, f1_score
from sklearn.tree import DecisionTreeClassifier

from autoimb import AutoImbalance, Learner
from autoimb.features.training_set import Shape
from autoimb.learners import LEARNERS
from autoimb.metrics import F1
from autoimb.resamplers import RESAMPLERS
from autoimb.search.budget import TimeBudget
from autoimb.search.portfolio import portfolio
from autoimb.search.recipe import Recipe
from autoimb.search.sampler import LearnerwiseTPE
from autoimb.search.space import SearchSpace
from autoimb.search.study import PATIENCE
from autoimb.search.trial import Job, run_trial
from autoimb.validation.folds import CrossValidation, encode_fold
from tests.conftest import fit_quietly, mixed_table, quick


class Countdown(TimeBudget):
    """A clock that is up after so many looks, whatever the time."""

    looks = 0

    def is_up(self, own_refit=0.0):
        self.looks += 1
        return self.looks > self.seconds


@pytest.fixture(scope="module")
def cv(fitted):
    table, splits = fitted.record_.table, fitted.record_.splits
    return CrossValidation.of(table, [encode_fold(table, split) for split in splits])


def test_the_model_learns_and_its_estimate_holds(fitted):
    X, y = mixed_table(10_000, seed=1)
    assert average_precision_score(y == "fraud", fitted.predict_risk(X)) > 0.65
    assert fitted.estimate_.low < f1_score(y, fitted.predict(X), pos_label="fraud") < fitted.estimate_.high


def test_one_rule_serves_predict_score_and_evaluate(fitted, table):
    X, y = table
    expected = np.where(fitted.predict_risk(X) >= fitted.threshold_, "fraud", "ok")
    np.testing.assert_array_equal(fitted.predict(X), expected)
    assert (
        fitted.score(X, y)
        == fitted.evaluate(X, y)["f1"].value
        == pytest.approx(f1_score(y, expected, pos_label="fraud"))
    )


def test_the_leaderboard_agrees_with_the_study(fitted):
    board = fitted.leaderboard_
    assert len(board) == len(fitted.study_.trials) == 5
    assert board["score"].dropna().is_monotonic_decreasing
    assert board["score"][0] == fitted.study_.best_value
    assert board["learner"][0] == fitted.best_params_["learner"]
    assert board["weight"].sum() == pytest.approx(sum(member.weight for member in fitted.members_)) == 1


def test_without_a_blend_the_winner_ships(table):
    model = quick(n_trials=4, blend=False).fit(*table)
    assert [member.params for member in model.members_] == [model.best_params_]
    # The leaderboard has the threshold on the fold models' scale, and the model has it on the refit's.
    assert model.threshold_ == pytest.approx(model.leaderboard_["threshold"][0], rel=0.05)


def test_the_pipeline_steps_compose_to_its_predictions(fitted, table):
    pipeline, X = fitted.pipeline_, table[0]
    assert list(pipeline.named_steps) == ["encoding", "model", "calibration", "decision"]
    np.testing.assert_allclose(pipeline[:-1].transform(X), pipeline.predict_proba(X))
    np.testing.assert_array_equal(
        pipeline["decision"].predict(pipeline.predict_proba(X)), pipeline.predict(X)
    )


@pytest.mark.parametrize("n_rare", [50, 5000])
def test_the_portfolio_tries_every_method_and_nothing_twice(n_rare):
    space = SearchSpace(LEARNERS, RESAMPLERS, Shape(50_000, 10, 2, n_rare, 50_000 - n_rare), n_folds=3)
    entries = portfolio(space, named_learners=False, named_resamplers=False)
    assert entries[0].learner == "linear"
    assert {entry.learner for entry in entries} == set(LEARNERS)
    assert {entry.resampler for entry in entries} == set(RESAMPLERS)
    assert len({str(entry.params) for entry in entries}) == len(entries)


def test_histogram_boosting_is_tried_only_when_it_is_named(fitted, table):
    offered = fitted.study_.trials[0].distributions["learner"].choices
    assert set(LEARNERS) - set(offered) == {"hist_gradient_boosting"}
    named = quick(n_trials=1, cv=2, learners=["hist_gradient_boosting"]).fit(*table)
    assert named.members_[0].learner == "hist_gradient_boosting"


def test_tpe_goes_on_to_choose_resampler_ratio_and_weights_together(table):
    board = quick(n_trials=30, learners=["linear"]).fit(*table).leaderboard_
    assert min(board[name].nunique() for name in ("resampler", "ratio", "class_weight")) >= 4


def test_the_search_ends_when_more_time_has_stopped_helping(table):
    model = AutoImbalance(time_budget=1e6, learners=["linear"], resamplers=["none"], verbose=0).fit(*table)
    assert PATIENCE <= len(model.leaderboard_) < 4 * PATIENCE


def test_running_out_of_time_keeps_the_last_stage_that_every_fold_finished(cv):
    recipe = Recipe(LEARNERS["lightgbm"], {"learning_rate": 0.02})
    cut, whole = run_trial(cv, Job(recipe, F1(), budget=Countdown(150))), run_trial(cv, Job(recipe, F1()))
    assert cut.recipe.stage == recipe.learner.stages[0] < whole.recipe.stage
    np.testing.assert_allclose(cut.proba, run_trial(cv, Job(cut.recipe, F1())).proba, atol=1e-6)
    assert run_trial(cv, Job(recipe, F1(), budget=Countdown(60))).state == "pruned"


def test_a_trial_that_leads_may_take_longer_than_its_allowance(cv, monkeypatch):
    clock = SimpleNamespace(monotonic=count().__next__, thread_time=float)  # Each look takes a second.
    monkeypatch.setattr("autoimb.search.trial.time", clock)
    recipe = Recipe(LEARNERS["lightgbm"], {"learning_rate": 0.02})
    job = Job(recipe, F1(), prior=0.1, allowance=200)
    leading, behind = run_trial(cv, job), run_trial(cv, replace(job, best_loss=0.0))
    assert leading.recipe.stage > behind.recipe.stage == recipe.learner.stages[0]


def test_a_hopeless_trial_is_pruned_unless_it_has_a_prior(cv):
    job = Job(Recipe(LEARNERS["spline"]), F1(), best_loss=0.01)
    assert run_trial(cv, job).state == "pruned"
    assert run_trial(cv, replace(job, prior=0.1)).state == "complete"


def test_a_constraint_holds_where_rows_come_in_a_few_kinds():
    def four_flags(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(n_rows) < 0.08
        return rng.random((n_rows, 4)) < np.where(y[:, None], 0.7, 0.25), y

    model = fit_quietly(quick("recall@alerts=0.06", n_trials=4), *four_flags(6000, 0))
    alerts = model.predict(four_flags(50_000, 1)[0]).mean()
    assert 0.02 < alerts <= 0.06
    assert alerts == pytest.approx(model.pipeline_.model.operating_point.rates["alerts"], abs=0.007)


def test_tpe_models_a_learners_settings_together_with_its_weights():
    """Two learners want opposite values of the weight that they share."""
    learners = {name: Learner(name, DecisionTreeClassifier(), {"max_leaf_nodes": (2, 100)}) for name in "ab"}
    space = SearchSpace(learners, {"none": RESAMPLERS["none"]}, Shape(1000, 5, 2, 100, 900), n_folds=3)
    study, losses = optuna.create_study(sampler=LearnerwiseTPE(space, metric_say=0.5, seed=0)), []
    for name in "ab" * 40:
        study.enqueue_trial({"learner": name})
        recipe = space.recipe(asked := study.ask())
        best = (0.9, 10) if name == "a" else (0.1, 90)
        losses.append(
            abs(recipe.class_weight - best[0]) + abs(recipe.settings["max_leaf_nodes"] - best[1]) / 100
        )
        asked.set_user_attr("result", {"score": losses[-1], "loss": losses[-1]})
        study.tell(asked, losses[-1])
    assert np.median(losses[-30:]) < 0.35  # At random it is 0.8.


@pytest.mark.parametrize(("n_rare", "is_early"), [(30, True), (300, False)])
def test_rebalanced_recipes_come_early_where_rare_rows_are_very_few(n_rare, is_early):
    space = SearchSpace(LEARNERS, RESAMPLERS, Shape(5000, 10, 2, n_rare, 5000 - n_rare), n_folds=3)
    first = portfolio(space, named_learners=False, named_resamplers=False)[:9]
    assert any(entry.resampler == "smote" for entry in first) == is_early
    assert any(entry.params["class_weight"] for entry in first) == is_early
