"""The recipes that every search starts with: varied, cheap, and in order of gain per second."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from autoimb.learners import LEARNERS
from autoimb.space import SearchSpace

Params = dict[str, Any]


def _entry(
    learner: str, *values: Any, resampler: str = "none", ratio: float = 0.3, class_weight: float = 0
) -> Params:
    """The values follow the order of the learner's `space`."""
    settings = {
        f"{learner}.{name}": value for name, value in zip(LEARNERS[learner].space, values, strict=True)
    }
    return {
        "learner": learner,
        "resampler": resampler,
        "ratio": ratio,
        "class_weight": class_weight,
        **settings,
    }


_XGBOOST = ("xgboost", 0.08, 0.5, 5, 0.5, 2.0, 0.8)

#: What adds most to a blend per second on the benchmark's tables.
CORE = [
    _entry("linear"),
    _entry(*_XGBOOST),
    _entry("kernel", 150, 1.0, 0.5),
    _entry("lightgbm", 0.1, 0.7, 24, 3, 1.0, 0.9, True),
    _entry("spline", 6),
    _entry("kernel", 300, 3.0, 0.5),
    _entry("extra_trees", 0.4, 2),
    _entry("catboost", 0.1, 0.5, 5, 3.0, 1.0),
    _entry(*_XGBOOST, resampler="smote"),
    _entry("mlp", 64, 1, 0.05, 0.01, 0),
    _entry("random_forest", 0.2, 3),
]
#: Every other method once, so that each gets a fair try.
REST = [
    _entry("balanced_random_forest", 0.3, 1, 3.0),
    _entry("majority_chunks", 3, 8),
    _entry("majority_subclasses", 3, 8),
    _entry("tree", 8, 5),
    *(
        _entry(*_XGBOOST, resampler=name)
        for name in (
            "random_under",
            "random_over",
            "borderline_smote",
            "adasyn",
            "smote_under",
            "tomek",
            "enn",
        )
        + ("smote_tomek", "smote_enn", "near_miss", "cluster_centroids")
    ),
    _entry("anomaly", 256),
    _entry("balanced_bagging", 0.7, 2, 3.0),
    _entry("easy_ensemble", 2, 10),
    _entry("rusboost", 3, 25, 0.2),
    _entry("hist_gradient_boosting", 0.1, 8, 10, 1.0, 0.5),
]


def portfolio(space: SearchSpace, named_learners: bool, named_resamplers: bool) -> list[Params]:
    """The entries that this space allows. Whatever the user named is tried before anything is tried twice."""
    entries = [e for e in CORE + REST if LEARNERS[e["learner"]] == space.learners.get(e["learner"])]
    if named_learners:
        bare = {"resampler": "none", "ratio": 0.3, "class_weight": 0}
        firsts = [
            next((e for e in entries if e["learner"] == name), bare | {"learner": name})
            for name in space.learners
        ]
        entries = firsts + [entry for entry in entries if entry not in firsts]
    if named_resamplers:
        entries = _in_turn(
            [entry for entry in entries if entry["resampler"] == "none"], list(space.resamplers)
        )
    allowed = [entry for entry in entries if entry["resampler"] in space.resamplers]
    return [entry | {"ratio": max(entry["ratio"], space.own_ratio**0.5)} for entry in allowed]


def _in_turn(entries: Sequence[Params], resamplers: Sequence[str]) -> list[Params]:
    paired = islice(zip(cycle(entries), cycle(resamplers)), max(len(entries), len(resamplers)))
    return [entry | {"resampler": name} for entry, name in paired]
