"""Read a pickle without running any of it.

`parse` imports nothing and calls nothing that the file names: each class or function becomes an inert `Call`.
`build` then makes real objects from the part that is wanted, and from an allow-list alone. Arrays are rebuilt
here from their bytes, since NumPy's own unpickling can be made to follow a pointer from the file.
"""

import datetime
import decimal
import io
import math
import pickle
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from autoimb.utils.arrays import Array

_JOBLIB_ARRAY = "joblib.numpy_pickle.NumpyArrayWrapper"
#: What a fitted `HistGradientBoostingClassifier` is made of. scikit-learn 1.8 has `_loss` at the top level.
_HISTOGRAM_BOOSTING = {
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting": ["HistGradientBoostingClassifier"],
    "sklearn.ensemble._hist_gradient_boosting.binning": ["_BinMapper"],
    "sklearn.ensemble._hist_gradient_boosting.predictor": ["TreePredictor"],
    "sklearn.preprocessing._label": ["LabelEncoder"],
    "sklearn._loss.loss": ["HalfBinomialLoss", "HalfMultinomialLoss"],
    "sklearn._loss.link": ["Interval", "LogitLink", "MultinomialLogit"],
}
#: Its loss's compiled half and its random generator serve training alone, so they are never built.
_UNUSED = ("sklearn._loss._loss.", "_loss.", "numpy.random.")
#: Labels that JSON has no form for.
_LABELS = {
    decimal.__name__: ["Decimal"],
    datetime.__name__: ["date", "datetime", "time", "timedelta"],
    "pandas": ["Interval"],
    "pandas._libs.interval": ["Interval"],
    "pandas._libs.tslibs.timestamps": ["_unpickle_timestamp"],
}


class UntrustedError(Exception):
    """The pickle needs a class or a function that is not on the allow-list. The message is its name."""


class Call:
    """What a pickle asked for: a class or function by its `name`, its arguments, and the result's state."""

    name: ClassVar[str] = "an unnamed function"
    #: Reads the array that joblib writes after one of its wrappers.
    read_array: ClassVar[Callable[[Any], Any]]
    args: tuple[Any, ...]
    state: Any = None
    #: False if the pickle asked for `__new__` alone, as it does for most instances.
    is_called = False

    def __new__(cls, *args: Any, **_: Any) -> Call:
        call = super().__new__(cls)
        call.args = args
        return call

    def __init__(self, *_: Any) -> None:
        self.is_called = True

    def __setstate__(self, state: Any) -> None:
        self.state = type(self).read_array(state) if self.name == _JOBLIB_ARRAY else state

    def __call__(self, *args: Any) -> Call:
        return Call(*args)

    def _ignore(self, *_: Any) -> None:
        """No container of a library's own is ever built, so its items are not kept."""

    append = extend = add = __setitem__ = _ignore


def parse(content: bytes) -> Any:
    """A pickle or a joblib dump as Python's plain containers, with a `Call` for everything else."""
    return _parse_next(io.BytesIO(content))


def _parse_next(file: io.BytesIO) -> Any:
    def read_array(wrapper: dict[str, Any]) -> Any:
        dtype = _dtype(wrapper["dtype"])
        if dtype.hasobject:
            return _parse_next(file)
        if wrapper.get("numpy_array_alignment_bytes") is not None:
            file.read(file.read(1)[0])
        cells = file.read(math.prod(wrapper["shape"]) * dtype.itemsize)
        return _from_bytes(cells, dtype, wrapper["shape"], wrapper["order"])

    class Parser(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            return type("Call", (Call,), {"name": f"{module}.{name}", "read_array": staticmethod(read_array)})

    # Without `peek`, the unpickler reads no further than it must, which leaves joblib's arrays to be read.
    return Parser(SimpleNamespace(read=file.read, readline=file.readline)).load()


def build(parsed: Any, also_allowed: Callable[[str], type | None] = lambda _: None) -> Any:
    """The real objects for a part of what `parse` gave. Raises `UntrustedError` unless all are allowed."""
    built: dict[int, Any] = {}

    def visit(value: Any) -> Any:
        if id(value) not in built:
            built[id(value)] = make(value)
        return built[id(value)]

    def make(value: Any) -> Any:
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(map(visit, value))
        if isinstance(value, dict):
            return {visit(key): visit(item) for key, item in value.items()}
        if isinstance(value, type) and issubclass(value, Call):
            raise UntrustedError(value.name)
        if not isinstance(value, Call):
            return value
        if value.name.startswith(_UNUSED):
            return None
        if value.name in _PLAIN_VALUES:
            return _PLAIN_VALUES[value.name](value, visit)
        return _instance(also_allowed(value.name) or _allowed(value.name), value, visit)

    return visit(parsed)


def _allowed(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    if attribute not in (_HISTOGRAM_BOOSTING | _LABELS).get(module, []):
        raise UntrustedError(name)
    return getattr(import_module(module), attribute)


def _instance(kind: Any, call: Call, visit: Callable[[Any], Any]) -> Any:
    args = visit(call.args)
    instance = kind(*args) if call.is_called else kind.__new__(kind, *args)
    if call.state is not None and hasattr(instance, "__setstate__"):
        instance.__setstate__(visit(call.state))
    elif call.state is not None:
        vars(instance).update(visit(call.state))
    return instance


def _dtype(call: Call) -> np.dtype[Any]:
    _, byte_order, _, names, members, *sizes = call.state
    if names is None:
        unit = sizes[-1][1][0].decode() if call.args[0] in ("M8", "m8") else None
        return np.dtype(f"{byte_order}{call.args[0]}[{unit}]" if unit else f"{byte_order}{call.args[0]}")
    formats, offsets = [_dtype(members[name][0]) for name in names], [members[name][1] for name in names]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": sizes[0]})


def _from_bytes(cells: bytes, dtype: np.dtype[Any], shape: Any, order: Any) -> Array:
    """`frombuffer` refuses a type that holds objects."""
    return np.frombuffer(cells, dtype).reshape(shape, order=order).copy(order="K")


def _reconstructed(call: Call, visit: Callable[[Any], Any]) -> Array:
    _, shape, dtype, is_fortran, cells = call.state
    if _dtype(dtype).kind == "O":
        return np.fromiter(visit(cells), dtype=object).reshape(shape)
    return _from_bytes(visit(cells), _dtype(dtype), shape, "F" if is_fortran else "C")


#: The calls by which NumPy, joblib and pickle's protocol 2 write plain values, and a safe way to each value.
_PLAIN_VALUES: dict[str, Callable[[Call, Callable[[Any], Any]], Any]] = {
    _JOBLIB_ARRAY: lambda call, visit: visit(call.state),
    "numpy.dtype": lambda call, _: _dtype(call),
    "numpy._core.multiarray._reconstruct": _reconstructed,
    "numpy._core.numeric._frombuffer": lambda call, _: _from_bytes(
        call.args[0], _dtype(call.args[1]), call.args[2], call.args[3]
    ),
    "numpy._core.multiarray.scalar": lambda call, visit: np.frombuffer(
        visit(call.args[1]), _dtype(call.args[0])
    )[0],
    "_codecs.encode": lambda call, _: str(call.args[0]).encode("latin-1"),
    "__builtin__.bytes": lambda call, _: b"",
}
