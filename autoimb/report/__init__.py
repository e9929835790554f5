"""The HTML report.

`validation` reads the stored out-of-fold probabilities. `rebalancing`, `learning` and `importance` make extra
fits on a `bench`. `findings` holds them all for one model, `charts` draws them, and `page` lays them out.
"""

from pathlib import Path

from autoimb.fitted import FittedPipeline
from autoimb.report.findings import Findings
from autoimb.report.page import render
from autoimb.search.run import Run
from autoimb.utils.atomic import StrPath, atomic_write, check_output


def write_report(pipeline: FittedPipeline, run: Run, path: StrPath, verbose: int = 1) -> Path:
    """Write one self-contained page, whole or not at all."""
    output = check_output(path)
    page = render(Findings(pipeline, run, verbose))
    with atomic_write(output) as file:
        file.write(page.encode(errors="replace"))
    return output
