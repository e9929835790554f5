"""The most of one rate while another keeps a promise."""

from dataclasses import dataclass
from typing import ClassVar

from autoimb.errors import InputError
from autoimb.metrics.base import CountMetric, Counts
from autoimb.metrics.counted import Rate
from autoimb.utils.arrays import Array


@dataclass(frozen=True)
class Constrained(CountMetric):
    """The objective at the model's own threshold, which is set to keep the promise on new rows."""

    limit: float
    objective: ClassVar[Rate]
    promised: ClassVar[Rate]
    #: Whether the limit is the least that the promised rate may be, and not the most.
    is_floor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0 < self.limit < 1:
            raise InputError(
                f"{self.name} needs a limit between 0 and 1, such as 0.9 for 90%. No rows can assure 1."
            )

    @property
    def name(self) -> str:
        return f"{self.objective}@{self.promised}={self.limit:g}"

    def of_counts(self, counts: Counts) -> Array:
        return self.objective.of_counts(counts)

    def margin(self, promised: Array) -> Array:
        """How far a value of the promised rate is on the right side of the limit."""
        return promised - self.limit if self.is_floor else self.limit - promised

    def check(self, classes: Array) -> None:
        if len(classes) > 2:
            raise InputError(
                f"{self.name} needs two classes, and the target has {len(classes)}. Make the target one "
                "class against the rest, or use f1_macro or a cost matrix."
            )


class RecallAtPrecision(Constrained):
    """The most recall with a precision of at least `limit`."""

    objective, promised = Rate("recall"), Rate("precision")


class PrecisionAtRecall(Constrained):
    """The most precision with a recall of at least `limit`."""

    objective, promised = Rate("precision"), Rate("recall")


class SpecificityAtRecall(Constrained):
    """The most specificity with a recall of at least `limit`."""

    objective, promised = Rate("specificity"), Rate("recall")


class RecallAtFPR(Constrained):
    """The most recall with a false positive rate of at most `limit`."""

    objective, promised, is_floor = Rate("recall"), Rate("fpr"), False


class RecallAtAlerts(Constrained):
    """The most recall while flagging a share of at most `limit` of all rows."""

    objective, promised, is_floor = Rate("recall"), Rate("alerts"), False
