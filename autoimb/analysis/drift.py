"""How far new rows have moved from the training data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from autoimb.data.columns import UNSEEN
from autoimb.data.parsing.calendar import CYCLES
from autoimb.data.profile import bin_shares
from autoimb.data.schema import Schema
from autoimb.data.values import Values
from autoimb.metrics.predictions import Predictions
from autoimb.model.model import Model
from autoimb.utils.arrays import Array
from autoimb.utils.text import labelled_lines, printable

RISK_QUANTILES = np.array([0.6, 0.85, 0.97])
#: A column has moved if its population stability index (PSI) is above the usual 0.1, and the p-value of a
#: chi-squared test is below this, with Bonferroni's correction.
COLUMN_PSI, SIGNIFICANCE = 0.1, 0.001
#: Scores and alerts are compared with the fold models', whose scale is only near the final model's.
SCORE_PSI, ALERT_FACTOR = 0.25, 1.5
#: A part of a date, such as its hour, is compared only in a batch that spans this many of its cycles.
MIN_CYCLES = 3
#: Added to each share, so that an empty bin leaves the PSI finite.
PSI_SMOOTHING = 0.002


@dataclass(frozen=True, repr=False)
class Drift:
    """How far new rows have moved from the training data. It is true if anything has.

    Attributes
    ----------
    columns : DataFrame
        For each column, its `shift` (the population stability index) and whether it `moved`; largest first.
    score_shift : float
        The same index for the model's scores.
    scores_moved : bool
        Whether the scores moved.
    alert_rate, expected_alert_rate : float
        The share of rows not given the largest class: now, and in validation.
    alerts_moved : bool
        Whether that share moved.
    """

    columns: pd.DataFrame
    score_shift: float
    scores_moved: bool
    alert_rate: float
    expected_alert_rate: float
    alerts_moved: bool

    @property
    def moved(self) -> list[str]:
        """The names of the columns that moved."""
        return list(self.columns.index[self.columns["moved"]])

    def __bool__(self) -> bool:
        return bool(self.moved) or self.scores_moved or self.alerts_moved

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain values.

        Returns
        -------
        dict
            The attributes and `moved`, ready for JSON.
        """
        return vars(self) | {"columns": self.columns.to_dict("index"), "moved": self.moved}

    def __repr__(self) -> str:
        verdicts = {True: "moved", False: "steady"}
        rates = f"{self.alert_rate:.2%} of rows, against {self.expected_alert_rate:.2%} in validation"
        rows = [(name, f"moved (shift {self.columns.loc[name, 'shift']:.2f})") for name in self.moved]
        rows += [
            ("Columns", f"{len(self.columns) - len(self.moved)} of {len(self.columns)} steady"),
            ("Scores", f"{verdicts[self.scores_moved]} (shift {self.score_shift:.2f})"),
            ("Alerts", f"{verdicts[self.alerts_moved]} ({rates})"),
        ]
        lead = "The rows differ from the training data." if self else "No drift found."
        return "\n".join(map(printable, [lead, *labelled_lines(rows)]))


def find_drift(model: Model, X: Any) -> Drift:
    """Compare new rows with the training rows' profile, and their scores with each reference.

    Rows that were trained on score differently from unseen ones. Scores have moved if they are like neither.
    """
    values = model.read_some(X)
    proba = model.proba(values)
    oof = model.oof_summary.oof
    usual = 1 - oof.rare if oof.is_binary else oof.shares.argmax()
    rate = float(np.mean(model.decide(X, proba) != usual))

    shifts, expected_rates, scores_moved, alerts_moved = [], [], [], []
    for reference in model.oof_summary.references or [oof]:
        sizes = reference.effective_rows(np.full(len(reference), True)), len(values)
        shift, p_value = _compare(*_risk_shares(reference, proba[oof.rare]), *sizes)
        shifts.append(shift)
        scores_moved.append(shift > SCORE_PSI and p_value < SIGNIFICANCE)
        expected = _expected_alert_rate(model, reference, int(usual))
        _, p_value = _compare(np.array([expected, 1 - expected]), np.array([rate, 1 - rate]), *sizes)
        expected_rates.append(expected)
        alerts_moved.append(
            max(rate, expected) > ALERT_FACTOR * min(rate, expected) and p_value < SIGNIFICANCE
        )
    return Drift(
        columns=_column_shifts(model, X, values),
        score_shift=min(shifts),
        scores_moved=all(scores_moved),
        alert_rate=rate,
        expected_alert_rate=expected_rates[0],
        alerts_moved=all(alerts_moved) and not min(expected_rates) < rate < max(expected_rates),
    )


def _expected_alert_rate(model: Model, reference: Predictions, usual: int) -> float:
    if not model.oof_summary.has_costs_of(model.metric):
        return model.operating_point.rates["alerts"]
    reference = model.oof_summary.with_costs_of(model.metric, reference)
    return float(np.average(model.rule.apply(reference) != usual, weights=reference.weight))


