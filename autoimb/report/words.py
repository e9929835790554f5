"""The findings in plain words."""

import math
from collections.abc import Iterator

import numpy as np

from autoimb.display.words import joined, percent, quoted, short, signed, span
from autoimb.model.card import Member
from autoimb.report.findings import Findings
from autoimb.utils.text import counted, figure
from autoimb.validation.estimate import Estimate

#: A gain in average precision that is not worth doubling the data for.
SLIGHT_GAIN = 0.02
#: With fewer rows of a class, its recall is uncertain by twenty points or more.
FEW_ROWS = 25
_ROUGH = "To save time this was measured on fewer rows or a simpler learner, so it is a rough guide."


def headline(found: Findings) -> str:
    view, expected = found.views[0], found.model.operating_point.expected
    recall = expected["recall"]
    if not found.oof.is_binary:
        worst = min(found.views, key=lambda one: one.rate("recall"))
        finds = f"The model should find {with_range(recall)} of each class on average"
        return f"{finds}." if worst.rate("recall") == 1 else f"{finds}; {quoted(worst.name)} is the hardest."
    if not view.rate("alerts"):
        return f"The model flags no row as {quoted(view.name)}."
    return (
        f"The model should find {with_range(recall)} of the rows labelled {quoted(view.name)}, and "
        f"{with_range(expected['precision'])} of its alerts should be right."
    )


def with_range(rate: Estimate) -> str:
    """A rate with its 95% interval, such as "43% (35% to 52%)"."""
    return (
        "undefined"
        if np.isnan(rate.value)
        else f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})"
    )


def doubts(found: Findings) -> Iterator[str]:
    """Reasons not to take the headline at its word."""
    operating_point, view, sign = found.model.operating_point, found.views[0], found.metric.sign
    worst = min(sign * operating_point.estimate.low, sign * operating_point.estimate.high)
    if worst <= max(sign * baseline for baseline in operating_point.baselines.values()):
        yield f"In {found.metric.title}, this model is not clearly better than having none."
    if (n_rows := int(view.oof.y.sum())) < FEW_ROWS:
        yield f"The figures for {quoted(view.name)} are rough: validation held only {n_rows} of its rows."


def in_rows(found: Findings) -> str:
    """What should happen to a round number of new rows: enough for ten or more of the class."""
    view, expected = found.views[0], found.model.operating_point.expected
    n_rows = 10 ** max(3, int(np.ceil(np.log10(10 / view.share))))
    n_rare = round(n_rows * view.share)
    opening = f"Of every {n_rows:,} rows, about {n_rare:,} are {quoted(view.name)}."
    recall, precision = expected["recall"], expected["precision"]
    if not found.oof.is_binary or not precision.value > 0:
        return opening
    fewest, most = math.floor(n_rare * (1 - recall.high)), math.ceil(n_rare * (1 - recall.low))
    false_alarms = math.ceil(n_rare * recall.value * (1 / precision.value - 1))
    return (
        f"{opening} Expect the model to miss between {fewest:,} and {most:,} of them, and to raise about "
        f"{counted(false_alarms, 'false alarm')}. The ranges are 95% intervals."
    )


def on_rebalancing(found: Findings) -> str:
    alone, tuned = found.rebalancing.alone, found.rebalancing.tuned
    nothing, tuning = alone.outcomes[:2]
    moved = f"{alone.metric.title} from {figure(nothing.score)} to {figure(tuning.score)}"
    if alone.effect(tuning) == "unclear":
        moved += ", which may be chance"
    better, worse = joined(tuned.names("better")).lower(), joined(tuned.names("worse")).lower()
    baseline = f"the {tuning.name.lower()} alone"
    if better and worse:
        verdict = f"Yes: {better} beat {baseline}; {worse} did worse"
    elif better:
        verdict = f"Yes: {better} beat {baseline}"
    elif worse:
        verdict = f"No: nothing clearly beat {baseline}, and {worse} did worse"
    else:
        verdict = f"Not clearly. Neither weights nor resampling beat {baseline} by more than chance"
    return _qualified(f"{verdict}. Tuning alone took {moved}.", found.rebalancing.remedies.is_rough)


def _qualified(answer: str, is_rough: bool) -> str:
    return f"{answer} {_ROUGH}" if is_rough else answer


def on_learning(found: Findings) -> str:
    gain = found.learning.gain
    if gain.high < SLIGHT_GAIN:
        verdict = "Probably not much."
    else:
        verdict = "Probably, yes." if gain.low > 0 else "It is too close to call."
    change = f"changed average precision by {signed(gain.value)} (95% interval {span(gain)})"
    return _qualified(f"{verdict} The last doubling of the rows {change}.", found.learning.is_rough)


def settings(member: Member) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else short(f"{name} {value}")
        for name, value in member.params.items()
        if name not in ("learner", "resampler", "ratio", "class_weight", "derived")
    )
