"""The HTML report.

`validation` reads the stored out-of-fold probabilities. `rebalancing`, `learning` and `importance` make extra
fits on a `bench`. `findings` holds them all for one model, `charts` draws them, and `page` lays them out.
"""

from pathlib import Path

from autoimb.atomic import StrPath, atomic_write, check_output
from autoimb.fitting.run import Run
from autoimb.pipeline.fitted import FittedPipeline
from autoimb.report.findings import Findings
from autoimb.report.page import render


def write_report(pipeline: FittedPipeline, run: Run, path: StrPath, verbose: int = 1) -> Path:
    """Write one self-contained page, whole or not at all."""
    output = check_output(path)
    page = render(Findings(pipeline, run, verbose))
    with atomic_write(output) as file:
        file.write(page.encode(errors="replace"))
    return output
