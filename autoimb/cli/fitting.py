"""The commands that train a model."""

from __future__ import annotations

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import command, option

from autoimb.cli import flags
from autoimb.cli.startup import quick_imports
from autoimb.errors import AutoImbWarning, InputError
from autoimb.utils.interrupts import counting_interrupts

if TYPE_CHECKING:
    from autoimb.data.table import Table
    from autoimb.io import Dialect


@command()
@option("--target", required=True, metavar="COL", help="The column of labels.")
@flags.model_out(default=Path("model.joblib"))
@flags.pack_numbers
@option("--metric", default="f1", help="Such as average_precision, recall@precision=0.9, cost:fp=1,fn=20.")
@option("--time-budget", type=float, metavar="S", help="Seconds to fit in; by default at most 60.")
@option("--n-trials", type=int, metavar="N", help="Trials in all. Alone, it makes runs repeat.")
@option("--report", type=Path, help="Also write an HTML report.")
@option("--pos-label", help="The rare class; by default the smallest.")
@flags.groups
@flags.timestamps
@option("--gap", help="How long a label takes to arrive, such as 7D.")
@flags.names("--entities", "Who or what a row is about: learn from their past.")
@flags.weight
@flags.names("--drop", "Columns that are no features.")
@flags.names("--categorical", "Columns of codes, not quantities.")
@option("--cv", type=int, metavar="N", help="Folds; by default they adapt to the rare rows.")
@flags.names("--learners", "Only these learners.", "NAME")
@flags.names("--resamplers", "Only these resamplers.", "NAME")
@option("--ratio", type=float, help="Pin the ratio after resampling, up to 1.")
@option("--class-weight", help='Pin: none, balanced, a power, or {"yes": 5}.')
@option("--derive/--no-derive", default=True, help="Look for ratios, differences and crosses of columns.")
@flags.names("--monotone", "The risk may only rise (1) or fall (-1).", "COL=1")
@option("--blend/--no-blend", default=True, help="Allow a blend, or ship the single winner.")
@option("--calibration", default="auto", help="auto, sigmoid or isotonic.")
@option("--storage", type=Path, help="Keep finished trials here, and resume from them.")
@option("--scheduler", metavar="ADDRESS", help="Run trials on this Dask cluster.")
@flags.n_jobs
@option("--random-state", default=0, metavar="SEED", help="Seeds folds, search and learners.")
@option("--verbose", default=1, metavar="0|1", help="0 shows no progress.")
@flags.data
@flags.as_json
def fit(
    data: str,
    history: str | None,
    dialect: Dialect,
    target: str,
    weight: str | None,
    groups: str | None,
    timestamps: str | None,
    out: Path,
    pack_numbers: bool,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Search for the best model of a table, and save it."""
    with quick_imports():
        from autoimb.cli import reading
        from autoimb.estimator import AutoImbalance
        from autoimb.model.file import check_model_path
        from autoimb.options import read_options
        from autoimb.utils.atomic import check_output

    columns = {name: options.pop(name) for name in ("drop", "categorical", "entities")}
    model = AutoImbalance(**options).set_params(
        learners=flags.split(options["learners"]),
        resamplers=flags.split(options["resamplers"]),
        class_weight=_json_or_text(options["class_weight"]),
        monotone=_directions(options["monotone"]),
    )
    read_options(model.get_params())
    check_model_path(out, pack_numbers)
    check_table = _onnx_check(pack_numbers) if out.suffix.lower() == ".onnx" else None
    paths = [path for path in (out, report, model.storage) if path]
    if len({check_output(path, [data, history or data]).resolve() for path in paths}) < len(paths):
        raise InputError("--out, --report and --storage must be different files.")

    as_written = [*columns["categorical"], *(flags.split(columns["categorical"]) or [])]
    frame, target, earlier = reading.read_training(
        data, history, dialect, target, as_written, bool(columns["entities"])
    )
    model.set_params(**{name: flags.split(given, frame.columns) for name, given in columns.items()})

    with _training():
        model._fit(frame, target, weight, groups, timestamps, earlier, check_table=check_table)
        _save(model, out, pack_numbers, as_json)
    if report:
        model.report(report)
    if model.constraint_met_ is False:
        sys.exit(flags.UNMET_CONSTRAINT)


@command()
@flags.model_file
@flags.model_out(required=True)
@flags.pack_numbers
@flags.target
@flags.weight
@flags.groups
@flags.timestamps
@flags.n_jobs
@flags.trusted
@flags.data
@flags.as_json
def refit(
    path: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    target: str | None,
    weight: str | None,
    groups: str | None,
    timestamps: str | None,
    out: Path,
    pack_numbers: bool,
    n_jobs: int,
    trusted: bool,
    as_json: bool,
) -> None:
    """Train a model's members again on new rows, with no search. Named columns are remembered."""
    with quick_imports():
        from autoimb import retraining
        from autoimb.cli import reading
        from autoimb.fitted import FittedPipeline, import_onnx
        from autoimb.model.file import check_model_path

    check_model_path(out, pack_numbers, (path, data, history or data))
    if out.suffix.lower() == ".onnx":
        import_onnx()
    old = reading.open_model(path, trusted, date_format)
    categories = [column.name for column in old.schema.by_kind["category"]]
    frame, target, earlier = reading.read_training(
        data, history, dialect, reading.target_of(old, target), categories, old.history_plan is not None
    )
    options: dict[str, Any] = {"n_jobs": n_jobs} | ({"date_format": date_format} if date_format else {})
    with _training():
        model = retraining.refit(
            FittedPipeline.from_model(old), frame, target, weight, groups, timestamps, earlier, **options
        )
        _save(model, out, pack_numbers, as_json)
    if model.constraint_met_ is False:
        sys.exit(flags.UNMET_CONSTRAINT)


def _directions(flagged: Sequence[str]) -> dict[str, Any] | None:
    """From items such as income=-1. A comma parts two items only after a direction."""
    items = [item.rpartition("=") for each in flagged for item in re.split(r"(?<=[=+-]\d),", each)]
    return {name: _json_or_text(way.removeprefix("+")) for name, _, way in items} or None


def _onnx_check(pack_numbers: bool) -> Callable[[Table], object]:
    """Refuses a missing extra now. The check that it gives refuses columns that ONNX cannot read."""
    from autoimb.fitted import import_onnx

    import_onnx()
    from autoimb.onnx.inputs import Inputs

    return lambda table: Inputs.of_schema(table.schema, list(table.costs), pack_numbers)


@contextmanager
def _training() -> Iterator[None]:
    """An interrupt that the search defers waits for the save too. The summary holds every warning."""
    with counting_interrupts(), warnings.catch_warnings(action="ignore", category=AutoImbWarning):
        yield


def _save(model: Any, out: Path, pack_numbers: bool, as_json: bool) -> None:
    """A search is not lost because its winner has no ONNX form."""
    from autoimb.cli.results import print_saved

    try:
        model.export(out, pack_numbers=pack_numbers)
    except InputError as error:
        if out.suffix.lower() != ".onnx":
            raise
        spares = (out.with_name(f"{out.stem}{number or ''}.joblib") for number in count())
        spare = model.export(next(path for path in spares if not path.exists()))
        raise InputError(f"{error} The model is saved as {spare} instead.") from error
    print_saved(model.pipeline_.model, out, as_json)


def _json_or_text(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except json.JSONDecodeError:
        return text