def _column_shifts(model: Model, X: Any, values: Values) -> pd.DataFrame:
    schema, profile = model.schema, model.profile
    categories, texts = [column.name for column in schema.by_kind["category"]], schema.sparse_names
    sources = [  # As `histograms` has them.
        *schema.number_sources,
        *((name, "size") for name in texts),
        *((name, "familiarity") for name in [*categories, *texts]),
        *((name, "levels") for name in categories),
    ]
    spans = _date_spans(schema, X)
    constant = _constant_columns(schema, values)
    significance = SIGNIFICANCE / len(sources)
    tests = []
    for (name, part), (before, after) in zip(sources, profile.histograms(values), strict=True):
        shift, p_value = _compare(before, after, profile.n_rows, len(values))
        is_stuck = (
            name in constant
            and _chance_of_constant(before, after, part, profile.n_rows, len(values)) < significance
        )
        moved = is_stuck or (shift > COLUMN_PSI and p_value < significance)
        is_comparable = _is_comparable(part, before, after, spans.get(name, np.inf))
        tests.append((name, shift, moved) if is_comparable else (name, 0.0, False))
    columns = pd.DataFrame(tests, columns=["column", "shift", "moved"]).groupby("column").max()
    return columns.sort_values("shift", ascending=False, kind="stable")


def _is_comparable(part: str, before: Array, after: Array, span: float) -> bool:
    if part == "time":  # New rows are always later.
        return False
    if part == "familiarity":  # Training rows know their own levels and terms, so only a fall counts.
        return bool((after - before) @ np.arange(len(before)) < 0)
    # One timestamp for a whole batch is a stuck clock, which the hour shows if it used to vary.
    return span >= MIN_CYCLES * CYCLES.get(part, 0) or (part == "hour" and span == 0)


def _date_spans(schema: Schema, X: Any) -> dict[str, float]:
    """The seconds from each date column's first value to its last. An empty column has no span."""
    dates = tuple(replace(column, parts=("time",), since=()) for column in schema.by_kind["date"])
    if not dates:
        return {}
    of_dates = replace(schema, columns=dates)
    numbers = zip(of_dates.number_sources, of_dates.read(X).numbers.T, strict=True)
    times = pd.DataFrame({name: values for (name, part), values in numbers if part == "time"})
    return dict((times.max() - times.min()).dropna())


def _constant_columns(schema: Schema, values: Values) -> set[str]:
    """The numbers and categories that have the same value in every row."""
    numbers = pd.DataFrame(values.numbers).nunique(dropna=False) == 1
    constant = {
        name
        for (name, part), is_one in zip(schema.number_sources, numbers, strict=True)
        if is_one and not part
    }
    levels = zip(schema.by_kind["category"], values.codes, strict=True)
    return constant | {
        column.name for column, codes in levels if (codes == codes[0]).all() and codes[0] != UNSEEN
    }


def _chance_of_constant(before: Array, after: Array, part: str, n_before: float, n_after: float) -> float:
    """That all the rows with another value would fall among the training rows, as in Fisher's exact test."""
    if part == "familiarity":
        return 1.0
    is_uncommon_level = part == "levels" and after.argmax() == len(after) - 1
    share = min(before[after.argmax()], 0.5 if is_uncommon_level else 1.0)
    n_others = (1 - share) * n_before
    return float(max((n_before / (n_before + n_after)) ** n_others, share**n_after))


def _risk_shares(oof: Predictions, risk: Array) -> tuple[Array, Array]:
    """The shares of the validation rows and of the new rows in a few bands of risk."""
    quantiles = np.quantile(oof.risk, RISK_QUANTILES, weights=oof.weight, method="inverted_cdf")
    edges = quantiles[:, None] * (1 + 1e-9)  # So that rounding cannot part equal scores.
    before = bin_shares(oof.risk[:, None], edges, oof.weight / oof.weight.sum())
    after = bin_shares(risk[:, None], edges, np.full(len(risk), 1 / len(risk)))
    return before[:, 0], after[:, 0]


def _compare(before: Array, after: Array, n_before: float, n_after: float) -> tuple[float, float]:
    """The PSI of two histograms, sum((a - b) log(a / b)), and the p-value of a chi-squared test."""
    pooled = (before * n_before + after * n_after) / (n_before + n_after)
    is_used = pooled > 1e-9
    before, after, pooled = before[is_used], after[is_used], pooled[is_used]
    psi = ((after - before) * np.log((after + PSI_SMOOTHING) / (before + PSI_SMOOTHING))).sum()
    n = 1 / (1 / n_before + 1 / n_after)
    # Half a row is added to what each bin expects, or one that expects almost nothing would look certain.
    chi_squared = (n * (after - before) ** 2 / (pooled + 0.5 / n)).sum()
    return float(psi), float(chdtrc(max(len(pooled) - 1, 1), chi_squared))
