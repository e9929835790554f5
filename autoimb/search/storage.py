"""Where a search is stored, and whether this search may resume from there."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial

from autoimb.errors import InputError
from autoimb.options import Options
from autoimb.search.journal import STUDY_NAME, Journal
from autoimb.utils.atomic import StrPath, atomic_write, check_output
from autoimb.version import STORAGE_FORMAT


@dataclass(frozen=True)
class Storage:
    path: Path

    @property
    def folder(self) -> Path:
        return self.path.with_name(self.path.name + ".predictions")

    @property
    def _record(self) -> Path:
        return self.folder / "search.json"

    def stored(self) -> dict[str, Any]:
        """What the stored search was made for; empty if there is none yet."""
        if not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size):
            return {}
        try:
            if self.path.is_file() and self._study_name() == STUDY_NAME:
                return dict(json.loads(self._record.read_text()))
        except OSError, ValueError, TypeError, KeyError:
            pass
        raise InputError(
            f"{str(self.path)!r} is not an autoimb storage, or its folder {self.folder.name!r} is gone. "
            "It is left as it is. Put that folder beside it, or pass another path."
        )

    def set_aside(self) -> tuple[Path, list[FrozenTrial]]:
        """Move the journal and its folder to another name, and give that path and the journal's trials."""
        names = (self.path.with_name(f"{self.path.name}.old{number or ''}") for number in count())
        aside = next(each for each in map(Storage, names) if not (each.path.exists() or each.folder.exists()))
        with self._lock():
            trials = Journal(self.path, self.folder).stored_trials()
        self.path.rename(aside.path)
        self.folder.rename(aside.folder)
        return aside.path, trials

    def _study_name(self) -> Any:
        """A journal's first line makes its study."""
        with self.path.open("rb") as file:
            return json.loads(file.readline(10_000))["study_name"]

    @contextmanager
    def journal(self, seconds: float, identity: Mapping[str, str]) -> Iterator[Journal]:
        """Open the journal for this search alone, unless it was made for other data or settings."""
        with self._lock():
            if stored := self.stored():
                self.check_identity(stored["identity"], identity)
            else:
                record = {"format": STORAGE_FORMAT, "seconds": seconds, "identity": identity}
                with atomic_write(self._record) as file:
                    file.write(json.dumps(record).encode())
            journal = Journal(self.path, self.folder)
            try:
                yield journal
            finally:
                journal.is_writing = False  # The study outlives the lock.

    def _lock(self) -> Any:
        try:
            self.folder.mkdir(exist_ok=True)
            return FileLock(self.folder / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another search is using {str(self.path)!r}. Wait for it, or pass another path."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot use the folder {str(self.folder)!r}: {error.strerror}. Pass another storage path."
            ) from error

    def check_identity(self, stored: Mapping[str, str], identity: Mapping[str, str]) -> None:
        if differ := [name for name, digest in identity.items() if stored.get(name) != digest]:
            raise InputError(
                f"The storage {str(self.path)!r} was made for other {' and '.join(differ)}, and is left as "
                "it is. Pass the same as then to resume it, or another path to start anew."
            )


def find_storage(path: StrPath | None) -> Storage | None:
    """The storage at this path, if one can be made or resumed there. Nothing is written yet."""
    if path is None:
        return None
    storage = Storage(check_output(path).absolute())
    if storage.stored().get("format", 0) > STORAGE_FORMAT:
        raise InputError(
            f"The storage {str(path)!r} was made by a later release. Upgrade autoimb to resume it."
        )
    return storage


def resumed(options: Options) -> Options:
    """A resumed search keeps the rows and methods that suited its first budget."""
    storage = find_storage(options.storage)
    seconds = storage.stored().get("seconds") if storage else None
    return options if seconds is None else replace(options, reading=replace(options.reading, seconds=seconds))
