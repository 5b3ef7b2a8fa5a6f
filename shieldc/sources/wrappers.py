"""Find out which of an environment's wrappers belong to its model, by watching them."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from shieldc_runtime.envs import effects
from shieldc_runtime.envs.effects import Effect
from shieldc_runtime.envs.games import is_idle
from shieldc_runtime.envs.gate import diverted, same_action
from shieldc_runtime.ties.code.touching import Touch

T = TypeVar("T")


class WrapperWatch:
    """Compares what goes into and out of each wrapper with what the layer inside it saw."""

    def __init__(
        self, env: Any, relied_on: set[Effect], info_keys: tuple[str, ...], is_traced: bool
    ) -> None:
        self._info_keys, self._relied_on, self._is_traced = info_keys, relied_on, is_traced
        self._layers = [*effects.layers(env), env.unwrapped]
        # What these do to the simulator shows in none of the calls.
        self._touching = [
            wrapper
            for at, wrapper in enumerate(self._layers[:-1], 1)
            if is_traced and _writes_to(wrapper, self._layers[at:])
        ]
        self.candidates, is_inside_unknown = list[Any](), False
        for wrapper in self._layers[:-1]:
            is_inside_unknown |= effects.is_unknown(wrapper)
            is_needed = is_traced and is_inside_unknown and _passes_on_changes(wrapper)
            is_needed |= wrapper in self._touching
            if effects.is_unknown(wrapper) or effects.effect_of(wrapper) in relied_on or is_needed:
                self.candidates.append(wrapper)
        self._seen: dict[int, set[Effect]] = {id(wrapper): set() for wrapper in self.candidates}

    def rehearse(self, play: Callable[[Any, "WrapperWatch"], None]) -> None:
        """Watch some play on a copy, so that a tracer can leave out the idle wrappers."""
        if not any(map(effects.is_unknown, self.candidates)):
            return
        try:
            env = deepcopy(self._layers[0])
            other = WrapperWatch(env, self._relied_on, self._info_keys, self._is_traced)
            play(env, other)
        except Exception:  # Tracing will say what is wrong, if anything is.
            self.assume_the_worst()
            return
        for wrapper, twin in zip(self.candidates, other.candidates, strict=True):
            self._seen[id(wrapper)] |= other._seen[id(twin)]

    def run(self, call: Callable[[], T]) -> T:
        """Run a step or a reset of the environment, and note what each wrapper did."""
        if not self.candidates:
            return call()
        steps: list[list[tuple[Any, Any]]] = [[] for _ in self._layers]
        for layer, log in zip(self._layers, steps, strict=True):
            call = partial(diverted, layer, {"step": partial(_logged, layer.step, log)}, call)
        result = call()
        for wrapper, outer, inner in zip(self._layers, steps, steps[1:], strict=False):
            if id(wrapper) in self._seen:
                self._seen[id(wrapper)] |= _differences(
                    outer, inner, self._info_keys, self._is_traced
                )
        return result

    def assume_the_worst(self) -> None:
        """Take every unknown wrapper to change everything, as none has been watched."""
        for wrapper in filter(effects.is_unknown, self.candidates):
            self._seen[id(wrapper)] = {"actions"}
        for wrapper in self.candidates:
            if effects.effect_of(wrapper) == "observations" or hasattr(wrapper, "P"):
                self._seen[id(wrapper)].add("observations")

    def changed_observations(self) -> list[object]:
        """List the wrappers that were seen to change an observation."""
        return [wrapper for wrapper in self.candidates if "observations" in self._seen[id(wrapper)]]

    def changed_actions(self) -> list[object]:
        """List the wrappers that were seen to change, drop or repeat an action."""
        return [wrapper for wrapper in self.candidates if "actions" in self._seen[id(wrapper)]]

    def acting(self) -> list[effects.Environment]:
        """List the wrappers that were seen to change actions, or announce that they do."""
        changed = self.changed_actions()
        return [w for w in self.candidates if w in changed or effects.effect_of(w) == "actions"]

    def modelled(self) -> list[object]:
        """List the wrappers that the model describes, outermost first."""
        acting = self.acting()
        # No gate can watch a wrapper that lies inside one which changes actions.
        unwatched = effects.layers(acting[0]) if acting else []
        found = list[object]()
        for wrapper in self.candidates:
            does = self._seen[id(wrapper)] | {effects.effect_of(wrapper)}
            # An unknown wrapper may act on all that comes from inside it.
            is_fed_on = self._is_traced and any(map(effects.is_unknown, found))  # type: ignore[arg-type]
            if wrapper in (*unwatched, *self._touching) or does & self._relied_on or is_fed_on:
                found.append(wrapper)
        return found

    def untraced(self) -> set[int]:
        """Return the ids of the wrappers that are no part of a traced model."""
        return set(map(id, self._layers[:-1])) - set(map(id, self.modelled()))

    def idle(self) -> set[int]:
        """Return the ids of the wrappers that change nothing of what a probe compares."""
        found, is_inside_unknown = set(), False
        for wrapper in self._layers[:-1]:
            is_inside_unknown |= effects.is_unknown(wrapper)
            is_needed = is_inside_unknown and _passes_on_changes(wrapper)
            is_needed |= wrapper in self._touching
            if not (is_needed or effects.effect_of(wrapper) in self._relied_on | {"observations"}):
                found.add(id(wrapper))
        return found


class GameWrappers(WrapperWatch):
    """Takes each wrapper of a game that is not known to be idle for a part of the model."""

    def __init__(
        self, env: Any, relied_on: set[Effect], info_keys: tuple[str, ...], is_traced: bool
    ) -> None:
        super().__init__(env, relied_on, info_keys, is_traced)
        self._idle = {id(wrapper) for wrapper in env.layers() if is_idle(wrapper)}
        self.candidates = env.modelled()
        self._seen = {id(wrapper): {"endings"} for wrapper in self.candidates}

    def run(self, call: Callable[[], T]) -> T:
        """Run a step or a reset, with no need to watch it."""
        return call()

    def assume_the_worst(self) -> None:
        """Do nothing, as the worst is assumed already."""

    def rehearse(self, play: Callable[[Any, WrapperWatch], None]) -> None:
        """Do nothing, for the same reason."""

    def idle(self) -> set[int]:
        """Return the ids of PettingZoo's own wrappers, which only check."""
        return self._idle

    untraced = idle


