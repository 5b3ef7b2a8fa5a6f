"""Sample resets, to see with which values a simulator starts whose model was written by hand.

Nothing says which of such a simulator's attributes its states stand for. So each place that play
changes must show, over many resets, that it has one value, a few, or one that the state decides.
"""

from collections import Counter
from collections.abc import Collection
from typing import NoReturn

import numpy as np

from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.text import listed
from shieldc.ties.bindings import Survey
from shieldc.ties.history import is_within
from shieldc_runtime.core.ties import StartTie, shown_path
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.walk.walker import Place

_LEAST_RESETS, _USUAL_RESETS, _MOST_RESETS = 20, 200, 3000
_ENOUGH_REPEATS = 10  # of a start state, to show that it decides a value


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
        while len(self._states) < _MOST_RESETS and any(map(self._is_in_doubt, self._places)):
            self._sample(len(self._states))
        pinned = {path for path, values in self._values.items() if len(set(values)) == 1}
        decided = set(filter(self._follows_state, self._places.keys() - pinned))
        if carried := pinned.intersection(not_as_at_first):
            self._refuse(carried, "`step` reads {}, which carries over from episode to episode.")
        if unshown := set(filter(self._is_unshown, self._places.keys() - pinned)):
            reason = (
                "`reset` draws {}, which `step` reads, and sampled resets cannot show every value."
            )
            self._refuse(unshown, reason)
        return self._record(frozenset(pinned), frozenset(decided))

    def _counts(self, place: Place) -> bool:
        surveyor, scope = self._surveyor, self._walk.scope
        observer, spec, root = surveyor.observer, surveyor.spec, place.root
        if any(is_within(named, place.path) for named in surveyor.named_paths):
            return False
        is_field = bool(place.above) and not isinstance(place.above[-1], dict | list | tuple)
        if is_field and place.name not in scope.names - scope.added_to and scope.unread is None:
            return False
        if root.is_attribute and root.name in observer.in_first_steps.assigned_first():
            return False
        # No two continuous starts are alike. What `reset` makes the observation of is the state.
        is_observed = spec.continuous and spec.reads_observation
        return not (is_observed and root.is_attribute and root.name in observer.in_reset.read)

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

    def _is_in_doubt(self, path: str) -> bool:
        """Tell whether a value goes with the state so far, but too few states have come twice."""
        repeats = len(self._states) - len(set(self._states))
        varies = len(set(self._values[path])) > 1
        return varies and repeats < _ENOUGH_REPEATS and self._follows_state(path)

    def _is_unshown(self, path: str) -> bool:
        if self._follows_state(path):
            return self._is_in_doubt(path)
        # While some value has been seen only once, others are likely not to have been seen.
        return min(Counter(self._values[path]).values()) == 1

    def _record(self, pinned: frozenset[str], decided: frozenset[str]) -> StartTie:
        states = set(self._states)
        known = set(map(starts.signature_of, states)) if decided else set()
        for state, tokens in zip(self._states, self._tokens, strict=True):
            known.update(starts.signatures(starts.with_state(tokens, decided, state), (), None)[1])
        signatures = np.array(sorted(known), np.uint64)
        only_start = min(states) if len(states) == 1 else None
        paths = frozenset(self._places)
        return StartTie("each", paths, ((),), signatures, pinned, only_start, decided)

    def _refuse(self, paths: Collection[str], reason: str) -> NoReturn:
        names = sorted(shown_path(path, self._walk.wrappers) for path in paths)
        raise self._surveyor.spec.problems.fatal(
            ("env",),
            f"{reason.format(listed(names))} If the model holds for all of its values, add "
            f"`may_vary: [{', '.join(names)}]`.",
        )
