"""Curves of labelled rows' probabilities, for one class against the rest."""

from dataclasses import dataclass, replace

import numpy as np

from autoimb.metrics import AveragePrecision, Metric, RocAuc
from autoimb.metrics.counts import RATES, Counts, thresholds
from autoimb.metrics.predictions import Predictions
from autoimb.utils.arrays import Array

#: Thresholds kept for each of three spacings: by rank, by rows flagged and by rows caught.
POINTS = 150
#: Bands of a reliability curve, and the rows of the class that each should expect.
MIN_BANDS, MAX_BANDS, BAND_ROWS = 3, 7, 6


@dataclass(frozen=True)
class Tally:
    """The confusion matrix of one class against the rest, at one point or at many."""

    counts: Counts

    def __getitem__(self, name: str) -> Array:
        """A cell (`tp`, `fp`, `fn`, `tn`) or one of `RATES`."""
        if name in RATES:
            return self.counts.rate(name)
        return np.asarray(self.counts.cells[name][self.counts.rare]).clip(min=0)


@dataclass(frozen=True)
class ClassView:
    """One class against the rest."""

    code: int
    name: str
    #: Rows of the class and of the rest, as classes 1 and 0.
    oof: Predictions
    #: Under the model's own decision rule.
    chosen: Tally
    #: Falling thresholds, their positions among all the distinct scores, and the tally at each.
    thresholds: Array
    kept: Array
    curve: Tally
    #: The point of the curve that flags most nearly the rows that the model does.
    nearest: int

    @classmethod
    def of(cls, oof: Predictions, decisions: Array, code: int) -> ClassView:
        own = against_rest(oof, code)
        chosen = Tally(Counts.of(own, (decisions == code).astype(int), own.weight[None]))
        whole = Counts.by_threshold(own)
        nearest = np.abs(Tally(whole)["alerts"] - chosen["alerts"]).argmin()
        kept = np.union1d(_landmarks(Tally(whole)), nearest)
        curve = Tally(replace(whole, hits=whole.hits[:, kept], predicted=whole.predicted[:, kept]))
        name = str(oof.classes[code])
        return cls(
            code, name, own, chosen, thresholds(own)[kept], kept, curve, int(kept.searchsorted(nearest))
        )

    @property
    def share(self) -> float:
        return float(self.oof.shares[1])

    @property
    def average_precision(self) -> float:
        return AveragePrecision().value(self.oof, self.oof.y)

    @property
    def roc_auc(self) -> float:
        return RocAuc().value(self.oof, self.oof.y)

    def rate(self, name: str) -> float:
        """A cell or a rate under the model's own rule."""
        return float(self.chosen[name][0])

    def net_benefit(self, thresholds: Array) -> Array:
        """Rows caught, less false alarms at each threshold's odds, over all the rows of the class."""
        order, oof = np.argsort(-self.oof.risk), self.oof
        n_flagged = np.searchsorted(-oof.risk[order], -thresholds, side="right")
        caught, false_alarms = (
            np.append(0, np.cumsum((oof.weight * (oof.y == code))[order])) for code in (1, 0)
        )
        odds = thresholds / (1 - thresholds)
        return np.asarray((caught[n_flagged] - odds * false_alarms[n_flagged]) / caught[-1])

    def costs(self, cost: Metric, oof: Predictions) -> Array:
        """The mean cost at each threshold, for rows of two classes."""
        passing, flagging = (
            cost.losses(oof, np.full(len(oof), code)) * oof.weight / oof.weight.sum()
            for code in (1 - self.code, self.code)
        )
        return np.asarray(
            passing.sum() + self.oof.totals_by_threshold(1, flagging - passing)[self.kept]
        ).clip(min=0)


def against_rest(oof: Predictions, code: int) -> Predictions:
    proba = oof.proba[code]
    y = (oof.y == code).astype(int)
    return replace(oof, proba=np.array([1 - proba, proba]), y=y, classes=np.arange(2), rare=1)


def _landmarks(curve: Tally) -> Array:
    """Few enough points to draw, and closest where few rows are flagged."""
    last = len(curve["tp"]) - 1
    by_rank = np.geomspace(1, last + 1, POINTS).round().astype(int) - 1
    by_rate = [curve[name].searchsorted(np.linspace(0, 1 - 1e-9, POINTS)) for name in ("recall", "alerts")]
    return np.unique(np.concatenate([by_rank, *by_rate]).clip(max=last))


def risk_bands(oof: Predictions) -> Array:
    """Each row's band of risk, for a reliability curve.

    Bands hold like sums of p (1 - p), as bands of equal rows would spend all but one on rows with nothing to
    find. The lowest is halved while it can be, since it spans several powers of ten.
    """
    is_rare, order = oof.y == oof.rare, np.argsort(oof.risk)
    variance = np.cumsum((oof.weight * oof.risk * (1 - oof.risk))[order]) / oof.weight_per_effective_row(
        is_rare
    )
    n_bands = int(np.clip(variance[-1] // BAND_ROWS, MIN_BANDS, MAX_BANDS))
    levels = variance[-1] * np.arange(1, n_bands) / n_bands
    halves = levels[0] / 2 ** np.arange(MAX_BANDS, 0, -1)
    edges = oof.risk[order[variance.searchsorted(np.append(halves[halves >= BAND_ROWS], levels))]]
    return np.unique(edges.searchsorted(oof.risk), return_inverse=True)[1]


def reliability(oof: Predictions, raw_risk: Array) -> tuple[Array, Array, Array]:
    """For each band of risk: the mean risk before and after calibration, and the share of rare rows."""
    band, is_rare = risk_bands(oof), oof.y == oof.rare
    before, after, found = (
        np.bincount(band, oof.weight * part) / np.bincount(band, oof.weight)
        for part in (raw_risk, oof.risk, is_rare)
    )
    return before, after, found
