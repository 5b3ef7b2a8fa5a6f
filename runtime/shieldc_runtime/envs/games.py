"""Show a PettingZoo game as a Gymnasium environment, whose one agent is a coalition."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from math import prod
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.actions import Team
from shieldc_runtime.core.errors import ModelError, ModelMismatchError
from shieldc_runtime.core.model import LabelFn, for_coalition, label_set
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.successors import Dynamics

Game = Any  # a `ParallelEnv`, which is not imported
ByAgent = dict[Any, Any]

# In an observation: the agents that are not in the game, if any, and whose turn it is, if anyone's.
GONE, TURN = "<gone>", "<turn>"
MOVES = "shield_moves"  # in an info: the action of each agent that acted

_TURN_BASED = "turn_based_aec_to_parallel_wrapper"
# These change nothing of what follows legal actions.
_IDLE_WRAPPERS = frozenset({
    "OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper",
    "CaptureStdoutWrapper", "LabelledParallelEnv",
})  # fmt: skip


def is_game(env: object) -> bool:
    """Tell whether an environment is PettingZoo's, parallel or turn-based."""
    return _is_a(env, "ParallelEnv") or _is_a(env, "AECEnv")


def first_moves(env: object) -> dict[str, list[object]]:
    """Describe a game's legal actions, which its `reset` may give without keeping them."""
    return {"env:action_mask": list(env._legal)} if isinstance(env, JointEnv) else {}


def is_idle(layer: object) -> bool:
    """Tell whether a wrapper around a game is a library's that only checks or labels."""
    kind = type(layer)
    return kind.__name__ in _IDLE_WRAPPERS and kind.__module__.startswith(("pettingzoo.", "masa."))


def joined_labels(label_fn: LabelFn, observations: Mapping[Any, object]) -> frozenset[str]:
    """Return the labels that hold of any agent's observation."""
    return frozenset().union(
        *[
            label_set(label_fn(seen))
            for agent, seen in observations.items()
            if agent not in (GONE, TURN)
        ]
    )


