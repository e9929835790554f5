"""Arguments and flags that several commands share."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

UNMET_CONSTRAINT = 3

Data = Annotated[
    str, Argument(help="A CSV, TSV, Parquet or Excel file, or - for standard input.", show_default=False)
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A .joblib file from `autoimb fit`.", show_default=False)
]
Separator = Annotated[
    str | None, Option(help="The character between cells, if it cannot be told from the file.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark, if it cannot be told from the file.")]
Encoding = Annotated[str | None, Option(help="The file's text encoding, such as cp1250.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first line names the columns.", show_default=False),
]
DateFormat = Annotated[str | None, Option(help="How dates are written, such as %d/%m/%Y.")]
Trusted = Annotated[
    bool, Option("--trusted", help="Load a model that holds your own classes. That runs code from the file.")
]
PackNumbers = Annotated[
    bool, Option("--pack-numbers", help="For .onnx: one input for all the numbers, dates and durations.")
]
History = Annotated[str | None, Option(metavar="FILE", help="Earlier rows, for a model with entities.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
TableOut = Annotated[
    Path | None, Option(help="A CSV, TSV or Parquet file. By default CSV goes to standard output.")
]
Target = Annotated[str | None, Option(metavar="COL", help="The labels; by default as in training.")]
Timestamps = Annotated[str | None, Option(metavar="COL", help="A column of times: train on the past.")]
Jobs = Annotated[int, Option(metavar="N", help="Threads; -1 for every core.")]
Weight = Annotated[str | None, Option(metavar="COL", help="A column of row weights.")]
Groups = Annotated[str | None, Option(metavar="COL", help="A column whose equal values belong together.")]


def names(help: str, metavar: str = "COL") -> Any:
    return Option(metavar=metavar, help=f"{help} Repeat the flag, or separate names by commas.")


def split(values: Sequence[str] | None, whole: Container[str] = ()) -> list[str] | None:
    """Names from repeated or comma-separated flags. A column's own name may hold a comma."""
    if not values:
        return None
    return [name for value in values for name in ([value] if value in whole else value.split(","))]
