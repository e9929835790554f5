"""Logistic regression on the columns, on splines or on a kernel; and a neural network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neural_network import MLPClassifier

from autoimb.data.subsampling import subsample
from autoimb.features.training_set import TrainingSet
from autoimb.learners.base import BuiltIn, Preset
from autoimb.learners.relevance import relevance
from autoimb.learners.whitening import WHITEN, whitening
from autoimb.scoring.network import Network, RBFBasis, SplineBasis, with_basis
from autoimb.scoring.predictors import Predictor
from autoimb.utils.arrays import Array, Matrix, divide, random_rows

#: Rows enough to place knots and centres.
SAMPLE_ROWS = 3_000
#: On a wide table, only the most relevant features get a spline.
MAX_RAMPS = 600
#: A kernel's centre is the mean of this many distinct rows, so that it is no training row.
CLUSTER_ROWS = 3
#: The inverse penalty of the fits that a kernel learns its metric from.
REFINING_C = 3.0
#: Multiplications that a solver may do between two looks at the clock.
WORK_PER_LOOK = 2e8
MAX_ITERATIONS = 100
#: The most cells of expanded features to train on: 50 MB.
MAX_CELLS = 12_000_000


def _within_memory(data: TrainingSet, n_expanded: int) -> TrainingSet:
    """The rows with their larger classes subsampled and reweighted, if their expansion would be too big."""
    limit = max(SAMPLE_ROWS, int(data.fraction * MAX_CELLS / (data.X.shape[1] + n_expanded)))
    if len(data.y) <= limit or not n_expanded:
        return data
    quotas = np.full(data.n_classes, limit // min(data.n_classes, 4))
    rows, stands_for = subsample(data.y, quotas, data.seed)
    return replace(data.take(rows), weight=data.weight[rows] * stands_for)


def _logistic_path(
    data: TrainingSet, features: Matrix, inverse_penalties: Sequence[float], signs: Array | int = 0
) -> Iterator[tuple[Array, Array]]:
    """The regularisation path: coefficients and intercepts for each C, each solve starting from the last.

    A feature whose coefficient goes against its sign in `signs` is dropped, and the rest are solved again.
    """
    mean = features.mean(axis=0)
    features = features - mean
    weight = data.weight.astype(np.float32)
    step = int(np.clip(WORK_PER_LOOK / (features.size * data.n_classes), 10, MAX_ITERATIONS))
    # The solver's tolerance is on the mean loss, which shrinks with the rare class's share.
    model = LogisticRegression(warm_start=True, max_iter=step, tol=2e-3 * data.shares.min())

    def solve() -> Array:
        for _ in range(MAX_ITERATIONS // step):
            model.fit(features, data.y, sample_weight=weight)
            if model.n_iter_[0] < step or data.should_stop():
                break
        return np.flatnonzero(signs * model.coef_[0] < 0)

    for inverse_penalty in inverse_penalties:
        model.set_params(C=inverse_penalty / data.fraction)
        while len(against := solve()):
            features[:, against] = model.coef_[:, against] = 0
        coef = model.coef_.T.astype(np.float64)
        yield coef, model.intercept_ - mean @ coef


def fit_linear(data: TrainingSet, stages: Sequence[float]) -> Iterator[Predictor]:
    for coef, intercept in _logistic_path(data, data.X, stages, np.array(data.directions() or 0)):
        yield Network(None, [coef], [intercept])


def _balanced_sample(data: TrainingSet) -> Matrix:
    """Rows of every class in like numbers, as far as each has them."""
    size = min(SAMPLE_ROWS // data.n_classes, max(200, 2 * int(np.bincount(data.y).min())))
    by_class = [np.flatnonzero(data.y == code) for code in range(data.n_classes)]
    return data.X.take(np.concatenate([rows[random_rows(len(rows), size)] for rows in by_class]), axis=0)


def _knots(sample: Matrix, n_ramps: int) -> Array:
    """For each feature, knots that share out the sample evenly.

    A value that fills a share by itself, as zero or a sentinel may, is followed by a knot on the next value.
    Its risk is then free of the trend beyond it.
    """
    ordered, features = np.sort(sample, axis=0), np.arange(sample.shape[1])
    knots, last = [ordered[0]], len(ordered) - 1
    for n_left in range(n_ramps, 1, -1):
        n_passed = (ordered <= knots[-1]).sum(axis=0)
        is_spike = (ordered == knots[-1]).sum(axis=0) * n_ramps > len(ordered)
        position = n_passed + np.where(is_spike, 0, (last - n_passed) // n_left)
        knots.append(ordered[position.clip(max=last), features])
    return np.transpose([*knots, ordered[last]])


def _spline_basis(data: TrainingSet, n_knots: int) -> SplineBasis:
    """Knots at the quantiles of a balanced sample, so that they resolve the rare class's range too."""
    knots = _knots(_balanced_sample(data), n_knots)
    widths = np.diff(knots, axis=1)
    is_kept = widths > 1e-6
    is_kept &= is_kept.sum(axis=1, keepdims=True) > 1  # A single ramp would repeat its feature.
    by_relevance = np.argsort(-relevance(data), kind="stable")
    n_ramps_so_far = np.cumsum(is_kept.sum(axis=1)[by_relevance])
    is_kept[by_relevance[n_ramps_so_far > MAX_RAMPS]] = False
    return SplineBasis(np.nonzero(is_kept)[0], knots[:, :-1][is_kept], 1 / widths[is_kept])


