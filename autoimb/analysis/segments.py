"""How a model does on each part of some labelled rows: a region, a group of people, a week."""

import re
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.arguments import as_series
from autoimb.data.frames import as_rows
from autoimb.data.names import column_names, natural_order
from autoimb.data.parsing.cells import are_numbers, as_text, factorize, to_numbers
from autoimb.data.parsing.dates import are_dates, read_moments
from autoimb.data.parsing.numbers import infer_numbers
from autoimb.data.parsing.spelling import category_key, is_present
from autoimb.data.schema import Schema
from autoimb.metrics import Metric
from autoimb.metrics.counted import Rate
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import Rule
from autoimb.utils.arrays import Array
from autoimb.utils.statistics import wilson_interval
from autoimb.utils.text import figure, number
from autoimb.validation.estimate import measured

#: A number with more distinct values than this is a quantity, and is cut at so many quantiles.
MAX_CODES, N_QUANTILES = 12, 5
#: Dates are cut into the shortest of these periods that gives at most so many.
PERIODS, MAX_PERIODS = ("D", "W", "M", "Q", "Y"), 20
#: Of more levels, the smaller ones are pooled.
MAX_LEVELS = 60
#: Distinct cells enough to tell numbers and dates from levels.
SAMPLE_CELLS = 1_000
MISSING, OTHERS = "(missing)", "(others)"


def segments_of(by: Any, X: Any, schema: Schema) -> pd.Series:
    """Each row's segment, as an ordered categorical. `by` is a column's name or an array."""
    cells = as_series(by, as_rows(X)[0], "segment")
    column = next((each for each in schema.columns if each.name == cells.name), None)
    codes, distinct = factorize(cells)
    present = [cell for cell in distinct[:SAMPLE_CELLS] if is_present(category_key(cell))]
    if column and column.kind == "date":
        segments = _periods(column.inputs(cells)[0])
    elif (column and column.kind == "category") or isinstance(
        cells.dtype, pd.CategoricalDtype | pd.PeriodDtype
    ):
        segments = _levels(codes, distinct)
    elif len(present) > MAX_CODES and infer_numbers(as_text(pd.Series(present)), "segment") is not None:
        segments = _quantiles(to_numbers(cells, str(cells.name)))
    elif cells.dtype.kind == "M" or (
        present and not are_numbers(present).any() and are_dates(present, None).all()
    ):
        moments, offsets = read_moments(cells, str(cells.name))
        segments = _periods(moments + np.nan_to_num(offsets))
    else:
        segments = _levels(codes, distinct)
    return pd.Series(segments.add_categories(MISSING).fillna(MISSING), name=cells.name)


def _periods(seconds: Array) -> pd.Categorical:
    dates = pd.to_datetime(seconds, unit="s")
    periods = dates.to_period(
        next((each for each in PERIODS if dates.to_period(each).nunique() <= MAX_PERIODS), "Y")
    )
    return pd.Categorical(periods).rename_categories(
        lambda period: re.sub(r"(.*)/.*", r"week of \1", str(period))
    )


def _quantiles(numbers: Array) -> pd.Categorical:
    edges = np.nanquantile(numbers, np.arange(1, N_QUANTILES) / N_QUANTILES, method="lower")
    bands = pd.Series(np.searchsorted(edges, numbers)).where(~np.isnan(numbers))
    ends = pd.Series(numbers).groupby(bands).agg(["min", "max"])
    names = column_names(
        number(low) if low == high else f"{number(low)} to {number(high)}" for low, high in ends.to_numpy()
    )
    return pd.Categorical(bands).rename_categories(names)


def _levels(codes: Array, distinct: list[Any]) -> pd.Categorical:
    """Spellings of one level go together, under the first."""
    first: dict[str, str] = {}
    names = [first.setdefault(key, str(cell)) if (key := category_key(cell)) else None for cell in distinct]
    levels = pd.Series(np.array([*names, None], dtype=object)[codes]).replace(MISSING, None)
    largest = levels.value_counts().index[:MAX_LEVELS]
    order = dict.fromkeys([*sorted(largest, key=natural_order), OTHERS])
    return pd.Categorical(levels.where(levels.isin(largest) | levels.isna(), OTHERS), list(order))


def measure_segments(
    predictions: Predictions, rule: Rule, metric: Metric, segments: pd.Series
) -> pd.DataFrame:
    """A row for each segment that has rows of any weight."""
    by_segment = pd.Series(predictions.weight).groupby(segments, observed=True)
    found = {
        name: _measure(predictions.take(rows.index.to_numpy()), rule, metric)
        for name, rows in by_segment
        if rows.any()
    }
    return pd.DataFrame.from_dict(found, orient="index").rename_axis(segments.name)


def _measure(part: Predictions, rule: Rule, metric: Metric) -> dict[str, float]:
    decisions, is_rare = rule.apply(part), part.y == part.rare
    rare, expected = part.weight @ is_rare, part.weight @ part.risk
    figures = {
        "rows": len(part),
        "rare": rare,
        "expected": expected,
        "alerts": part.weight @ (decisions == part.rare),
    }
    figures["rare_low"], figures["rare_high"] = part.weight.sum() * rare_share_interval(part)
    for each in (Rate("recall"), Rate("precision"), metric):
        estimate = measured(each, rule, part)
        figures |= {
            each.name: estimate.value,
            f"{each.name}_low": estimate.low,
            f"{each.name}_high": estimate.high,
        }
    return figures


def rare_share_interval(part: Predictions) -> Array:
    """The 95% interval of the rare class's share, which allows for weights and groups."""
    is_rare, everyone = part.y == part.rare, np.full(len(part), True)
    n_rows = part.effective_rows(everyone) / part.design_effect(is_rare, everyone)
    return np.array(wilson_interval(part.shares[part.rare] * n_rows, n_rows))


def segments_in_words(segments: pd.DataFrame) -> pd.DataFrame:
    """With each interval beside its figure, and a remark where the risks miss the rare rows' interval."""
    words = segments[["rows", "rare", "expected", "alerts"]].round(1).map(number)
    for name in [column.removesuffix("_low") for column in segments if column.endswith("_low")][1:]:
        words[name] = [
            "undefined" if np.isnan(value) else f"{figure(value)} ({figure(low)} to {figure(high)})"
            for value, low, high in segments[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
    is_off = [segments["expected"] < segments["rare_low"], segments["expected"] > segments["rare_high"]]
    return words.assign(risks=np.select(is_off, ["too low", "too high"], ""))