class JointEnv(gym.Env[Any, Any]):
    """Takes the coalition's joint actions by number, and draws legal ones for the outsiders.

    It observes what all agents do, and its reward is the sum of the members'. An agent that has
    left, or whose turn it is not, counts as taking action 0.
    """

    def __init__(self, game: Game, coalition: Collection[str] | None) -> None:
        """Raise `ModelError` unless the agents are known and have zero-based `Discrete` actions."""
        if not _is_a(game, "ParallelEnv"):
            from pettingzoo.utils.conversions import turn_based_aec_to_parallel

            game = turn_based_aec_to_parallel(game)
        self.env, self._ids = game, tuple(getattr(game, "possible_agents", ()))
        if any(type(layer).__name__ == "parallel_to_aec_wrapper" for layer in self.layers()):
            raise ModelError(
                "its agents act at once, and are only shown as taking turns. Give the parallel "
                "game itself, which PettingZoo's modules call `parallel_env`."
            )
        names = tuple(map(str, self._ids))
        if not names or len(set(names)) < len(names):
            raise ModelError("a game needs `possible_agents`, each with a name of its own.")
        for name in sorted(set(coalition or ()) - set(names)):
            raise ModelError(f"there is no agent {name!r}. Agents: {', '.join(names)}.")
        members = [at for at, name in enumerate(names) if coalition is None or name in coalition]
        self.team = Team(names, tuple(map(self._count_actions, self._ids)), tuple(members))
        self.action_space = gym.spaces.Discrete(prod(self.team.sizes[at] for at in members))
        self.observation_space = gym.Space()
        self._takes_turns = any(type(layer).__name__ == _TURN_BASED for layer in self.layers())
        # By agent: its legal actions now, or None if it does not act.
        self._legal: tuple[tuple[int, ...] | None, ...] = ()

    @property
    def unwrapped(self) -> Any:
        """The game inside all its wrappers."""
        game = self.env
        while (inner := _inside(game)) is not None:
            game = inner
        return game

    def layers(self) -> list[Game]:
        """List the wrappers around the game, outermost first."""
        found, game = [], self.env
        while (inner := _inside(game)) is not None:
            found.append(game)
            game = inner
        return found

    def modelled(self) -> list[Game]:
        """List the wrappers that may change play, and so belong to the model."""
        return [w for w in self.layers() if not is_idle(w) and type(w).__name__ != _TURN_BASED]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[ByAgent, Any]:
        """Start an episode of the game."""
        super().reset(seed=seed)
        observations, infos = self._reset_game(seed, options)
        self._legal = self._legal_now(observations, infos)
        return self._seen(observations, self.env.agents), {}

    def step(self, action: int) -> tuple[ByAgent, Any, bool, bool, Any]:
        """Take a joint action of the coalition, and whatever the outsiders choose."""
        values = [0] * len(self._ids)
        for at in reversed(self.team.members):
            action, values[at] = divmod(action, self.team.sizes[at])
        for at in self.team.outsiders:
            values[at] = self._outsider(at)
        return self._play(values)

    def step_all(self, action: int) -> tuple[ByAgent, Any, bool, bool, Any]:
        """Take a joint action of all the agents."""
        return self._play([int(value) for value in np.unravel_index(action, self.team.sizes)])

    def legal_joint_actions(self) -> list[int]:
        """List the joint actions of all the agents that are legal now."""
        values = np.array(list(product(*(legal or (0,) for legal in self._legal))))
        return list(np.ravel_multi_index(tuple(values.T), self.team.sizes).tolist())

    def close(self) -> None:
        """Close the game."""
        self.env.close()

    def coalition_table(self, table: Dynamics) -> tuple[Dynamics, Ints | None]:
        """Do as `for_coalition` does, to a table of this game."""
        game, legal = self.unwrapped, None
        if table.n_actions != prod(self.team.sizes):
            raise ModelError(
                f"it has {table.n_actions} actions, but the agents have {prod(self.team.sizes)} "
                "joint actions. A table is over those of all the agents, outsiders too."
            )
        if _restricts_actions(game):
            legal = [np.zeros((table.n_states, size), bool) for size in self.team.sizes]
            for agent, own in zip(self._ids, legal, strict=True):
                for state, row in enumerate(own):
                    row[list(game.legal_actions(state, agent))] = True
        return for_coalition(table, self.team, legal)

    def labels_of_state(self, label_fn: LabelFn, state: int) -> frozenset[str]:
        """Label a table's state by what the agents observe there, or else by its number."""
        observe = getattr(self.unwrapped, "observations_from_state", None)
        return joined_labels(label_fn, {None: state} if observe is None else observe(state))

    def _reset_game(self, seed: int | None, options: object) -> tuple[ByAgent, ...]:
        returned: tuple[ByAgent, ...] = self.env.reset(seed=seed, options=options)
        return returned

    def _step_game(self, moves: ByAgent) -> tuple[ByAgent, ...]:
        returned: tuple[ByAgent, ...] = self.env.step(moves)
        return returned

    def _outsider(self, at: int) -> int:
        legal = self._legal[at] or (0,)
        return legal[int(self.np_random.integers(len(legal)))]

    def _play(self, values: list[int]) -> tuple[ByAgent, Any, bool, bool, Any]:
        moves, before = {}, list(self.env.agents)
        for agent, value, legal in zip(self._ids, values, self._legal, strict=True):
            if value not in (legal or (0,)):
                raise _not_legal(agent, value, legal)
            if legal is not None:
                moves[agent] = value
        observations, rewards, terminations, truncations, infos = self._step_game(dict(moves))
        if self._takes_turns and len(self.env.agents) < len(observations):
            self._observe_again(observations, infos)
        # Whether the game is cut short must change nothing of what is observed.
        playing = [agent for agent in before if not terminations.get(agent)]
        going_on = [a for a in self.env.agents if not (terminations.get(a) or truncations.get(a))]
        truncated = not going_on and any(truncations.get(agent) for agent in playing)
        self._legal = self._legal_now(observations, infos) if going_on else ()
        paid = [rewards[agent] for at in self.team.members if (agent := self._ids[at]) in rewards]
        seen = self._seen(observations, playing if truncated else going_on)
        return seen, sum(paid), not (going_on or truncated), truncated, _AnyInfo(infos, moves, paid)

    def _seen(self, observations: ByAgent, present: Collection[object]) -> ByAgent:
        gone = tuple([str(agent) for agent in self._ids if agent not in present])
        seen = {**observations, GONE: gone} if gone else dict(observations)
        if self._takes_turns and present:
            seen[TURN] = str(self._turn())
        return seen

    def _observe_again(self, observations: ByAgent, infos: ByAgent) -> None:
        """Renew what the agents see. PettingZoo looked while it was the turn of one who was out."""
        game = self._turn_based()
        for agent in game.agents:
            observations[agent] = game.observe(agent)
            infos[agent] = {**game.infos[agent], "active_agent": game.agent_selection}

    def _turn_based(self) -> Game:
        return next(w for w in self.layers() if type(w).__name__ == _TURN_BASED).aec_env

    def _turn(self) -> object:
        return self._turn_based().agent_selection

    def _legal_now(self, observations: ByAgent, infos: ByAgent) -> tuple[Any, ...]:
        game, acting = self.unwrapped, [self._turn()] if self._takes_turns else self.env.agents
        for agent in acting:
            if agent not in self._ids:
                raise ModelMismatchError(f"The agent {agent!r} is not among `possible_agents`.")
        found: list[tuple[int, ...] | None] = []
        for agent, size in zip(self._ids, self.team.sizes, strict=True):
            legal: Iterable[int] = ()
            if agent in acting and _restricts_actions(game):
                legal = game.legal_actions(game.get_state_id(), agent)
            elif agent in acting:
                for holder in (infos.get(agent), observations.get(agent)):
                    if isinstance(holder, Mapping) and holder.get("action_mask") is not None:
                        legal = [at for at, flag in enumerate(holder["action_mask"]) if flag]
            # An agent that must act, though its mask is empty, may do anything.
            found.append(tuple(sorted(map(int, legal)) or range(size)) if agent in acting else None)
        return tuple(found)

    def _count_actions(self, agent: object) -> int:
        space = self.env.action_space(agent)
        if not isinstance(space, gym.spaces.Discrete) or space.start:
            raise ModelError(f"{agent}'s action space must be a zero-based Discrete, not {space}.")
        return int(space.n)


