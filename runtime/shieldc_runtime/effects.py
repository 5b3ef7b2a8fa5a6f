"""What the wrappers around an environment alter."""

import ast
import inspect
import re
import textwrap
from functools import cache
from typing import Any

import gymnasium as gym
from gymnasium import vector

from shieldc_runtime.binding import StateSource

# Gymnasium's wrappers that have an effect which their base class does not announce.
_EFFECTS_BY_NAME = {
    "Autoreset": "autoreset",
    "AtariPreprocessing": "actions",
    "MaxAndSkipObservation": "actions",
    "RepeatAction": "actions",
    "FrameStackObservation": "observations",
    "NormalizeReward": "rewards",
}
_EFFECTS_BY_BASE = {
    "actions": (gym.ActionWrapper, vector.VectorActionWrapper),
    "observations": (gym.ObservationWrapper, vector.VectorObservationWrapper),
    "rewards": (gym.RewardWrapper, vector.VectorRewardWrapper),
}


def layers(env: Any) -> list[Any]:
    """The wrappers around an environment, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper | vector.VectorWrapper):
        found.append(env)
        env = env.env
    return found


def altering_wrappers(
    env: Any, state_source: StateSource, reads_reward: bool
) -> list[tuple[str, str]]:
    """The name and effect of each wrapper that alters something that the shield relies on."""
    relevant = {"actions", "autoreset"}
    if state_source != "key_fn":
        relevant.add("observations")
    if reads_reward:
        relevant.add("rewards")
    effects = ((type(layer).__name__, _effect(layer)) for layer in layers(env))
    return [(name, effect) for name, effect in effects if effect in relevant]


def _effect(wrapper: Any) -> str:
    for effect, bases in _EFFECTS_BY_BASE.items():
        if isinstance(wrapper, bases):
            return effect
    for base in type(wrapper).__mro__:
        if base.__module__.startswith("gymnasium.") and base.__name__ in _EFFECTS_BY_NAME:
            return _EFFECTS_BY_NAME[base.__name__]
    return "actions" if _steps_with_another_action(type(wrapper).step) else "none"


@cache
def _steps_with_another_action(step: Any) -> bool:
    """Whether the source of a `step` shows it changing or repeating the action that it is given."""
    if getattr(step, "__module__", "").startswith(("gymnasium.", "shieldc_runtime.watching")):
        return False
    try:
        source = re.sub(r"\b(\w+) = int\(\1\)$", "pass", inspect.getsource(step), flags=re.M)
        function: Any = ast.parse(textwrap.dedent(source)).body[0]
        action = function.args.args[1].arg
    except (OSError, TypeError, SyntaxError, AttributeError, IndexError):
        return False
    unchanged = (action, f"int({action})", f"action={action}")

    def inner_steps(node: ast.AST) -> list[ast.Call]:
        calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
        return [
            call for call in calls if ast.unparse(call.func) in ("self.env.step", "super().step")
        ]

    for node in ast.walk(function):
        if isinstance(node, ast.For | ast.While) and inner_steps(node):
            return True
        if isinstance(node, ast.Name) and node.id == action and isinstance(node.ctx, ast.Store):
            return True
    passed = (part for call in inner_steps(function) for part in (*call.args, *call.keywords))
    return any(ast.unparse(part) not in unchanged for part in passed)
