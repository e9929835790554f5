"""What a model records about how it was made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autoimb.validation.leakage import SplitLeakage


@dataclass(frozen=True)
class Member:
    """A recipe that ships, with its weight in the blend.

    Attributes
    ----------
    name : str
        The recipe in words, such as `"xgboost + smote to 0.3"`.
    weight : float
        Its share of the blend.
    params : dict
        Its learner, resampler, ratio, class weight and settings.
    """

    name: str
    weight: float
    params: Mapping[str, Any]

    @property
    def learner(self) -> str:
        """The learner's name."""
        return str(self.params["learner"])


@dataclass(frozen=True)
class Provenance:
    """What a model was trained on, and how.

    Attributes
    ----------
    digest : str
        SHA-256 of the rows that `fit` read, with their labels and weights.
    n_rows : int
        How many there were.
    period : list of str
        With timestamps, the first and the last.
    options : dict
        The estimator's options that bear on the result.
    columns : dict
        The columns that were named as `sample_weight`, `groups` and `timestamps`. None stands for an array.
    """

    digest: str
    n_rows: int
    period: Sequence[str]
    options: Mapping[str, Any]
    columns: Mapping[str, str | None]

    def lines(self) -> list[tuple[str, str]]:
        """Put it in words.

        Returns
        -------
        list of tuple
            Each fact's label and text.
        """
        period = f", from {self.period[0]} to {self.period[1]}" if self.period else ""
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items() if value is not None)
        roles = [(role, "an array" if name is None else repr(name)) for role, name in self.columns.items()]
        return [
            ("Data", f"{self.n_rows:,} rows{period}"),
            ("Digest", self.digest),
            *roles,
            ("Options", options),
        ]


@dataclass(frozen=True)
class ModelCard:
    #: The release of Python and of each library that serving needs.
    versions: Mapping[str, str]
    #: The training rows of each class, duplicates aside.
    counts: Sequence[int]
    members: Sequence[Member]
    #: How it was validated and searched, in words.
    method: str
    #: The reason for each column that is no feature.
    left_out: Mapping[str, str]
    notes: Sequence[str]
    split_leakage: SplitLeakage | None = None
    #: The name of the labels' column, if they had one.
    target: str | None = None
    #: The share of the rare class that it has been adjusted to, if any.
    prevalence: float | None = None
    #: The rare class's share of the weight, if rows were weighted.
    weighted_share: float | None = None
    #: Under timestamps and without entities, the ids that could be those.
    recurring_ids: Sequence[str] = ()
    #: Model format 1 has none.
    provenance: Provenance | None = None

    @property
    def requirements(self) -> list[str]:
        """Pinned requirements for serving the model."""
        return [f"{name}=={version}" for name, version in self.versions.items() if name != "python"]
