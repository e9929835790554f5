"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import signal
import sys
import warnings
from typing import Any

import click

from autoimb.cli import fitting, using
from autoimb.errors import AutoImbError, AutoImbWarning, naming_lack_of_memory
from autoimb.utils.text import printable, show_line
from autoimb.version import __version__

MISTAKE, INTERRUPTED = 2, 130


@click.group(
    commands=[
        fitting.fit,
        using.predict,
        using.evaluate,
        using.adjust,
        fitting.refit,
        using.compare,
        using.suggest,
        using.drift,
        using.inspect,
    ],
    context_settings={"show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, message="autoimb %(version)s")
def app() -> None:
    """Automatic model selection for imbalanced data."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    show_line(printable(f"Warning: {message}"))


def main() -> None:
    """Run a command. A user's mistake gets one message and exit status 2."""
    gc.disable()  # Reading the flags imports much too. `quick_imports` starts the collector again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It then does all that Ctrl-C does.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be beyond the terminal's encoding.
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("default", AutoImbWarning)
        warnings.showwarning = _show_warning
        try:
            with naming_lack_of_memory():
                sys.exit(app(prog_name="autoimb", standalone_mode=False) or 0)
        except click.ClickException as error:
            error.show()
            sys.exit(MISTAKE)
        except click.Abort:
            sys.exit(INTERRUPTED)
        except AutoImbError as error:
            show_line(printable(f"Error: {error}"))
            sys.exit(MISTAKE)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        finally:
            gc.enable()
