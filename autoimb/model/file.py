"""Model files: a pickle that hands the model's data to one function, then a line of JSON about it."""

import bz2
import hashlib
import io
import json
import lzma
import pickle
import warnings
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autoimb.data.values import Values
from autoimb.errors import AutoImbWarning, InputError
from autoimb.model import codec, format1, pickles
from autoimb.model.model import Model
from autoimb.model.versions import describe_mismatch
from autoimb.utils.atomic import StrPath, check_output
from autoimb.version import MODEL_FORMAT

#: The one name in a model's pickle. Every later release must provide it.
RESTORE = "autoimb._restore_model"
#: Pickle stops reading at its own end, so plain `joblib.load` never sees what follows.
_MARK = b"\nautoimb-model "
#: For `joblib.dump(compress=...)`, by a file's first bytes. zlib tells its own format from gzip.
_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    **dict.fromkeys((b"\x78", b"\x1f\x8b"), lambda content: zlib.decompress(content, zlib.MAX_WBITS | 32)),
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_AGAIN = "Copy or export it again."


class _NoModelError(Exception):
    """The file holds something else."""


def check_model_path(path: StrPath, pack_numbers: bool, inputs: tuple[StrPath, ...] = ()) -> Path:
    suffix = Path(path).suffix.lower()
    if suffix not in (".joblib", ".onnx"):
        raise InputError(f"Cannot tell the format of {str(path)!r}. End the name with .joblib or .onnx.")
    if pack_numbers and suffix != ".onnx":
        raise InputError("pack_numbers (--pack-numbers) is for ONNX. End the name with .onnx.")
    return check_output(path, inputs)


def file_content(pipeline: object, versions: Mapping[str, str]) -> bytes:
    """The bytes of a `.joblib` file, for a pipeline that pickles as a call of `RESTORE`."""
    try:
        pickled = pickle.dumps(pipeline, protocol=4)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot export the model: {error}. Define each class and function of your own learners and "
            "metrics at the top level of a module."
        ) from error
    record = {"format": MODEL_FORMAT, "versions": versions, "sha256": hashlib.sha256(pickled).hexdigest()}
    return pickled + _MARK + json.dumps(record).encode() + b"\n"


def read_model(path: StrPath, trusted: bool = False) -> Model:
    """The model in a file of any format. Unless it is `trusted`, no code from the file is run."""
    name = repr(str(path))
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {name}: {error.strerror}. Check the path.") from error
    pickled, recorded = _split_record(content, name)
    try:
        model = _unpickle(pickled, trusted)
        _score_a_blank_row(model)
    except InputError:
        raise
    except _NoModelError:
        raise InputError(
            f"{name} is not an autoimb model. Pass a .joblib file written by export() or by autoimb fit."
        ) from None
    except pickles.UntrustedError as error:
        raise InputError(
            f"The model {name} holds an object that is not autoimb's ({str(error)[:200]}), such as a learner "
            "or metric of your own. Loading it runs code from the file. If you trust the file, pass "
            "trusted=True (--trusted)."
        ) from None
    except Exception as error:
        raise InputError(
            f"Cannot load the model {name} ({type(error).__name__}: {error}). {_remedy(recorded)}"
        ) from error
    # Every release reads the formats before it, so autoimb's own version is no cause for a warning.
    if mismatch := describe_mismatch(
        {**model.card.versions, **recorded}, ignored={"autoimb", *_migrated(model)}
    ):
        warnings.warn(f"{name} loaded, but under other versions. {mismatch}", AutoImbWarning, stacklevel=3)
    return model


def _migrated(model: Model) -> set[str]:
    """The boosters that a file may record, though the model no longer needs them."""
    return set(format1.BOOSTERS) - model.card.versions.keys()


def _split_record(content: bytes, name: str) -> tuple[bytes, dict[str, str]]:
    """The pickle, and the versions in its record. What joblib or pickle wrote themselves has no record."""
    pickled, mark, line = content.rpartition(_MARK)
    if not mark:
        return content, {}
    try:
        record = json.loads(line)
        versions = {library: str(version) for library, version in record["versions"].items()}
        release, is_newer = versions["autoimb"], record["format"] > MODEL_FORMAT
        is_whole = is_newer or record["sha256"] == hashlib.sha256(pickled).hexdigest()
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"The model {name} is truncated or damaged. {_AGAIN}") from None
    if is_newer:
        raise codec.NewerFormatError(record["format"], release)
    if not is_whole:
        raise InputError(f"The model {name} is damaged: its checksum is wrong. {_AGAIN}")
    return pickled, versions


def _unpickle(content: bytes, trusted: bool) -> Model:
    content = _decompressed(content)
    if content[:1] not in (b"", pickle.PROTO):
        raise _NoModelError
    try:
        return _build(pickles.parse(content))
    except pickles.UntrustedError:
        if not trusted:
            raise
    import joblib

    loaded = joblib.load(io.BytesIO(content))
    model: Model = getattr(loaded, "pipeline_", loaded).model
    return model


def _decompressed(content: bytes) -> bytes:
    for magic, decompress in _DECOMPRESSORS.items():
        if content.startswith(magic):
            try:
                return decompress(content)
            except zlib.error:  # Text may start with zlib's "x".
                raise _NoModelError from None
    return content


def _build(parsed: Any) -> Model:
    """From a parsed pipeline, or from a whole estimator, of which nothing else is built."""
    if isinstance(parsed, pickles.Call) and isinstance(parsed.state, dict):
        parsed = parsed.state.get("pipeline_", parsed)
    if isinstance(parsed, pickles.Call) and parsed.name == RESTORE:
        return codec.decode(*pickles.build(parsed.args))
    if isinstance(parsed, pickles.Call) and parsed.name == format1.PIPELINE:
        return format1.migrate(pickles.build(parsed.state, format1.old_class))
    raise _NoModelError


def _score_a_blank_row(model: Model) -> None:
    """Finds arrays that do not fit together, and prepares the kernels' inputs before the first request."""
    encoder = model.encoder
    if encoder.terms:
        from scipy import sparse

        terms = [sparse.csr_array((1, len(each.coef)), dtype=np.float32) for each in encoder.terms]
    else:
        terms = []
    codes = np.full((len(encoder.categories), 1), -1, dtype=np.int32)
    model.proba(Values(np.full((1, len(encoder.numbers.fill)), np.nan), codes, terms))


def _remedy(recorded: Mapping[str, str]) -> str:
    if not recorded:
        return f"It is truncated, or was not written by export(). {_AGAIN}"
    return f"Any learner or metric of your own must be importable here. {describe_mismatch(recorded)}".strip()
