"""Estimators and samplers from a template: an instance to clone, or a class or function to call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sklearn.base import BaseEstimator, clone

from autoimb.errors import InputError, unknown

type Template = BaseEstimator | Callable[..., Any]
#: Each setting's range: `(low, high)`, `(low, high, "log")`, a list of choices, or an Optuna distribution.
type Space = Mapping[str, Any]
type Settings = Mapping[str, Any]


def _is_instance(template: Template) -> bool:
    return hasattr(template, "get_params") and not isinstance(template, type)


def configure(template: Template, settings: Settings) -> Any:
    """A new estimator or sampler with these settings."""
    if _is_instance(template):
        return clone(template).set_params(**clone(dict(settings), safe=False))
    return template(**settings)


def seeded(estimator: Any, seed: int) -> Any:
    """The estimator with a seed wherever it, or one inside it, would draw from NumPy's global state."""
    if _is_instance(estimator):
        params = estimator.get_params()
        unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
    return estimator


def check_template(name: object, template: Any, space: object, methods: Sequence[str]) -> None:
    """Refuse a user's part that could only fail. Unless it is a function, it needs one of the methods."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A learner's or resampler's first argument is its name, not {name!r}.")
    if not isinstance(space, Mapping):
        raise InputError(f"The space of {name!r} must be a dict of ranges by setting, not {space!r}.")
    is_function = callable(template) and not isinstance(template, type) and not _is_instance(template)
    if not is_function and not any(hasattr(template, method) for method in methods):
        raise InputError(f"{name!r} has no {' or '.join(methods)}. Pass one that has, not {template!r}.")
    if not callable(template) and not _is_instance(template):
        raise InputError(f"{name!r} has no get_params, so it cannot be cloned. Pass its class instead.")
    for setting in space if _is_instance(template) else ():
        if setting not in template.get_params():
            raise unknown(f"setting of {name!r} called", setting, template.get_params())
