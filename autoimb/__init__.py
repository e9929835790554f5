"""Automatic model selection for imbalanced data.

The names below are imported on first use, so that `import autoimb` and `autoimb --help` are instant, and
loading a model imports nothing that searches.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autoimb.errors import AutoImbError, AutoImbWarning, InputError, SearchError
from autoimb.version import __version__

if TYPE_CHECKING:
    from autoimb import metrics, plots
    from autoimb.estimator import AutoImbalance
    from autoimb.fitted import FittedPipeline
    from autoimb.learners.base import Learner
    from autoimb.model.file import load
    from autoimb.resamplers import Resampler

__all__ = [
    "AutoImbError",
    "AutoImbWarning",
    "AutoImbalance",
    "FittedPipeline",
    "InputError",
    "Learner",
    "Resampler",
    "SearchError",
    "__version__",
    "load",
    "metrics",
    "plots",
]

_HOMES = {
    "AutoImbalance": "estimator",
    "FittedPipeline": "fitted",
    "Learner": "learners.base",
    "Resampler": "resamplers",
    "load": "model.file",
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return import_module(f"autoimb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'autoimb' has no attribute {name!r}")
    return getattr(import_module(f"autoimb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
