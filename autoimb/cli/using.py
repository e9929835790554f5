"""The commands that use a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from autoimb.cli import flags
from autoimb.errors import InputError
from autoimb.utils.atomic import check_output
from autoimb.utils.text import labelled_lines, printable


def predict(
    model: flags.ModelFile,
    data: flags.Data,
    out: flags.TableOut = None,
    keep: Annotated[list[str] | None, flags.names("Columns to copy to the output.")] = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_format: flags.DateFormat = None,
) -> None:
    """Write a prediction and a probability for each row."""
    from autoimb.cli.reading import batches_for
    from autoimb.cli.results import predictions
    from autoimb.files import Dialect, write_table
    from autoimb.model.file import load

    out = out and check_output(out, [model, data])
    pipeline = load(model)
    batches = batches_for(pipeline, data, Dialect(separator, decimal, encoding, date_format))
    write_table(predictions(pipeline, batches, keep or []), out)


def evaluate(
    model: flags.ModelFile,
    data: flags.Data,
    target: Annotated[
        str | None, Option(metavar="COL", help="The labels; by default as in training.")
    ] = None,
    weight: flags.Weight = None,
    groups: flags.Groups = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    from autoimb.cli.reading import labelled, narrowed, rows_for
    from autoimb.cli.results import print_json
    from autoimb.files import Dialect
    from autoimb.model.file import load

    pipeline = load(model)
    if not (target := target or pipeline.card.target):
        raise InputError("The model's labels had no column name. Name the file's column with --target.")
    dialect = Dialect(separator, decimal, encoding, date_format)
    frame, target = labelled(rows_for(pipeline, data, dialect, [weight] if weight else []), target)
    # A model of an array reads by position, and the labels must not take a place.
    rows = frame if pipeline.schema.named else narrowed(pipeline.schema, frame.drop(columns=target))
    result = pipeline.evaluate(rows, frame[target], weight, groups)
    print_json(result.to_dict()) if as_json else print(result)


def adjust(
    model: flags.ModelFile,
    out: Annotated[Path, Option(help="The new model: .joblib or .onnx.")],
    metric: Annotated[str | None, Option(help="Choose the decision rule for this metric or cost.")] = None,
    prevalence: Annotated[float | None, Option(metavar="P", help="The rare class's share in use.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Copy a model with another decision rule, prevalence or format, without training."""
    from autoimb.cli.results import print_saved
    from autoimb.model.file import check_model_path, load

    check_model_path(out, (model,))
    if metric is None and prevalence is None and out.suffix.lower() != ".onnx":
        raise InputError(
            "There is nothing to adjust. Pass --metric or --prevalence, or an --out that ends in .onnx."
        )
    pipeline = load(model)
    if prevalence is not None:
        pipeline = pipeline.with_prevalence(prevalence, metric)
    elif metric is not None:
        pipeline = pipeline.with_decision(metric)
    pipeline.export(out)
    print_saved(pipeline, out, as_json)
    if pipeline.constraint_met_ is False:
        raise Exit(flags.UNMET_CONSTRAINT)


def suggest(
    model: flags.ModelFile,
    data: flags.Data,
    n: Annotated[int, Option(help="How many rows.")] = 100,
    out: flags.TableOut = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_format: flags.DateFormat = None,
) -> None:
    """Write the rows most worth labelling next, each with its position (from 0) in the file."""
    import pandas as pd

    from autoimb.cli.reading import rows_for
    from autoimb.cli.results import beside
    from autoimb.files import Dialect, write_table
    from autoimb.model.file import load

    out = out and check_output(out, [model, data])
    pipeline = load(model)
    frame = rows_for(pipeline, data, Dialect(separator, decimal, encoding, date_format))
    positions = pipeline.suggest_labels(frame, n)
    rows = frame.iloc[positions]
    results = pd.DataFrame(
        {"position": positions, "probability": pipeline.predict_risk(rows)}, index=rows.index
    )
    write_table([beside(rows, results)], out)


def drift(
    model: flags.ModelFile,
    data: flags.Data,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_format: flags.DateFormat = None,
    as_json: flags.AsJson = False,
) -> None:
    """Compare recent rows with the training data."""
    from autoimb.cli.reading import rows_for
    from autoimb.cli.results import print_json
    from autoimb.files import Dialect
    from autoimb.model.file import load

    pipeline = load(model)
    result = pipeline.drift(rows_for(pipeline, data, Dialect(separator, decimal, encoding, date_format)))
    print_json(result.to_dict()) if as_json else print(result)


def inspect(model: flags.ModelFile, as_json: flags.AsJson = False) -> None:
    """Show what a model is, what it reads, and what it needs to be served."""
    from autoimb.cli.results import describe, print_json
    from autoimb.model.file import load

    pipeline = load(model)
    facts = describe(pipeline, model)
    if as_json:
        print_json(facts)
        return
    columns = [f"  {line}" for line in labelled_lines(pipeline.schema.kinds.items() or [("(sparse)", "")])]
    lines = [
        f"Format      {facts['format']}, made on Python {facts['versions']['python']}",
        "",
        "Columns",
        *columns,
    ]
    lines += ["", "Requirements", *(f"  {requirement}" for requirement in facts["requirements"])]
    print(pipeline.summary(), *map(printable, lines), sep="\n")
