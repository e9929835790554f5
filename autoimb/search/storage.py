"""Keep finished trials on disk: an Optuna journal, and a folder of their out-of-fold predictions."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from filelock import FileLock, Timeout
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial

from autoimb.errors import InputError
from autoimb.options import Options
from autoimb.utils.arrays import Proba
from autoimb.utils.atomic import StrPath, atomic_write, check_output
from autoimb.version import STORAGE_FORMAT

STUDY_NAME = "autoimb"


class _NoLock:
    """The whole search holds a lock that ends with its process. Optuna's own would outlive a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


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
        except (OSError, ValueError, TypeError, KeyError):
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
            self._drop_torn_line()
            trials = optuna.load_study(study_name=STUDY_NAME, storage=self._open()).trials
        self.path.rename(aside.path)
        self.folder.rename(aside.folder)
        return aside.path, trials

    def _open(self) -> JournalStorage:
        return JournalStorage(JournalFileBackend(str(self.path), lock_obj=_NoLock()))  # type: ignore[arg-type]

    def _study_name(self) -> Any:
        """A journal's first line makes its study."""
        with self.path.open("rb") as file:
            return json.loads(file.readline(10_000))["study_name"]

    @contextmanager
    def journal(self, seconds: float, identity: Mapping[str, str]) -> Iterator[JournalStorage]:
        """Open the journal for this search alone, unless it was made for other data or settings."""
        with self._lock():
            if stored := self.stored():
                self.check_identity(stored["identity"], identity)
                self._drop_torn_line()
            else:
                record = {"format": STORAGE_FORMAT, "seconds": seconds, "identity": identity}
                with atomic_write(self._record) as file:
                    file.write(json.dumps(record).encode())
            yield self._open()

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

    def _drop_torn_line(self) -> None:
        """A kill can leave half a line, which the next one would be glued to."""
        with self.path.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)

    def save(self, number: int, proba: Proba, probe_proba: Proba) -> None:
        for path, array in zip(self._files_of(number), (proba, probe_proba), strict=True):
            buffer = io.BytesIO()
            np.save(buffer, array)
            with atomic_write(path) as file:
                file.write(buffer.getvalue())

    def _files_of(self, number: int) -> tuple[Path, Path]:
        return self.folder / f"{number}.npy", self.folder / f"{number}.probes.npy"

    def load(self, number: int) -> tuple[Proba, Proba]:
        """A trial's probabilities for the validation rows and for the probes."""
        rows, probes = self._files_of(number)
        try:
            return np.load(rows), np.load(probes)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"Cannot read trial {number} in {str(self.folder)!r}: {error}. Restore that folder, or "
                "pass another storage path to start anew."
            ) from error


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
