"""Where a table's bytes come from: a file, a folder, an archive or standard input."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from autoimb.errors import InputError, listing

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PARQUET = b"PAR1\x15"
_WORKBOOK_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    """A table that can be read more than once. Its `name` is what messages call it."""

    name: str
    path: Path

    def is_parquet(self) -> bool:
        return self.path.is_dir() or self._starts_with(_PARQUET)

    def is_workbook(self) -> bool:
        if not self._starts_with(_ZIP):
            return self._starts_with(_OLD_EXCEL)
        with zipfile.ZipFile(self.path) as archive:
            return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())

    def open(self) -> IO[bytes]:
        """The bytes, decompressed. The content decides how, since standard input has no suffix."""
        openers: dict[bytes, Callable[[Path], Any]] = {
            b"\x1f\x8b": gzip.open,
            b"BZh": bz2.open,
            b"\xfd7zXZ": lzma.open,
            b"\x28\xb5\x2f\xfd": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
            _ZIP: self._open_only_member,
        }
        opener = next((opener for magic, opener in openers.items() if self._starts_with(magic)), None)
        return opener(self.path) if opener else self.path.open("rb")

    def _starts_with(self, magic: bytes) -> bool:
        with self.path.open("rb") as file:
            return file.read(len(magic)) == magic

    def _open_only_member(self, path: Path) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not _is_clutter(name)]
            if len(names) != 1:
                raise InputError(
                    f"{self.name} holds {len(names)} files ({listing(names)}). Unpack the table."
                )
            try:
                return archive.open(names[0])
            except RuntimeError as error:
                raise InputError(f"{self.name} is encrypted or packed unusually. Unpack it first.") from error


@contextmanager
def opened(source: str | Path) -> Iterator[Source]:
    """The source, for a block in which every failure to read it becomes an InputError."""
    name = "standard input" if str(source) == "-" else repr(str(source))
    try:
        with ExitStack() as stack:
            yield Source(name, _rereadable(Path(source), stack))
    except FileNotFoundError as error:
        raise InputError(f"There is no file {name}. Check the path.") from error
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(
                f"Cannot read {name}: {error.strerror}. Check the path and its rights."
            ) from error
        raise InputError(
            f"Cannot read {name}, which seems damaged ({error}). Save or copy it again."
        ) from error


def _rereadable(path: Path, stack: ExitStack) -> Path:
    """The path, or a temporary copy of a pipe: on disk, so that its size costs no memory."""
    if str(path) != "-" and not path.is_fifo():
        return path
    pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="autoimb-"))) / "input"
    with copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _is_clutter(member: str) -> bool:
    return member.endswith(("/", ".DS_Store")) or member.startswith("__MACOSX/")
