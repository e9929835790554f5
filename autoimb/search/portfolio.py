"""The recipes that every search starts with: the learners' presets, in order, cut down to the space."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from autoimb.learners.base import Learner, Preset
from autoimb.resamplers import RESAMPLERS
from autoimb.search.space import Params, SearchSpace

#: With this many rare rows deep trees pay on the benchmark's tables, and with this few rebalancing does as
#: well as anything. Presets then take their other ranks.
MANY_RARE_ROWS, FEW_RARE_ROWS = 500, 60
#: Entries from this rank on only give a method a try, and take turns with TPE's proposals.
EXPLORING_RANK = 200
#: The ratio that the portfolio resamples to, unless the square root of the table's own is higher.
RATIO = 0.3


@dataclass(frozen=True)
class Entry:
    #: TPE chooses any that are left out.
    params: Params
    #: Its preset's weight in the portfolio's prior.
    prior: float = 0.0
    is_exploring: bool = False

    @classmethod
    def of(cls, learner: Learner, preset: Preset) -> Entry:
        params = {
            "learner": learner.name,
            "resampler": preset.resampler,
            "class_weight": preset.class_weight,
            "derived": preset.derived,
        }
        settings = {f"{learner.name}.{name}": value for name, value in preset.settings.items()}
        return cls(params | settings, preset.prior)

    @property
    def learner(self) -> str:
        return str(self.params["learner"])

    @property
    def resampler(self) -> str:
        return str(self.params["resampler"])

    def is_among(self, tried: Iterable[Params]) -> bool:
        """Whether some trial's parameters agree with these, wherever it has them too."""
        return any(all(own[name] == self.params[name] for name in own.keys() & self.params) for own in tried)

    def changed(self, **params: Any) -> Entry:
        return replace(self, params=self.params | params)


def portfolio(space: SearchSpace, named_learners: bool, named_resamplers: bool) -> list[Entry]:
    """The entries that this space allows. Whatever the user named is tried before anything is tried twice."""
    entries = _ranked_entries(space)
    if named_learners:
        firsts = [Entry.of(learner, learner.first_preset) for learner in space.learners.values()]
        tried = [entry.params for entry in firsts]
        entries = firsts + [entry for entry in entries if entry.params not in tried]
    if named_resamplers:
        plain = [entry for entry in entries if entry.resampler == "none"]
        pairs = islice(zip(cycle(plain), cycle(space.resamplers)), max(len(plain), len(space.resamplers)))
        entries = [entry.changed(resampler=name) for entry, name in pairs]
    ratio = max(RATIO, space.own_ratio**0.5)
    return [entry.changed(ratio=ratio) for entry in entries if entry.resampler in space.resamplers]


def _ranked_entries(space: SearchSpace) -> list[Entry]:
    ranked: list[tuple[int | None, Entry]] = []
    for learner in space.learners.values():
        for preset in learner.presets:
            entry = Entry.of(learner, preset)
            ranked.append((_rank(preset, space.shape.smallest), entry))
            if preset.tries_resamplers:
                ranked += [(each.rank, entry.changed(resampler=name)) for name, each in RESAMPLERS.items()]
    kept = sorted(((rank, entry) for rank, entry in ranked if rank is not None), key=lambda pair: pair[0])
    return [replace(entry, is_exploring=rank >= EXPLORING_RANK) for rank, entry in kept]


def _rank(preset: Preset, n_rare: int) -> int | None:
    if n_rare >= MANY_RARE_ROWS:
        return preset.rank_if_many_rare or preset.rank
    return (preset.rank_if_few_rare if n_rare <= FEW_RARE_ROWS else None) or preset.rank
