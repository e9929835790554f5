"""Keep finished trials on disk: an Optuna journal, and beside it a folder of their out-of-fold predictions."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from autoimb.arrays import Proba
from autoimb.atomic import StrPath, atomic_write, check_output
from autoimb.errors import InputError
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
        has_journal = self.path.exists() and self.path.stat().st_size
        return json.loads(self._record.read_text()) if has_journal else {}

    def journal(self, seconds: float, identity: Mapping[str, str]) -> JournalStorage:
        """Open the journal, unless it was made for other data or settings."""
        stored = self.stored()
        if differ := [
            name for name, digest in identity.items() if stored and stored["identity"].get(name) != digest
        ]:
            raise InputError(
                f"The storage {str(self.path)!r} was made for other {' and '.join(differ)}, and is left as it is. "
                "Pass the same as then to resume it, or another path to start anew."
            )
        if stored:
            self._drop_torn_line()
        else:
            with atomic_write(self._record) as file:
                file.write(
                    json.dumps({"format": STORAGE_FORMAT, "seconds": seconds, "identity": identity}).encode()
                )
        return JournalStorage(JournalFileBackend(str(self.path), lock_obj=_NoLock()))  # type: ignore[arg-type]

    def _drop_torn_line(self) -> None:
        """A kill can leave half a line, which the next one would be glued to."""
        with self.path.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)

    def save(self, number: int, proba: Proba) -> None:
        buffer = io.BytesIO()
        np.save(buffer, proba)
        with atomic_write(self.folder / f"{number}.npy") as file:
            file.write(buffer.getvalue())

    def load(self, number: int) -> Proba:
        try:
            return np.asarray(np.load(self.folder / f"{number}.npy"))
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"Cannot read trial {number} in {str(self.folder)!r}: {error}. Restore that folder, or pass another "
                "storage path to start anew."
            ) from error


@contextmanager
def open_storage(path: StrPath | None) -> Iterator[Storage | None]:
    if path is None:
        yield None
        return
    storage = Storage(check_output(path))
    try:
        stored = storage.stored()
    except (OSError, ValueError):
        raise InputError(
            f"{str(path)!r} is not an autoimb storage, or its folder {storage.folder.name!r} is gone. It is left as "
            "it is. Put that folder beside it, or pass another path."
        ) from None
    if stored.get("format", 0) > STORAGE_FORMAT:
        raise InputError(
            f"The storage {str(path)!r} was made by a later release. Upgrade autoimb to resume it."
        )
    storage.folder.mkdir(exist_ok=True)
    try:
        lock = FileLock(storage.folder / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another search is using {str(path)!r}. Wait for it, or pass another path."
        ) from None
    with lock:
        yield storage
