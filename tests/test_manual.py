"""The examples, and the code in the manual and the docstrings, all run."""

import doctest
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import autoimb

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    shutil.copytree(ROOT / "examples", "examples")
    runpy.run_path("examples/make_data.py")["make_payments"]().to_csv("payments.csv", index=False)
    runpy.run_path("examples/make_log.py")["make_log"]().to_csv("log.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, folder):
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), names)
    assert names


def test_the_readme_commands_run(folder):
    commands = re.findall(
        r"^autoimb \w+ payments.*|^autoimb \w+ model.*", (ROOT / "README.md").read_text(), re.MULTILINE
    )
    for command in commands:
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True, capture_output=True)
    assert (folder / "predictions.csv").read_text().startswith("prediction,probability\n")


@pytest.mark.parametrize("name", ["credit_reasons", "fraud_costs", "promised_recall", "rare_faults"])
def test_an_example_runs(name, folder, capsys):
    runpy.run_path(f"examples/{name}.py")
    assert "95% interval" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["AutoImbalance", "Learner", "Resampler"])
def test_a_docstring_example_runs(name):
    documented = getattr(autoimb, name)
    example = doctest.DocTestParser().get_doctest(documented.__doc__, {name: documented}, name, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


def test_the_notebook_was_executed_and_still_runs(folder):
    notebook = json.loads((ROOT / "examples" / "from_log_to_service.ipynb").read_text())
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell["outputs"])
    names = {}
    for cell in cells:
        exec("".join(cell["source"]), names)
    pyplot.close("all")
    assert names["answer"][0]["prediction"] in ("yes", "no")