def fit_spline(data: TrainingSet, stages: Sequence[float], knots: int = 6) -> Iterator[Predictor]:
    basis = _spline_basis(data, knots)
    data = _within_memory(data, len(basis))
    signs = np.array([data.monotone.get(at, 0) for at in [*range(data.X.shape[1]), *basis.features]])
    for coef, intercept in _logistic_path(data, with_basis(data.X, basis), stages, signs):
        yield Network(basis, [coef], [intercept])


def _rbf_basis(sample: Matrix, stretch: Array, n_centres: int, gamma: float, seed: int) -> RBFBasis:
    """The features are stretched in these proportions, to a total variance of `gamma`."""
    rng = np.random.default_rng(seed)
    stretch = (stretch * np.sqrt(gamma / (sample.var(axis=0) @ stretch**2 + 1e-9))).astype(np.float32)
    distinct = np.unique(sample @ rng.random(len(stretch)), return_index=True)[1]
    sample = sample[distinct] * stretch
    seeds = sample[rng.permutation(len(sample))[:n_centres]]
    size = min(CLUSTER_ROWS, len(sample))
    nearest = np.argpartition(euclidean_distances(seeds, sample, squared=True), size - 1, axis=1)[:, :size]
    return RBFBasis(stretch, np.ascontiguousarray(sample[nearest].mean(axis=1).T))


def _kernel_path(
    data: TrainingSet, basis: RBFBasis, gamma: float, inverse_penalties: Sequence[float]
) -> Iterator[Network]:
    n_features = data.X.shape[1]

    def similarities(X: Matrix) -> Matrix:
        return with_basis(X, basis)[:, n_features:]

    # Whitening by the centres' own kernel matrix makes the L2 penalty that of the kernel's norm.
    eigenvalues, vectors = np.linalg.eigh(similarities(basis.centres.T / basis.stretch).astype(np.float64))
    is_kept = eigenvalues > 1e-3
    whiten = (vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).astype(np.float32)
    linear_scale = basis.stretch / np.float32(4 * np.sqrt(gamma))
    features = np.hstack([data.X * linear_scale, similarities(data.X) @ whiten])
    for coef, intercept in _logistic_path(data, features, inverse_penalties):
        weights = np.vstack([coef[:n_features] * linear_scale[:, None], whiten @ coef[n_features:]])
        yield Network(basis, [weights], [intercept])


def _squared_gradients(sample: Matrix, basis: RBFBasis, weights: Array) -> Array:
    """How much a kernel model's logits change with each feature, as a mean over these rows."""
    n_features = sample.shape[1]
    similarities, total = with_basis(sample, basis)[:, n_features:], np.zeros(n_features)
    for linear, of_centres in zip(weights[:n_features].T, weights[n_features:].T, strict=True):
        pull = similarities * of_centres
        towards_centres = pull @ basis.centres.T - pull.sum(axis=1, keepdims=True) * sample * basis.stretch
        total += ((towards_centres * basis.stretch + linear) ** 2).mean(axis=0)
    return total


def fit_kernel(
    data: TrainingSet,
    stages: Sequence[float],
    centres: int = 150,
    gamma: float = 1.0,
    focus: float = 0.5,
    refinements: int = 0,
) -> Iterator[Predictor]:
    """Kernel logistic regression by the Nystroem method (Williams and Seeger 2001), plus a linear part.

    Each feature is stretched by its relevance to the power `focus`. A refinement takes that relevance from
    the model's own gradients, as a recursive feature machine does (Radhakrishnan et al. 2024).
    """
    sample = _balanced_sample(data)
    basis = _rbf_basis(sample, (relevance(data) + 0.02) ** focus, centres, gamma, data.seed)
    data = _within_memory(data, centres)
    for _ in range(0 if data.should_stop() else refinements):
        (weights,) = next(_kernel_path(data, basis, gamma, [REFINING_C])).weights
        gradients = _squared_gradients(sample, basis, weights)
        stretch = (divide(gradients, gradients.mean()) + 0.01) ** (focus / 2)
        basis = _rbf_basis(sample, stretch, centres, gamma, data.seed)
    yield from _kernel_path(data, basis, gamma, stages)


