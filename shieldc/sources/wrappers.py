"""Find out which of an environment's wrappers belong to its model, by watching them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from shieldc_runtime.envs import effects
from shieldc_runtime.envs.effects import Effect
from shieldc_runtime.envs.gate import diverted, same_action

T = TypeVar("T")


class WrapperWatch:
    """Compares what goes into and out of each wrapper with what the layer inside it saw."""

    def __init__(
        self, env: gym.Env[Any, Any], relied_on: set[Effect], info_keys: tuple[str, ...]
    ) -> None:
        self._info_keys = info_keys
        self._relied_on = relied_on
        self._layers = [*effects.layers(env), env.unwrapped]
        self.candidates = [
            wrapper
            for wrapper in self._layers[:-1]
            if effects.is_unknown(wrapper) or effects.effect_of(wrapper) in relied_on
        ]
        self._seen: dict[int, set[Effect]] = {id(wrapper): set() for wrapper in self.candidates}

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
                self._seen[id(wrapper)] |= _differences(outer, inner, self._info_keys)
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
        return [
            wrapper
            for wrapper in self.candidates
            if wrapper in unwatched
            or (self._seen[id(wrapper)] | {effects.effect_of(wrapper)}) & self._relied_on
        ]


class GameWrappers(WrapperWatch):
    """Takes each wrapper of a game that is not known to be idle for a part of the model."""

    def __init__(self, env: Any, relied_on: set[Effect], info_keys: tuple[str, ...]) -> None:
        super().__init__(env, relied_on, info_keys)
        self.candidates = env.modelled()
        self._seen = {id(wrapper): {"endings"} for wrapper in self.candidates}

    def run(self, call: Callable[[], T]) -> T:
        """Run a step or a reset, with no need to watch it."""
        return call()

    def assume_the_worst(self) -> None:
        """Do nothing, as the worst is assumed already."""


def _logged(
    step: Callable[..., T], log: list[tuple[Any, Any]], *given: object, **named: object
) -> T:
    result: Any = step(*given, **named)
    # A wrapper may edit `info` in place.
    log.append((given[0] if given else next(iter(named.values())), (*result[:4], dict(result[4]))))
    return cast(T, result)


def _differences(
    outer: list[tuple[Any, Any]], inner: list[tuple[Any, Any]], info_keys: tuple[str, ...]
) -> set[Effect]:
    if len(outer) != len(inner):
        return {"actions"}
    found: set[Effect] = set()
    for (action, result), (inner_action, inner_result) in zip(outer, inner, strict=True):
        if not same_action(action, inner_action):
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


def _same_observation(first: Any, second: Any) -> bool:
    if isinstance(first, dict | tuple) or isinstance(second, dict | tuple):
        return first is second or data_equivalence(first, second, exact=True)
    return first is second or np.array_equal(first, second)
