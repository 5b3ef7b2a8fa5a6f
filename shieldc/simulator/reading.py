"""Read what a model needs to know of a simulator, whether it is the real one or a traced copy."""

import operator
from collections import UserDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from shieldc.simulator.environment import Environment
from shieldc.spec.document import Spec
from shieldc.spec.formula import Comparison
from shieldc.text import shortened
from shieldc.tracing import Root, is_tracing, settled
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.core.model import Signals, label_set
from shieldc_runtime.core.states import Variable, name_values, plain_key
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.games import joined_labels
from shieldc_runtime.envs.gate import diverted

T = TypeVar("T")

OPERATORS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


class Arrival(NamedTuple):
    """All that the model keeps of one way in which a step can end."""

    key: str
    labels: frozenset[str]
    terminated: bool
    signal: float  # the reward, or the code of what labels read of it and of `info`; else 0


def root_of(environment: Environment) -> Root:
    """Return what a tracer copies: the environment, and the functions that may hold on to it."""
    found = environment.functions
    others = tuple(function for function in found.given_simulator if function is not found.model)
    readers = found.key_fn, found.simulator_label_fn, found.label_fn, found.state_fn
    return Root(environment.env, *readers, others)


def check_variables(spec: Spec, env: gym.Env[Any, Any]) -> None:
    """Reset the environment, and raise `SpecError` for each variable that cannot be read."""
    observation = env.reset(seed=0)[0]
    for variable in spec.variables:
        try:
            plain_key(variable.read(env.unwrapped, observation))
        except (ModelError, ModelMismatchError) as error:
            spec.problems.add(("state", variable.name), str(error))
    spec.problems.raise_any()


@dataclass(frozen=True)
class StepReader:
    """Turns a simulator and what its step returned into an `Arrival`."""

    variables: tuple[Variable, ...]
    comparisons: dict[str, Comparison]  # by the names of their labels
    reads_reward: bool
    signals: Signals | None
    is_game: bool  # whether an observation has one for each agent

    def state(self, root: Root, observation: object) -> tuple[str, frozenset[str]]:
        """Return the key and the labels of the state that the simulator is in."""
        if not self.variables and root.key_fn is None:
            key = plain_key(observation := settled(observation))
        else:
            key = plain_key(settled(self.key(root, observation)))
        labels = self.labels_from_functions(root, observation)
        if self.comparisons:
            values = {v.name: value for v, value in zip(self.variables, key, strict=True)}
            labels |= {name for name, test in self.comparisons.items() if holds(test, values)}
        return ascii(key), labels

    def key(self, root: Root, observation: object) -> object:
        """Return the key as the simulator has it, which may be traced."""
        if self.variables:
            simulator = root.env.unwrapped
            return tuple([variable.read(simulator, observation) for variable in self.variables])
        return observation if root.key_fn is None else root.key_fn(root.env.unwrapped)

    def labels_from_functions(self, root: Root, observation: Any) -> frozenset[str]:
        """Call the spec's label functions."""
        labels = frozenset[str]()
        if root.simulator_label_fn is not None:
            labels |= label_set(root.simulator_label_fn(root.env.unwrapped))
        if (label_fn := root.label_fn) is not None and self.is_game:
            labels |= joined_labels(label_fn, observation)
        elif label_fn is not None:
            labels |= label_set(label_fn(observation))
        return labels

    @property
    def has_signals(self) -> bool:
        """Whether labels read a step's reward or its `info`."""
        return self.reads_reward or self.signals is not None

    def signal(self, reward: Any, info: Mapping[str, Any]) -> float:
        """Return what tells a step's outcomes apart, beside their target and their ending."""
        if self.signals is not None:
            return self.signals.code(reward, info)
        return float(settled(reward)) if self.reads_reward else 0.0

    def describe_key(self, key: str) -> str:
        """Show a key to a person."""
        return name_values(self.variables, key) if self.variables else f"key {shortened(key, 90)}"

    def describe(self, arrival: Arrival) -> str:
        """Show an arrival to a person."""
        parts = [self.describe_key(arrival.key)]
        if arrival.labels:
            parts.append(f"labels {sorted(arrival.labels)}")
        if self.reads_reward or self.signals:
            parts.append(
                self.signals.describe(arrival.signal)
                if self.signals
                else f"reward {arrival.signal:g}"
            )
        return ", ".join(parts + ["ending"] * arrival.terminated)


def holds(test: Comparison, values: dict[str, Any]) -> bool:
    """Tell whether a comparison holds of these variables."""
    names = test.left, test.right
    sides: list[Any] = [values[side] if isinstance(side, str) else side for side in names]
    any_kind = test.operator in ("==", "!=") and all(isinstance(side, str) for side in names)
    for name, value in zip(names, sides, strict=True):
        if not (any_kind or isinstance(value, int | float)):
            raise ModelError(
                f"the variable {name!r} is compared with a number, but it is "
                f"{shortened(repr(value))}. Name each part of it by an index."
            )
    return bool(OPERATORS[test.operator](*sides))


class _LazyView(UserDict[str, Any]):
    """A MiniGrid observation that is drawn only if something looks at it."""

    def __init__(self, simulator: Any) -> None:
        self._simulator = simulator

    @cached_property
    def data(self) -> Any:  # type: ignore[override]
        return type(self._simulator).gen_obs(self._simulator)


def _view(simulator: Any) -> object:
    return _LazyView(simulator) if is_tracing() else type(simulator).gen_obs(simulator)


def with_lazy_view(env: gym.Env[Any, Any], reads_observation: bool, run: Callable[[], T]) -> T:
    """Call `run` while MiniGrid skips its observation, which is nearly all the cost of its step."""
    simulator = env.unwrapped
    is_minigrid = any(base.__name__ == "MiniGridEnv" for base in type(simulator).__mro__)
    if not is_minigrid or reads_observation or any(map(effects.is_unknown, effects.layers(env))):
        return run()
    return diverted(simulator, {"gen_obs": partial(_view, simulator)}, run)
