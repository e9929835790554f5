"""Lay the findings out as one HTML page."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from autoimb.analysis.readable import explain
from autoimb.analysis.summary import cautions, describe_rule
from autoimb.errors import AutoImbError
from autoimb.metrics.cost import Cost
from autoimb.report import charts, words
from autoimb.report.findings import Findings
from autoimb.report.slider import slider_data
from autoimb.search.leaderboard import leaderboard
from autoimb.search.run import Run, quiet
from autoimb.search.selection import ranked
from autoimb.search.trial import Trial
from autoimb.utils.text import printable
from autoimb.validation.estimate import figure
from autoimb.validation.operating_point import confusion

#: Inches: small, so that a chart's text is still legible at a phone's width.
CHART_SIZE = (4.7, 3.5)
#: Text stays text, so that it can be searched and the browser's fonts show every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "autoimb", "font.size": 10.5, "text.color": "#1d2733"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

_TEMPLATES = Environment(
    loader=PackageLoader("autoimb.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "figure": figure,
    "printable": printable,
    "metric": words.metric_name,
    **{f.__name__: f for f in (words.percent, words.quoted, words.short, words.signed)},
    "count": "{:,.0f}".format,
}


@dataclass(frozen=True)
class Answer:
    """An analysis in a sentence, or why there is none."""

    text: str
    is_known: bool


def render(found: Findings) -> str:
    encoding, model, calibration, _ = found.pipeline.parts
    run, card, operating_point = found.run, found.pipeline.card, found.pipeline.operating_point
    counts = run.table.counts
    with quiet(), style.context(["default", _STYLE]):
        return _TEMPLATES.get_template("page.html").render(
            found=found,
            card=card,
            operating_point=operating_point,
            words=words,
            charts=charts,
            svg=_svg,
            cautions=cautions(card, operating_point),
            rule=describe_rule(operating_point, found.labels),
            confusion=confusion(found.sample, found.decisions),
            slider=slider_data(found),
            has_costs=found.sample.is_binary and isinstance(found.metric, Cost),
            rebalancing=_answer(words.on_rebalancing, found),
            learning=_answer(words.on_learning, found),
            importance=_answer(words.on_importance, found),
            readable=explain(encoding.encoder, model, calibration.calibrator, found.labels),
            trials=leaderboard(run.trials, run.options.metric, run.blend, min(counts) / max(counts)),
            resampled=_resampled(run),
        )


def _answer(question: Callable[[Findings], str], found: Findings) -> Answer:
    """Whatever a learner raises in an extra fit loses that section only."""
    try:
        return Answer(question(found), is_known=True)
    except Exception as error:
        reason = str(error) if isinstance(error, AutoImbError) else f"{type(error).__name__}: {error}"
        return Answer(f"This could not be measured. {reason}", is_known=False)


def _resampled(run: Run) -> list[Trial]:
    """The members and the best trial that resampled, one for each distinct set of counts."""
    resampling = [t for t in ranked(run.trials, run.options.metric) if t.recipe.resampler.name != "none"]
    distinct: dict[str, Trial] = {}
    for trial in [*run.blend.trials, *resampling[:1]]:
        distinct.setdefault(str(trial.counts), trial)
    return list(distinct.values())


def _svg(chart: Callable[..., None], *data: Any) -> Markup:
    canvas, text = Figure(CHART_SIZE, layout="constrained"), io.StringIO()
    chart(canvas.add_subplot(), *data)
    canvas.savefig(text, format="svg", metadata=_NO_METADATA)
    # Matplotlib has escaped the text. Its groups' ids would repeat from one chart to the next.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :]))
