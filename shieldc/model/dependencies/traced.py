"""Bind a model that was traced from the simulator's code: all that the search never saw change."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shieldc.model.dependencies.record import recorded
from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.text import listed
from shieldc.ties.bindings import Survey
from shieldc.ties.starts import Followed, followed_starts
from shieldc.tracing import Assumptions, Visit, wrappers_of
from shieldc_runtime.core.ties import Dependencies, Scope
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.games import first_moves
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.walk.roots import Root
from shieldc_runtime.ties.walk.walker import Place, Walk


def of_traced_model(surveyor: Surveyor, assumed: Assumptions) -> Dependencies:
    """Bind what stayed, and cover each start that the search has followed."""
    wrappers = surveyor.observer.wrappers.modelled()
    surveyor.observer.reset(0)
    scope, reach = surveyor.scope(wrappers, assumed.definitions())
    _check_render_mode(surveyor, scope)
    varying, logs = assumed.varying_names()
    # On a grid a finite variable must go with the rest, and the others are in any case unknown.
    named = frozenset() if surveyor.spec.continuous else surveyor.named_paths
    _check_caches(surveyor, reach, varying)
    absent = assumed.snapshotter.settings.absent
    scope = scope._replace(free_names=absent, logs=logs, state_names=varying, state_paths=named)
    found = surveyor.survey(wrappers, scope)
    roots = _state_roots(found, assumed)

    def followed(visits: Sequence[Visit]) -> Iterator[Followed]:
        for state, env, walk, places in _state_places(found.walk, roots, assumed, visits):
            unnamed = [place for place in places if place.path not in named]
            yield Followed(state, starts.tokens_of(walk, unnamed) | first_moves(env))

    tie = None
    if surveyor.source.environment.team or any(root.path not in named for root in roots):
        tie = followed_starts(followed(assumed.starts), followed(assumed.later), named)
    return recorded(surveyor, found, reach, tie, {root.path for root in roots})


def _state_roots(found: Survey, assumed: Assumptions) -> list[Root]:
    """List the attributes with some state in them. A field may be there in some states only."""
    attributes = [root for root in found.walk.roots if root.is_attribute]
    paths = {place.root.path for place in found.state}
    objects = {
        place.root.path for place, _ in found.fixed if place.label and not callable(place.value)
    }
    if unsure := [root for root in attributes if root.path in objects - paths]:
        one_of_each_shape = {visit[1].shape: visit for visit in (*assumed.starts, *assumed.later)}
        for *_, places in _state_places(found.walk, unsure, assumed, one_of_each_shape.values()):
            paths |= {place.root.path for place in places}
    return [root for root in attributes if root.path in paths]


def _state_places(
    walk: Walk, roots: Sequence[Root], assumed: Assumptions, visits: Iterable[Visit]
) -> Iterator[tuple[int | None, object, Walk, list[Place]]]:
    """Yield each visit's state, a copy that stands so, a walk over that, and its places."""
    positions = [list(map(id, walk.layers)).index(id(root.layer)) for root in roots]
    last, over_copy, copied_roots = None, walk, list[Root]()
    for state, env in assumed.environments(visits):
        if env is not last:
            layers = [env.unwrapped, *effects.named(wrappers_of(env), walk.wrappers)]
            copied_roots = [root.on(layers[at]) for root, at in zip(roots, positions, strict=True)]
            last, over_copy = env, walk.over(layers)
        yield state, env, over_copy, starts.state_places(over_copy, copied_roots)


def _check_caches(surveyor: Surveyor, reach: Reach, varying: frozenset[str]) -> None:
    """Raise if a cached function reads what changes, since its cache is then state of its own."""
    changing = {name.partition(".")[0] for name in varying}
    for cached in (each for each in reach.seen.values() if hasattr(type(each), "cache_info")):
        function = inspect.unwrap(cached)  # type: ignore[arg-type]
        inner = surveyor.reach(surveyor.observer.wrappers.modelled(), [], [function])
        draws = inner.draws_globally or "np_random" in inner.scope.names
        if read := sorted(inner.scope.names & changing) or ["a generator"] * draws:
            code = function.__code__
            raise surveyor.spec.problems.fatal(
                ("env",),
                f"`{function.__name__}` at {Path(code.co_filename).name}:{code.co_firstlineno} is "
                f"cached, but reads {listed(read)}, which changes. Pass that as an argument, or "
                "remove the cache.",
            )


def _check_render_mode(surveyor: Surveyor, scope: Scope) -> None:
    """Raise if the model depends on the one mode that copies of a simulator never have."""
    is_bound = "render_mode" in scope.names - scope.may_vary
    if is_bound and getattr(surveyor.simulator, "render_mode", None) == "human":
        message = "`render_mode` decides more than drawing, so compile with another than 'human'."
        raise surveyor.spec.problems.fatal(("env",), message)
