"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer

from autoimb.cli import fitting, using
from autoimb.errors import AutoImbError, AutoImbWarning
from autoimb.utils.text import printable
from autoimb.version import __version__

MISTAKE = 2

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    fitting.fit,
    using.predict,
    using.evaluate,
    using.adjust,
    fitting.refit,
    using.compare,
    using.suggest,
    using.drift,
    using.inspect,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"autoimb {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Automatic model selection for imbalanced data."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(printable(f"Warning: {message}"), file=sys.stderr)


def main() -> None:
    """Run a command. A user's mistake gets one message and exit status 2."""
    gc.disable()  # Reading the flags imports much too. `quick_imports` starts the collector again.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be beyond the terminal's encoding.
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("default", AutoImbWarning)
        warnings.showwarning = _show_warning
        try:
            app(prog_name="autoimb")
        except AutoImbError as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
            sys.exit(MISTAKE)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        finally:
            gc.enable()
