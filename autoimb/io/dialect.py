"""What a user may say about how a file is written."""

from dataclasses import dataclass

from autoimb.errors import InputError

#: These are hard to type in a shell.
_NAMED = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    """The conventions of a file. Each one that is None is found from the file itself."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    has_header: bool | None = None

    def __post_init__(self) -> None:
        if self.separator in _NAMED:
            object.__setattr__(self, "separator", _NAMED[self.separator])
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"--separator must be one character, such as ';' or 'tab', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.encoding is not None and not _is_encoding(self.encoding):
            raise InputError(f"--encoding must be a name such as utf-8 or cp1252, not {self.encoding!r}.")


def _is_encoding(name: str) -> bool:
    try:
        "".encode(name)
    except LookupError, ValueError:
        return False
    return True
