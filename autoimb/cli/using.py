"""The commands that use a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from autoimb.cli import flags
from autoimb.cli.startup import quick_imports
from autoimb.errors import InputError
from autoimb.utils.atomic import check_output
from autoimb.utils.text import labelled_lines, printable


def predict(
    path: flags.ModelFile,
    data: flags.Data,
    out: flags.TableOut = None,
    keep: Annotated[list[str] | None, flags.names("Columns to copy to the output.")] = None,
    reasons: Annotated[
        int, Option(metavar="N", help="Add each row's N strongest reasons for a high risk.")
    ] = 0,
    n_jobs: Annotated[
        int | None, Option(metavar="N", help="Threads; -1 for every core. By default as in `autoimb fit`.")
    ] = None,
    history: flags.History = None,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
) -> None:
    """Write a prediction and a probability for each row."""
    with quick_imports():
        from autoimb.cli.reading import batches_with_history, open_model
        from autoimb.cli.results import predictions
        from autoimb.io import Dialect, write_table

    out = out and check_output(out, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    if n_jobs is not None:
        model = model.with_n_jobs(n_jobs)
    batches = batches_with_history(model, data, history, Dialect(separator, decimal, encoding, header))
    write_table(predictions(model, batches, keep or [], reasons), out)


def evaluate(
    path: flags.ModelFile,
    data: flags.Data,
    target: flags.Target = None,
    weight: flags.Weight = None,
    groups: flags.Groups = None,
    by: Annotated[str | None, Option(metavar="COL", help="Also measure each segment of this column.")] = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report on these rows.")] = None,
    history: flags.History = None,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    with quick_imports():
        from autoimb.analysis import evaluation
        from autoimb.cli.reading import labelled_for, open_model
        from autoimb.cli.results import print_result
        from autoimb.io import Dialect

    report = report and check_output(report, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    rows, y = labelled_for(
        model, data, Dialect(separator, decimal, encoding, header), target, weight, history
    )
    print_result(evaluation.evaluate(model, rows, y, weight, groups, model.metric, by), as_json)
    if report:
        from autoimb.display.held_out import write_held_out_report

        write_held_out_report(model, report, rows, y, weight, groups, by)


def compare(
    champion: Annotated[Path, Argument(help="The model in use.", show_default=False)],
    challenger: Annotated[Path, Argument(help="The model that might replace it.", show_default=False)],
    data: flags.Data,
    target: flags.Target = None,
    weight: flags.Weight = None,
    groups: flags.Groups = None,
    history: flags.History = None,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure how much better one model is than another, on the same labelled rows."""
    with quick_imports():
        from autoimb.analysis.comparison import compare_models
        from autoimb.cli.reading import labelled_for, open_model, target_of
        from autoimb.cli.results import print_result
        from autoimb.io import Dialect

    if "-" in (data, history):
        raise InputError("Each model reads the rows in turn, so they cannot be piped. Pass a file.")
    models = [open_model(path, trusted, date_format) for path in (champion, challenger)]
    dialect, target = Dialect(separator, decimal, encoding, header), target_of(models[0], target)
    rows, labels = zip(
        *(
            labelled_for(each, data, dialect, target, weight, history if each.history_plan else None)
            for each in models
        ),
        strict=True,
    )
    print_result(compare_models(models, rows, labels[0], groups, weight), as_json)


def adjust(
    path: flags.ModelFile,
    out: Annotated[Path, Option(help="The new model: .joblib or .onnx.")],
    metric: Annotated[str | None, Option(help="Choose the decision rule for this metric or cost.")] = None,
    prevalence: Annotated[float | None, Option(metavar="P", help="The rare class's share in use.")] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Flag the rows with this risk or more.")
    ] = None,
    pack_numbers: flags.PackNumbers = False,
    trusted: flags.Trusted = False,
    as_json: flags.AsJson = False,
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
        raise Exit(flags.UNMET_CONSTRAINT)


def suggest(
    path: flags.ModelFile,
    data: flags.Data,
    n: Annotated[int, Option(help="How many rows.")] = 100,
    out: flags.TableOut = None,
    history: flags.History = None,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
) -> None:
    """Write the rows most worth labelling next, each with its position (from 0) in the file."""
    with quick_imports():
        import pandas as pd
        import pyarrow as pa

        from autoimb.analysis.suggest import suggest_labels
        from autoimb.cli.reading import batches_with_history, open_model
        from autoimb.cli.results import beside
        from autoimb.io import Dialect, write_table

    out = out and check_output(out, [path, data, history or data])
    model = open_model(path, trusted, date_format)
    frames, cells = zip(
        *batches_with_history(model, data, history, Dialect(separator, decimal, encoding, header)),
        strict=True,
    )
    frame = pd.concat(frames)
    positions = suggest_labels(model, frame, n)
    risk = model.proba(model.read_some(frame.iloc[positions]))[model.labels.rare]
    rows = pa.Table.from_batches(cells).take(positions)
    write_table([beside(rows, {"position": positions, "probability": risk})], out)


def drift(
    path: flags.ModelFile,
    data: flags.Data,
    history: flags.History = None,
    trusted: flags.Trusted = False,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Compare recent rows with the training data."""
    with quick_imports():
        from autoimb.analysis.drift import find_drift
        from autoimb.cli.reading import open_model, rows_for, with_history
        from autoimb.cli.results import print_result
        from autoimb.io import Dialect

    model = open_model(path, trusted, date_format)
    dialect = Dialect(separator, decimal, encoding, header)
    result = find_drift(model, with_history(model, rows_for(model, data, dialect), history, dialect))
    print_result(result, as_json)


def inspect(path: flags.ModelFile, trusted: flags.Trusted = False, as_json: flags.AsJson = False) -> None:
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
