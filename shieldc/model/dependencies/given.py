"""Bind a model that was written, or is the environment's table: all that play never changed."""

import re
from dataclasses import replace

from shieldc.model.dependencies.record import recorded, set_by_reset
from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.text import listed
from shieldc.ties.bindings import Survey
from shieldc.ties.history import History
from shieldc.ties.starts import sampled_starts
from shieldc_runtime.core.ties import Dependencies, StartTie, shown_path
from shieldc_runtime.envs.effects import name_of
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.reach import Reach

_LEAST_RESETS, _MOST_RESETS = 20, 200  # that are sampled


class GivenModel:
    """Watches the probe's play, if there is any, and then binds the model."""

    def __init__(self, surveyor: Surveyor) -> None:
        self._surveyor, self._observer = surveyor, surveyor.observer
        self._history: History | None = None

    def watch_play(self) -> None:
        """Look at the environment now, and between all the resets and steps that follow."""
        self._surveyor.look_before_play()
        self._observer.look = self._look

    def dependencies(self) -> Dependencies:
        """Bind all that play never changed or, if there was none, all that no code assigns."""
        surveyor, wrappers = self._surveyor, self._observer.wrappers.modelled()
        is_own_table, tie = surveyor.source.is_own_table, None
        if self._history is None:
            scope, reach = surveyor.scope(wrappers)
            assigned = reach.union("stored") | surveyor.reach(wrappers, ["reset"]).union("stored")
            scope = scope._replace(state_names=assigned - surveyor.built_from)
            found = surveyor.survey(wrappers, scope)
        else:
            self._history.look(thoroughly=True)
            changed = {surveyor.path_among(wrappers, path) for path in self._history.changed}
            self._observer.look = lambda: None
            self._observer.reset(0)
            scope, reach = surveyor.scope(wrappers)
            if is_own_table:  # The table speaks for what both `reset` and `step` assign.
                both = reach.union("stored") & self._observer.in_reset.assigned
                changed |= {f"env:{name}" for name in both}
            found = surveyor.survey(wrappers, scope._replace(state_paths=frozenset(changed)))
            tie = None if is_own_table else self._sampled_starts(found, reach)
        tied = recorded(surveyor, found, reach, tie, {place.root.path for place in found.state})
        paths = frozenset(place.path for place in found.state)
        tied = replace(tied, scope=tied.scope._replace(state_names=frozenset(), state_paths=paths))
        return _beside_the_table(tied, found, reach) if is_own_table else tied

    def _look(self) -> None:
        if self._history is None:
            candidates = self._surveyor.candidates
            scope, _ = self._surveyor.scope(candidates)
            self._history = History(self._observer.layers, scope, list(map(name_of, candidates)))
        self._history.look()

    def _sampled_starts(self, found: Survey, reach: Reach) -> StartTie | None:
        """Reset some more, to see what `reset` gives the places that the state does not name."""
        surveyor, walk = self._surveyor, found.walk
        is_set = set_by_reset(surveyor, walk.layers[1:])
        wanted = {
            place.path: place.root
            for place in found.state
            if is_set(place)
            if not any(f"{named}.".startswith(f"{place.path}.") for named in surveyor.named_paths)
        }
        if not wanted:
            return None
        roots, samples = {root.path: root for root in wanted.values()}.values(), []
        for seed in range(min(max(self._observer.episodes, _LEAST_RESETS), _MOST_RESETS)):
            state = surveyor.source.read_state(self._observer.reset(seed))
            places = [place for place in starts.state_places(walk, roots) if place.path in wanted]
            samples.append((state, starts.tokens_of(walk, places)))
        stored = reach.union("stored")
        tie, unshown = sampled_starts(samples, lambda path: stored.isdisjoint(_steps(path)[1:]))
        if names := [shown_path(path, walk.wrappers) for path in unshown]:
            raise surveyor.spec.problems.fatal(
                ("env",),
                f"`reset` draws {listed(names)}, which `step` reads, and sampled resets cannot "
                "show every value. If the model holds for all of them, add "
                f"`may_vary: [{', '.join(names)}]`.",
            )
        return tie


def _beside_the_table(tied: Dependencies, found: Survey, reach: Reach) -> Dependencies:
    """Keep nothing of the code that a table speaks for, so that an edit leaves the digest alone."""
    spoken_for = {
        place.path
        for place, value in found.fixed
        if not (place.root.has_code or place.root.is_attribute or value.is_data)
    }
    bindings = {path: each for path, each in tied.bindings.items() if path not in spoken_for}
    names = tied.scope.names
    has_code = any(place.root.has_code and callable(place.value) for place, _ in found.fixed)
    has_objects = any(own_bases(type(place.value)) for place, _ in found.fixed)
    if not (has_code or has_objects):  # Else the names also decide what is hashed of those.
        used = {step for path in (*bindings, *tied.scope.state_paths) for step in _steps(path)}
        names &= used | reach.union("optional")
    return replace(tied, scope=tied.scope._replace(names=names), bindings=bindings)


def _steps(path: str) -> list[str]:
    return re.split("[:.']", path)
