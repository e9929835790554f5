"""Once a trial is complete, no interrupt loses the model."""

import signal
import sys
from importlib import import_module

import pytest

import autoimb
from autoimb.cli import main
from tests.conftest import fit_quietly, mixed_table, quick


@pytest.fixture(autouse=True)
def _default_handlers():
    """A job in the background starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler), signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGINT, before[0])
    signal.signal(signal.SIGTERM, before[1])


def interrupt_before(monkeypatch, step, number=signal.SIGINT, times=1):
    module, name = step.rsplit(".", 1)
    function, pending = getattr(import_module(module), name), [number] * times

    def interrupted(*args, **kwargs):
        while pending:
            signal.raise_signal(pending.pop())
        return function(*args, **kwargs)

    monkeypatch.setattr(step, interrupted)


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    "step",
    [
        "autoimb.search.study.best_blend",
        "autoimb.search.study.select",
        "autoimb.search.refit.threads",
        "autoimb.search.packaging.find_operating_point",
        "autoimb.estimator.leaderboard",
    ],
)
def test_ctrl_c_at_any_step_after_the_first_trial_ships_a_model(table, monkeypatch, step, times):
    interrupt_before(monkeypatch, step, times=times)
    model = fit_quietly(quick(n_trials=3), *table)
    assert sum(member.weight for member in model.members_) == pytest.approx(1)
    assert model.score(*mixed_table(seed=1)) > 0.5
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("step", "times"), [("autoimb.estimator.encode_table", 1), ("autoimb.search.study.select", 3)]
)
def test_ctrl_c_is_obeyed_at_once_with_nothing_to_lose_or_the_third_time(table, monkeypatch, step, times):
    interrupt_before(monkeypatch, step, times=times)
    with pytest.raises(KeyboardInterrupt):
        quick().fit(*table)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_handler_of_the_users_own_stays(table, monkeypatch):
    calls = []
    signal.signal(signal.SIGINT, lambda number, _: calls.append(number))
    interrupt_before(monkeypatch, "autoimb.search.study.best_blend")
    assert len(fit_quietly(quick(), *table).leaderboard_) == 2
    assert calls == [signal.SIGINT]


def status_of(words, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["autoimb", *words.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("step", ["autoimb.search.study.best_blend", "os.fsync"])
def test_the_command_saves_the_model_and_nothing_else(table, tmp_path, monkeypatch, step, number):
    monkeypatch.chdir(tmp_path)
    table[0].assign(label=table[1]).to_csv("rows.csv", index=False)
    interrupt_before(monkeypatch, step, number)
    assert status_of("fit rows.csv --target label --n-trials 3", monkeypatch) == 0
    assert autoimb.load("model.joblib").score(*table) > 0.5

    interrupt_before(monkeypatch, "os.fsync", number)
    assert status_of("predict model.joblib rows.csv --out scores.csv", monkeypatch) == 130
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", "model.joblib"}
