"""The libraries that a model needs, and whether the installed ones match them."""

import io
import pickle
import platform
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from types import FunctionType
from typing import Any

from autoimb.version import __version__

#: What every model needs in order to predict: each distribution, by its module.
SERVING = {
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "numba": "numba",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "joblib": "joblib",
}
_NOT_INSTALLED = "not installed"


def current_versions(own_objects: Sequence[object] = ()) -> dict[str, str]:
    """The releases of Python, of the serving libraries, and of those that a user's own objects come from."""
    others = _modules_of(own_objects) - {*SERVING, *sys.stdlib_module_names, "autoimb", "__main__", "_loss"}
    names = [*SERVING.values(), *(name for module in sorted(others) for name in _distributions_of(module))]
    libraries = {name: _installed(name) for name in names}
    return {"python": platform.python_version(), "autoimb": __version__, **libraries}


def describe_mismatch(recorded: Mapping[str, str], ignored: Collection[str] = ()) -> str:
    """The libraries that are absent or of another minor release, and how to get the recorded ones."""
    installed = {name: _installed(name) for name in recorded if name not in {"python", *ignored}}
    differ = [name for name, now in installed.items() if now.split(".")[:2] != recorded[name].split(".")[:2]]
    if not differ:
        return ""
    found = ", ".join(f"{name} {recorded[name]} (here: {installed[name]})" for name in differ)
    pins = " ".join(f"{name}=={recorded[name]}" for name in differ)
    return f"It was made with {found}. To match it: pip install {pins}"


@cache
def _installed(distribution: str) -> str:
    if distribution == "autoimb":  # An editable installation's metadata can be stale.
        return __version__
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError, ValueError:
        return _NOT_INSTALLED


@cache
def _distributions_of(module: str) -> list[str]:
    """None for a user's own file. Most libraries have their module's name, which saves a slow search."""
    if _installed(module) != _NOT_INSTALLED:
        return [module]
    return sorted(set(metadata.packages_distributions().get(module, [])))


def _modules_of(objects: Sequence[object]) -> set[str]:
    """The top-level modules of the classes and functions that a pickle of the objects would name."""
    modules = {type(item).__module__ for item in objects}

    class Collector(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, type | FunctionType):
                modules.add(str(item.__module__))
            return NotImplemented

    with suppress(Exception):  # What cannot be pickled is reported when it is exported.
        Collector(io.BytesIO()).dump(objects)
    return {module.partition(".")[0] for module in modules}
