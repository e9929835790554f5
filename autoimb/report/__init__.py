"""The HTML report.

`curves` reads the stored out-of-fold probabilities. `rebalancing`, `learning` and `importance` make extra
fits on an `Experiment`. `findings` holds them for one model, `charts` draws them, and `page` lays them out.
"""

from pathlib import Path

from autoimb.model.model import Model
from autoimb.report.findings import Findings
from autoimb.report.page import render
from autoimb.search.packaging import FitRecord
from autoimb.utils.atomic import StrPath, atomic_write, check_output


def write_report(model: Model, record: FitRecord, path: StrPath, verbose: int = 1) -> Path:
    """Write one self-contained page, whole or not at all."""
    output = check_output(path)
    page = render(Findings(model, record, verbose))
    with atomic_write(output) as file:
        file.write(page.encode(errors="replace"))
    return output
