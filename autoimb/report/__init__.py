"""The HTML report.

`curves` reads the stored out-of-fold probabilities. `rebalancing` and `learning` make extra fits on an
`Experiment`. `findings` holds them for one model, and `held_out` what new labelled rows show. `charts` draws
them, and `page` lays them out.
"""

from pathlib import Path
from typing import Any

from autoimb.model.model import Model
from autoimb.report.findings import Findings
from autoimb.report.held_out import HeldOut
from autoimb.report.page import render, render_held_out
from autoimb.search.packaging import FitRecord
from autoimb.utils.atomic import StrPath, atomic_write, check_output


def write_report(model: Model, record: FitRecord, path: StrPath, verbose: int = 1) -> Path:
    return _write(check_output(path), render(Findings(model, record, verbose)))


def write_held_out_report(
    model: Model, path: StrPath, X: Any, y: Any, weight: Any, groups: Any, by: Any
) -> Path:
    return _write(check_output(path), render_held_out(HeldOut.of(model, X, y, weight, groups, by)))


def _write(output: Path, page: str) -> Path:
    with atomic_write(output) as file:
        file.write(page.encode(errors="replace"))
    return output
