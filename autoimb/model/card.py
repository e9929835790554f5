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

    @property
    def requirements(self) -> list[str]:
        """Pinned requirements for serving the model."""
        return [f"{name}=={version}" for name, version in self.versions.items() if name != "python"]
