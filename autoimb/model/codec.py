"""Format 2: a model as JSON and arrays, in one compressed NumPy archive.

In the JSON, a part is an object with its type under "$" and then its fields. The names in `TYPES` and the
names of those fields are the format; classes and modules may be renamed freely. A new part needs an entry in
`TYPES`, and a new field a default. The archive holds one flat array for each element type.

Anything else, such as a user's own classifier, stays a Python object and travels beside the archive.
"""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from autoimb import metrics
from autoimb.data.columns import Column
from autoimb.data.history.events import EventFields
from autoimb.data.history.plan import HistoryColumn, HistoryPlan
from autoimb.data.labels import Labels
from autoimb.data.profile import DataProfile
from autoimb.data.schema import Schema
from autoimb.errors import InputError
from autoimb.features.categories import CategoryEncoder
from autoimb.features.crosses import Cross
from autoimb.features.derived import DerivedEncoder
from autoimb.features.encoder import Encoder
from autoimb.features.numbers import NumberEncoder
from autoimb.features.pairs import Pair
from autoimb.features.terms import TermEncoder
from autoimb.metrics.cost import LeastCost
from autoimb.metrics.predictions import Predictions
from autoimb.metrics.rules import DecisionWeights, Threshold
from autoimb.metrics.scorer import Scorer
from autoimb.model.card import Member, ModelCard, Provenance
from autoimb.model.model import Model
from autoimb.scoring.binned import Binned
from autoimb.scoring.calibrator import Calibrator
from autoimb.scoring.ensemble import Ensemble
from autoimb.scoring.network import Network, RBFBasis, SplineBasis
from autoimb.scoring.predictors import Average, Narrowed, Projected, Regrouped, SklearnPredictor, Whitened
from autoimb.scoring.trees import ObliviousTrees, Trees
from autoimb.utils.arrays import Array
from autoimb.validation.estimate import Estimate
from autoimb.validation.leakage import SplitLeakage
from autoimb.validation.oof_summary import OutOfFoldSummary
from autoimb.validation.operating_point import OperatingPoint
from autoimb.version import MODEL_FORMAT, __version__

TYPES: dict[str, type] = {
    "model": Model,
    # Reading and encoding
    "schema": Schema,
    "column": Column,
    "labels": Labels,
    "history_plan": HistoryPlan,
    "history_column": HistoryColumn,
    "event_fields": EventFields,
    "encoder": Encoder,
    "number_encoder": NumberEncoder,
    "category_encoder": CategoryEncoder,
    "term_encoder": TermEncoder,
    "derived_encoder": DerivedEncoder,
    "pair": Pair,
    "cross": Cross,
    # Scoring
    "ensemble": Ensemble,
    "calibrator": Calibrator,
    "trees": Trees,
    "oblivious_trees": ObliviousTrees,
    "network": Network,
    "spline_basis": SplineBasis,
    "rbf_basis": RBFBasis,
    "binned": Binned,
    "narrowed": Narrowed,
    "average": Average,
    "regrouped": Regrouped,
    "projected": Projected,
    "whitened": Whitened,
    "sklearn_predictor": SklearnPredictor,
    # Deciding
    "operating_point": OperatingPoint,
    "threshold": Threshold,
    "decision_weights": DecisionWeights,
    "least_cost": LeastCost,
    "estimate": Estimate,
    # Metrics
    "f1": metrics.F1,
    "f2": metrics.F2,
    "fbeta": metrics.FBeta,
    "f1_macro": metrics.F1Macro,
    "balanced_accuracy": metrics.BalancedAccuracy,
    "g_mean": metrics.GMean,
    "mcc": metrics.MCC,
    "kappa": metrics.Kappa,
    "average_precision": metrics.AveragePrecision,
    "roc_auc": metrics.RocAuc,
    "log_loss": metrics.LogLoss,
    "brier": metrics.Brier,
    "cost": metrics.Cost,
    "recall_at_precision": metrics.RecallAtPrecision,
    "precision_at_recall": metrics.PrecisionAtRecall,
    "specificity_at_recall": metrics.SpecificityAtRecall,
    "recall_at_fpr": metrics.RecallAtFPR,
    "recall_at_alerts": metrics.RecallAtAlerts,
    "scorer": Scorer,
    # Records
    "card": ModelCard,
    "member": Member,
    "provenance": Provenance,
    "split_leakage": SplitLeakage,
    "oof_summary": OutOfFoldSummary,
    "predictions": Predictions,
    "profile": DataProfile,
}
_NAMES = {kind: name for name, kind in TYPES.items()}


