"""How exported dataclasses are pickled."""

from dataclasses import fields
from typing import Any


class Stored:
    """A dataclass that pickles its fields alone, and none of what it has cached."""

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # type: ignore[arg-type]
