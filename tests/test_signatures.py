"""`inspect.signature` evaluates annotations, and notebooks, scikit-learn, MLflow and Dask all call it.

A module whose annotations hold only for the type checker needs `from __future__ import annotations`.
"""

import inspect
import pkgutil
from importlib import import_module

import autoimb


def functions_of(owner, module_name):
    for member in vars(owner).values():
        if getattr(member, "__module__", None) != module_name:
            continue
        if inspect.isclass(member):
            yield from functions_of(member, module_name)
        elif inspect.isfunction(function := inspect.unwrap(member)):
            yield function


def test_every_function_has_a_signature():
    names = [module.name for module in pkgutil.walk_packages(autoimb.__path__, "autoimb.")]
    signatures = {
        function.__qualname__: inspect.signature(function)
        for name in names
        if name != "autoimb.__main__"
        for function in functions_of(import_module(name), name)
    }
    assert signatures["FittedPipeline.history"].return_annotation == "History"
