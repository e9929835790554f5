"""The files of a stored search: an Optuna journal, and beside it each trial's predictions."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial

from autoimb.errors import InputError
from autoimb.utils.arrays import Proba
from autoimb.utils.atomic import atomic_write

STUDY_NAME = "autoimb"


class Journal(BaseJournalBackend):
    """The study lives in memory, and is copied to disk until a write fails. The caller holds the lock."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder
        self.is_writing = True
        #: What the user should know of a failed write.
        self.notes: list[str] = []
        with self.reading():
            content = path.read_bytes() if path.exists() else b""
            # A kill can leave half a line, which the next one must not be glued to.
            self._size = content.rfind(b"\n") + 1
            self._logs = [json.loads(line) for line in content[: self._size].splitlines()]

    def stored_trials(self) -> list[FrozenTrial]:
        if not self._logs:
            return []
        with self.reading():
            return optuna.load_study(study_name=STUDY_NAME, storage=JournalStorage(self)).trials

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) + "\n" for log in logs]
        self._logs += map(json.loads, lines)
        if self.is_writing:
            with self._writing(), self.path.open("ab") as file:
                file.truncate(self._size)
                self._size += file.write("".join(lines).encode())
                file.flush()
                os.fsync(file.fileno())

    def save(self, number: int, proba: Proba, probe_proba: Proba) -> None:
        if not self.is_writing:
            return
        with self._writing():
            for path, array in zip(self._files_of(number), (proba, probe_proba), strict=True):
                buffer = io.BytesIO()
                np.save(buffer, array)
                with atomic_write(path) as file:
                    file.write(buffer.getvalue())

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

    def _files_of(self, number: int) -> tuple[Path, Path]:
        return self.folder / f"{number}.npy", self.folder / f"{number}.probes.npy"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Damage shows as almost any error, in JSON, in Optuna's replay or in a trial's own record."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The storage {str(self.path)!r} is damaged ({type(error).__name__}: {error}), and is left "
                "as it is. Restore it from a copy, or pass another path to start anew."
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a failure nothing more is written, so that the files stay as a kill would leave them."""
        try:
            yield
        except (OSError, InputError) as error:
            self.is_writing = False
            cause = getattr(error.__cause__ or error, "strerror", error)
            self.notes.append(
                f"The storage {self.path.name!r} could not be written ({cause}), so it lacks the later "
                "trials. The search went on, and the model is whole. Free some space before you resume it."
            )
