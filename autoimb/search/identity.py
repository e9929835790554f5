"""Digests of all that stored trials depend on, so that only the same search resumes from them."""

import hashlib
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from autoimb.learners import LEARNERS
from autoimb.resamplers import RESAMPLERS
from autoimb.search.problem import Problem
from autoimb.search.space import SearchSpace
from autoimb.utils.text import stable_repr


def search_identity(problem: Problem, space: SearchSpace) -> dict[str, str]:
    table, options = problem.table, problem.options
    values = table.values
    sparse = [part for block in values.sparse for part in (block.data, block.indices.astype(np.int64))]
    data = [values.numbers, *values.codes, *sparse, table.y, table.true_weight, *table.costs.values()]
    # A name says what a built-in part is, but not what a user's is.
    own = [
        (part.estimator, part.space)
        for name, part in space.learners.items()
        if part is not LEARNERS.get(name)
    ]
    own += [
        (part.sampler, part.space)
        for name, part in space.resamplers.items()
        if part is not RESAMPLERS.get(name)
    ]
    methods = [space.describe(), _fingerprint(own), *sorted(table.monotone.items())]
    return {
        "data": _digest(table.schema.kinds, table.labels.names, *data),
        "folds": _digest(*(side.astype(np.int64) for split in problem.splits for side in split)),
        "settings": _digest(options.metric.name, table.labels.rare, options.seed, methods),
    }


def _digest(*items: Any) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode())
    return digest.hexdigest()


def _fingerprint(value: Any) -> Any:
    """What a user's estimator is made of, in a form that is the same in every process."""
    if isinstance(value, FunctionType):
        value = [value.__code__, value.__defaults__]
    elif isinstance(value, CodeType):
        value = [value.co_names, value.co_consts]
    elif isinstance(value, partial):
        value = [value.func, value.args, value.keywords]
    elif hasattr(value, "get_params") and not isinstance(value, type):
        value = [type(value), value.get_params(deep=False)]
    if isinstance(value, Mapping | set | frozenset):
        return sorted(map(_fingerprint, value.items() if isinstance(value, Mapping) else value), key=str)
    if isinstance(value, list | tuple):
        return [_fingerprint(item) for item in value]
    return stable_repr(value)
