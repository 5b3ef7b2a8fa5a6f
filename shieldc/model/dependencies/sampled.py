"""Sample resets, to see with which values a simulator starts whose model was written by hand.

Nothing says which of such a simulator's attributes its states stand for. So each place that play
changes must show, over many resets, that it has one value, a few, or one that the state decides.
"""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import NoReturn

import numpy as np

from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.text import listed
from shieldc.ties.bindings import Survey
from shieldc_runtime.core.ties import StartTie, shown_path
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.walk.walker import Place

_LEAST_RESETS, _USUAL_RESETS, _MOST_RESETS = 20, 200, 2000
_MOST_VALUES = 200  # that are listed for one place
_ENOUGH_REPEATS = 10  # of each value, or of start states, to show that they decide one


class SampledStarts:
    """The values that resets give the places that change in play, and that no variable names."""

    def __init__(self, surveyor: Surveyor, found: Survey) -> None:
        self._surveyor, self._walk = surveyor, found.walk
        self._places = {place.path: place for place in found.state if self._counts(place)}
        self._states: list[int] = []
        self._tokens: list[starts.Tokens] = []
        self._values: dict[str, list[int]] = {path: [] for path in self._places}  # signatures

    def tie(self, not_as_at_first: Collection[str]) -> StartTie | None:
        """Return what to check at each start. Some paths are `not_as_at_first` after play."""
        if not self._places:
            return None
        self._sample(min(max(self._surveyor.observer.episodes, _LEAST_RESETS), _USUAL_RESETS))
        while len(self._states) < _MOST_RESETS and any(map(self._needs_more, self._places)):
            self._sample(len(self._states))
        for path in list(filter(self._is_unshown, self._places)):
            # No two continuous starts are alike. What the observation is made of is the state.
            if self._surveyor.spec.continuous and self._may_be_the_state(path):
                del self._places[path]
        pinned = {path for path in self._places if len(set(self._values[path])) == 1}
        decided = set(filter(self._follows_state, self._places.keys() - pinned))
        if carried := pinned.intersection(not_as_at_first):
            self._refuse(carried, "which carries over from episode to episode")
        if unshown := set(filter(self._is_unshown, self._places)):
            self._refuse(unshown, "which resets leave in more ways than samples can show")
        return self._record(frozenset(filter(self._may_be_the_state, pinned)), frozenset(decided))

    def _counts(self, place: Place) -> bool:
        root = place.root
        if not self._walk.may_be_read(place):
            return False
        is_scratch = root.name in self._surveyor.observer.in_first_steps.assigned_first()
        return place.path not in self._surveyor.named_paths and not (
            root.is_attribute and is_scratch
        )

    def _may_be_the_state(self, path: str) -> bool:
        """Tell whether a value is one that the state may be read from."""
        return self._places[path].name.partition(".")[0] in self._observed

    def _is_its_number(self, path: str) -> bool:
        samples = zip(self._states, self._tokens, strict=True)
        return all(tokens.get(path) == [state] for state, tokens in samples)

    @cached_property
    def _observed(self) -> frozenset[str]:
        """Name the attributes that the first observation, or the spec's `state_fn`, may show."""
        surveyor = self._surveyor
        if surveyor.spec.variables and not surveyor.spec.reads_observation:
            return frozenset()
        state_fn = surveyor.source.environment.functions.state_fn
        return surveyor.reach(self._walk.layers[1:], ["reset"], [state_fn]).union("read")

    def _sample(self, count: int) -> None:
        surveyor, walk = self._surveyor, self._walk
        roots = {place.root.path: place.root for place in self._places.values()}.values()
        for seed in range(len(self._states), len(self._states) + count):
            self._states.append(surveyor.source.read_state(surveyor.observer.reset(seed)))
            places = [
                each for each in starts.state_places(walk, roots) if each.path in self._places
            ]
            self._tokens.append(tokens := starts.tokens_of(walk, places))
            parts = dict(zip(tokens, starts.signatures(tokens, (), None)[1], strict=True))
            for path, values in self._values.items():
                values.append(parts.get(path, 0))

    def _follows_state(self, path: str) -> bool:
        pairs = set(zip(self._states, self._values[path], strict=True))
        return len(pairs) == len(set(self._states)) and not self._surveyor.spec.continuous

    def _needs_more(self, path: str) -> bool:
        """Tell whether more resets may change what is known of a place."""
        counts = Counter(self._values[path])
        if len(counts) > 1 and self._follows_state(path):
            return self._is_unshown(path)
        return 1 < len(counts) < min(len(self._states), _MOST_VALUES)

    def _is_unshown(self, path: str) -> bool:
        counts = Counter(self._values[path])
        if len(counts) > 1 and self._follows_state(path):
            return len(self._states) - len(set(self._states)) < _ENOUGH_REPEATS
        # While some value has been rare, others are likely not to have been seen.
        return min(counts.values()) < _ENOUGH_REPEATS

    def _record(self, pinned: frozenset[str], decided: frozenset[str]) -> StartTie:
        states = set(self._states)
        known = set(map(starts.signature_of, states)) if decided else set()
        for state, tokens in zip(self._states, self._tokens, strict=True):
            known.update(starts.signatures(starts.with_state(tokens, decided, state), (), None)[1])
        signatures = np.array(sorted(known), np.uint64)
        only_start = min(states) if len(states) == 1 else None
        paths = frozenset(self._places)
        numbered = frozenset(filter(self._is_its_number, paths))
        return StartTie("each", paths, ((),), signatures, pinned, only_start, decided, numbered)

    def _refuse(self, paths: Collection[str], reason: str) -> NoReturn:
        names = sorted(shown_path(path, self._walk.wrappers) for path in paths)
        raise self._surveyor.spec.problems.fatal(
            ("env",),
            f"`step` may read {listed(names)}, {reason}. If the model holds for all of its "
            f"values, add `may_vary: [{', '.join(names)}]`.",
        )
