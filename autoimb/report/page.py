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

from autoimb.analysis.readable import write_out
from autoimb.analysis.segments import segments_in_words
from autoimb.analysis.summary import cautions
from autoimb.errors import AutoImbError
from autoimb.metrics.counts import confusion_matrix
from autoimb.report import charts, words
from autoimb.report.findings import Findings
from autoimb.report.held_out import HeldOut
from autoimb.report.slider import slider_data
from autoimb.search.leaderboard import leaderboard
from autoimb.search.packaging import FitRecord
from autoimb.search.quiet import quiet
from autoimb.search.trial import Trial, ranked
from autoimb.utils.text import figure, printable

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
    "percent": words.percent,
    "quoted": words.quoted,
    "short": words.short,
    "signed": words.signed,
    "count": "{:,.0f}".format,
}


@dataclass(frozen=True)
class Answer:
    """An analysis in a sentence, or why there is none."""

    text: str
    is_known: bool


def render(found: Findings) -> str:
    model, record = found.model, found.record
    counts = record.table.counts
    with quiet():
        return _page(
            "page.html",
            found,
            confusion=confusion_matrix(found.oof, found.decisions),
            slider=slider_data(found),
            has_costs=found.oof.is_binary and found.metric.is_cost,
            rebalancing=_answer(words.on_rebalancing, found),
            learning=_answer(words.on_learning, found),
            importance=_answer(lambda found: words.on_importance(found.importance), found),
            readable=write_out(model),
            trials=leaderboard(record.trials, record.options.metric, record.blend, min(counts) / max(counts)),
            resampled=_resampled(record),
        )


def render_held_out(found: HeldOut) -> str:
    segments = found.evaluation.segments
    with quiet():
        return _page(
            "held_out.html", found, segments=None if segments is None else segments_in_words(segments)
        )


def _page(template: str, found: Findings | HeldOut, **variables: Any) -> str:
    model = found.model
    with style.context(["default", _STYLE]):
        return _TEMPLATES.get_template(template).render(
            found=found,
            card=model.card,
            operating_point=model.operating_point,
            words=words,
            charts=charts,
            svg=_svg,
            cautions=cautions(model),
            rule=model.rule.describe(model.labels.names, model.labels.rare),
            **variables,
        )


def _answer(question: Callable[[Findings], str], found: Findings) -> Answer:
    """Whatever a learner raises in an extra fit loses that section only."""
    try:
        return Answer(question(found), is_known=True)
    except Exception as error:
        reason = str(error) if isinstance(error, AutoImbError) else f"{type(error).__name__}: {error}"
        return Answer(f"This could not be measured. {reason}", is_known=False)


def _resampled(record: FitRecord) -> list[Trial]:
    """The members and the best trial that resampled, one for each distinct set of counts."""
    resampling = [
        t for t in ranked(record.trials, record.options.metric) if t.recipe.resampler.name != "none"
    ]
    distinct: dict[str, Trial] = {}
    for trial in [*record.blend.trials, *resampling[:1]]:
        distinct.setdefault(str(trial.counts), trial)
    return list(distinct.values())


def _svg(chart: Callable[..., None], *data: Any) -> Markup:
    canvas = Figure(CHART_SIZE, layout="constrained")
    chart(canvas.add_subplot(), *data)
    text = io.StringIO()
    canvas.savefig(text, format="svg", metadata=_NO_METADATA)
    # Matplotlib has escaped the text. Its groups' ids would repeat from one chart to the next.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", text.getvalue()[text.getvalue().index("<svg") :]))