class _AnyInfo(dict[str, Any]):
    """A step's info, in which an entry is set if it is set for any agent."""

    def __init__(self, infos: ByAgent, moves: ByAgent, rewards: list[Any]) -> None:
        super().__init__({MOVES: moves})
        self._infos, self.rewards = infos, rewards

    def get(self, key: str, default: Any = None) -> Any:
        each = (*self._infos.values(), self._infos)
        return any(info.get(key) for info in each if isinstance(info, Mapping))


def _is_a(env: object, name: str) -> bool:
    return any(
        base.__name__ == name and base.__module__.startswith("pettingzoo")
        for base in type(env).__mro__
    )


def _inside(layer: Game) -> Game | None:
    """Return what a wrapper wraps, or None for a game itself."""
    own = vars(layer)
    inner = own.get("env", own.get("aec_env"))
    is_wrapper = inner is not None and (is_idle(layer) or layer.unwrapped is not layer)
    return inner if is_wrapper else None


def _restricts_actions(game: Game) -> bool:
    """Tell whether a game has MASA's `legal_actions`, other than the one that allows everything."""
    method = getattr(game, "legal_actions", None) if hasattr(game, "get_state_id") else None
    return callable(method) and method.__qualname__ != "TabularParallelEnv.legal_actions"


def _not_legal(agent: object, value: int, legal: tuple[int, ...] | None) -> ModelMismatchError:
    if legal is None:
        return ModelMismatchError(
            f"The model has {agent}={value} where that agent has left, or it is not its turn. A "
            "table must give it only action 0 there. Or add `explore: {}`, to follow its code."
        )
    return ModelMismatchError(
        f"The model has {agent}={value} where the game allows only {list(legal)}. A table must "
        "give an illegal action no outcome, unless the game has `legal_actions`."
    )
