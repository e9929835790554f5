"""The trials as a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autoimb.metrics import Metric
from autoimb.search.selection import Blend
from autoimb.search.trial import Trial, ranked


def leaderboard(trials: Sequence[Trial], metric: Metric, blend: Blend, own_ratio: float) -> pd.DataFrame:
    """Best first, and the pruned and failed trials last."""
    weights = dict(zip(blend.trials, blend.weights, strict=True))
    rows = []
    for trial in [*ranked(trials, metric), *(trial for trial in trials if not trial.is_complete)]:
        settings = trial.recipe.params
        rows.append(
            {
                "trial": trial.number,
                "learner": settings.pop("learner"),
                "resampler": settings.pop("resampler"),
                "ratio": settings.pop("ratio") or own_ratio,
                "class_weight": settings.pop("class_weight"),
                "derived": settings.pop("derived"),
                "threshold": np.nan if trial.rule.threshold is None else trial.rule.threshold,
                "score": trial.score,
                "log_loss": trial.loss if trial.is_complete else np.nan,
                "weight": weights.get(trial, 0.0),
                "seconds": trial.seconds,
                "state": trial.state,
                "reason": trial.reason,
                "settings": settings,
                "rows_before": [fold["before"] for fold in trial.counts],
                "rows_after": [fold["after"] for fold in trial.counts],
            }
        )
    return pd.DataFrame(rows)
