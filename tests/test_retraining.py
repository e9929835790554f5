import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from autoimb import AutoImbWarning, InputError, Learner, load, refit
from tests.conftest import fit_quietly, mixed_table, quick


def reloaded(model, tmp_path):
    return load(model.export(tmp_path / "m.joblib"), trusted=True)


@pytest.mark.parametrize("options", [{"n_trials": 6}, {"learners": ["spline"], "resamplers": ["smote"]}])
def test_on_the_same_rows_it_gives_the_same_model(table, tmp_path, options):
    model = quick(derive=False, **options).fit(*table)
    for old in (model, reloaded(model, tmp_path)):
        new = refit(old, *table)
        assert [each.params for each in new.members_] == [each.params for each in model.members_]
        # In the search, a solver starts from its last stage's solution.
        np.testing.assert_allclose(new.predict_risk(table[0]), model.predict_risk(table[0]), atol=2e-3)


def ratio_table(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(0, 1.5, (3000, 3)), columns=["debt", "income", "weight"])
    return X.assign(
        bad=X["debt"] / X["income"] * rng.lognormal(0, 0.1, 3000) > 25, who=rng.integers(900, size=3000)
    )


def test_derived_columns_and_named_columns_are_remembered(tmp_path):
    old = reloaded(fit_quietly(quick("f2"), ratio_table(0), "bad", "weight", "who"), tmp_path)
    new = refit(old, ratio_table(1).iloc[:, ::-1].assign(added=np.arange(3000) % 7))
    assert new.pipeline_.model.encoder.derived_names == old.model.encoder.derived_names != []
    assert [each.weight for each in new.members_] == pytest.approx([each.weight for each in old.members_])
    assert new.pipeline_.card.provenance.columns == {"sample_weight": "weight", "groups": "who"}
    assert new.pipeline_.card.provenance.digest != old.card.provenance.digest
    assert new.pipeline_.model.metric.name == "f2"
    assert new.pipeline_.schema.kinds == old.schema.kinds
    assert len(
        refit(old, ratio_table(1).rename(columns=str.upper)).pipeline_.model.encoder.derived_names
    ) == len(old.model.encoder.derived_names)
    with pytest.raises(InputError, match="lack 'debt'"):
        refit(old, ratio_table(1).drop(columns="debt"))
    with pytest.raises(InputError, match="option of refit called 'monotone'"):
        refit(old, ratio_table(1), monotone={"debt": 1})
    assert new.estimate_ != old.estimate_
    assert len(new.leaderboard_) == len(new.members_)


def test_what_cannot_be_remembered_is_asked_for(table, tmp_path):
    with pytest.raises(InputError, match="Pass groups"):
        refit(quick(n_trials=1).fit(*table, groups=np.arange(800) // 2), *table)
    with pytest.raises(InputError, match="Pass it again as cv"):
        refit(reloaded(quick(n_trials=1, cv=KFold(3)).fit(*table), tmp_path), *table)
    own = quick(n_trials=1, learners=[Learner("bayes", GaussianNB())]).fit(*table)
    assert refit(own, *mixed_table(seed=1)).members_[0].learner == "bayes"
    with pytest.raises(InputError, match="your own 'bayes'"):
        refit(reloaded(own, tmp_path), *table)


def test_provenance_tells_the_data_and_holds_no_path(table, tmp_path):
    X, y = table
    model = quick(n_trials=1, gap=pd.Timedelta("1D"), storage=tmp_path / "s.log").fit(
        X, y, timestamps="opened"
    )
    provenance = reloaded(model, tmp_path).card.provenance
    assert (provenance.n_rows, provenance.period) == (800, [str(X["opened"].min()), str(X["opened"].max())])
    assert str(tmp_path) not in str(provenance)
    assert refit(reloaded(model, tmp_path), X, y).pipeline_.card.provenance.digest == provenance.digest
    changed = refit(model, X.assign(amount=X["amount"].mask(X.index == 5, 1.0)), y)
    assert changed.pipeline_.card.provenance.digest != provenance.digest


def test_out_of_fold_probabilities_are_in_the_users_order(table):
    X, y = table
    model = quick(n_trials=1).fit(X, y, timestamps="opened")
    is_validated = ~np.isnan(model.oof_proba_[:, 0])
    assert model.oof_proba_.shape == (800, 2)
    assert X["opened"][~is_validated].max() < X["opened"][is_validated].min()
    assert np.corrcoef(model.oof_proba_[is_validated, 0], model.predict_risk(X[is_validated]))[0, 1] > 0.7


def test_a_new_gap_holds_for_the_history_too(log, log_model):
    assert log_model.pipeline_.model.history_plan.uses_labels
    new = refit(log_model, log[:9000], gap="14D")
    assert new.pipeline_.model.history_plan.gap == 14 * 86_400
    # Labels of the last ten days have not arrived under the new gap, and three days' have under the old.
    past, rows = log[:9000], log[9000:9050]
    is_recent = pd.to_datetime(past["paid_at"]) > pd.to_datetime(rows["paid_at"]).min() - pd.Timedelta("10D")
    changed = past.assign(fraud=past["fraud"].mask(is_recent, log_model.pos_label_))
    assert np.array_equal(new.predict_risk(rows, changed), new.predict_risk(rows, past))
    assert not np.array_equal(log_model.predict_risk(rows, changed), log_model.predict_risk(rows, past))
    with pytest.raises(InputError, match="needs a gap"):
        refit(log_model, log[:9000], gap=None)


def test_a_reference_that_few_rows_have_stays_a_flag(table):
    X, y = table
    X = X.assign(ticket=[f"T{at}x" if at % 20 == 0 else None for at in range(len(X))])
    old = fit_quietly(quick(n_trials=1), X, y)
    with pytest.warns(AutoImbWarning, match="'ticket' is a reference"):
        new = refit(old, X, y)
    assert new.pipeline_.schema.columns == old.pipeline_.schema.columns
