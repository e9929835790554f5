"""The commands that train a model."""

import json
import re
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from autoimb.cli import flags
from autoimb.cli.startup import quick_imports
from autoimb.errors import AutoImbWarning, InputError


def fit(
    data: flags.Data,
    target: Annotated[str, Option(metavar="COL", help="The column of labels.")],
    out: Annotated[Path, Option(help="The model to write: .joblib or .onnx.")] = Path("model.joblib"),
    pack_numbers: flags.PackNumbers = False,
    metric: Annotated[
        str, Option(help="Such as average_precision, recall@precision=0.9, cost:fp=1,fn=20.")
    ] = "f1",
    time_budget: Annotated[
        float | None, Option(metavar="S", help="Seconds to fit in; by default at most 60.")
    ] = None,
    n_trials: Annotated[
        int | None, Option(metavar="N", help="Trials in all. Alone, it makes runs repeat.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report.")] = None,
    pos_label: Annotated[str | None, Option(help="The rare class; by default the smallest.")] = None,
    groups: flags.Groups = None,
    timestamps: flags.Timestamps = None,
    gap: Annotated[str | None, Option(help="How long a label takes to arrive, such as 7D.")] = None,
    entities: Annotated[
        list[str] | None, flags.names("Who or what a row is about: learn from their past.")
    ] = None,
    history: flags.History = None,
    weight: flags.Weight = None,
    drop: Annotated[list[str] | None, flags.names("Columns that are no features.")] = None,
    categorical: Annotated[list[str] | None, flags.names("Columns of codes, not quantities.")] = None,
    cv: Annotated[
        int | None, Option(metavar="N", help="Folds; by default they adapt to the rare rows.")
    ] = None,
    learners: Annotated[list[str] | None, flags.names("Only these learners.", "NAME")] = None,
    resamplers: Annotated[list[str] | None, flags.names("Only these resamplers.", "NAME")] = None,
    ratio: Annotated[float | None, Option(help="Pin the ratio after resampling, up to 1.")] = None,
    class_weight: Annotated[str | None, Option(help='Pin: none, balanced, a power, or {"yes": 5}.')] = None,
    derive: Annotated[bool, Option(help="Look for ratios, differences and crosses of columns.")] = True,
    monotone: Annotated[
        list[str] | None, flags.names("The risk may only rise (1) or fall (-1).", "COL=1")
    ] = None,
    blend: Annotated[bool, Option(help="Allow a blend, or ship the single winner.")] = True,
    calibration: Annotated[str, Option(help="auto, sigmoid or isotonic.")] = "auto",
    storage: Annotated[Path | None, Option(help="Keep finished trials here, and resume from them.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")
    ] = None,
    n_jobs: flags.Jobs = -1,
    random_state: Annotated[int, Option(metavar="SEED", help="Seeds folds, search and learners.")] = 0,
    verbose: Annotated[int, Option(metavar="0|1", help="0 shows no progress.")] = 1,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Search for the best model of a table, and save it."""
    with quick_imports():
        from autoimb.cli import reading, results
        from autoimb.estimator import AutoImbalance
        from autoimb.io import Dialect
        from autoimb.model.file import check_model_path
        from autoimb.options import read_options
        from autoimb.utils.atomic import check_output

    model = AutoImbalance(
        metric,
        time_budget=time_budget,
        n_trials=n_trials,
        cv=cv,
        gap=gap,
        pos_label=pos_label,
        date_format=date_format,
        learners=flags.split(learners),
        resamplers=flags.split(resamplers),
        ratio=ratio,
        class_weight=_json_or_text(class_weight),
        derive=derive,
        monotone=_directions(monotone),
        blend=blend,
        calibration=calibration,
        storage=storage,
        scheduler=scheduler,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    read_options(model.get_params())
    check_model_path(out, pack_numbers)
    outputs = [
        check_output(path, [data, history or data]).resolve() for path in (out, report, storage) if path
    ]
    if len(set(outputs)) < len(outputs):
        raise InputError("--out, --report and --storage must be different files.")
    dialect = Dialect(separator, decimal, encoding, header)
    as_written = [*(categorical or []), *(flags.split(categorical) or [])]
    frame, target, earlier = reading.read_training(data, history, dialect, target, as_written, bool(entities))
    columns = {"drop": drop, "categorical": categorical, "entities": entities}
    model.set_params(**{option: flags.split(names, frame.columns) for option, names in columns.items()})
    with warnings.catch_warnings(action="ignore", category=AutoImbWarning):  # The summary holds them all.
        model.fit(frame, target, weight, groups, timestamps, earlier)
    _save(model, out, pack_numbers)
    results.print_saved(model.pipeline_.model, out, as_json)
    if report:
        model.report(report)
    if model.constraint_met_ is False:
        raise Exit(flags.UNMET_CONSTRAINT)


def refit(
    path: flags.ModelFile,
    data: flags.Data,
    out: Annotated[Path, Option(help="The new model: .joblib or .onnx.")],
    target: flags.Target = None,
    weight: flags.Weight = None,
    groups: flags.Groups = None,
    timestamps: flags.Timestamps = None,
    history: flags.History = None,
    n_jobs: flags.Jobs = -1,
    pack_numbers: flags.PackNumbers = False,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Train a model's members again on new rows, with no search. Named columns are remembered."""
    with quick_imports():
        from autoimb import retraining
        from autoimb.cli import reading, results
        from autoimb.fitted import FittedPipeline
        from autoimb.io import Dialect
        from autoimb.model.file import check_model_path

    check_model_path(out, pack_numbers, (path, data, history or data))
    old, dialect = (
        reading.open_model(path, trusted, date_format),
        Dialect(separator, decimal, encoding, header),
    )
    categories = [column.name for column in old.schema.by_kind["category"]]
    frame, target, earlier = reading.read_training(
        data, history, dialect, reading.target_of(old, target), categories, old.history_plan is not None
    )
    options: dict[str, Any] = {"n_jobs": n_jobs} | ({"date_format": date_format} if date_format else {})
    with warnings.catch_warnings(action="ignore", category=AutoImbWarning):  # The summary holds them all.
        model = retraining.refit(
            FittedPipeline.from_model(old), frame, target, weight, groups, timestamps, earlier, **options
        )
    _save(model, out, pack_numbers)
    results.print_saved(model.pipeline_.model, out, as_json)
    if model.constraint_met_ is False:
        raise Exit(flags.UNMET_CONSTRAINT)


def _directions(flagged: list[str] | None) -> dict[str, Any] | None:
    """From items such as income=-1. A comma parts two items only after a direction."""
    items = [item.rpartition("=") for each in flagged or () for item in re.split(r"(?<=[=+-]\d),", each)]
    return {name: _json_or_text(way.removeprefix("+")) for name, _, way in items} or None


def _save(model: Any, out: Path, pack_numbers: bool) -> None:
    """A search is not lost because its winner has no ONNX form."""
    try:
        model.export(out, pack_numbers=pack_numbers)
    except InputError as error:
        if out.suffix.lower() != ".onnx" or (spare := out.with_suffix(".joblib")).exists():
            raise
        raise InputError(f"{error} The model is saved as {model.export(spare)} instead.") from error


def _json_or_text(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except json.JSONDecodeError:
        return text
