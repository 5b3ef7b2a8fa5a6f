"""Find the code that an environment's step or reset can run, in all of its layers."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from shieldc_runtime.envs import effects
from shieldc_runtime.envs.games import JointEnv
from shieldc_runtime.ties.code.reach import Reach

# What `JointEnv`, and PettingZoo's converter for turns, read of a game beside its `step`.
_OF_A_GAME = ("agents", "possible_agents", "get_state_id", "legal_actions")
_OF_TURNS = ("observe", "agent_selection", "rewards", "terminations", "truncations", "infos")


def wrappers_of(env: Any) -> list[Any]:
    """List the wrappers around a simulator or a game, outermost first."""
    return env.layers() if isinstance(env, JointEnv) else effects.layers(env)


def reach_of(
    env: Any,
    wrappers: Sequence[object],
    names: Iterable[str],
    values: Iterable[object] = (),
    tables: Collection[str] = (),
    info_keys: Collection[str] | None = None,
) -> Reach:
    """Search from some names on the simulator and on `wrappers`, but not inside its `tables`."""
    simulator, names = env.unwrapped, set(names)
    if isinstance(env, JointEnv) and "step" in names:
        names.update(_OF_A_GAME, _OF_TURNS if hasattr(simulator, "observe") else ())
    closed = [env, *wrappers_of(env), *(getattr(simulator, name, None) for name in tables)]
    return Reach([simulator, *wrappers], names, values, closed=closed, info_keys=info_keys)
