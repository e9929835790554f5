"""Fill a template, and write it as one self-contained HTML page."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from autoimb.analysis.summary import cautions
from autoimb.display import charts, words
from autoimb.display.axes import PALETTE
from autoimb.model.model import Model
from autoimb.utils.atomic import atomic_write
from autoimb.utils.text import figure, printable

#: Inches: small, so that a chart's text is still legible at a phone's width.
CHART_SIZE = (4.7, 3.5)
#: Text stays text, so that it can be searched and the browser's fonts show every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "autoimb", "font.size": 10.5, "text.color": "#1d2733"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

_TEMPLATES = Environment(
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "figure": figure,
    "printable": printable,
    "percent": words.percent,
    "quoted": words.quoted,
    "short": words.short,
    "signed": words.signed,
    "count": "{:,.0f}".format,
}


def write_page(output: Path, package: str, template: str, model: Model, **variables: Any) -> Path:
    """Whole or not at all. The package's templates may include this one's."""
    templates = _TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]))
    with style.context(["default", _STYLE]):
        page = templates.get_template(template).render(
            card=model.card,
            operating_point=model.operating_point,
            words=words,
            charts=charts,
            n_colours=len(PALETTE),
            svg=_svg,
            cautions=cautions(model),
            rule=model.rule.describe(model.labels.names, model.labels.rare),
            **variables,
        )
    with atomic_write(output) as file:
        file.write(page.encode(errors="replace"))
    return output


def _svg(chart: Callable[..., None], *data: Any) -> Markup:
    canvas = Figure(CHART_SIZE, layout="constrained")
    chart(canvas.add_subplot(), *data)
    text = io.StringIO()
    canvas.savefig(text, format="svg", metadata=_NO_METADATA)
    # Matplotlib has escaped the text. Its groups' ids would repeat from one chart to the next.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :]))
