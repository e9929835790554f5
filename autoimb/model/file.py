"""Model files: a joblib pickle, then a line of JSON that can be read without unpickling anything."""

import copy
import hashlib
import io
import json
import pickle
import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import joblib

from autoimb.errors import AutoImbWarning, InputError
from autoimb.model.card import SERVING, versions
from autoimb.utils.atomic import StrPath, atomic_write, check_output
from autoimb.version import MODEL_FORMAT

if TYPE_CHECKING:
    from autoimb.fitted import FittedPipeline

#: Pickle stops reading at its own end, so plain `joblib.load` never sees what follows.
_MARK = b"\nautoimb-model "
#: A pipeline's pickle names its class straight after the protocol and the frame, within `_HEAD_BYTES`.
_PIPELINE_PICKLE = re.compile(rb"\x80.(\x95.{8})?\x8c\x17autoimb\.pipeline\.fitted", re.DOTALL)
_HEAD_BYTES = 36
_AGAIN = "Copy or export it again."
#: Forks that provide the same module.
_ALSO_KNOWN_AS = {"xgboost": "xgboost-cpu"}


def check_model_path(path: StrPath, inputs: tuple[StrPath, ...] = ()) -> Path:
    if Path(path).suffix.lower() not in (".joblib", ".onnx"):
        raise InputError(f"Cannot tell the format of {str(path)!r}. End the name with .joblib or .onnx.")
    return check_output(path, inputs)


def save(pipeline: "FittedPipeline", path: StrPath) -> Path:
    output = check_model_path(path)
    content = _as_onnx(pipeline) if output.suffix.lower() == ".onnx" else _as_joblib(pipeline)
    with atomic_write(output) as file:
        file.write(content)
    return output


def _as_joblib(pipeline: "FittedPipeline") -> bytes:
    # A model that was loaded is written in today's libraries' formats, whichever ones it was fitted with.
    current = versions(pipeline.card.versions.keys() - {"python", *SERVING})
    stamped, buffer = copy.copy(pipeline), io.BytesIO()
    stamped.card = replace(pipeline.card, versions=current)
    try:
        joblib.dump(stamped, buffer)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot export the model: {error}. Define each class and function of your own learners and "
            "metrics at the top level of a module."
        ) from error
    pickled = buffer.getvalue()
    record = {"format": MODEL_FORMAT, "versions": current, "sha256": hashlib.sha256(pickled).hexdigest()}
    return pickled + _MARK + json.dumps(record).encode() + b"\n"


def _as_onnx(pipeline: "FittedPipeline") -> bytes:
    try:
        from autoimb.onnx import to_onnx
    except ModuleNotFoundError as error:
        raise InputError(
            f"ONNX export needs {error.name}. Install autoimb with its extra: autoimb[onnx]."
        ) from error
    return to_onnx(pipeline)


def load(path: StrPath) -> "FittedPipeline":
    """Open an exported model, after checking the file and the library versions.

    Like any joblib or pickle file, a model runs code when it is loaded. Open only files that you trust.
    """
    name = repr(str(path))
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror}. Check the path.") from error
    pickled, made_with = _split(content, name)
    try:
        pipeline: FittedPipeline = joblib.load(io.BytesIO(pickled))
    except Exception as error:
        raise InputError(
            f"Cannot load the model {name} ({type(error).__name__}: {error}). {_remedy(made_with)}"
        ) from error
    # Every release reads the formats before it, so autoimb's own version is no cause for a warning.
    if mismatch := _mismatch(made_with, ignored={"autoimb"}):
        warnings.warn(f"{name} loaded, but under other versions. {mismatch}", AutoImbWarning, stacklevel=2)
    return pipeline


def _split(content: bytes, name: str) -> tuple[bytes, dict[str, str]]:
    """The pickle, and the versions in its record. A pipeline dumped with joblib itself has no record."""
    pickled, mark, line = content.rpartition(_MARK)
    if mark:
        return pickled, _checked_versions(pickled, line, name)
    if _PIPELINE_PICKLE.match(content):
        return content, {}
    if len(content) < _HEAD_BYTES and content[:1] in (b"", pickle.PROTO):
        raise InputError(f"The model {name} is empty or truncated. {_AGAIN}")
    raise InputError(
        f"{name} is not an autoimb model. Pass a .joblib file written by export() or by autoimb fit."
    )


def _checked_versions(pickled: bytes, line: bytes, name: str) -> dict[str, str]:
    try:
        record = json.loads(line)
        made_with, release = dict(record["versions"]), record["versions"]["autoimb"]
        is_newer = record["format"] > MODEL_FORMAT
        is_whole = is_newer or record["sha256"] == hashlib.sha256(pickled).hexdigest()
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The model {name} is truncated or damaged. {_AGAIN}") from None
    if is_newer:
        raise InputError(
            f"The model {name} has format {record['format']}, and this release reads up to {MODEL_FORMAT}. "
            f"Upgrade to autoimb {release} or later."
        )
    if not is_whole:
        raise InputError(f"The model {name} is damaged: its checksum is wrong. {_AGAIN}")
    return made_with


def _remedy(made_with: dict[str, str]) -> str:
    if not made_with:
        return f"It is truncated, or was not written by export(). {_AGAIN}"
    return f"Any learner or metric of your own must be importable here. {_mismatch(made_with)}".strip()


def _mismatch(made_with: dict[str, str], ignored: Collection[str] = ()) -> str:
    """The libraries that are absent or of another minor release, and how to get the model's own."""
    installed = {name: _installed(name) for name in made_with if name not in {"python", *ignored}}
    differ = [name for name, now in installed.items() if now.split(".")[:2] != made_with[name].split(".")[:2]]
    if not differ:
        return ""
    found = ", ".join(f"{name} {made_with[name]} (here: {installed[name]})" for name in differ)
    pins = " ".join(f"{name}=={made_with[name]}" for name in differ)
    return f"It was made with {found}. To match it: pip install {pins}"


def _installed(name: str) -> str:
    for distribution in (name, _ALSO_KNOWN_AS.get(name, name)):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return "not installed"