def _writes_to(wrapper: effects.Environment, inner_layers: list[object]) -> bool:
    """Tell whether a wrapper is likely to write to the simulator. Any other is watched in play."""
    if not effects.runs_users_code(wrapper):
        return False
    touch = Touch(wrapper, inner_layers)
    # Code that makes an observation often edits what it has had the simulator make for it.
    return touch.is_plain_to_see() if effects.is_unknown(wrapper) else touch.assigns


def _passes_on_changes(wrapper: Any) -> bool:
    """Tell whether a wrapper may change anything that a step returns."""
    is_limit = isinstance(wrapper, gym.wrappers.TimeLimit)
    return (
        is_limit
        or effects.is_unknown(wrapper)
        or effects.effect_of(wrapper) in effects.relied_on(True, True)
    )


def _logged(
    step: Callable[..., T], log: list[tuple[Any, Any]], *given: object, **named: object
) -> T:
    result: Any = step(*given, **named)
    # A wrapper may edit `info` in place.
    log.append((given[0] if given else next(iter(named.values())), (*result[:4], dict(result[4]))))
    return cast(T, result)


def _differences(
    outer: list[tuple[Any, Any]],
    inner: list[tuple[Any, Any]],
    info_keys: tuple[str, ...],
    casts_count: bool,
) -> set[Effect]:
    if len(outer) != len(inner):
        return {"actions"}
    found: set[Effect] = set()
    for (action, result), (inner_action, inner_result) in zip(outer, inner, strict=True):
        is_cast = casts_count and _type_of(action) != _type_of(inner_action)
        if is_cast or not same_action(action, inner_action):
            found.add("actions")
        if bool(result[2]) != bool(inner_result[2]):
            found.add("endings")
        if not _same_observation(result[0], inner_result[0]):
            found.add("observations")
        if not np.array_equal(result[1], inner_result[1]):
            found.add("rewards")
        if any(bool(result[4].get(k)) != bool(inner_result[4].get(k)) for k in info_keys):
            found.add("info")
    return found


def _type_of(action: Any) -> object:
    return type(action), getattr(action, "dtype", None), np.shape(action)


def _same_observation(first: Any, second: Any) -> bool:
    if isinstance(first, dict | tuple) or isinstance(second, dict | tuple):
        return first is second or data_equivalence(first, second, exact=True)
    return first is second or np.array_equal(first, second)
