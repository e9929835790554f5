"""The commands that use a saved model."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, command, option

from autoimb.cli import flags
from autoimb.cli.startup import quick_imports
from autoimb.errors import InputError
from autoimb.utils.atomic import check_output
from autoimb.utils.text import labelled_lines, printable

if TYPE_CHECKING:
    from autoimb.io import Dialect


@command()
@flags.model_file
@flags.table_out
@flags.names("--keep", "Columns to copy to the output.")
@option("--reasons", default=0, metavar="N", help="Add each row's N strongest reasons for a high risk.")
@option("--n-jobs", type=int, metavar="N", help="Threads; -1 for every core. By default as in `autoimb fit`.")
@flags.trusted
@flags.data
def predict(
    path: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    trusted: bool,
    out: Path | None,
    keep: Sequence[str],
    reasons: int,
    n_jobs: int | None,
) -> None:
    """Write a prediction and a probability for each row."""
    with quick_imports():
        from autoimb.cli.reading import batches_with_history, open_model
        from autoimb.cli.results import predictions
        from autoimb.io import write_table

    out = out and check_output(out, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    if n_jobs is not None:
        model = model.with_n_jobs(n_jobs)
    batches = batches_with_history(model, data, history, dialect)
    write_table(predictions(model, batches, keep, reasons), out)


@command()
@flags.model_file
@flags.target
@flags.weight
@flags.groups
@option("--by", metavar="COL", help="Also measure each segment of this column.")
@option("--report", type=Path, help="Also write an HTML report on these rows.")
@flags.trusted
@flags.data
@flags.as_json
def evaluate(
    path: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    trusted: bool,
    target: str | None,
    weight: str | None,
    groups: str | None,
    by: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Measure a model on labelled rows."""
    with quick_imports():
        from autoimb.analysis import evaluation
        from autoimb.cli.reading import labelled_for, open_model
        from autoimb.cli.results import print_result

    report = report and check_output(report, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    rows, y = labelled_for(model, data, dialect, target, weight, history)
    if report:
        from autoimb.display.held_out import HeldOut

        found = HeldOut.of(model, rows, y, weight, groups, by)
        print_result(found.evaluation, as_json)
        found.write_report(report)
    else:
        print_result(evaluation.evaluate(model, rows, y, weight, groups, model.metric, by), as_json)


@command()
@argument("champion", type=Path)
@argument("challenger", type=Path)
@flags.target
@flags.weight
@flags.groups
@flags.trusted
@flags.data
@flags.as_json
def compare(
    champion: Path,
    challenger: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    trusted: bool,
    target: str | None,
    weight: str | None,
    groups: str | None,
    as_json: bool,
) -> None:
    """Measure how much better a challenger is than the model in use, on the same labelled rows."""
    with quick_imports():
        from autoimb.analysis.comparison import compare_models
        from autoimb.cli.reading import labelled_for, open_model, target_of
        from autoimb.cli.results import print_result

    if "-" in (data, history):
        raise InputError("Each model reads the rows in turn, so they cannot be piped. Pass a file.")
    models = [open_model(path, trusted, date_format) for path in (champion, challenger)]
    target = target_of(models[0], target)
    rows, labels = zip(
        *(
            labelled_for(each, data, dialect, target, weight, history if each.history_plan else None)
            for each in models
        ),
        strict=True,
    )
    print_result(compare_models(models, rows, labels[0], groups, weight), as_json)


@command()
@flags.model_file
@flags.model_out(required=True)
@option("--metric", help="Choose the decision rule for this metric or cost.")
@option("--prevalence", type=float, metavar="P", help="The rare class's share in use.")
@option("--threshold", type=float, metavar="P", help="Flag the rows with this risk or more.")
@flags.pack_numbers
@flags.trusted
@flags.as_json
def adjust(
    path: Path,
    out: Path,
    metric: str | None,
    prevalence: float | None,
    threshold: float | None,
    pack_numbers: bool,
    trusted: bool,
    as_json: bool,
) -> None:
    """Copy a model with another decision rule, prevalence or format, without training."""
    with quick_imports():
        from autoimb.cli.results import print_saved
        from autoimb.fitted import load
        from autoimb.model.file import check_model_path

    check_model_path(out, pack_numbers, (path,))
    if metric is None and prevalence is None and threshold is None and out.suffix.lower() != ".onnx":
        raise InputError(
            "There is nothing to adjust. Pass --metric, --prevalence or --threshold, or an --out that "
            "ends in .onnx."
        )
    pipeline = load(path, trusted)
    if prevalence is not None:
        pipeline = pipeline.with_prevalence(prevalence, metric)
    elif metric is not None:
        pipeline = pipeline.with_decision(metric)
    if threshold is not None:
        pipeline = pipeline.with_threshold(threshold)
    pipeline.export(out, pack_numbers=pack_numbers)
    print_saved(pipeline.model, out, as_json)
    if pipeline.constraint_met_ is False:
        sys.exit(flags.UNMET_CONSTRAINT)


@command()
@flags.model_file
@option("--n", default=100, help="How many rows.")
@flags.table_out
@flags.trusted
@flags.data
def suggest(
    path: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    trusted: bool,
    n: int,
    out: Path | None,
) -> None:
    """Write the rows most worth labelling next, each with its position (from 0) in the file."""
    with quick_imports():
        import pandas as pd
        import pyarrow as pa

        from autoimb.analysis.suggest import suggest_labels
        from autoimb.cli.reading import batches_with_history, open_model
        from autoimb.cli.results import beside
        from autoimb.io import write_table

    out = out and check_output(out, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    frames, cells = zip(*batches_with_history(model, data, history, dialect), strict=True)
    frame = pd.concat(frames)
    positions = suggest_labels(model, frame, n)
    risk = model.proba(model.read_some(frame.iloc[positions]))[model.labels.rare]
    rows = pa.Table.from_batches(cells).take(positions)
    write_table([beside(rows, {"position": positions, "probability": risk})], out)


@command()
@flags.model_file
@flags.trusted
@flags.data
@flags.as_json
def drift(
    path: Path,
    data: str,
    history: str | None,
    dialect: Dialect,
    date_format: str | None,
    trusted: bool,
    as_json: bool,
) -> None:
    """Compare recent rows with the training data."""
    with quick_imports():
        from autoimb.analysis.drift import find_drift
        from autoimb.cli.reading import open_model, rows_for, with_history
        from autoimb.cli.results import print_result

    model = open_model(path, trusted, date_format)
    result = find_drift(model, with_history(model, rows_for(model, data, dialect), history, dialect))
    print_result(result, as_json)


@command()
@flags.model_file
@flags.trusted
@flags.as_json
def inspect(path: Path, trusted: bool, as_json: bool) -> None:
    """Show what a model is, what it reads, and what it needs to be served."""
    with quick_imports():
        from autoimb.analysis.summary import summarise
        from autoimb.cli.results import describe, print_json
        from autoimb.model.file import read_model

    model = read_model(path, trusted)
    facts, provenance = describe(model, path), model.card.provenance
    if as_json:
        print_json(facts)
        return
    columns = [f"  {line}" for line in labelled_lines(model.schema.kinds.items() or [("(sparse)", "")])]
    lines = [
        f"Format      {facts['format']}, made on Python {facts['versions']['python']}",
        *(f"{label:<10}  {text}" for label, text in (provenance.lines() if provenance else [])),
        "",
        "Columns",
        *columns,
    ]
    lines += ["", "Requirements", *(f"  {requirement}" for requirement in facts["requirements"])]
    print(summarise(model), *map(printable, lines), sep="\n")
