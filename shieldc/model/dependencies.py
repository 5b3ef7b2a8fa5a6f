"""Work out all the code and data that a model depends on, and what its starts must have.

Whatever a step can read is **bound** to its value at synthesis, unless it is seen to change in play.
What does change is a part of the simulator's state, and is checked at each start instead. For a
traced model the search says which is which. For any other, the probe's play does.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from shieldc.sources.environment import is_method
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc.text import listed, unknown
from shieldc.ties import bindings
from shieldc.ties.bindings import Survey
from shieldc.ties.history import History
from shieldc.ties.starts import Followed, followed_starts, sampled_starts
from shieldc.tracing.assumptions import Assumptions, Visit
from shieldc.tracing.reaching import reach_of, wrappers_of
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.ties import (
    Binding,
    Dependencies,
    FunctionTie,
    Scope,
    StartTie,
    shown_path,
)
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.readers import table_attributes, table_holder
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.fingerprints import Fingerprint
from shieldc_runtime.ties.functions import function_hash, imported_function
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.reach import Reach
from shieldc_runtime.ties.walk import Place, Walk

_SAMPLED_RESETS = 200


class DependencyFinder:
    """Looks at an environment before anything has played it, and afterwards binds it."""

    def __init__(self, source: Source, observer: Observer) -> None:
        self._source, self._observer, self._tables = source, observer, list[str]()
        self._spec, self._env = source.spec, source.environment.env
        self._may_vary = frozenset(self._spec.fields.may_vary or ())
        self._candidates = observer.layers[1:]
        self._history: History | None = None
        self._untouched: dict[str, str] | None = None  # hashes, by path among the candidates

    def look_before_play(self, tiles: Ints | None) -> None:
        """Note the values that the environment has before any reset of ours."""
        self._find_tables(tiles)
        self._untouched = self._survey(self._candidates, self._scope(self._candidates)[0]).hashes()

    def look_in_play(self) -> None:
        """Note what has changed since the first reset."""
        if self._history is None:
            scope = self._scope(self._candidates)[0]
            self._history = History(self._observer.layers, scope, _names(self._candidates))
        self._history.look()

    def of_traced_model(self, assumed: Assumptions, tiles: Ints | None) -> Dependencies:
        """Bind all that the search never saw change, and cover each start that it followed."""
        self._find_tables(tiles)
        wrappers = self._observer.wrappers.modelled()
        self._observer.reset(0)
        scope, reach = self._scope(wrappers, assumed.definitions())
        if (
            "render_mode" in scope.names - self._may_vary
            and getattr(self._env.unwrapped, "render_mode", None) == "human"
        ):
            raise self._spec.problems.fatal(
                ("env",),
                "`render_mode` decides more than drawing, so compile with another than 'human'.",
            )
        varying, logs = assumed.varying_names()
        named = self._named_paths() if not self._spec.continuous else frozenset()
        scope = scope._replace(
            free_names=assumed.camera.settings.absent,
            logs=logs,
            state_names=varying,
            state_paths=named,
        )
        found = self._survey(wrappers, scope)
        roots = {place.root.path for place in found.state}
        one_of_each_shape = {visit[1].shape: visit for visit in (*assumed.starts, *assumed.later)}
        if any(place.label and place.root.is_attribute for place, _ in found.fixed):
            for walk in self._walks(found.walk, assumed, one_of_each_shape.values(), None):
                roots |= {place.root.path for place in starts.state_places(walk, walk.attributes)}

        def followed(visits: Sequence[Visit]) -> Iterator[Followed]:
            walks = self._walks(found.walk, assumed, visits, roots)
            for (state, _), walk in zip(visits, walks, strict=True):
                places = [
                    p for p in starts.state_places(walk, walk.attributes) if p.path not in named
                ]
                yield Followed(state, starts.tokens_of(walk, places))

        needs_tie = not roots <= named
        tie = (
            followed_starts(followed(assumed.starts), followed(assumed.later), named)
            if needs_tie
            else None
        )
        bindings.finish(found)
        return self._dependencies(found, reach, tie, roots)

    def of_given_model(self, tiles: Ints | None) -> Dependencies:
        """Bind all that play never changed or, if there was none, all that no code assigns."""
        self._find_tables(tiles)
        wrappers = self._observer.wrappers.modelled()
        scope, reach = self._scope(wrappers)
        if self._history is None:
            assigned = reach.union("stored") | self._reach(wrappers, ["reset"]).union("stored")
            found = self._survey(wrappers, scope._replace(state_names=assigned - self._built_from))
            return self._dependencies(found, reach, None, set())
        self._history.look(thoroughly=True)
        changed = filter(None, (self._moved(path, wrappers) for path in self._history.changed))
        self._observer.look = lambda: None
        self._observer.reset(0)
        paths = set(changed)
        if self._source.is_own_table:  # The table speaks for what both `reset` and `step` assign.
            paths |= {
                f"env:{name}" for name in reach.union("stored") & self._observer.in_reset.assigned
            }
        found = self._survey(wrappers, scope._replace(state_paths=frozenset(paths)))
        tie = None if self._source.is_own_table else self._sampled_starts(found, reach)
        bindings.finish(found)
        return self._dependencies(found, reach, tie, set())

    def _find_tables(self, tiles: Ints | None) -> None:
        """Name the simulator's attributes that have rules of their own: its table, and its map."""
        source, simulator = self._source, self._env.unwrapped
        if source.has_table:
            self._tables = (
                table_attributes(simulator) if table_holder(self._env) is simulator else []
            )
            # The map's rule is enough where a table shows all else that it decides.
            if tiles is not None and not is_method(self._spec.fields.transition_label_fn):
                self._tables.append("desc")

    @property
    def _built_from(self) -> set[str]:
        read, assigned = self._observer.in_build
        return read - assigned

    def _reach(
        self, wrappers: Sequence[object], names: Iterable[str], values: Iterable[object] = ()
    ) -> Reach:
        return reach_of(self._env, wrappers, names, values, self._tables)

    def _scope(
        self, wrappers: Sequence[object], held: Iterable[object] = ()
    ) -> tuple[Scope, Reach]:
        """Find what `step` and the spec's functions can read, and say what counts in it."""
        spec, functions = self._spec, self._source.environment.functions
        explore = spec.fields.explore
        references = [getattr(spec.fields, key) for key in functions._fields[:4]]
        references += [explore.key_fn, explore.label_fn] if explore else []
        methods = {name for each in references if is_method(each) for name in each.split(".")[1:]}
        methods |= {f.__name__ for f in functions.given_simulator if self._is_own_method(f)}
        variables = {v.path[0][1] for v in spec.variables if v.path and not v.in_observation}
        names = {"step", *methods, *map(str, variables), *self._built_from - {"unwrapped", "reset"}}
        names = {name for name in names if not name.startswith("__")}
        reach = self._reach(wrappers, names, [*functions.given_simulator, *held])
        code: Literal["all", "none", "beside the table"] = "all"
        label_methods = frozenset[str]()
        if "step" in self._may_vary:
            code = "none"
        elif self._source.is_own_table:
            code, reference = "beside the table", spec.fields.transition_label_fn
            if is_method(reference):
                label_methods = self._reach([], str(reference).split(".")[1:]).scope.names
        scope = reach.scope._replace(
            code=code,
            label_methods=label_methods,
            types=("all" if spec.continuous else "narrow") if self._source.is_traced else "none",
            may_vary=self._may_vary - {"step"},
            free_paths=frozenset(f"env:{name}" for name in self._tables),
            ignored=spec.ignored,
        )
        if not self._source.is_traced and scope.unread is None:  # No label of a table reads `info`.
            counters = (
                reach.union("added_to") & reach.union("reported") - reach.union("read") - names
            )
            scope = scope._replace(added_to=scope.added_to | counters)
        return scope, reach

    def _is_own_method(self, function: object) -> bool:
        return getattr(function, "__self__", None) is self._env.unwrapped

    def _survey(self, wrappers: Sequence[object], scope: Scope) -> Survey:
        return bindings.survey([self._env.unwrapped, *wrappers], scope, _names(wrappers))

    def _walks(
        self, walk: Walk, assumed: Assumptions, visits: Iterable[Visit], roots: set[str] | None
    ) -> Iterator[Walk]:
        """Yield a walk over a copy of the simulator for each visit. All add to the roots of `walk`."""
        names, last = _names(walk.layers[1:]), None
        for _, env in assumed.environments(visits):
            if last is None or last[0] is not env:
                layers = [env.unwrapped, *effects.named(wrappers_of(env), names)]
                last = env, walk.over(layers, roots)
            yield last[1]

    def _named_paths(self) -> frozenset[str]:
        """Return the paths of the attributes that are, whole, variables of the state."""
        paths = (v.path for v in self._spec.variables if v.path and not v.in_observation)
        return frozenset("env:" + ".".join(str(key) for _, key in path) for path in paths)

    def _moved(self, path: str, wrappers: Sequence[object]) -> str | None:
        """Turn a path among all candidate wrappers into one among those of the model."""
        owner, _, steps = path.partition(":")
        if not owner.startswith("wrapper"):
            return path
        wrapper = self._candidates[int(owner.removeprefix("wrapper"))]
        return f"wrapper{wrappers.index(wrapper)}:{steps}" if wrapper in wrappers else None

    def _set_by_reset(self, wrappers: Sequence[object]) -> Callable[[Place], bool]:
        assigned, stored = (
            self._observer.in_reset.assigned,
            self._reach(wrappers, ["reset"]).union("stored"),
        )

        def is_set(place: Place) -> bool:
            is_inner = bool(place.above) and not stored.isdisjoint(place.path.split(".")[1:])
            return place.root.is_attribute and (place.root.name in assigned or is_inner)

        return is_set

    def _sampled_starts(self, found: Survey, reach: Reach) -> StartTie | None:
        walk, wrappers = found.walk, found.walk.layers[1:]
        is_set, named = self._set_by_reset(wrappers), self._named_paths()
        places = {place.path: place for place in found.state}
        wanted = {
            path for path, place in places.items() if is_set(place) and not _overlaps(path, named)
        }
        if not wanted:
            return None
        roots, samples = {places[path].root for path in wanted}, []
        for seed in range(min(_SAMPLED_RESETS, max(self._observer.episodes, 20))):
            state = self._source.read_state(self._observer.reset(seed))
            now = [
                p
                for p in starts.state_places(walk, sorted(roots, key=lambda r: r.path))
                if p.path in wanted
            ]
            samples.append((state, starts.tokens_of(walk, now)))
        stored = reach.union("stored")

        def lasts_an_episode(path: str) -> bool:
            steps = path.partition(":")[2].split(".")
            return stored.isdisjoint(steps)

        tie, unshown = sampled_starts(samples, lasts_an_episode)
        if names := [shown_path(path, _names(wrappers)) for path in unshown]:
            raise self._spec.problems.fatal(
                ("env",),
                f"`reset` draws {listed(names)}, which `step` reads, and sampled resets cannot show "
                f"every value. If the model holds for all of them, add `may_vary: [{', '.join(names)}]`.",
            )
        return tie

    def _dependencies(
        self, found: Survey, reach: Reach, tie: StartTie | None, roots: set[str]
    ) -> Dependencies:
        wrappers, untouched = found.walk.layers[1:], self._untouched_among(found.walk.layers[1:])
        is_set = self._set_by_reset(wrappers) if self._observer.episodes else lambda place: False

        def has_changed(place: Place, value: Fingerprint) -> bool:
            default = "" if place.root.is_attribute else value.hash
            return untouched is not None and untouched.get(place.path, default) != value.hash

        self._check_built_from(found, has_changed)
        self._check_comparable(found.walk)
        self._check_may_vary(found.walk, reach)
        bound = bindings.bindings_of(found, lambda p, value: is_set(p) or has_changed(p, value))
        roots = roots | {place.root.path for place in found.state}
        scope = found.walk.scope
        if not self._source.is_traced:
            paths = frozenset(place.path for place in found.state)
            scope = scope._replace(state_names=frozenset(), state_paths=paths)
        if self._source.is_own_table:
            scope, bound = _beside_the_table(found, scope, bound, reach)
        return Dependencies(
            scope, bound, tie, frozenset(roots), self._label_functions(scope), reach.draws_globally
        )

    def _untouched_among(self, wrappers: Sequence[object]) -> dict[str, str] | None:
        if self._untouched is None:
            return None
        return {self._moved(path, wrappers) or "": value for path, value in self._untouched.items()}

    def _check_built_from(
        self, found: Survey, has_changed: Callable[[Place, Fingerprint], bool]
    ) -> None:
        """Raise if a table or its labels were computed from a value that does not last."""
        unsteady = list(found.state)
        if not self._source.is_traced:
            unsteady += [p for p, value in found.fixed if value.is_data and has_changed(p, value)]
        for place in unsteady:
            if place.root.is_attribute and not place.above and place.name in self._built_from:
                name = shown_path(place.path, _names(found.walk.layers[1:]))
                raise ModelMismatchError(
                    f"the model or its labels were built from `{name}`, which changes during play. "
                    "They must depend on the state alone: make what varies a part of the state. "
                    f"If it makes no difference to them, add `may_vary: [{place.name}]`."
                )

    def _check_comparable(self, walk: Walk) -> None:
        opaque = {
            shown_path(path, _names(walk.layers[1:])): what for path, what in walk.opaque.items()
        }
        if opaque:
            self._spec.problems.add(
                ("env",),
                f"the model may depend on {listed([f'`{name}` ({what})' for name, what in opaque.items()])}, "
                "which cannot be compared with another environment's. If the model holds whatever "
                f"that is, add `may_vary: [{', '.join(opaque)}]`.",
            )

    def _check_may_vary(self, walk: Walk, reach: Reach) -> None:
        layers = self._observer.layers
        known = {name for layer in layers for name in vars(layer)}
        known |= {root.name for root in walk.roots if not root.is_attribute}
        allowed = (
            known
            | reach.scope.names
            | {getattr(f, "__name__", "") for f in self._source.environment.functions}
        )
        for number, path in enumerate(self._spec.fields.may_vary or ()):
            name = next(
                (step for step in path.split(".") if step not in _names(layers[1:])), "step"
            )
            is_known = name in allowed or name in reach.union("global_names") | reach.union(
                "variables"
            )
            if not (
                is_known
                or any(hasattr(layer, name) for layer in layers)
                or any(kind.__name__ == name for kind in reach.classes)
            ):
                self._spec.problems.add(
                    ("may_vary", number), unknown("attribute", name, sorted(known))
                )

    def _label_functions(self, scope: Scope) -> tuple[FunctionTie, ...]:
        """Tie the label functions that can be found again by their module and their name."""
        found, simulator, ties = self._source.environment.functions, self._env.unwrapped, set()
        own_modules = {base.__module__ for base in own_bases(type(simulator))}
        for function in (found.label_fn, found.transition_label_fn, found.simulator_label_fn):
            if type(function) is not FunctionType or scope.code == "none":
                continue
            module, name = function.__module__, function.__name__
            if name in self._may_vary or imported_function(simulator, module, name) is not function:
                continue
            if module in own_modules:
                ties.add(FunctionTie("", name, function_hash(function, scope)))
            elif module != "__main__":
                module = (
                    Path(function.__code__.co_filename).stem
                    if module.startswith("_shieldc")
                    else module
                )
                ties.add(FunctionTie(module, name, function_hash(function, scope)))
        return tuple(sorted(ties))


def _beside_the_table(
    found: Survey, scope: Scope, bound: dict[str, Binding], reach: Reach
) -> tuple[Scope, dict[str, Binding]]:
    """Keep nothing of the code that a table speaks for, so that an edit leaves the digest alone."""
    unread = {
        place.path
        for place, value in found.fixed
        if not (place.root.has_code or place.root.is_attribute or value.is_data)
    }
    bound = {path: binding for path, binding in bound.items() if path not in unread}
    steps = {step for path in (*bound, *scope.state_paths) for step in re.split("[:.']", path)}
    if any(
        place.root.has_code and callable(place.value) or own_bases(type(place.value))
        for place, _ in found.fixed
    ):
        return scope, bound  # The names decide what is hashed of a class or a module.
    return scope._replace(names=scope.names & (steps | reach.union("optional"))), bound


def _names(wrappers: Sequence[Any]) -> list[str]:
    return list(map(effects.name_of, wrappers))


def _overlaps(path: str, others: Iterable[str]) -> bool:
    return any(f"{other}.".startswith(f"{path}.") for other in others)
