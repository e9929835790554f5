"""Text and sparse matrices: the most telling terms, and a linear model's scores over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from autoimb.features.targets import Targets
from autoimb.utils.arrays import Array, Matrix, Split

N_SELECTED = 100
#: The inverse L2 penalty of the linear model, on terms scaled to at most 1.
INVERSE_PENALTY = 0.3


@dataclass(frozen=True)
class TermEncoder:
    """The selected terms, followed by asinh(terms @ coef + intercept) for each of a few classes."""

    selected: Array
    #: Each selected term's largest magnitude.
    scale: Array
    coef: Array
    intercept: Array

    @property
    def n_features(self) -> int:
        return len(self.selected) + len(self.intercept)

    def meanings(self) -> list[str]:
        return [f"(term {term})" for term in self.selected] + ["(score)"] * len(self.intercept)

    def encode(self, terms: Any) -> Array:
        """From a CSR matrix to an array of shape (features, rows)."""
        features = np.zeros((self.n_features, terms.shape[0]))
        # SciPy's own selection of columns costs 100 µs a call.
        feature = self._feature_of_term[terms.indices]
        cells = np.flatnonzero(feature >= 0)
        rows = terms.indptr.searchsorted(cells, side="right") - 1
        features[feature[cells], rows] = terms.data[cells] / self.scale[feature[cells]]
        features[len(self.selected) :] = np.arcsinh(terms @ self.coef + self.intercept).T
        return features

    @cached_property
    def _feature_of_term(self) -> Array:
        feature = np.full(len(self.coef), -1, dtype=np.int32)
        feature[self.selected] = np.arange(len(self.selected))
        return feature

    def cross_fit(
        self, features: Matrix, terms: Any, targets: Targets, splits: Sequence[Split]
    ) -> TermEncoder:
        """In the training rows' features, replace each score by that of a model which did not see the row.

        Returns the encoder to use with them. A score that pointed the wrong way on held-out rows is noise,
        and becomes zero in both.
        """
        scaled, _, _ = _max_abs_scaled(terms)
        scores = features[:, len(self.selected) :]
        scores[:] = 0  # Under time, the earliest rows have no past.
        for train, valid in splits:
            coef, intercept = _fit_linear(scaled[train], targets.take(train))
            scores[valid] = np.arcsinh(scaled[valid] @ coef + intercept)
        is_signal = targets.slopes(scores) > 0
        scores *= is_signal
        return replace(self, coef=self.coef * is_signal, intercept=self.intercept * is_signal)


def fit_terms(terms: Any, targets: Targets) -> TermEncoder:
    """Terms are selected by a chi-squared statistic, smoothed by one row."""
    scaled, used, scale = _max_abs_scaled(terms)
    magnitudes = abs(scaled).T
    expected = (magnitudes @ targets.weight)[:, None] * targets.rates
    found = magnitudes @ (targets.is_class * targets.weight).T
    chi_squared = ((found - expected) ** 2 / (expected + 1)).sum(axis=1)
    best = np.sort(np.argsort(-chi_squared, kind="stable")[:N_SELECTED])
    coef = np.zeros((terms.shape[1], len(targets)), dtype=np.float32)
    coef[used], intercept = _fit_linear(scaled, targets)
    coef[used] /= scale[:, None]
    return TermEncoder(used[best], scale[best], coef, intercept)


def _max_abs_scaled(terms: Any) -> tuple[Any, Array, Array]:
    """The terms that occur, each divided by its largest magnitude; their positions; and those magnitudes."""
    from scipy import sparse

    scale = np.ravel(abs(terms).max(axis=0).toarray())
    used = np.flatnonzero(scale)
    return terms[:, used] @ sparse.diags_array(1 / scale[used]), used, scale[used]


def _fit_linear(terms: Any, targets: Targets) -> tuple[Array, Array]:
    """One logistic regression per target, with scores centred on the training rows."""
    # Imported here, as a loaded model needs this module but never fits.
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=INVERSE_PENALTY, class_weight="balanced", solver="liblinear", tol=1e-2, random_state=0
    )
    coef = np.zeros((terms.shape[1], len(targets)))
    for index, target in enumerate(targets.is_class):
        if terms.shape[1] and 0 < target.sum() < len(target):
            coef[:, index] = model.fit(sparse.csr_matrix(terms, copy=True), target, targets.weight).coef_[0]
    return coef, -np.average(terms @ coef, axis=0, weights=targets.weight)
