"""The estimator's options, checked before any work starts."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from autoimb.data.arguments import FitArguments
from autoimb.data.labels import Labels, find_label
from autoimb.data.table import ReadOptions
from autoimb.errors import InputError, listing, unknown
from autoimb.learners import LEARNERS
from autoimb.learners.base import Learner
from autoimb.metrics import Metric, get_metric
from autoimb.resamplers import RESAMPLERS, Resampler
from autoimb.utils.atomic import StrPath
from autoimb.utils.threads import check_n_jobs, count_threads
from autoimb.validation.calibration import METHODS

DEFAULT_SECONDS = 60.0
MAX_FOLDS = 100
_POWERS = {"none": 0.0, "balanced": 1.0}


@dataclass(frozen=True)
class Options:
    metric: Metric
    #: None if no choice may depend on time.
    time_budget: float | None
    n_trials: int | None
    cv: Any
    gap: Any
    reading: ReadOptions
    #: None for all that suit the data.
    learners: Sequence[Learner] | None
    resamplers: Sequence[Resampler] | None
    ratio: float | None
    class_weight: Any
    derive: bool
    blend: bool
    calibration: str
    storage: StrPath | None
    scheduler: str | None
    n_threads: int
    verbose: int

    @property
    def seed(self) -> int:
        return self.reading.seed

    def gap_in_units(self, arguments: FitArguments) -> float:
        """In seconds for dates, else in the timestamps' own numbers."""
        if self.gap is None:
            return 0.0
        has_dates = arguments.has_dates
        if arguments.times is None:
            raise InputError("gap needs timestamps. Pass timestamps (--timestamps), or leave gap out.")
        try:
            gap, is_number = float(self.gap), not isinstance(self.gap, np.timedelta64)
        except TypeError, ValueError:
            gap, is_number = np.nan, False
        if has_dates and not is_number and pd.api.types.is_scalar(self.gap):
            gap = pd.to_timedelta([self.gap], errors="coerce").total_seconds()[0]
        if not 0 <= gap < np.inf or (gap and is_number == has_dates):
            wanted = "a duration such as '7D'" if has_dates else "a number, as the timestamps are"
            raise InputError(f"gap must be {wanted}, and not negative. It is {self.gap!r}.")
        return gap

    def pinned_class_weight(self, labels: Labels) -> float | list[float] | None:
        """A power, a weight for each class, or None to search."""
        if not isinstance(self.class_weight, Mapping):
            return None if self.class_weight is None else float(self.class_weight)
        weights = [1.0] * len(labels)
        for label, weight in self.class_weight.items():
            weights[find_label(label, labels.classes, "class in class_weight called")] = float(weight)
        return weights


