"""What a model records about how it was made."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

#: What every model needs to predict: each distribution, and its module.
SERVING = {
    "autoimb": "autoimb",
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "scikit-learn": "sklearn",
    "joblib": "joblib",
}


@dataclass(frozen=True)
class Member:
    """A recipe that ships, with its weight in the blend."""

    name: str
    weight: float
    #: Its learner, resampler, ratio, class weight and settings.
    params: Mapping[str, Any]

    @property
    def learner(self) -> str:
        return str(self.params["learner"])


@dataclass(frozen=True)
class SplitLeakage:
    """The winner did clearly worse on a split by a column than on shuffled folds."""

    column: str
    #: The option that would honour the column: timestamps or groups.
    option: str
    metric: str
    #: The metric on that split, and on the same rows in the shuffled folds.
    score: float
    shuffled: float


@dataclass(frozen=True)
class ModelCard:
    versions: Mapping[str, str]
    #: The training rows of each class, copies aside.
    counts: Sequence[int]
    members: Sequence[Member]
    #: How it was validated and searched, in words.
    method: str
    left_out: Mapping[str, str]
    notes: Sequence[str]
    split_leakage: SplitLeakage | None = None
    #: The name of the labels' column, if they had one.
    target: str | None = None
    #: The share of the rare class that it has been adjusted to, if any.
    prevalence: float | None = None

    @property
    def requirements(self) -> list[str]:
        """Pinned requirements for serving the model."""
        return [f"{name}=={version}" for name, version in self.versions.items() if name != "python"]


def versions(boosters: Iterable[str]) -> dict[str, str]:
    modules = SERVING | {name: name for name in sorted(boosters)}
    found = {name: str(import_module(module).__version__) for name, module in modules.items()}
    return {"python": platform.python_version(), **found}
