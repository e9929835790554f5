"""The estimator's options, checked before any work starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar

import joblib
import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from autoimb.calibration import METHODS
from autoimb.errors import InputError, unknown
from autoimb.labels import Labels, find_label
from autoimb.learners import LEARNERS
from autoimb.learners.base import Learner
from autoimb.metrics import Metric, get_metric
from autoimb.resamplers import RESAMPLERS, Resampler
from autoimb.table import Reading

DEFAULT_SECONDS = 60.0
MAX_FOLDS = 100

Part = TypeVar("Part", Learner, Resampler)


@dataclass(frozen=True)
class Options:
    metric: Metric
    #: None if no choice may depend on time.
    budget: float | None
    n_trials: int | None
    cv: Any
    gap: Any
    reading: Reading
    #: None for all that suit the data.
    learners: Sequence[Learner] | None
    resamplers: Sequence[Resampler] | None
    ratio: float | None
    class_weight: Any
    blend: bool
    calibration: str
    n_jobs: int

    @property
    def seed(self) -> int:
        return self.reading.seed

    def gap_in_units(self, has_times: bool, has_dates: bool) -> float:
        """In seconds for dates, else in the timestamps' own numbers."""
        if self.gap is None:
            return 0.0
        if not has_times:
            raise InputError("gap needs timestamps. Pass timestamps (--timestamps), or leave gap out.")
        try:
            gap, is_number = float(self.gap), not isinstance(self.gap, np.timedelta64)
        except (TypeError, ValueError):
            gap, is_number = np.nan, False
        if has_dates and not is_number:
            gap = pd.to_timedelta([self.gap], errors="coerce").total_seconds()[0]
        if not gap >= 0 or (gap and is_number == has_dates):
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


def read_options(params: Mapping[str, Any]) -> Options:
    metric, budget, n_trials = get_metric(params["metric"]), params["time_budget"], params["n_trials"]
    _require(params, "time_budget", budget is None or _is_within(budget, 0, 1e9), "seconds above 0")
    _require(
        params, "n_trials", n_trials is None or _is_whole(n_trials, 1, np.inf), "a whole number, 1 or more"
    )
    _require(
        params, "ratio", params["ratio"] is None or _is_within(params["ratio"], 0, 1), "above 0 and at most 1"
    )
    _require(params, "blend", isinstance(params["blend"], bool | np.bool_), "True or False")
    _require(params, "calibration", params["calibration"] in METHODS, f"one of {', '.join(METHODS)}")
    cv, n_jobs = params["cv"], params["n_jobs"]
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    _require(
        params,
        "cv",
        cv is None or is_splitter or _is_whole(cv, 2, MAX_FOLDS),
        f"2 to {MAX_FOLDS}, or a splitter",
    )
    _require(
        params,
        "n_jobs",
        n_jobs is None or (_is_whole(n_jobs, -1024, 1024) and n_jobs),
        "a number of threads, or -1",
    )
    if budget is None and n_trials is None:
        budget = DEFAULT_SECONDS
    reading = Reading(
        _as_list(params["drop"]),
        _as_list(params["categorical"]),
        metric.columns,
        params["pos_label"],
        params["date_format"],
        seconds=budget or DEFAULT_SECONDS,
        seed=_seed(params),
    )
    return Options(
        metric,
        budget,
        n_trials,
        cv,
        params["gap"],
        reading,
        _parts(params["learners"], LEARNERS, Learner),
        _parts(params["resamplers"], RESAMPLERS, Resampler),
        params["ratio"],
        _class_weight(params),
        bool(params["blend"]),
        params["calibration"],
        n_jobs=max(1, (n_jobs or 1) if (n_jobs or 1) > 0 else joblib.cpu_count() + 1 + n_jobs),
    )


def _require(params: Mapping[str, Any], name: str, is_valid: object, wanted: str) -> None:
    if not is_valid:
        raise InputError(f"{name} must be {wanted}, not {params[name]!r}.")


def _is_within(value: object, above: float, most: float) -> bool:
    return isinstance(value, Real) and above < float(value) <= most


def _is_whole(value: object, least: int, most: float) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def _seed(params: Mapping[str, Any]) -> int:
    state = params["random_state"]
    if _is_whole(state, 0, 2**32 - 1):
        return int(state) % 2**30
    _require(
        params,
        "random_state",
        state is None or isinstance(state, np.random.RandomState),
        "a whole number, 0 or more",
    )
    return int(check_random_state(np.random.RandomState() if state is None else state).randint(2**30))


def _class_weight(params: Mapping[str, Any]) -> Any:
    given = params["class_weight"]
    given = {"none": 0.0, "balanced": 1.0}.get(given.lower(), given) if isinstance(given, str) else given
    is_dict = isinstance(given, Mapping) and all(_is_within(weight, 0, 1e12) for weight in given.values())
    is_valid = given is None or is_dict or _is_within(given, -1e-12, 1)
    _require(
        params,
        "class_weight",
        is_valid,
        "'none', 'balanced', a power from 0 to 1, or a dict of weights above 0",
    )
    return given


def _parts(given: Any, built_in: Mapping[str, Part], kind: type[Part]) -> list[Part] | None:
    if given is None:
        return None
    noun, parts = kind.__name__.lower(), []
    for item in _as_list(given):
        if not isinstance(item, str | kind):
            raise InputError(
                f"Wrap your own {noun} with its name: autoimb.{kind.__name__}('name', {item!r})."
            )
        if isinstance(item, str) and item.strip().lower() not in built_in:
            raise unknown(noun, item, built_in)
        parts.append(built_in[item.strip().lower()] if isinstance(item, str) else item)
    if not parts or len({part.name for part in parts}) < len(parts):
        raise InputError(f"{noun}s must hold at least one {noun}, and each name once.")
    return parts
