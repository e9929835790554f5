"""The three boosters, each pickled in its own model format and called through its cheapest native method."""

import tempfile
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from autoimb.utils.arrays import Array, Matrix, Proba, softmax


class Booster(ABC):
    """The first `rounds` rounds of a library's booster, which may go on training."""

    library: ClassVar[str]

    def __init__(self, native: Any, rounds: int, cost: float) -> None:
        self.native, self.rounds, self.cost = native, rounds, cost

    def predict(self, X: Matrix) -> Proba:
        return softmax(np.ascontiguousarray(self._logits(X).reshape(len(X), -1).T, dtype=np.float64))

    def __getstate__(self) -> dict[str, Any]:
        return {"model": zlib.compress(self.dump(), 3), "rounds": self.rounds, "cost": self.cost}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.native = self._load(zlib.decompress(state["model"]))
        self.rounds, self.cost = state["rounds"], state["cost"]

    @abstractmethod
    def dump(self) -> bytes:
        """The model in the library's own format."""

    @abstractmethod
    def _load(self, model: bytes) -> Any: ...

    @abstractmethod
    def _logits(self, X: Matrix) -> Array: ...


class LightGBMBooster(Booster):
    library = "lightgbm"

    def dump(self) -> bytes:
        return str(self.native.model_to_string(num_iteration=self.rounds)).encode()

    def _load(self, model: bytes) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=model.decode())

    def _logits(self, X: Matrix) -> Array:
        return np.asarray(self.native.predict(X, num_iteration=self.rounds, raw_score=True, num_threads=1))


class XGBoostBooster(Booster):
    library = "xgboost"

    def dump(self) -> bytes:
        return bytes(self.native[: self.rounds].save_raw("ubj"))

    def _load(self, model: bytes) -> Any:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(model))

    def _logits(self, X: Matrix) -> Array:
        options = {"iteration_range": (0, self.rounds), "predict_type": "margin", "validate_features": False}
        return np.asarray(self.native.inplace_predict(X, **options))


class CatBoostBooster(Booster):
    library = "catboost"

    def dump(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.cbm")
            self.native.save_model(str(path))
            return path.read_bytes()

    def _load(self, model: bytes) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=model)

    def _logits(self, X: Matrix) -> Array:
        # CatBoost reads columns, and marks the array that it is given read-only.
        return np.asarray(self.native.predict(X.copy(order="F"), "RawFormulaVal", thread_count=1))
