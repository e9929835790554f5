"""Lay the findings out as one HTML page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from autoimb.analysis.readable import write_out
from autoimb.display.page import write_page
from autoimb.display.words import on_importance
from autoimb.errors import AutoImbError
from autoimb.metrics.counts import confusion_matrix
from autoimb.model.model import Model
from autoimb.report import charts, words
from autoimb.report.findings import Findings
from autoimb.report.slider import slider_data
from autoimb.search.leaderboard import leaderboard
from autoimb.search.packaging import FitRecord
from autoimb.search.quiet import quiet
from autoimb.search.trial import Trial, ranked
from autoimb.utils.atomic import StrPath, check_output


@dataclass(frozen=True)
class Answer:
    """An analysis in a sentence, or why there is none."""

    text: str
    is_known: bool


def write_report(model: Model, record: FitRecord, path: StrPath, verbose: int = 1) -> Path:
    output, found, counts = check_output(path), Findings(model, record, verbose), record.table.counts
    with quiet():
        return write_page(
            output,
            __package__,
            "page.html",
            model,
            found=found,
            sentences=words,
            search_charts=charts,
            confusion=confusion_matrix(found.oof, found.decisions),
            slider=slider_data(found),
            has_costs=found.oof.is_binary and found.metric.is_cost,
            rebalancing=_answer(words.on_rebalancing, found),
            learning=_answer(words.on_learning, found),
            importance=_answer(lambda found: on_importance(found.importance), found),
            readable=write_out(model),
            trials=leaderboard(record.trials, record.options.metric, record.blend, min(counts) / max(counts)),
            resampled=_resampled(record),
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
