import io
import re
import sys
from types import ModuleType

import pytest

from autoimb.learners import LEARNERS
from autoimb.search.budget import TimeBudget
from autoimb.search.progress import Progress
from autoimb.search.recipe import Recipe
from autoimb.search.trial import Trial
from tests.conftest import quick


class Terminal(io.StringIO):
    def isatty(self):
        return True


def fit(table, verbose=1):
    return quick(n_trials=3, learners=["tree", "linear"], verbose=verbose).fit(*table)


def test_redirected_progress_is_plain_lines_on_standard_error(table, capfd):
    best = fit(table).leaderboard_["score"][0]
    out, err = capfd.readouterr()
    lines = [
        re.fullmatch(r"trial \d, about \d+ s left, best f1 ([\d.]+) \([\w .+]+\)", line)
        for line in err.split("\n")[:-1]
    ]
    assert out == ""
    assert all(lines)
    assert float(lines[-1][1]) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("place", ["terminal", "notebook"])
@pytest.mark.parametrize("verbose", [0, 1])
def test_a_terminal_and_a_notebook_get_a_bar_that_is_cleared(table, monkeypatch, place, verbose):
    monkeypatch.setattr(sys, "stderr", stream := Terminal() if place == "terminal" else io.StringIO())
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    fit(table, verbose)
    shown = stream.getvalue()
    if verbose:
        assert re.search(r"\r100%\|.+\| trial 3, about 0 s left, best f1", shown)
        assert re.search(r"\r +\r$", shown)
        assert "\n" not in shown
    else:
        assert shown == ""


@pytest.mark.parametrize(
    ("budget", "n_trials", "n_stored", "n_done", "expected"),
    [(60, None, 0, 5, "at most 50 s"), (None, 20, 0, 5, "about 30 s"), (None, 110, 100, 105, "about 10 s")],
)
def test_time_left_follows_the_clock_or_the_pace_of_new_trials(
    capsys, monkeypatch, budget, n_trials, n_stored, n_done, expected
):
    monkeypatch.setattr(TimeBudget, "elapsed", 10.0)
    progress = Progress("f1", TimeBudget(budget), n_trials, verbose=1, n_stored=n_stored)
    progress.show(n_done, Trial(Recipe(LEARNERS["linear"]), "complete", score=0.5))
    assert f"{expected} left" in capsys.readouterr().err
