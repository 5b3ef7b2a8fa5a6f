"""Bind a model that was written, or is the environment's table: all that play never changed."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shieldc.model.dependencies.record import recorded
from shieldc.model.dependencies.sampled import SampledStarts
from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.ties.bindings import Survey
from shieldc.ties.history import History
from shieldc_runtime.core.ties import Dependencies, StartTie
from shieldc_runtime.envs.effects import name_of
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases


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
        tie, lazy = None, set[str]()
        if self._history is None:
            found, reach = self._survey_unplayed(wrappers)
        else:
            found, reach, tie = self._survey_played(wrappers, self._history)
            lazy = self._among(wrappers, self._history.filled)
        tied = recorded(surveyor, found, reach, tie, {place.root.path for place in found.state})
        paths = frozenset(place.path for place in found.state)
        tied = replace(
            tied,
            scope=tied.scope._replace(state_names=frozenset(), state_paths=paths),
            bindings={
                path: binding._replace(is_lazy=path in lazy)
                for path, binding in tied.bindings.items()
            },
        )
        return _beside_the_table(tied, found, reach) if surveyor.source.is_own_table else tied

    def _survey_unplayed(self, wrappers: Sequence[object]) -> tuple[Survey, Reach]:
        surveyor = self._surveyor
        # No reset shows what a start has. So the code of `reset` is tied, with all that it reads.
        scope, reach = surveyor.scope(wrappers, with_reset=not surveyor.source.is_own_table)
        assigned = reach.union("stored") | surveyor.reach(wrappers, ["reset"]).union("stored")
        scope = scope._replace(state_names=assigned - surveyor.built_from)
        return surveyor.survey(wrappers, scope), reach

    def _survey_played(
        self, wrappers: Sequence[object], history: History
    ) -> tuple[Survey, Reach, StartTie | None]:
        surveyor, observer = self._surveyor, self._observer
        observer.reset(observer.first_seed)
        history.look(thoroughly=True)
        observer.look = lambda: None
        changed, is_own_table = self._among(wrappers, history.changed), surveyor.source.is_own_table
        scope, reach = surveyor.scope(wrappers)
        if is_own_table:  # The table speaks for what both `reset` and `step` assign.
            changed |= {f"env:{n}" for n in reach.union("stored") & observer.in_reset.assigned}
        # A variable may name one item of a list. The others must still be checked.
        items = {n for n in surveyor.named_paths if any(n.startswith(f"{c}.") for c in changed)}
        scope = scope._replace(state_paths=frozenset(changed), free_paths=scope.free_paths | items)
        found = surveyor.survey(wrappers, scope)
        if is_own_table:
            return found, reach, None
        not_as_at_first = self._among(wrappers, history.not_as_at_first())
        return found, reach, SampledStarts(surveyor, found).tie(not_as_at_first)

    def _among(self, wrappers: Sequence[object], paths: set[str]) -> set[str]:
        return {self._surveyor.path_among(wrappers, path) for path in paths}

    def _look(self) -> None:
        if self._history is None:
            candidates = self._surveyor.candidates
            scope, _ = self._surveyor.scope(candidates)
            self._history = History(self._observer.layers, scope, list(map(name_of, candidates)))
        self._history.look()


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
