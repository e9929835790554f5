"""The commands that use a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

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
    write_table(predictions(model, batches, keep or []), out)


def evaluate(
    path: flags.ModelFile,
    data: flags.Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The labels; by default as in training.")
    ] = None,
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
    """Measure a model on labelled rows."""
    with quick_imports():
        from autoimb.analysis import evaluation
        from autoimb.cli.reading import labelled, narrowed, open_model, rows_for, with_history
        from autoimb.cli.results import print_result
        from autoimb.io import Dialect

    model = open_model(path, trusted, date_format)
    if not (target := target or model.card.target):
        raise InputError("The model's labels had no column name. Name the file's column with --target.")
    dialect = Dialect(separator, decimal, encoding, header)
    frame = with_history(
        model, rows_for(model, data, dialect, [weight] if weight else []), history, dialect, target
    )
    frame, target = labelled(frame, target)
    # A model of an array reads by position, and the labels must not take a place.
    rows = frame if model.schema.named else narrowed(model.schema, frame.drop(columns=target))
    result = evaluation.evaluate(model, rows, frame[target], weight, groups, model.metric)
    print_result(result, as_json)


def adjust(
    path: flags.ModelFile,
    out: Annotated[Path, Option(help="The new model: .joblib or .onnx.")],
    metric: Annotated[str | None, Option(help="Choose the decision rule for this metric or cost.")] = None,
    prevalence: Annotated[float | None, Option(metavar="P", help="The rare class's share in use.")] = None,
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
    if metric is None and prevalence is None and out.suffix.lower() != ".onnx":
        raise InputError(
            "There is nothing to adjust. Pass --metric or --prevalence, or an --out that ends in .onnx."
        )
    pipeline = load(path, trusted)
    if prevalence is not None:
        pipeline = pipeline.with_prevalence(prevalence, metric)
    elif metric is not None:
        pipeline = pipeline.with_decision(metric)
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
    facts = describe(model, path)
    if as_json:
        print_json(facts)
        return
    columns = [f"  {line}" for line in labelled_lines(model.schema.kinds.items() or [("(sparse)", "")])]
    lines = [
        f"Format      {facts['format']}, made on Python {facts['versions']['python']}",
        "",
        "Columns",
        *columns,
    ]
    lines += ["", "Requirements", *(f"  {requirement}" for requirement in facts["requirements"])]
    print(summarise(model), *map(printable, lines), sep="\n")
