"""A compact profile of the training rows, and how far new rows have moved from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from autoimb.data.schema import Schema, Values
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array, divide
from autoimb.utils.text import labelled_lines, printable

#: Cells that a profile is taken from, and the rows that this may come to.
PROFILE_CELLS, PROFILE_ROWS = 600_000, (400, 20_000)
QUANTILES = np.linspace(0.1, 0.9, 9)
RISK_QUANTILES = np.array([0.6, 0.85, 0.97])
MOST_LEVELS = 15
#: A smaller level may be among the commonest by luck, and would then seem to fade.
LEAST_LEVEL_ROWS, LEAST_LEVEL_SHARE = 20, 0.005
#: A level or a term is familiar if this many training rows have it.
FAMILIAR_ROWS = 2
#: A move is named if its population stability index is above this, and it is also too large for chance.
NOTABLE, CHANCE = 0.1, 0.001
#: The profile of the scores comes from the fold models, which differ a little from the final one.
NOTABLE_FOR_SCORES, NOTABLE_ALERT_FACTOR = 0.25, 1.5


@dataclass(frozen=True)
class DataProfile:
    """The training rows' shares in a few bins of each column. It holds no row."""

    #: For the columns of `_measures`, the bins' upper edges and the shares. The last bin is for missing.
    edges: Array
    shares: Array
    #: For each category column, its commonest levels and their shares. The last bin is for all others.
    levels: Sequence[tuple[Array, Array]]
    #: For each category column and then each sparse block, which levels or terms are familiar.
    familiar: Sequence[Array]
    n_rows: float

    @classmethod
    def of(cls, values: Values, stands_for: Array) -> "DataProfile":
        width = values.numbers.shape[1] + len(values.codes) + 1
        n_rows = min(len(values), int(np.clip(PROFILE_CELLS // width, *PROFILE_ROWS)))
        rows = np.random.default_rng(0).choice(len(values), n_rows, replace=False)
        counts = [np.bincount(codes[codes >= 0]) for codes in values.codes]
        counts += [np.bincount(block.indices, minlength=block.shape[1]) for block in values.sparse]
        values, weight = values.take(rows), stands_for[rows] / stands_for[rows].sum()
        # A training row must not vouch for itself, since a new row cannot.
        measures = _measures(values, [count > FAMILIAR_ROWS for count in counts])
        ordered = np.sort(measures, axis=0)
        at = (QUANTILES[:, None] * (~np.isnan(ordered)).sum(axis=0)).astype(int)
        edges = np.take_along_axis(ordered, at, axis=0)
        common = [_commonest(codes, weight) for codes in values.codes]
        levels = [(top, _level_shares(c, top, weight)) for top, c in zip(common, values.codes, strict=True)]
        familiar = [count >= FAMILIAR_ROWS for count in counts]
        return cls(edges, _bin_shares(measures, edges, weight), levels, familiar, 1 / (weight @ weight))


@dataclass(frozen=True, repr=False)
class Drift:
    """How far new rows have moved from the training data. It is true if anything has."""

    #: Per column, largest first: `shift`, the population stability index, and whether it `moved`.
    columns: pd.DataFrame
    score_shift: float
    scores_moved: bool
    #: The share of rows not given the largest class: now, and in validation.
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
        """Plain values, ready for JSON."""
        return self.__dict__ | {"columns": self.columns.to_dict("index"), "moved": self.moved}

    def __repr__(self) -> str:
        said = {True: "moved", False: "steady"}
        rates = f"{self.alert_rate:.2%} of rows, against {self.expected_alert_rate:.2%} in validation"
        rows = [(name, f"moved (shift {self.columns.loc[name, 'shift']:.2f})") for name in self.moved]
        rows += [
            ("Columns", f"{len(self.columns) - len(self.moved)} of {len(self.columns)} steady"),
            ("Scores", f"{said[self.scores_moved]} (shift {self.score_shift:.2f})"),
            ("Alerts", f"{said[self.alerts_moved]} ({rates})"),
        ]
        lead = "The rows differ from the training data." if self else "No drift found."
        return "\n".join(map(printable, [lead, *labelled_lines(rows)]))


def find_drift(
    profile: DataProfile,
    schema: Schema,
    values: Values,
    risk: Array,
    decisions: Array,
    seen: Predictions,
    confusion: Array,
) -> Drift:
    """Compare new rows, their risks and their decisions with the profile and the validation rows."""
    n_seen = seen.weight.sum() / seen.grain(np.full(len(seen), True))
    shift, chance = _shift(*_risk_shares(seen, risk), n_seen, len(values))
    usual = 1 - seen.rare if seen.is_binary else seen.shares.argmax()
    expected, rate = 1 - confusion[:, usual].sum() / confusion.sum(), np.mean(decisions != usual)
    _, alerts_chance = _shift(
        np.array([expected, 1 - expected]), np.array([rate, 1 - rate]), n_seen, len(values)
    )
    is_notable = max(rate, expected) > NOTABLE_ALERT_FACTOR * min(rate, expected)
    return Drift(
        _column_shifts(profile, schema, values),
        shift,
        shift > NOTABLE_FOR_SCORES and chance < CHANCE,
        float(rate),
        float(expected),
        bool(is_notable and alerts_chance < CHANCE),
    )


def _column_shifts(profile: DataProfile, schema: Schema, values: Values) -> pd.DataFrame:
    weight = np.full(len(values), 1 / len(values))
    now = _bin_shares(_measures(values, profile.familiar), profile.edges, weight)
    pairs = list(zip(profile.shares.T, now.T, strict=True))
    pairs += [
        (shares, _level_shares(codes, top, weight))
        for (top, shares), codes in zip(profile.levels, values.codes, strict=True)
    ]
    categories = [(column.name, "") for column in schema.by_kind["category"]]
    blocks = [(column.name, "") for column in schema.by_kind["text"]] or [("sparse", "")] * len(values.sparse)
    sources = [*schema.number_sources, *blocks, *categories, *blocks, *categories]
    found = pd.DataFrame(
        [_shift(*pair, profile.n_rows, len(values)) for pair in pairs],
        index=pd.Index([name for name, _ in sources], name="column"),
        columns=["shift", "chance"],
    )
    found["moved"] = (found["shift"] > NOTABLE) & (found.pop("chance") < CHANCE / len(found))
    # New rows are always later, which is no news.
    columns = found[[part != "time" for _, part in sources]].groupby("column").max()
    return columns.sort_values("shift", ascending=False, kind="stable")


def _risk_shares(seen: Predictions, risk: Array) -> tuple[Array, Array]:
    """The shares of the validation rows and of the new rows in a few bands of risk."""
    quantiles = np.quantile(seen.risk, RISK_QUANTILES, weights=seen.weight, method="inverted_cdf")
    edges = quantiles[:, None] * (1 + 1e-9)  # So that rounding cannot part equal scores.
    before = _bin_shares(seen.risk[:, None], edges, seen.weight / seen.weight.sum())
    return before[:, 0], _bin_shares(risk[:, None], edges, np.full(len(risk), 1 / len(risk)))[:, 0]


def _measures(values: Values, familiar: Sequence[Array]) -> Array:
    """The numbers, the size of each text or sparse row, and how familiar each level and each text is."""
    of_levels, of_terms = familiar[: len(values.codes)], familiar[len(values.codes) :]
    sizes = [block.sum(axis=1) for block in values.sparse]
    levels = [
        np.isin(codes, np.flatnonzero(known)) for codes, known in zip(values.codes, of_levels, strict=True)
    ]
    terms = [
        divide((block != 0) @ known.astype(float), np.diff(block.indptr))
        for block, known in zip(values.sparse, of_terms, strict=True)
    ]
    return np.column_stack([values.numbers, *sizes, *levels, *terms])


def _bin_shares(measures: Array, edges: Array, weight: Array) -> Array:
    """Values equal to the top edge get a bin of their own, so that a flag's two values never share one."""
    at_most = [weight @ (measures <= edge) for edge in edges]
    at_most.insert(
        -1, np.maximum(weight @ (measures < edges[-1]), np.where(edges[-2] < edges[-1], at_most[-2], 0))
    )
    totals = np.sort([*at_most, weight @ ~np.isnan(measures), np.ones(measures.shape[1])], axis=0)
    return np.diff(totals, axis=0, prepend=0)


def _commonest(codes: Array, weight: Array) -> Array:
    shares = np.bincount(codes[codes >= 0], weight[codes >= 0])
    least = max(LEAST_LEVEL_SHARE, LEAST_LEVEL_ROWS * (weight @ weight)) if len(shares) > MOST_LEVELS else 0
    return np.argsort(-shares, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(shares > least))]


def _level_shares(codes: Array, levels: Array, weight: Array) -> Array:
    shares = np.array([weight @ (codes == level) for level in levels])
    return np.append(shares, max(0, 1 - shares.sum()))


def _shift(before: Array, after: Array, n_before: float, n_after: float) -> tuple[float, float]:
    """The population stability index, and the chance of a difference as large between two like samples."""
    pooled = (before * n_before + after * n_after) / (n_before + n_after)
    before, after, pooled = (shares[pooled > 1e-9] for shares in (before, after, pooled))
    n = 1 / (1 / n_before + 1 / n_after)
    # The half row keeps bins that expect almost nothing from looking certain.
    surprise = (n * (after - before) ** 2 / (pooled + 0.5 / n)).sum()
    index = ((after - before) * np.log((after + 0.002) / (before + 0.002))).sum()
    return float(index), float(chdtrc(max(len(pooled) - 1, 1), surprise))