def fit_mlp(
    data: TrainingSet,
    stages: Sequence[int],
    width: int = 64,
    layers: int = 1,
    alpha: float = 0.01,
    learning_rate: float = 0.005,
    knots: int = 0,
) -> Iterator[Predictor]:
    basis = _spline_basis(data, knots) if knots else None
    data = _within_memory(data, 0 if basis is None else len(basis))
    features = with_basis(data.X, basis)
    mean = features.mean(axis=0)
    features = features - mean
    weight = data.weight.astype(np.float32)
    # About 12 steps an epoch, in the folds and in the refit alike.
    batch_size = 1 + int(np.clip(len(features) / 12, 160 * data.fraction, 640 * data.fraction))
    model = MLPClassifier(
        (width,) * layers,
        alpha=alpha,
        batch_size=min(len(features), batch_size),
        learning_rate_init=learning_rate,
        random_state=np.random.RandomState(data.seed),
    )
    n_epochs = 0
    average: list[Array] = []
    for epochs in stages:
        while n_epochs < epochs and not (n_epochs and data.should_stop()):
            model.partial_fit(features, data.y, sample_weight=weight, classes=np.arange(data.n_classes))
            n_epochs += 1
            # Polynomial-decay averaging (Shamir and Zhang 2013) does what a falling learning rate would, and
            # is valid at every stage.
            latest = [part.astype(np.float64) for part in model.coefs_ + model.intercepts_]
            pairs = zip(average or latest, latest, strict=True)
            average = [old + (new - old) * 4 / (n_epochs + 3) for old, new in pairs]
        weights, biases = average[: layers + 1], average[layers + 1 :]
        yield Network(basis, weights, [biases[0] - mean @ weights[0], *biases[1:]])


_KERNEL = {"centres": 150, "gamma": 1.0, "focus": 0.5, "refinements": 0, "whiten": False}
_REFINED_KERNEL = dict(_KERNEL, centres=250, gamma=1.5, refinements=2)
_MLP = {"width": 64, "layers": 1, "alpha": 0.3, "learning_rate": 0.005, "knots": 4, "whiten": False}

LEARNERS = [
    BuiltIn(
        "linear",
        fit_linear,
        staged="C",
        stages=(0.01, 0.05, 0.25, 1.5, 10.0, 100.0),
        keeps_monotone=True,
        seconds=lambda shape: 0.003 + 5e-9 * shape.cells * shape.outputs,
        presets=[Preset(rank=0)],
    ),
    BuiltIn(
        "spline",
        fit_spline,
        {"knots": (3, 16, "log")},
        staged="C",
        stages=(0.01, 0.04, 0.15, 0.6, 2.5, 10.0),
        keeps_monotone=True,
        seconds=lambda shape: 0.004 + 3e-8 * shape.cells * shape.outputs,
        presets=[Preset(rank=50, settings={"knots": 6})],
    ),
    BuiltIn(
        "kernel",
        whitening(fit_kernel),
        {
            "centres": (60, 500, "log"),
            "gamma": (0.2, 8.0, "log"),
            "focus": (0.0, 1.5),
            "refinements": (0, 2),
            **WHITEN,
        },
        staged="C",
        stages=(0.3, 1.5, 7.0, 30.0, 150.0),
        seconds=lambda shape: 0.01 + 1e-8 * shape.rows * (shape.columns + 200) * shape.outputs,
        presets=[
            Preset(rank=20, prior=0.15, settings=dict(_KERNEL, refinements=1, whiten=True)),
            Preset(rank=70, prior=0.05, settings=_REFINED_KERNEL),
            Preset(rank=115, prior=0.05, settings=dict(_REFINED_KERNEL, whiten=True)),
            Preset(rank=140, settings=dict(_KERNEL, centres=300, gamma=3.0)),
        ],
    ),
    BuiltIn(
        "mlp",
        whitening(fit_mlp),
        {
            "width": (24, 192, "log"),
            "layers": (1, 2),
            "alpha": (1e-4, 1.0, "log"),
            "learning_rate": (0.002, 0.02, "log"),
            "knots": [0, 4, 8],
            **WHITEN,
        },
        staged="epochs",
        stages=(6, 10, 16, 26, 42, 68, 110),
        seconds=lambda shape: 0.02 + 6e-8 * shape.rows * (shape.columns + 100),
        presets=[
            Preset(rank=100, rank_if_many_rare=45, prior=0.15, settings=dict(_MLP, whiten=True)),
            Preset(rank=135, rank_if_many_rare=75, settings=_MLP),
            Preset(
                rank=170,
                settings=dict(_MLP, width=128, layers=2, alpha=0.05, learning_rate=0.004, knots=0),
            ),
        ],
    ),
]