class NewerFormatError(InputError):
    def __init__(self, found: object, release: object) -> None:
        super().__init__(
            f"The model has format {found}, and this release reads up to {MODEL_FORMAT}. "
            f"Upgrade to autoimb {release} or later."
        )


def encode(model: Model) -> tuple[bytes, list[object]]:
    """The archive, and the objects that are not plain data. Equal models give equal bytes."""
    writer = _Writer()
    document = {"format": MODEL_FORMAT, "autoimb": __version__, "model": writer.write(model)}
    text = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), dtype=np.uint8)
    arrays: dict[str, Any] = {name: np.concatenate(parts) for name, parts in writer.arrays.items()}
    archive = io.BytesIO()
    np.savez_compressed(archive, json=text, **arrays)
    return archive.getvalue(), writer.objects


def decode(archive: bytes, objects: Sequence[object]) -> Model:
    """Builds nothing but the types in `TYPES`, arrays and JSON's own values."""
    with np.load(io.BytesIO(archive), allow_pickle=False) as stored:
        arrays = dict(stored)
    document = json.loads(arrays.pop("json").tobytes())
    if document["format"] > MODEL_FORMAT:
        raise NewerFormatError(document["format"], document["autoimb"])
    model = _Reader(arrays, objects).read(document["model"])
    if not isinstance(model, Model):
        raise ValueError("the archive holds no model")
    return model


@dataclass
class _Writer:
    #: By the name of their element type, the arrays so far, and how many elements they come to.
    arrays: dict[str, list[Array]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    objects: list[object] = field(default_factory=list)

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self.write(item) for item in value]
        if kind is tuple:
            return {"$": "tuple", "items": self.write(list(value))}
        if kind is dict and all(isinstance(key, str) for key in value):
            return {"$": "dict", "items": {key: self.write(item) for key, item in value.items()}}
        if kind is np.ndarray:
            return self._write_array(value)
        if kind in _NAMES:
            stored = {each.name: self.write(getattr(value, each.name)) for each in fields(value) if each.init}
            return {"$": _NAMES[kind], **stored}
        self.objects.append(value)
        return {"$": "object", "index": len(self.objects) - 1}

    def _write_array(self, array: Array) -> dict[str, Any]:
        if array.dtype.hasobject:  # The labels, as text.
            return {"$": "object_array", "items": self.write(array.tolist())}
        name = array.dtype.name
        start = self.sizes.get(name, 0)
        self.arrays.setdefault(name, []).append(array.ravel())
        self.sizes[name] = start + array.size
        return {"$": "array", "dtype": name, "start": start, "shape": array.shape}


@dataclass
class _Reader:
    arrays: dict[str, Array]
    objects: Sequence[object]

    def read(self, value: Any) -> Any:
        match value:
            case list():
                return [self.read(item) for item in value]
            case {"$": "tuple", "items": items}:
                return tuple(self.read(items))
            case {"$": "dict", "items": items}:
                return {key: self.read(item) for key, item in items.items()}
            case {"$": "array", "dtype": name, "start": start, "shape": shape}:
                return self.arrays[name][start : start + int(np.prod(shape))].reshape(shape)
            case {"$": "object_array", "items": items}:
                return np.fromiter(self.read(items), dtype=object)
            case {"$": "object", "index": index}:
                return self.objects[index]
            case {"$": name, **stored}:
                return TYPES[name](**{str(key): self.read(item) for key, item in stored.items()})
        return value
