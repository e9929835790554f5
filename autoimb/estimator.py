"""The estimator."""

import copy
import html
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from autoimb.analysis.drift import Drift
from autoimb.analysis.evaluation import Evaluation
from autoimb.analysis.summary import cautions
from autoimb.errors import AutoImbWarning
from autoimb.fitted import FittedPipeline
from autoimb.metrics.scorer import Scorer
from autoimb.model.card import Member
from autoimb.options import read_options
from autoimb.search import run
from autoimb.search.budget import TimeBudget
from autoimb.search.leaderboard import leaderboard
from autoimb.search.plan import make_plan
from autoimb.search.refit import refit
from autoimb.search.selection import choose, ranked
from autoimb.search.shipping import ship
from autoimb.search.storage import find_storage
from autoimb.search.unfitted import unfitted_pipeline
from autoimb.search.workers import connect
from autoimb.utils.arrays import Array
from autoimb.utils.atomic import StrPath
from autoimb.validation.estimate import Estimate

if TYPE_CHECKING:
    from imblearn.pipeline import Pipeline


class AutoImbalance(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Search resampler, ratio, class weights, learner and threshold together, for a table with a rare class.

    Parameters
    ----------
    metric : str, Metric or scorer, default="f1"
        A name such as `"average_precision"`, `"recall@precision=0.9"` or `"cost:fp=1,fn=20"`, an object from
        `autoimb.metrics`, or a scikit-learn scorer.
    time_budget : float, optional
        Seconds for the whole `fit` call. With neither this nor `n_trials`, at most 60.
    n_trials : int, optional
        Trials in all, stored ones too. With no `time_budget`, the result is the same for any `n_jobs`.
    cv : int or splitter, optional
        By default the folds adapt to the rare rows.
    gap : str, timedelta or float, optional
        With `timestamps`, how long a label takes to arrive, such as `"7D"`.
    pos_label : label, optional
        The rare class. By default the smallest.
    drop, categorical : list of str, optional
        Columns that are no features, and columns that hold codes and not quantities.
    date_format : str, optional
        How dates held as text are written, such as `"%d/%m/%Y"`, where that is ambiguous.
    learners, resamplers : list, optional
        Names, or `Learner` and `Resampler` objects. By default all that suit the data and the budget.
    ratio : float, optional
        Pins the rows of a smaller class after resampling, over the rows of the largest.
    class_weight : "none", "balanced", float or dict, optional
        Pins the class weights. A float is a power from 0 (none) to 1 (balanced).
    blend : bool, default=True
        If False, the single winning recipe ships.
    calibration : {"auto", "sigmoid", "isotonic"}, default="auto"
        `"auto"` takes isotonic only where many rare rows show it to be better.
    storage : path, optional
        Finished trials are kept there, and a rerun resumes.
    scheduler : str, optional
        The address of a Dask scheduler to run the trials on.
    n_jobs : int, default=-1
        Threads on this machine; -1 for every core.
    random_state : int, default=0
        Seeds the folds, the search and the learners.
    verbose : int, default=1
        0 shows no progress.

    Attributes
    ----------
    pipeline_ : FittedPipeline
        What is exported.
    classes_ : ndarray
        The user's labels, sorted.
    leaderboard_ : DataFrame
        A row per trial, best first.
    best_params_ : dict
        The best single trial's settings.
    study_ : optuna.Study
        The search.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(600, weights=[0.9], random_state=0)
    >>> model = AutoImbalance(n_trials=3, verbose=0).fit(X, y)
    >>> model.predict_proba(X[:5]).shape
    (5, 2)
    """

    def __init__(
        self,
        metric: Any = "f1",
        *,
        time_budget: float | None = None,
        n_trials: int | None = None,
        cv: Any = None,
        gap: Any = None,
        pos_label: Any = None,
        drop: Any = None,
        categorical: Any = None,
        date_format: str | None = None,
        learners: Any = None,
        resamplers: Any = None,
        ratio: float | None = None,
        class_weight: Any = None,
        blend: bool = True,
        calibration: str = "auto",
        storage: StrPath | None = None,
        scheduler: str | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 1,
    ) -> None:
        self.metric = metric
        self.time_budget = time_budget
        self.n_trials = n_trials
        self.cv = cv
        self.gap = gap
        self.pos_label = pos_label
        self.drop = drop
        self.categorical = categorical
        self.date_format = date_format
        self.learners = learners
        self.resamplers = resamplers
        self.ratio = ratio
        self.class_weight = class_weight
        self.blend = blend
        self.calibration = calibration
        self.storage = storage
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, timestamps: Any = None
    ) -> Self:
        """Search, blend, refit on all rows, calibrate, and choose the decision rule.

        `X` is a pandas, Polars or Dask frame, an array, a sparse matrix, or a folder of Parquet files. Each
        other argument is an array matched by position, or the name of a column of `X`.
        """
        options = read_options(self.get_params(deep=False))
        clock = TimeBudget(options.budget)
        storage = find_storage(self.storage)
        options = run.as_stored(options, storage)
        with connect(self.scheduler) as client:
            given = run.read_inputs(X, y, (sample_weight, groups, timestamps), options, client)
            with run.quiet():
                plan = make_plan(given, options)
                store = run.search(plan, clock, storage, client, self.verbose)
        with run.quiet():
            choice = choose(store.trials, plan.problem, options.blend, plan.has_time(clock))
            refitted = refit(choice.blend, plan, clock)
            self.pipeline_, sample = ship(choice, refitted, plan, run.describe(plan, store, clock))

        self.run_ = run.Run(options, plan.table, plan.splits, store.trials, refitted.blend, sample)
        self.study_ = store.study
        self.leaderboard_ = leaderboard(store.trials, options.metric, refitted.blend, store.space.own_ratio)
        self.best_params_ = ranked(store.trials, options.metric)[0].recipe.params
        for message in [
            *cautions(self.pipeline_.card, self.pipeline_.operating_point),
            *self.pipeline_.card.notes,
        ]:
            warnings.warn(message, AutoImbWarning, stacklevel=2)
        return self

    @property
    def _fitted(self) -> FittedPipeline:
        if "pipeline_" not in vars(self):
            check_is_fitted(self)
        return self.pipeline_

    @property
    def classes_(self) -> Array:
        return np.asarray(self._fitted.classes_)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.schema.given)

    @property
    def feature_names_in_(self) -> Array:
        if not self._fitted.schema.named:
            raise AttributeError("feature_names_in_ exists only after fitting on named columns")
        return np.array(self._fitted.schema.given, dtype=object)

    @property
    def pos_label_(self) -> Any:
        """The rare class."""
        return self._fitted.pos_label_

    @property
    def threshold_(self) -> float | None:
        """The least `predict_risk` that is flagged; None for several classes or per-row costs."""
        return self._fitted.threshold_

    @property
    def estimate_(self) -> Estimate:
        """The score to expect on new rows: `.value`, `.low` and `.high` (95%)."""
        return self._fitted.estimate_

    @property
    def constraint_met_(self) -> bool | None:
        """For a constrained metric, whether validation could meet it; else None."""
        return self._fitted.constraint_met_

    @property
    def members_(self) -> list[Member]:
        """The recipes that ship, with their weights."""
        return self._fitted.members_

    def predict(self, X: Any) -> Array:
        """The user's labels, under the decision rule."""
        return self._fitted.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`."""
        return self._fitted.predict_proba(X)

    def predict_risk(self, X: Any) -> Array:
        """The rare class's probability."""
        return self._fitted.predict_risk(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The chosen metric, with costs and losses negated."""
        return self._fitted.score(X, y, sample_weight, self._scorer)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Evaluation:
        """Every metric with its interval, and the confusion matrix, on labelled rows."""
        return self._fitted.evaluate(X, y, sample_weight, groups, self._scorer)

    def with_decision(self, metric: Any) -> Self:
        """A copy with the decision rule chosen for another metric or cost, without training again."""
        return self._copy(self._fitted.with_decision(metric), metric)

    def with_prevalence(self, share: float) -> Self:
        """A copy whose probabilities and rule suit another share of the rare class."""
        return self._copy(self._fitted.with_prevalence(share, self._scorer), self.metric)

    def suggest_labels(self, X: Any, n: int = 100) -> Array:
        """Positions of the `n` unlabelled rows most worth labelling next."""
        return self._fitted.suggest_labels(X, n)

    def drift(self, X: Any) -> Drift:
        """How far new rows, their scores and their alert rate have moved from the training data."""
        return self._fitted.drift(X)

    def summary(self) -> str:
        """What ships and how well it should do, in a few lines."""
        return self._fitted.summary()

    def export(self, path: StrPath) -> Path:
        """Write `pipeline_` as a `.joblib` or an `.onnx` file, by the suffix."""
        return self._fitted.export(path)

    def report(self, path: StrPath) -> Path:
        """Write one self-contained HTML page. Its extra fits take a few seconds, and show progress."""
        from autoimb.report import write_report

        return write_report(self._fitted, self.run_, path, self.verbose)

    def unfitted_pipeline(self) -> "Pipeline":
        """The best single recipe as an unfitted imbalanced-learn `Pipeline`, sampler included."""
        schema, options = self._fitted.schema, self.run_.options
        return unfitted_pipeline(ranked(self.run_.trials, options.metric)[0].recipe, schema, options.seed)

    @property
    def _scorer(self) -> Any:
        """The pipeline keeps only a scorer's name, so calls that need the scorer itself are handed it."""
        return self.metric if isinstance(self._fitted.operating_point.metric, Scorer) else None

    def _copy(self, pipeline: FittedPipeline, metric: Any) -> Self:
        adjusted = copy.copy(self)
        adjusted.pipeline_, adjusted.metric = pipeline, metric
        return adjusted

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "pipeline_" not in vars(self):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": self.summary(), "text/html": str(self._repr_html_())}

    def _repr_html_(self) -> str | None:
        return f"<pre>{html.escape(self.summary())}</pre>" if "pipeline_" in vars(self) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = self.n_trials is None or self.time_budget is not None
        return tags
