"""Arguments and flags that several commands share."""

from collections.abc import Callable, Container, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from click import argument, option

UNMET_CONSTRAINT = 3

Command = Callable[..., None]


def names(flag: str, help: str, metavar: str = "COL") -> Callable[[Command], Command]:
    return option(
        flag, multiple=True, metavar=metavar, help=f"{help} Repeat the flag, or separate names by commas."
    )


def model_out(**settings: Any) -> Callable[[Command], Command]:
    return option("--out", type=Path, help="The model to write: .joblib or .onnx.", **settings)


def data(command: Command) -> Command:
    """The argument DATA, and the flags that say how to read it. Four of them reach it as one `dialect`."""

    @argument("data")
    @option("--history", metavar="FILE", help="Earlier rows, for a model with entities.")
    @option("--separator", help="The character between cells, if it cannot be told from the file.")
    @option("--decimal", help="The decimal mark, if it cannot be told from the file.")
    @option("--encoding", help="The file's text encoding, such as cp1250.")
    @option("--header/--no-header", default=None, help="Whether the first line names the columns.")
    @option("--date-format", help="How dates are written, such as %d/%m/%Y.")
    @wraps(command)
    def with_dialect(
        separator: str | None, decimal: str | None, encoding: str | None, header: bool | None, **others: Any
    ) -> None:
        from autoimb.io import Dialect

        command(dialect=Dialect(separator, decimal, encoding, header), **others)

    with_dialect.__doc__ = (
        f"{command.__doc__}\n\nDATA is a CSV, TSV, Parquet or Excel file, or - for standard input."
    )
    return with_dialect


model_file = argument("path", metavar="MODEL", type=Path)
trusted = option(
    "--trusted", is_flag=True, help="Load a model that holds your own classes. That runs code from the file."
)
pack_numbers = option(
    "--pack-numbers", is_flag=True, help="For .onnx: one input for all the numbers, dates and durations."
)
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
table_out = option(
    "--out", type=Path, help="A CSV, TSV or Parquet file. By default CSV goes to standard output."
)
target = option("--target", metavar="COL", help="The labels; by default as in training.")
timestamps = option("--timestamps", metavar="COL", help="A column of times: train on the past.")
n_jobs = option("--n-jobs", default=-1, metavar="N", help="Threads; -1 for every core.")
weight = option("--weight", metavar="COL", help="A column of row weights.")
groups = option("--groups", metavar="COL", help="A column whose equal values belong together.")


def split(values: Sequence[str] | None, whole: Container[str] = ()) -> list[str] | None:
    """Names from repeated or comma-separated flags. A column's own name may hold a comma."""
    if not values:
        return None
    return [name for value in values for name in ([value] if value in whole else value.split(","))]
