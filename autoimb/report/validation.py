"""What the stored out-of-fold probabilities show, with no extra fit."""

from dataclasses import dataclass, replace

import numpy as np

from autoimb.arrays import Array, Proba, divide, log, softmax
from autoimb.decision import counts_by_threshold, thresholds
from autoimb.metrics import AveragePrecision, RocAuc
from autoimb.metrics.base import Counts
from autoimb.metrics.cost import Cost
from autoimb.metrics.counted import RATES, Rate, cells
from autoimb.sample import Sample
from autoimb.trial import Trial

#: Thresholds kept for each of three spacings: by rank, by rows flagged and by rows caught.
POINTS = 150
#: Bands of a reliability curve, and the rows of the class that each should expect.
MOST_BANDS, BAND_ROWS = 8, 12


@dataclass(frozen=True)
class Tally:
    """The confusion matrix of one class against the rest, at one point or at many."""

    counts: Counts

    def __getitem__(self, name: str) -> Array:
        """A cell (`tp`, `fp`, `fn`, `tn`) or one of `RATES`."""
        if name in RATES:
            return Rate(name).of_counts(self.counts)
        return np.maximum(cells(self.counts)[name][self.counts.rare], 0)


@dataclass(frozen=True)
class ClassView:
    """One class against the rest."""

    code: int
    name: str
    #: Rows of the class and of the rest, as classes 1 and 0.
    sample: Sample
    #: Under the model's own decision rule.
    chosen: Tally
    #: Falling thresholds, their positions among all the distinct scores, and the tally at each.
    thresholds: Array
    kept: Array
    curve: Tally
    #: The point of the curve that flags most nearly the rows that the model does.
    nearest: int

    @classmethod
    def of(cls, sample: Sample, decisions: Array, code: int) -> "ClassView":
        own = against_rest(sample, code)
        chosen = Tally(Counts.of(own, (decisions == code).astype(int), own.weight[None]))
        whole = counts_by_threshold(own)
        nearest = np.abs(Tally(whole)["alerts"] - chosen["alerts"]).argmin()
        kept = np.union1d(_landmarks(Tally(whole)), nearest)
        curve = Tally(replace(whole, hits=whole.hits[:, kept], predicted=whole.predicted[:, kept]))
        name = str(sample.classes[code])
        return cls(
            code, name, own, chosen, thresholds(own)[kept], kept, curve, int(kept.searchsorted(nearest))
        )

    @property
    def share(self) -> float:
        return float(self.sample.shares[1])

    @property
    def average_precision(self) -> float:
        return AveragePrecision().value(self.sample, self.sample.y)

    @property
    def roc_auc(self) -> float:
        return RocAuc().value(self.sample, self.sample.y)

    def rate(self, name: str) -> float:
        """A cell or a rate under the model's own rule."""
        return float(self.chosen[name][0])

    def costs(self, cost: Cost, sample: Sample) -> Array:
        """The mean cost at each threshold, for a sample of two classes."""
        passing, flagging = (
            cost.losses(sample, np.full(len(sample), code)) * sample.weight / sample.weight.sum()
            for code in (1 - self.code, self.code)
        )
        return np.maximum(passing.sum() + self.sample.sweep(1, flagging - passing)[self.kept], 0)


def against_rest(sample: Sample, code: int) -> Sample:
    proba = sample.proba[code]
    y = (sample.y == code).astype(int)
    return replace(sample, proba=np.array([1 - proba, proba]), y=y, classes=np.arange(2), rare=1)


def _landmarks(curve: Tally) -> Array:
    """Few enough points to draw, and closest where few rows are flagged."""
    last = len(curve["tp"]) - 1
    by_rank = np.geomspace(1, last + 1, POINTS).round().astype(int) - 1
    by_rate = [curve[name].searchsorted(np.linspace(0, 1 - 1e-9, POINTS)) for name in ("recall", "alerts")]
    return np.unique(np.concatenate([by_rank, *by_rate]).clip(max=last))


def uncalibrated(trial: Trial) -> Proba:
    """What the trial's learner gave, by undoing its sigmoid."""
    return softmax((log(trial.proba) - trial.calibrator.offsets[:, None]) / trial.calibrator.slope)


def reliability(sample: Sample) -> tuple[Array, Array]:
    """The mean risk and the share of rare rows, in bands of risk that each hold some rare rows.

    Bands of equal width or of equal rows would spend all but one on rows with nothing to find.
    """
    is_rare = sample.y == sample.rare
    n_bands = int(np.clip(is_rare.sum() // BAND_ROWS, 2, MOST_BANDS))
    # The first band is split again, as it spans most of the rows and several powers of ten.
    levels = np.append(1 / (4 * n_bands), np.arange(1, n_bands) / n_bands)
    band = np.searchsorted(np.quantile(sample.risk[is_rare], levels), sample.risk)
    mass = np.bincount(band, sample.weight)
    said, found = (divide(np.bincount(band, sample.weight * part), mass) for part in (sample.risk, is_rare))
    return said[mass > 0], found[mass > 0]
