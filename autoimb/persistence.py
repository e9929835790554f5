"""Model files: a joblib pickle, then a line of JSON that can be read without unpickling anything."""

import hashlib
import io
import json
import warnings
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib

from autoimb.atomic import StrPath, atomic_write, check_output
from autoimb.errors import AutoImbWarning, InputError
from autoimb.version import MODEL_FORMAT

if TYPE_CHECKING:
    from autoimb.pipeline import FittedPipeline

#: Pickle stops reading at its own end, so plain `joblib.load` never sees what follows.
_MARK = b"\nautoimb-model "
_PICKLED_CLASS = b"autoimb.pipeline"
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
    buffer = io.BytesIO()
    joblib.dump(pipeline, buffer)
    pickled = buffer.getvalue()
    record = {
        "format": MODEL_FORMAT,
        "versions": pipeline.card.versions,
        "sha256": hashlib.sha256(pickled).hexdigest(),
    }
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
    pickled, record = _split(content, name)
    mismatch = _mismatch(record.get("versions", {}))
    try:
        pipeline: FittedPipeline = joblib.load(io.BytesIO(pickled))
    except Exception as error:
        remedy = mismatch or (
            "Any learner of your own must be importable here."
            if record
            else "It is truncated: copy or export it again."
        )
        raise InputError(
            f"Cannot load the model {name} ({type(error).__name__}: {error}). {remedy}"
        ) from error
    if mismatch:
        warnings.warn(f"{name} loaded, but under other versions. {mismatch}", AutoImbWarning, stacklevel=2)
    return pipeline


def _split(content: bytes, name: str) -> tuple[bytes, dict[str, Any]]:
    """The pickle and its record. A pipeline that the user dumped with joblib has no record."""
    if _PICKLED_CLASS not in content[:64]:
        cause = (
            "is empty or truncated"
            if content[:1] == b"\x80"[: len(content)] and len(content) < 64
            else "is not an autoimb model"
        )
        raise InputError(f"{name} {cause}. Pass a .joblib file written by export() or by autoimb fit.")
    pickled, mark, line = content.rpartition(_MARK)
    if not mark:
        return content, {}
    try:
        record = json.loads(line)
    except ValueError:
        raise InputError(f"The model {name} is truncated. Copy or export it again.") from None
    if record["format"] > MODEL_FORMAT:
        raise InputError(
            f"The model {name} has format {record['format']}, and this release reads up to {MODEL_FORMAT}. "
            f"Upgrade to autoimb {record['versions']['autoimb']} or later."
        )
    if hashlib.sha256(pickled).hexdigest() != record["sha256"]:
        raise InputError(f"The model {name} is damaged: its checksum is wrong. Copy or export it again.")
    return pickled, record


def _mismatch(versions: dict[str, str]) -> str:
    """The libraries that are absent or of another minor release, and how to get the model's own."""
    installed = {name: _installed(name) for name in versions if name not in ("python", "autoimb")}
    differ = {
        name: now for name, now in installed.items() if now.split(".")[:2] != versions[name].split(".")[:2]
    }
    if not differ:
        return ""
    found = ", ".join(f"{name} {versions[name]} (here: {now})" for name, now in differ.items())
    return f"It was made with {found}. To match it: pip install {' '.join(f'{n}=={versions[n]}' for n in differ)}"


def _installed(name: str) -> str:
    for distribution in (name, _ALSO_KNOWN_AS.get(name, name)):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return "not installed"
