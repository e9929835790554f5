"""The findings in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from autoimb.metrics import Metric
from autoimb.metrics.constrained import Constrained
from autoimb.metrics.cost import Cost
from autoimb.metrics.predictions import Predictions
from autoimb.model.card import Member
from autoimb.report.findings import Findings
from autoimb.report.validation import ClassView
from autoimb.utils.text import printable
from autoimb.validation.estimate import Estimate, figure

#: A gain in average precision that is not worth doubling the data for.
SLIGHT_GAIN = 0.02
#: With fewer rows of a class, its recall is uncertain by twenty points or more.
FEW_ROWS = 25
_ROUGH = " To save time this was measured on fewer rows or a simpler learner, so it is a rough guide."
_METRICS = {
    "f1": "F1",
    "f2": "F2",
    "f1_macro": "macro F1",
    "roc_auc": "ROC AUC",
    "mcc": "MCC",
    "g_mean": "G-mean",
    "brier": "Brier score",
}


def short(name: str, most: int = 60) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def quoted(name: str, most: int = 60) -> str:
    return f"“{short(name, most)}”"


def percent(share: float) -> str:
    """Two digits, and as many more as keep a share from reading as 100% when it is not."""
    room = min(share, 10 * (1 - share))
    decimals = 0 if room < 1e-9 else int(np.clip(-np.floor(np.log10(room)) - 1, 0, 5))
    return f"{share:.{decimals}%}"


def signed(number: float) -> str:
    digits = f"{abs(number):.3f}" if abs(number) < 1 else figure(abs(number))
    return digits if digits == "0.000" else ("+" if number > 0 else "\N{MINUS SIGN}") + digits


def span(difference: Estimate) -> str:
    return f"{signed(difference.low)} to {signed(difference.high)}"


def metric_name(metric: Metric) -> str:
    if isinstance(metric, Cost):
        return "cost per row"
    if isinstance(metric, Constrained):
        bound = "least" if metric.is_floor else "most"
        return f"{metric.objective} with {metric.promised} at {bound} {100 * metric.limit:g}%"
    return _METRICS.get(metric.name, metric.name.replace("_", " "))


def joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def headline(found: Findings) -> str:
    view = found.views[0]
    if not found.sample.is_binary:
        worst = min(found.views, key=lambda one: one.rate("recall"))
        recall = float(np.mean([one.rate("recall") for one in found.views]))
        least = f"; {quoted(worst.name)} is the hardest, at {percent(worst.rate('recall'))}"
        return f"The model finds {percent(recall)} of each class on average{least * (recall < 1)}."
    if not view.rate("alerts"):
        return f"The model flags no row as {quoted(view.name)}."
    return (
        f"The model finds {percent(view.rate('recall'))} of the rows labelled {quoted(view.name)}, and "
        f"{percent(view.rate('precision'))} of its alerts are right."
    )


def doubts(found: Findings) -> Iterator[str]:
    """Reasons not to take the headline at its word."""
    operating_point, view, sign = found.pipeline.operating_point, found.views[0], found.metric.sign
    worst = min(sign * operating_point.estimate.low, sign * operating_point.estimate.high)
    if worst <= max(sign * baseline for baseline in operating_point.baselines.values()):
        yield f"In {metric_name(found.metric)}, this model is not clearly better than having none."
    if (n_rows := int(view.sample.y.sum())) < FEW_ROWS:
        yield f"The figures for {quoted(view.name)} are rough: validation held only {n_rows} of its rows."


def in_rows(view: ClassView) -> str:
    """What happens to a round number of rows: enough for ten or more of the class."""
    n_rows = 10 ** max(3, int(np.ceil(np.log10(10 / view.share))))
    caught, false_alarms, missed = (
        round(n_rows * view.rate(cell) / view.sample.weight.sum()) for cell in ("tp", "fp", "fn")
    )
    return (
        f"Of every {n_rows:,} rows, about {caught + missed:,} are {quoted(view.name)}. The model catches "
        f"{caught:,} of them and misses {missed:,}, and raises {false_alarms:,} false "
        f"alarm{'s' * (false_alarms != 1)}."
    )


def on_rebalancing(found: Findings) -> str:
    alone, tuned = found.rebalancing.alone, found.rebalancing.tuned
    nothing, tuning = alone.outcomes[:2]
    moved = f"{metric_name(alone.metric)} from {figure(nothing.score)} to {figure(tuning.score)}"
    chance = ", which may be chance" * (alone.effect(tuning) == "unclear")
    better, worse = (joined(tuned.names(effect) or [""]).lower() for effect in ("better", "worse"))
    baseline = f"the {tuning.name.lower()} alone"
    if better:
        verdict = f"Yes: {better} beat {baseline}" + f"; {worse} did worse" * bool(worse)
    elif worse:
        verdict = f"No: nothing clearly beat {baseline}, and {worse} did worse"
    else:
        verdict = f"Not clearly. Neither weights nor resampling beat {baseline} by more than chance"
    return f"{verdict}. Tuning alone took {moved}{chance}.{_ROUGH * found.rebalancing.remedies.is_rough}"


def on_learning(found: Findings) -> str:
    gain = found.learning.gain
    if gain.high < SLIGHT_GAIN:
        verdict = "Probably not much."
    else:
        verdict = "Probably, yes." if gain.low > 0 else "It is too close to call."
    return (
        f"{verdict} The last doubling of the rows changed average precision by {signed(gain.value)} "
        f"(95% interval {span(gain)}).{_ROUGH * found.learning.is_rough}"
    )


def on_importance(found: Findings) -> str:
    clear = [quoted(name) for name, loss in found.importance.losses.items() if loss.low > 0]
    return f"The model leans most on {joined(clear[:3])}." if clear else "No single column clearly matters."


def settings(member: Member) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else short(f"{name} {value}")
        for name, value in member.params.items()
        if name not in ("learner", "resampler", "ratio", "class_weight")
    )


def mean_risk(sample: Predictions, code: int) -> str:
    return percent(float(np.average(sample.proba[code], weights=sample.weight)))
