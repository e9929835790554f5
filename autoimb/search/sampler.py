"""TPE with one joint model for each learner."""

from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, create_trial
from scipy.stats import rankdata

from autoimb.search.portfolio import Entry
from autoimb.search.space import Params, SearchSpace

#: The learner and a resampler's own settings are proposed at random until this many trials are complete.
STARTUP_TRIALS = 6
#: A proposal that repeats a trial gives way to a random one, up to this many times.
MAX_ATTEMPTS = 4


class LearnerwiseTPE(TPESampler):
    """Proposes a learner's settings together with its resampler, ratio, weights and derived columns.

    Optuna's own grouping would model the parameters that all learners share apart from each one's own, and
    would judge a learner's trials against those of other learners.
    """

    def __init__(self, space: SearchSpace, metric_say: float, seed: int) -> None:
        super().__init__(seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=False)
        self.space, self.metric_say, self.seed = space, metric_say, seed
        self.proposals: dict[int, Params] = {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        learner = self.space.learners.get(trial.params.get("learner", ""))
        distributions = self.space.distributions(learner) if learner else {}
        if param_name not in distributions:
            return super().sample_independent(study, trial, param_name, param_distribution)
        if trial.number not in self.proposals:
            self.proposals[trial.number] = self._propose(study, trial, distributions)
        return self.proposals[trial.number][param_name]

    def _propose(self, study: optuna.Study, trial: FrozenTrial, distributions: dict[str, Any]) -> Params:
        """From a study of this learner's trials alone, ranked by the metric as far as it has a say."""
        started = [
            each
            for each in study.get_trials(deepcopy=False)
            if each.params.get("learner") == trial.params["learner"] and each.number != trial.number
        ]
        tried = [each for each in started if "result" in each.user_attrs and each.state.is_finished()]
        results = [each.user_attrs["result"] for each in tried]
        sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
        by_metric = rankdata([sign * result.get("score", sign * np.inf) for result in results])
        by_loss = rankdata([result.get("loss", np.inf) for result in results])

        sampler = TPESampler(seed=self.seed + trial.number, n_startup_trials=1, multivariate=True)
        own = optuna.create_study(sampler=sampler)
        for each, rank in zip(
            tried, self.metric_say * by_metric + (1 - self.metric_say) * by_loss, strict=True
        ):
            params = self.space.completed(each.params)
            params = {name: params[name] for name in distributions}
            own.add_trial(create_trial(params=params, distributions=distributions, value=rank))
        for _ in range(MAX_ATTEMPTS):
            proposal = own.ask(distributions).params
            if not Entry(proposal).is_among(each.params for each in started):
                break
            own.sampler = optuna.samplers.RandomSampler(self.seed + trial.number + len(own.trials))
        return proposal
