"""Automatic model selection for imbalanced data.

The names below are imported on first use, so that `import autoimb` and `autoimb --help` are instant, and
loading a model imports nothing that searches.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from autoimb.errors import AutoImbError, AutoImbWarning, InputError, SearchError
from autoimb.version import __version__

if TYPE_CHECKING:
    from autoimb import metrics, plots
    from autoimb.analysis.comparison import Comparison, compare
    from autoimb.analysis.drift import Drift
    from autoimb.analysis.evaluation import Evaluation
    from autoimb.analysis.explanation import Explanation
    from autoimb.data.history.store import History
    from autoimb.estimator import AutoImbalance
    from autoimb.fitted import FittedPipeline, load
    from autoimb.learners.base import Learner
    from autoimb.model.card import Member
    from autoimb.resamplers import Resampler
    from autoimb.retraining import refit
    from autoimb.validation.estimate import Estimate

__all__ = [
    "AutoImbError",
    "AutoImbWarning",
    "AutoImbalance",
    "Comparison",
    "Drift",
    "Estimate",
    "Evaluation",
    "Explanation",
    "FittedPipeline",
    "History",
    "InputError",
    "Learner",
    "Member",
    "Resampler",
    "SearchError",
    "__version__",
    "compare",
    "load",
    "metrics",
    "plots",
    "refit",
]

_HOMES = {
    "AutoImbalance": "estimator",
    "Comparison": "analysis.comparison",
    "Drift": "analysis.drift",
    "Estimate": "validation.estimate",
    "Evaluation": "analysis.evaluation",
    "Explanation": "analysis.explanation",
    "FittedPipeline": "fitted",
    "History": "data.history.store",
    "Learner": "learners.base",
    "Member": "model.card",
    "Resampler": "resamplers",
    "compare": "analysis.comparison",
    "load": "fitted",
    "refit": "retraining",
    "_restore_model": "fitted",  # Every model file names it.
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return import_module(f"autoimb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'autoimb' has no attribute {name!r}")
    return getattr(import_module(f"autoimb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _Format1Finder:
    """Plain `joblib.load` imports the modules that a file of format 1 names. Real modules are found first."""

    @staticmethod
    def find_spec(name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if not name.startswith("autoimb."):
            return None
        from autoimb.fitted import FittedPipeline
        from autoimb.model.format1 import find_old_module

        return find_old_module(name, FittedPipeline)


sys.meta_path.append(_Format1Finder)
