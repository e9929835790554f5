"""Train what shipped again, on new rows and with no search."""

from typing import Any

from autoimb.data.aliases import ColumnLike, Partitioned, TableLike
from autoimb.data.table import DROPPED
from autoimb.errors import InputError, listing, unknown
from autoimb.estimator import AutoImbalance
from autoimb.learners import LEARNERS
from autoimb.model.model import Model, model_of
from autoimb.resamplers import RESAMPLERS
from autoimb.search.provenance import SPLITTER
from autoimb.search.recipe import Recipe
from autoimb.search.rerun import Shipped
from autoimb.utils.atomic import StrPath

#: The other options would change what shipped.
_CHANGEABLE = ("metric", "cv", "gap", "date_format", "calibration", "scheduler", "n_jobs", "random_state")


def refit(
    model: Any,
    X: TableLike | Partitioned | StrPath,
    y: ColumnLike | None = None,
    sample_weight: ColumnLike | None = None,
    groups: ColumnLike | None = None,
    timestamps: ColumnLike | None = None,
    history: TableLike | None = None,
    **options: Any,
) -> AutoImbalance:
    """Train a model's members again, with the same weights, derived columns and history columns.

    The encoding, the calibration, the decision rule and the estimate are learnt anew.

    Parameters
    ----------
    model : AutoImbalance or FittedPipeline
        A fitted or a loaded model. It is not changed.
    X : frame, array, sparse matrix or path
        The new training rows.
    y, sample_weight, groups, timestamps : array-like or str, optional
        As in `fit`. By default the columns that the model was told about.
    history : frame, optional
        With `entities`, earlier rows that are not trained on.
    **options
        `metric`, `cv`, `gap`, `date_format`, `calibration`, `scheduler`, `n_jobs` or `random_state`, as
        `AutoImbalance` takes them.

    Returns
    -------
    AutoImbalance
        A new fitted estimator.
    """
    old = model_of(model)
    for name in options.keys() - _CHANGEABLE:
        raise unknown("option of refit called", name, _CHANGEABLE)
    given = {"sample_weight": sample_weight, "groups": groups, "timestamps": timestamps}
    for role, column in old.card.provenance.columns.items() if old.card.provenance else ():
        if given[role] is None and column is None:
            raise InputError(f"The model was fitted with {role} as an array. Pass {role} for these rows too.")
        given[role] = column if given[role] is None else given[role]
    if y is None and old.card.target is None:
        raise InputError("The model's labels had no column name. Pass y (--target).")

    estimator = AutoImbalance(**_options(model, old) | options)
    if isinstance(estimator.cv, str) and estimator.cv == SPLITTER:
        raise InputError("The model was fitted with your own splitter. Pass it again as cv, or cv=None.")
    sample_weight, groups, timestamps = given.values()
    estimator._fit(
        X,
        old.card.target if y is None else y,
        sample_weight,
        groups,
        timestamps,
        history,
        _shipped(model, old),
    )
    return estimator.with_prevalence(old.card.prevalence) if old.card.prevalence else estimator


def _options(model: Any, old: Model) -> dict[str, Any]:
    """The earlier options. Columns that were categories stay so, and the rare class stays the same."""
    options: dict[str, Any]
    if isinstance(model, AutoImbalance):
        options = model.get_params(deep=False) | {"storage": None, "random_state": model.record_.options.seed}
    else:
        options = dict(old.card.provenance.options if old.card.provenance else {})
        options |= {
            "metric": old.metric if old.metric.is_measurable else old.metric.name,
            "n_jobs": old.n_jobs,
        }
        options |= dict.fromkeys(("learners", "resamplers", "class_weight"))  # The members hold those.
    categories = [column.name for column in old.schema.by_kind["category"] if not column.is_presence_only]
    return options | {"pos_label": old.labels.rare_label, "categorical": categories or None}


def _shipped(model: Any, old: Model) -> Shipped:
    schema, derived = old.schema, old.encoder.derived
    return Shipped(
        _recipes(model, old),
        [member.weight for member in old.card.members],
        derived.derivation.by_name(schema) if derived else [],
        old.history_plan,
        features=[name for name in schema.kinds if name not in schema.added],
        others=[name for name in schema.given if old.card.left_out.get(name) != DROPPED],
    )


def _recipes(model: Any, old: Model) -> list[Recipe]:
    if isinstance(model, AutoImbalance):
        return [trial.recipe for trial in model.record_.blend.trials]
    params = [member.params for member in old.card.members]
    own = {each["learner"] for each in params} - LEARNERS.keys()
    if own := own | {each["resampler"] for each in params} - RESAMPLERS.keys():
        raise InputError(
            f"A model file does not hold how to train your own {listing(sorted(own))}. Refit the fitted "
            "AutoImbalance instead, or fit anew."
        )
    return [
        Recipe.of_params(each, LEARNERS[each["learner"]], RESAMPLERS[each["resampler"]]) for each in params
    ]
