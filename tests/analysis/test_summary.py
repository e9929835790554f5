import re

import numpy as np

from autoimb.utils.text import confusion_lines
from tests.conftest import fit_quietly, mixed_table, quick


def line(model, label):
    return next(text for text in model.summary().splitlines() if text.startswith(label))


def test_it_gives_the_main_facts(fitted):
    assert line(fitted, "Rows").endswith("800: 736 'ok', 64 'fraud'")
    assert line(fitted, "Rare class").endswith("'fraud', 8.00% of rows")
    assert f"{fitted.estimate_.value:.3f}" in line(fitted, "Estimate")
    assert f"{fitted.threshold_:.3f}" in line(fitted, "Threshold")
    assert f"{2 * 0.08 / 1.08:.3f}" in line(fitted, "Baseline")


def test_the_rates_are_those_of_the_confusion_matrix(fitted):
    (found, missed), (false, passed) = (
        map(int, re.search(rf"true {label} +(\d+) +(\d+)", fitted.summary()).groups())
        for label in ("fraud", "ok")
    )
    assert found + missed == 64
    assert f"specificity {passed / 736:.3f}, alerts {(found + false) / 800:.3f}" in line(fitted, "Validation")


def test_recall_and_precision_are_those_expected_on_new_rows(fitted):
    fresh = fitted.evaluate(*mixed_table(20_000, seed=1))
    for name in ("recall", "precision"):
        value, _, low, high = map(float, re.findall(r"[\d.]+", line(fitted, name.capitalize())))
        assert low < value < high < low + 0.35
        assert low < fresh[name].value < high


def test_every_column_left_out_is_listed_with_its_reason(table):
    X, y = table
    constants = {f"same {n}": n for n in range(70)}
    X = X.assign(id=range(len(y)), blank=None, **constants)
    summary = quick(n_trials=1, drop=["city"]).fit(X, y).summary()
    for expected in ("'id': a row id", "'blank': empty", "'city': dropped on request", "'same 0', "):
        assert expected in summary
    assert "and 20 more: constant" in summary


def test_text_from_the_data_cannot_steer_a_terminal(table):
    X, y = table
    X = X.rename(columns={"amount": "\x1b[2Jamount\u202e"})
    model = quick(n_trials=1, learners=["linear"]).fit(X, y.replace("fraud", "\x1b]0;x\x07\nfraud"))
    assert model.summary().replace("\n", "").isprintable()
    assert "\\x1b]0;x\\x07\\nfraud" in model.summary()


def test_several_classes_show_their_weights():
    model = fit_quietly(quick(n_trials=1, learners=["linear"]), *mixed_table(n_classes=3))
    assert re.search(r"'fault 1' [\d.]+, 'fault 2' [\d.]+, 'ok' [\d.]+$", line(model, "Decision"))


def test_a_large_confusion_matrix_becomes_a_line_for_each_small_class():
    lines = confusion_lines(np.diag(np.arange(12, 0, -1)) + 1, list("abcdefghijkl"))
    assert lines[:2] == ["l: 2 of 13 found", "k: 3 of 14 found"]
    assert len(lines) == 10
