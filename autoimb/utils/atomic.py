"""Output files: checked before the work starts, and replaced whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from autoimb.errors import InputError

StrPath = str | os.PathLike[str]

#: Where the shell has redirected a file to standard input, this is that file.
_STANDARD_INPUT = Path("/dev/stdin")


def check_output(path: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
    """The path, if a file can be written there without replacing one of the inputs."""
    output = Path(path)
    try:
        problem = _problem(output, inputs)
    except OSError as error:
        raise _write_error(output, error) from error
    if problem:
        raise InputError(f"Cannot write {str(output)!r}: {problem}")
    return output


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a binary file that takes the path's place only once it is complete and on disk."""
    output = Path(path)
    try:
        with output.open("wb") if _is_stream(output) else _replacing(_behind_links(output)) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _write_error(output, error) from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    # Not tempfile, whose files are private to their owner whatever the umask says.
    draft = target.with_name(f".autoimb-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _problem(output: Path, inputs: Iterable[StrPath]) -> str | None:
    folder = _behind_links(output).parent
    if output.is_dir():
        return "it is a folder. Give the name of a file."
    if _is_stream(output):
        return None
    if not folder.is_dir():
        return f"there is no folder {str(folder)!r}. Create it, or choose another path."
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"the folder {str(folder)!r} is not writable. Choose another folder."
    for source in map(Path, inputs):
        if _same_file(output, _STANDARD_INPUT if str(source) == "-" else source):
            return f"it is the same file as the input {str(source)!r}. Choose another name."
    return None


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return _behind_links(one) == _behind_links(other)


def _behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device such as /dev/null, which must be written to, never replaced."""
    return path.is_fifo() or path.is_char_device()


def _write_error(output: Path, error: OSError) -> InputError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "Free some space, or choose another disk." if full else "Choose another path."
    return InputError(f"Cannot write {str(output)!r}: {error.strerror or error}. {remedy}")
