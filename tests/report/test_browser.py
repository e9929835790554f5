import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import confusion_matrix

from tests.conftest import mixed_table
from tests.report.test_report import linear

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a model's report at a phone's width. It must log nothing, and ask for nothing but itself."""
    page, events = browser.new_page(viewport={"width": 360, "height": 740}, offline=True), []
    for event in ("pageerror", "console"):
        page.on(event, lambda message: events.append(str(message)))
    page.on("request", lambda request: events.append(request.url))
    path = tmp_path / "report.html"

    def open_it(model, *held_out):
        page.goto(model.report(path, *held_out).as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return page

    yield open_it
    page.close()
    assert events == [path.as_uri()]


def number(page, name):
    return float(page.inner_text(f"#{name}").rstrip("%").replace(",", ""))


def shown_cells(page):
    return [number(page, name) for name in ("tn", "fp", "fn", "tp")]


def slide(page, model, share, code):
    """Move the slider. Returns the rows that it should now flag."""
    page.fill("#stop", str(round(share * int(page.get_attribute("#stop", "max")))))
    threshold = page.evaluate(
        """JSON.parse(document.querySelector("#slider-data").textContent)
        [document.querySelector("#class").selectedIndex].points[document.querySelector("#stop").value][0]"""
    )
    assert float(page.inner_text("#setting").split()[1]) == pytest.approx(threshold, rel=0.006)
    return model.record_.oof.proba[code] >= threshold


def test_the_slider_updates_every_figure_and_comes_back(open_report, table):
    model = linear(*table)
    page, sample = open_report(model), model.record_.oof
    truth = sample.y == sample.rare
    chosen = confusion_matrix(truth, sample.risk >= model.threshold_).ravel().tolist()
    assert shown_cells(page) == chosen
    for share in (0, 0.3, 0.8, 1):
        tn, fp, fn, tp = cells = confusion_matrix(truth, slide(page, model, share, sample.rare)).ravel()
        assert shown_cells(page) == cells.tolist()
        rates = [number(page, name) / 100 for name in ("precision", "recall", "specificity", "alerts")]
        assert rates == pytest.approx(
            [tp / (tp + fp), tp / (tp + fn), tn / (tn + fp), (tp + fp) / 800], abs=6e-4
        )
        page.fill("#fp-cost", "2.5")
        page.fill("#fn-cost", "40")
        assert number(page, "cost") == pytest.approx((2.5 * fp + 40 * fn) / 800, rel=0.006)
    page.click("#back")
    assert shown_cells(page) == chosen
    page.press("#stop", "ArrowLeft")
    assert number(page, "tp") + number(page, "fp") > chosen[1] + chosen[3]


def test_a_copy_with_a_cost_column_prices_each_row(open_report, table):
    model = linear(*table).with_decision("cost:fp=5,fn=amount")
    page, sample = open_report(model), model.record_.oof
    amount = table[0]["amount"].to_numpy()[np.concatenate([valid for _, valid in model.record_.splits])]

    def cost(flagged):
        return np.where(sample.y == sample.rare, amount * ~flagged, 5 * flagged).mean()

    assert page.locator("#fn-cost").count() == 0
    assert number(page, "cost") == pytest.approx(
        cost(sample.risk * amount > 5 * (1 - sample.risk)), rel=0.006
    )
    flagged = slide(page, model, 0.6, sample.rare)
    assert number(page, "cost") == pytest.approx(cost(flagged), rel=0.006)


def test_each_class_has_its_own_view(open_report):
    model = linear(*mixed_table(n_classes=4))
    page, confusion = open_report(model), model.pipeline_.model.operating_point.confusion
    for code, name in enumerate(model.classes_):
        page.select_option("#class", label=f"“{name}”")
        assert shown_cells(page)[2:] == [confusion[code].sum() - confusion[code, code], confusion[code, code]]
        flagged = slide(page, model, 0.5, code)
        assert shown_cells(page) == confusion_matrix(model.record_.oof.y == code, flagged).ravel().tolist()


@pytest.mark.parametrize("learner", ["linear", "tree"])
def test_names_from_the_data_stay_text(open_report, learner):
    X, y = mixed_table(n_classes=3)
    column, label = "<i>$\\a{$ 量", "</script><i>"
    X = X.rename(columns={"amount": column, "age": "{{ 1/0 }}\x00" + "w" * 300}).assign(**{"<i>id": 1})
    X["channel"] = X["channel"].replace("web", "<i>&amp;")
    y = y.replace({"fault 2": label, "fault 1": '"><i>$\\b$', "ok": "_<!--"}).rename("</title><i>")
    page = open_report(linear(X, y, learners=[learner], blend=False))
    assert page.locator("i").count() == 0
    assert "“</title><i>”" in page.title()
    assert page.inner_text("#class-name") == f"“{label}”"
    assert {column, f"“{label}”", '“"><i>$\\b$”', "“_<!--”"} <= set(
        page.locator("svg text").all_text_contents()
    )
    assert column in page.inner_text("#readable")


def test_the_held_out_page_shows_the_evaluation_and_keeps_text_as_text(open_report, fitted):
    X, y = mixed_table(3000, seed=1)
    by = np.where(X["is_new"], "<script>alert(1)</script>", "$a$")
    model = fitted.pipeline_.with_threshold(0.005)
    page, result = open_report(model, X, y, by), model.evaluate(X, y)
    assert f"{result['f1'].value:.3f}" in page.inner_text("#figures tr.ships")
    assert "in line with the estimate" in page.inner_text("h1")
    assert "<script>alert(1)</script>" in page.inner_text("#segments")
    assert model.card.provenance.digest in page.inner_text("#provenance")
    for section in ("calibration", "decision", "importance"):
        assert page.locator(f"#{section} svg").bounding_box()["width"] > 250