def _is_within(value: object, above: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and above < float(value) <= most


def _is_whole(value: object, least: int, most: float = np.inf) -> bool:
    return isinstance(value, Integral) and _is_within(value, least - 1, most)


def _is_splitter(value: object) -> bool:
    is_one = hasattr(value, "split") or isinstance(value, Iterable)
    return is_one and not isinstance(value, str | bytes | type)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_class_weight(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(_is_within(weight, 0, 1e12) for weight in value.values())
    return value.lower() in _POWERS if isinstance(value, str) else _is_within(value, -1e-12, 1)


#: What each option must be, in words and as a test.
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "time_budget": ("seconds above 0", lambda value: _is_within(value, 0, 1e9)),
    "n_trials": ("a whole number, 1 or more", lambda value: _is_whole(value, 1)),
    "cv": (
        f"2 to {MAX_FOLDS} folds, or a splitter",
        lambda value: _is_whole(value, 2, MAX_FOLDS) or _is_splitter(value),
    ),
    "pos_label": ("one of the labels", lambda value: not pd.api.types.is_list_like(value)),
    "date_format": ("text such as '%d/%m/%Y'", _is_text),
    "ratio": ("above 0 and at most 1", lambda value: _is_within(value, 0, 1)),
    "class_weight": (
        "'none', 'balanced', a power from 0 to 1, or a dict of weights above 0",
        _is_class_weight,
    ),
    "monotone": (
        "a dict that gives columns 1 (the risk rises) or -1 (it falls)",
        lambda value: isinstance(value, Mapping) and all(_is_whole(way, -1, 1) for way in value.values()),
    ),
    **dict.fromkeys(("derive", "blend"), ("True or False", lambda value: isinstance(value, bool | np.bool_))),
    "calibration": (f"one of {', '.join(METHODS)}", lambda value: _is_text(value) and value in METHODS),
    "storage": (
        "a file's path",
        lambda value: isinstance(value, os.PathLike) or (_is_text(value) and "://" not in value),
    ),
    "scheduler": ("an address such as 'tcp://127.0.0.1:8786'", _is_text),
    "random_state": (
        "a whole number from 0 to 2**32 - 1",
        lambda value: _is_whole(value, 0, 2**32 - 1) or isinstance(value, np.random.RandomState),
    ),
    "verbose": ("0 or 1", lambda value: isinstance(value, bool) or _is_whole(value, 0)),
}
_NEVER_NONE = ("derive", "blend", "calibration", "verbose")


def read_options(params: Mapping[str, Any]) -> Options:
    for name, (wanted, is_valid) in _RULES.items():
        if (params[name] is not None or name in _NEVER_NONE) and not is_valid(params[name]):
            raise InputError(f"{name} must be {wanted}, not {params[name]!r}.")
    check_n_jobs(params["n_jobs"])
    metric = get_metric(params["metric"])
    time_budget = _optional(float, params["time_budget"])
    if time_budget is None and params["n_trials"] is None:
        time_budget = DEFAULT_SECONDS
    cv, class_weight = params["cv"], params["class_weight"]
    reading = ReadOptions(
        drop=_as_list(params["drop"]),
        categorical=_as_list(params["categorical"]),
        entities=_as_list(params["entities"]),
        monotone={name: int(way) for name, way in (params["monotone"] or {}).items() if way},
        has_gap=params["gap"] is not None,
        cost_columns=metric.columns,
        pos_label=params["pos_label"],
        date_format=params["date_format"],
        seconds=time_budget or DEFAULT_SECONDS,
        seed=_seed(params["random_state"]),
        has_splitter=_is_splitter(cv),
    )
    learners = _parts(params["learners"], LEARNERS, Learner)
    if reading.monotone and (free := [each.name for each in learners or () if not each.keeps_monotone]):
        able = [name for name, each in LEARNERS.items() if each.keeps_monotone]
        raise InputError(
            f"{listing(free)} cannot keep monotone constraints. Choose from {listing(able, 20)}."
        )
    return Options(
        metric=metric,
        time_budget=time_budget,
        n_trials=_optional(int, params["n_trials"]),
        cv=int(cv) if isinstance(cv, Integral) else cv,
        gap=params["gap"],
        reading=reading,
        learners=learners,
        resamplers=_parts(params["resamplers"], RESAMPLERS, Resampler),
        ratio=_optional(float, params["ratio"]),
        class_weight=_POWERS[class_weight.lower()] if isinstance(class_weight, str) else class_weight,
        derive=bool(params["derive"]),
        blend=bool(params["blend"]),
        calibration=params["calibration"],
        storage=params["storage"],
        scheduler=params["scheduler"],
        n_threads=count_threads(params["n_jobs"]),
        verbose=int(params["verbose"]),
    )


def _optional[Number: (int, float)](convert: Callable[[Any], Number], value: Any) -> Number | None:
    return None if value is None else convert(value)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, Set):
        return sorted(value, key=str)  # A set's own order changes from run to run.
    is_many = pd.api.types.is_list_like(value) and not hasattr(value, "fit")  # A forest can be iterated.
    return list(value) if is_many else [value]


def _seed(state: Any) -> int:
    if isinstance(state, Integral):
        return int(state) % 2**30
    return int((state or np.random.RandomState()).randint(2**30))


def _parts[Part: (Learner, Resampler)](
    given: Any, built_in: Mapping[str, Part], kind: type[Part]
) -> list[Part] | None:
    if given is None:
        return None
    noun = kind.__name__.lower()
    parts = [_part(item, built_in, kind) for item in _as_list(given)]
    if not parts or len({part.name for part in parts}) < len(parts):
        raise InputError(f"{noun}s must hold at least one {noun}, and each name once.")
    return parts


def _part[Part: (Learner, Resampler)](item: Any, built_in: Mapping[str, Part], kind: type[Part]) -> Part:
    noun = kind.__name__.lower()
    if isinstance(item, kind):
        item.check()
        return item
    if not isinstance(item, str):
        raise InputError(f"Wrap your own {noun} with its name: autoimb.{kind.__name__}('name', {item!r}).")
    if item.strip().lower() not in built_in:
        raise unknown(noun, item, built_in)
    return built_in[item.strip().lower()]
