"""Logistic regression on the columns, on splines or on a kernel; and a neural network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neural_network import MLPClassifier

from autoimb.learners.base import BuiltIn, Task
from autoimb.learners.projections import relevance
from autoimb.scoring.network import Network, RBFBasis, SplineBasis, with_basis
from autoimb.scoring.predictors import Model
from autoimb.utils.arrays import Array, Matrix, spaced

#: Rows enough to place knots and centres.
SAMPLE_ROWS = 3_000
MOST_RAMPS = 600
#: A kernel's centre is the mean of this many distinct rows, so that it is no training row.
CLUSTER_ROWS = 3
#: Multiplications that a solver may do between two looks at the clock.
WORK_PER_LOOK = 2e8
MAX_ITERATIONS = 100
#: The most cells of expanded columns to train on: 50 MB.
MOST_CELLS = 12_000_000


def _within_memory(task: Task, n_expanded: int) -> Task:
    """The task with its larger classes thinned and reweighted, if its expansion would be too big."""
    most = max(SAMPLE_ROWS, int(task.portion * MOST_CELLS / (task.X.shape[1] + n_expanded)))
    if len(task.y) <= most or not n_expanded:
        return task
    rows = _evenly(task, most // min(task.n_classes, 4))
    stands_for = np.bincount(task.y) / np.bincount(task.y[rows])
    return replace(task, X=task.X[rows], y=task.y[rows], weight=task.weight[rows] * stands_for[task.y[rows]])


def _evenly(task: Task, most: int) -> Array:
    """At most so many rows of each class."""
    members = (np.flatnonzero(task.y == code) for code in range(task.n_classes))
    return np.concatenate([rows[spaced(len(rows), most)] for rows in members])


def _logistic_path(task: Task, features: Array, strengths: Sequence[float]) -> Iterator[tuple[Array, Array]]:
    """Coefficients and intercepts for each inverse penalty, each solve starting from the last."""
    mean = features.mean(axis=0)
    features, weight = features - mean, task.weight.astype(np.float32)
    step = int(np.clip(WORK_PER_LOOK / (features.size * task.n_classes), 10, MAX_ITERATIONS))
    # The solver's tolerance is on the mean loss, which is as small as the rare class is rare.
    model = LogisticRegression(warm_start=True, max_iter=step, tol=2e-3 * task.shares.min())
    for strength in strengths:
        for _ in range(MAX_ITERATIONS // step):
            model.set_params(C=strength / task.portion).fit(features, task.y, sample_weight=weight)
            if model.n_iter_[0] < step or task.stop():
                break
        coef = model.coef_.T.astype(np.float64)
        yield coef, model.intercept_ - mean @ coef


def fit_linear(task: Task, stages: Sequence[float]) -> Iterator[Model]:
    for coef, intercept in _logistic_path(task, task.X, stages):
        yield Network(None, [coef], [intercept])


def _balanced_sample(task: Task) -> Matrix:
    """Rows of every class in like numbers, as far as each has them."""
    most = min(SAMPLE_ROWS // task.n_classes, max(200, 2 * np.bincount(task.y).min()))
    return task.X.take(_evenly(task, most), axis=0)


def _ramps(task: Task, n_knots: int) -> SplineBasis:
    sample = np.sort(_balanced_sample(task), axis=0)
    knots = sample[np.linspace(0, len(sample) - 1, n_knots + 1).astype(int)].T
    widths = np.diff(knots, axis=1)
    rises = widths > 1e-6
    rises &= rises.sum(axis=1, keepdims=True) > 1  # A single ramp would repeat its column.
    by_relevance = np.argsort(-relevance(task), kind="stable")
    rises[by_relevance[np.cumsum(rises.sum(axis=1)[by_relevance]) > MOST_RAMPS]] = False
    return SplineBasis(np.nonzero(rises)[0], knots[:, :-1][rises], 1 / widths[rises])


def fit_spline(task: Task, stages: Sequence[float], knots: int = 6) -> Iterator[Model]:
    ramps = _ramps(task, knots)
    task = _within_memory(task, len(ramps.columns))
    for coef, intercept in _logistic_path(task, with_basis(task.X, ramps), stages):
        yield Network(ramps, [coef], [intercept])


def _bumps(task: Task, n_centres: int, gamma: float, focus: float) -> RBFBasis:
    rng = np.random.default_rng(task.seed)
    stretch = (relevance(task) + 0.02) ** focus
    sample = _balanced_sample(task)
    stretch = (stretch * np.sqrt(gamma / (sample.var(axis=0) @ stretch**2 + 1e-9))).astype(np.float32)
    sample = sample[np.unique(sample @ rng.random(len(stretch)), return_index=True)[1]] * stretch
    seeds = sample[rng.permutation(len(sample))[:n_centres]]
    size = min(CLUSTER_ROWS, len(sample))
    nearest = np.argpartition(euclidean_distances(seeds, sample, squared=True), size - 1, axis=1)[:, :size]
    return RBFBasis(stretch, np.ascontiguousarray(sample[nearest].mean(axis=1).T))


def fit_kernel(
    task: Task, stages: Sequence[float], centres: int = 150, gamma: float = 1.0, focus: float = 0.5
) -> Iterator[Model]:
    """Kernel logistic regression by the Nystroem method, beside a lightly weighted linear part."""
    bumps, task = _bumps(task, centres, gamma, focus), _within_memory(task, centres)
    eigenvalues, vectors = np.linalg.eigh(bumps.expand(bumps.centres.T / bumps.stretch).astype(np.float64))
    kept = eigenvalues > 1e-3
    whiten = (vectors[:, kept] / np.sqrt(eigenvalues[kept])).astype(np.float32)
    linear = bumps.stretch / np.float32(4 * np.sqrt(gamma))
    path = _logistic_path(task, np.hstack([task.X * linear, bumps.expand(task.X) @ whiten]), stages)
    for coef, intercept in path:
        weights = np.vstack([coef[: len(linear)] * linear[:, None], whiten @ coef[len(linear) :]])
        yield Network(bumps, [weights], [intercept])


def fit_mlp(
    task: Task,
    stages: Sequence[int],
    width: int = 64,
    layers: int = 1,
    alpha: float = 0.01,
    learning_rate: float = 0.005,
    knots: int = 0,
) -> Iterator[Model]:
    ramps = _ramps(task, knots) if knots else None
    task = _within_memory(task, len(ramps.columns) if ramps else 0)
    features = with_basis(task.X, ramps)
    mean = features.mean(axis=0)
    features, weight = features - mean, task.weight.astype(np.float32)
    model = MLPClassifier(
        (width,) * layers,
        alpha=alpha,
        batch_size=min(
            len(features), 1 + int(np.clip(len(features) / 12, 160 * task.portion, 640 * task.portion))
        ),
        learning_rate_init=learning_rate,
        random_state=np.random.RandomState(task.seed),
    )
    done, average = 0, None
    for epochs in stages:
        while done < epochs and not (done and task.stop()):
            model.partial_fit(features, task.y, sample_weight=weight, classes=np.arange(task.n_classes))
            done += 1
            # A running mean of the weights does what a falling learning rate would, at any stage.
            now = [part.astype(np.float64) for part in model.coefs_ + model.intercepts_]
            average = [
                old + (new - old) * 4 / (done + 3) for old, new in zip(average or now, now, strict=True)
            ]
        assert average is not None
        weights, biases = average[: layers + 1], average[layers + 1 :]
        yield Network(ramps, weights, [biases[0] - mean @ weights[0], *biases[1:]])


LEARNERS = [
    BuiltIn(
        "linear",
        fit_linear,
        staged="C",
        stages=(0.01, 0.05, 0.25, 1.5, 10.0, 100.0),
        seconds=lambda shape: 0.003 + 5e-9 * shape.cells * shape.outputs,
    ),
    BuiltIn(
        "spline",
        fit_spline,
        {"knots": (3, 16, "log")},
        staged="C",
        stages=(0.01, 0.04, 0.15, 0.6, 2.5, 10.0),
        seconds=lambda shape: 0.004 + 3e-8 * shape.cells * shape.outputs,
    ),
    BuiltIn(
        "kernel",
        fit_kernel,
        {"centres": (60, 500, "log"), "gamma": (0.2, 8.0, "log"), "focus": (0.0, 1.5)},
        staged="C",
        stages=(0.3, 1.5, 7.0, 30.0, 150.0),
        seconds=lambda shape: 0.01 + 1e-8 * shape.rows * (shape.columns + 200) * shape.outputs,
    ),
    BuiltIn(
        "mlp",
        fit_mlp,
        {
            "width": (24, 192, "log"),
            "layers": (1, 2),
            "alpha": (1e-4, 1.0, "log"),
            "learning_rate": (0.002, 0.02, "log"),
            "knots": [0, 4, 8],
        },
        staged="epochs",
        stages=(6, 10, 16, 26, 42, 68, 110),
        seconds=lambda shape: 0.02 + 6e-8 * shape.rows * (shape.columns + 100),
    ),
]
