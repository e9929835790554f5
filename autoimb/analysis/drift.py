"""How far new rows have moved from the training data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from autoimb.data.profile import bin_shares
from autoimb.data.values import Values
from autoimb.metrics.predictions import Predictions
from autoimb.model.model import Model
from autoimb.utils.arrays import Array
from autoimb.utils.text import labelled_lines, printable

RISK_QUANTILES = np.array([0.6, 0.85, 0.97])
#: A column has moved if its population stability index (PSI) is above the usual 0.1, and the p-value of a
#: chi-squared test is below this, with Bonferroni's correction.
COLUMN_PSI, SIGNIFICANCE = 0.1, 0.001
#: Scores and alerts are compared with the fold models', which differ a little from the final model's.
SCORE_PSI, ALERT_FACTOR = 0.25, 1.5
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
    """Compare new rows, their risks and their decisions with the profile and the validation rows."""
    values = model.read_some(X)
    proba = model.proba(values)
    oof, confusion = model.oof_summary.oof, model.operating_point.confusion
    n_oof = oof.weight.sum() / oof.weight_per_effective_row(np.full(len(oof), True))
    score_shift, score_p = _compare(*_risk_shares(oof, proba[oof.rare]), n_oof, len(values))

    usual = 1 - oof.rare if oof.is_binary else oof.shares.argmax()
    expected = float(1 - confusion[:, usual].sum() / confusion.sum())
    rate = float(np.mean(model.decide(X, proba) != usual))
    _, alerts_p = _compare(np.array([expected, 1 - expected]), np.array([rate, 1 - rate]), n_oof, len(values))
    return Drift(
        columns=_column_shifts(model, values),
        score_shift=score_shift,
        scores_moved=score_shift > SCORE_PSI and score_p < SIGNIFICANCE,
        alert_rate=rate,
        expected_alert_rate=expected,
        alerts_moved=max(rate, expected) > ALERT_FACTOR * min(rate, expected) and alerts_p < SIGNIFICANCE,
    )


def _column_shifts(model: Model, values: Values) -> pd.DataFrame:
    schema, profile = model.schema, model.profile
    categories = [(column.name, "") for column in schema.by_kind["category"]]
    texts = [(name, "") for name in schema.sparse_names]
    sources = [*schema.number_sources, *texts, *categories, *texts, *categories]  # As `histograms` has them.
    tests = pd.DataFrame(
        [
            _compare(before, after, profile.n_rows, len(values))
            for before, after in profile.histograms(values)
        ],
        index=pd.Index([name for name, _ in sources], name="column"),
        columns=["shift", "p"],
    )
    tests["moved"] = (tests["shift"] > COLUMN_PSI) & (tests.pop("p") < SIGNIFICANCE / len(tests))
    # New rows are always later, so a date's position in time is not compared.
    columns = tests[[part != "time" for _, part in sources]].groupby("column").max()
    return columns.sort_values("shift", ascending=False, kind="stable")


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
