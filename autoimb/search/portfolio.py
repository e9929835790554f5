"""The recipes that every search starts with: the learners' presets, in order, cut down to the space."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from autoimb.learners.base import Learner, Preset
from autoimb.resamplers import RESAMPLERS
from autoimb.search.space import SearchSpace

#: Optuna's parameters, by name.
Params = dict[str, Any]

#: With this many rare rows, deep trees pay on the benchmark's tables, and presets take their other rank.
MANY_RARE_ROWS = 500
#: The ratio that the portfolio resamples to, unless the square root of the table's own is higher.
RATIO = 0.3


@dataclass(frozen=True)
class Entry:
    #: TPE chooses any that are left out.
    params: Params
    #: Its preset's weight in the portfolio's prior.
    prior: float = 0.0

    @classmethod
    def of(cls, learner: Learner, preset: Preset) -> "Entry":
        params = {"learner": learner.name, "resampler": "none", "class_weight": preset.class_weight}
        return cls(
            params | {f"{learner.name}.{name}": value for name, value in preset.settings.items()},
            preset.prior,
        )

    @classmethod
    def completed(cls, params: Params, prior: float = 0.0) -> "Entry":
        """A trial's parameters, with neutral values for those that it had no use for."""
        return cls({"resampler": "none", "ratio": 1.0} | params, prior)

    @property
    def learner(self) -> str:
        return str(self.params["learner"])

    @property
    def resampler(self) -> str:
        return str(self.params["resampler"])

    def is_among(self, tried: Iterable[Params]) -> bool:
        """Whether some trial's parameters agree with these, wherever it has them too."""
        return any(all(own[name] == self.params[name] for name in own.keys() & self.params) for own in tried)

    def changed(self, **params: Any) -> "Entry":
        return replace(self, params=self.params | params)


def portfolio(space: SearchSpace, named_learners: bool, named_resamplers: bool) -> list[Entry]:
    """The entries that this space allows. Whatever the user named is tried before anything is tried twice."""
    entries = _ranked_entries(space)
    if named_learners:
        first_of = {entry.learner: entry for entry in reversed(entries)}
        firsts = [
            first_of.get(name) or Entry.of(learner, Preset(rank=None))
            for name, learner in space.learners.items()
        ]
        entries = firsts + [entry for entry in entries if entry not in firsts]
    if named_resamplers:
        plain = [entry for entry in entries if entry.resampler == "none"]
        pairs = islice(zip(cycle(plain), cycle(space.resamplers)), max(len(plain), len(space.resamplers)))
        entries = [entry.changed(resampler=name) for entry, name in pairs]
    ratio = max(RATIO, space.own_ratio**0.5)
    return [entry.changed(ratio=ratio) for entry in entries if entry.resampler in space.resamplers]


def _ranked_entries(space: SearchSpace) -> list[Entry]:
    has_many_rare = space.shape.smallest >= MANY_RARE_ROWS
    ranked: list[tuple[int | None, Entry]] = []
    for learner in space.learners.values():
        for preset in learner.presets:
            entry = Entry.of(learner, preset)
            is_moved = has_many_rare and preset.rank_if_many_rare is not None
            ranked.append((preset.rank_if_many_rare if is_moved else preset.rank, entry))
            if preset.tries_resamplers:
                ranked += [(each.rank, entry.changed(resampler=name)) for name, each in RESAMPLERS.items()]
    kept = [(rank, entry) for rank, entry in ranked if rank is not None]
    return [entry for _, entry in sorted(kept, key=lambda pair: pair[0])]
