import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.metrics import auc, roc_auc_score

from autoimb import InputError, plots
from tests.conftest import mixed_table, quick
from tests.report.test_report import linear


@pytest.fixture(scope="module")
def model(table):
    """Its rare class and its best column would be broken formulas to Matplotlib."""
    X, y = table
    return linear(X.rename(columns={"amount": r"$\nope$"}), y.replace("fraud", r"$\nope{$"))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_draws_on_the_given_axes_and_changes_nothing_else(model, ax, name):
    settings = matplotlib.rcParams.copy()
    row = [dict.fromkeys(model.feature_names_in_)] if name == "reasons" else []
    assert getattr(plots, name)(model, *row, ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()
    assert pyplot.get_fignums() == []
    assert matplotlib.rcParams.copy() == settings


def test_without_axes_a_plot_gets_a_pyplot_figure(model):
    pyplot.switch_backend("agg")
    figure = plots.roc(model).figure
    assert pyplot.get_fignums() == [figure.number]
    pyplot.close(figure)


def test_the_report_neither_follows_nor_changes_the_users_style(model, tmp_path):
    plain = model.report(tmp_path / "plain.html").read_bytes()
    with matplotlib.rc_context({"axes.facecolor": "black", "font.size": 30}):
        assert model.report(tmp_path / "styled.html").read_bytes() == plain
        assert matplotlib.rcParams["font.size"] == 30
    assert pyplot.get_fignums() == []


def test_the_chosen_point_and_the_baseline_are_the_models_own(model, ax):
    copy = model.with_decision("f2")
    sample = model.record_.oof
    truth, flagged = sample.y == sample.rare, sample.risk >= copy.threshold_
    plots.precision_recall(copy, ax)
    assert ax.lines[1].get_xydata()[0] == pytest.approx([flagged[truth].mean(), truth[flagged].mean()])
    assert line(ax, "No skill")[:, 1] == pytest.approx(truth.mean())


def test_a_label_picks_the_class(ax):
    model = linear(*mixed_table(n_classes=3))
    plots.roc(model, ax, label="fault 1")
    sample = model.record_.oof
    assert auc(*line(ax, "“fault 1”").T) == pytest.approx(
        roc_auc_score(sample.y == 0, sample.proba[0]), abs=2e-3
    )
    with pytest.raises(InputError, match="Did you mean 'fault"):
        plots.roc(model, ax, label="fault")


def test_the_best_so_far_falls_for_a_loss(table, ax):
    model = linear(*table, "log_loss", learners=["tree"], n_trials=4)
    best = line(plots.search_progress(model, ax), "Best so far")[:, 1]
    assert (np.diff(best) <= 0).all()
    assert best[-1] == model.leaderboard_["score"].min()


def test_what_cannot_be_plotted_says_why(model, ax):
    with pytest.raises(NotFittedError):
        plots.roc(quick(), ax)
    with pytest.raises(InputError, match="plot before exporting"):
        plots.roc(model.pipeline_, ax)
    with pytest.raises(InputError, match="too few rare rows"):
        plots.learning_curve(linear(mixed_table(60)[0], np.arange(60) < 2), ax)


def test_a_rows_reasons_are_drawn_in_order(fitted, table, ax):
    row = table[0].iloc[[fitted.predict_risk(table[0]).argmax()]]
    plots.reasons(fitted.pipeline_, row, ax)
    explanation = fitted.explain(row)
    assert ax.get_yticklabels()[0].get_text() == explanation.reasons(1).iloc[0, 0]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(explanation.values.iloc[0].sum())
    with pytest.raises(InputError, match="one row"):
        plots.reasons(fitted, table[0].head(2), ax)
