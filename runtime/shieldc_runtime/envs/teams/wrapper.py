"""Enforce a shield on a coalition of agents in a PettingZoo game."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
from gymnasium import Space
from numpy.typing import DTypeLike
from pettingzoo import ParallelEnv

from shieldc_runtime.core.actions import Replacement, as_action
from shieldc_runtime.core.errors import ArgumentError, ModelError, ModelMismatchError
from shieldc_runtime.core.model import LabelFn
from shieldc_runtime.core.records import Bools
from shieldc_runtime.core.states import KeyFn, StateFn
from shieldc_runtime.envs.games import MOVES, ByAgent, Game, is_game
from shieldc_runtime.envs.teams.played import PlayedGame
from shieldc_runtime.envs.wrappers import PreemptiveLTLShield
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.faults import check_mode, check_options, unsafe_action
from shieldc_runtime.play.replacements import check_replacement, replace_action
from shieldc_runtime.shield import Path, Shield, as_shield

_EXECUTIONS = {"centralised": True, "decentralised": False}
_EXECUTIONS |= {name.replace("s", "z"): flag for name, flag in _EXECUTIONS.items()}


class CoalitionLTLShield(ParallelEnv):  # type: ignore[misc]
    """Keeps a coalition of agents safe, whatever the other agents legally do.

    Those outsiders are never altered. Each member's `info["action_mask"]` is one side of a
    rectangle: if all members keep to their own mask, their joint action is safe.

    Args:
        env: The plain game. A turn-based one is shown as parallel, with one agent acting a step.
        shield: A shield, or the path of its artifact.
        mode: "preemptive" raises on an unsafe action, and "postposed" runs a safe one instead.
        execution: "centralised" allows every safe joint action. "decentralised" allows just the
            rectangle, so that no member need know what another chooses.
        replacement: If postposed, `fn(product_state, proposed, mask)` returns what to run instead:
            a joint action's number or, if decentralised, one member's action, for which each may
            have its own function in a dictionary. By default the fewest members are overruled.
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, attaching and resetting check only the agents and their spaces.
        mask_dtype: The type of `info["action_mask"]`.
        retry_resets: How many more times to reset after a losing start, before raising.
        penalty: If postposed, what is taken off the reward of each member that is overruled.

    Raises:
        ModelMismatchError: This is not the game that the shield was compiled for.
        ArtifactError: The artifact cannot be loaded.
        ArgumentError: An option is not one of those listed.
    """

    def __init__(
        self,
        env: Game,
        shield: Shield | Path,
        mode: Literal["preemptive", "postposed"] = "preemptive",
        execution: Literal["centralised", "decentralised"] = "centralised",
        replacement: Replacement | Mapping[Any, Replacement] | None = None,
        *,
        state_fn: StateFn | None = None,
        key_fn: KeyFn | None = None,
        label_fn: LabelFn | None = None,
        check_model: bool = True,
        mask_dtype: DTypeLike = np.int8,
        retry_resets: int = 0,
        penalty: float = 0.0,
    ) -> None:
        check_mode(mode)
        if execution not in _EXECUTIONS:
            raise ArgumentError(
                f"execution must be 'centralised' or 'decentralised', not {execution!r}."
            )
        if (replacement is not None or penalty) and mode != "postposed":
            raise ArgumentError("A replacement or a penalty needs mode='postposed'.")
        check_options(penalty, retry_resets)
        self.shield = as_shield(shield)
        parts = self.shield.action_parts
        if parts is None or parts.team is None or not is_game(env):
            raise ModelMismatchError("This wrapper takes a PettingZoo game, and a shield for one.")
        try:
            self._joint = PlayedGame(env, parts.names)
        except ModelError as error:
            raise ModelMismatchError(f"This is not the shield's game: {error}") from None
        self._inner = PreemptiveLTLShield(
            self._joint, self.shield, observation="unchanged", state_fn=state_fn, key_fn=key_fn,
            label_fn=label_fn, check_model=check_model, retry_resets=retry_resets,
        )  # fmt: skip
        self.env, self.metadata = self._joint.env, getattr(env, "metadata", {})
        self.possible_agents, self.agents = list(self.env.possible_agents), list[Any]()
        self.coalition = [self.possible_agents[at] for at in parts.team.members]
        self._parts, self._positions, self._mask_dtype = parts, parts.team.members, mask_dtype
        self._is_postposed, self._is_central = mode == "postposed", _EXECUTIONS[execution]
        self._replacement, self._penalty = self._checked(replacement), penalty
        self._interventions = dict.fromkeys(self.coalition, 0)

    @property
    def episode(self) -> Episode:
        """The running episode, to read its `state`, `automaton_state` and `product_state`."""
        return self._inner.episode

    def coalition_action_mask(self) -> Bools:
        """Return a fresh bool array that says which joint actions are allowed now, by number.

        Raises:
            ResetNeededError: No episode is running.
        """
        safe = self.episode.allowed
        return safe.copy() if self._is_central else self._parts.rectangle(safe)

    def local_action_mask(self, agent: Hashable) -> Bools:
        """Return a fresh bool array of what one member may do now, whatever the others choose.

        Args:
            agent: A member of the coalition.

        Raises:
            ArgumentError: It is not a member.
            ResetNeededError: No episode is running.
        """
        if agent not in self.coalition:
            raise ArgumentError(f"{agent!r} is not in the coalition, {self.coalition}.")
        sides = self._parts.split(self._parts.sides(self.episode.allowed))
        return sides[self.coalition.index(agent)]

    def reset(
        self, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start an episode.

        Args:
            seed: The seed for the game's reset.
            options: The options for the game's reset.

        Raises:
            LosingStateError: No policy can keep the guarantee from the start state.
            ModelMismatchError: The game is no longer the one that was compiled for.
        """
        self.agents = []
        shared = self._inner.reset(seed=seed, options=options)[1]
        self.agents, self._interventions = list(self.env.agents), dict.fromkeys(self.coalition, 0)
        observations, infos = self._joint.returned
        return self._report(observations, infos, shared, {}, {})

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Check the coalition's actions, take a step, and check that the model has that step.

        Args:
            actions: The action of each agent. That of one whose turn it is not is ignored.

        Raises:
            UnsafeActionError: The joint action is not allowed and the shield is preemptive, or a
                replacement chose badly. The game has not moved.
            ArgumentError: An action is missing, is none, or is an outsider's and not legal. The
                game has not moved.
            ModelMismatchError: The step lies outside the model. A reset is needed.
            ResetNeededError: No episode is running.
        """
        episode = self.episode
        self._joint.proposed = values = self._joint.proposals(actions)
        number = self._parts.number([values[at] for at in self._positions])
        allowed = self.coalition_action_mask()
        if not allowed[number]:
            number = self._intervene(episode.product_state, number, allowed)
        _, _, terminated, truncated, shared = self._inner.step(number)
        observations, rewards, terminations, truncations, infos = self._joint.returned
        if episode.cut_short:
            truncations = {**truncations, **dict.fromkeys(self.env.agents, True)}
        self.agents = [] if terminated or truncated else list(self.env.agents)

        executed = shared.pop(MOVES)
        proposed = {a: values[at] for a, at in zip(self.coalition, self._positions, strict=True)}
        for agent in self.coalition:
            if agent in executed and executed[agent] != proposed[agent]:
                self._interventions[agent] += 1
                if self._penalty:
                    rewards = {**rewards, agent: rewards.get(agent, 0) - self._penalty}
        observations, infos = self._report(observations, infos, shared, proposed, executed)
        return observations, rewards, terminations, truncations, infos

    def observation_space(self, agent: Hashable) -> Space[Any]:
        """Return the game's own observation space.

        Args:
            agent: Hashable agent.
        """
        return self.env.observation_space(agent)  # type: ignore[no-any-return]

    def action_space(self, agent: Hashable) -> Space[Any]:
        """Return the game's own action space.

        Args:
            agent: Hashable agent.
        """
        return self.env.action_space(agent)  # type: ignore[no-any-return]

    def state(self) -> object:
        """Return the game's global view."""
        return self.env.state()

    def render(self) -> object:
        """Draw the game."""
        return self.env.render()

    def close(self) -> None:
        """Close the game."""
        self.env.close()

    @property
    def unwrapped(self) -> Game:
        """The game inside all wrappers."""
        return self._joint.unwrapped

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def _checked(self, replacement: Any) -> Any:
        if not isinstance(replacement, Mapping):
            check_replacement(replacement)
            return replacement if self._is_central else dict.fromkeys(self.coalition, replacement)
        if self._is_central or not replacement.keys() <= set(self.coalition):
            raise ArgumentError(
                "A dictionary of replacements needs execution='decentralised', and has members of "
                f"the coalition as its keys: {self.coalition}."
            )
        for each in replacement.values():
            check_replacement(each)
        return replacement

    def _intervene(self, product: int, proposed: int, allowed: Bools) -> int:
        shield, parts = self.shield, self._parts
        if not self._is_postposed:
            raise unsafe_action(shield, product, proposed, allowed)
        if self._is_central:
            return replace_action(
                self._replacement or parts.repair, shield, product, proposed, allowed
            )
        values = parts.values[parts.repair(product, proposed, allowed)].tolist()
        for at, (agent, own) in enumerate(zip(self.coalition, parts.values[proposed], strict=True)):
            if values[at] != own and (choose := self._replacement.get(agent)) is not None:
                answer = choose(product, int(own), self.local_action_mask(agent))
                values[at] = as_action(answer, parts.sizes[at])
        return replace_action(lambda *_: parts.number(values), shield, product, proposed, allowed)

    def _report(
        self,
        observations: ByAgent,
        infos: ByAgent,
        shared: Any,
        proposed: ByAgent,
        executed: ByAgent,
    ) -> tuple[ByAgent, ByAgent]:
        """Add the shield's view to what each member is told."""
        sides = self._parts.split(self._parts.sides(shared["action_mask"]))
        observations, infos = dict(observations), dict(infos)
        for agent, side in zip(self.coalition, sides, strict=True):
            if agent not in infos and agent not in observations:
                continue
            own, ran = infos.get(agent) or {}, executed.get(agent, -1)
            asked = proposed[agent] if agent in executed else -1
            infos[agent] = {
                **own,
                **shared,
                "action_mask": side.astype(self._mask_dtype),
                "shield_intervened": asked != ran,
                "shield_interventions": self._interventions[agent],
                "shield_proposed_action": asked,
                "shield_executed_action": ran,
            }
            if "action_mask" in own:
                infos[agent]["env_action_mask"] = own["action_mask"]
            seen = observations.get(agent)
            if isinstance(seen, Mapping) and seen.get("action_mask") is not None:
                # PettingZoo's learners look here first.
                legal = infos[agent]["env_action_mask"] = np.asarray(seen["action_mask"])
                if legal.any():
                    observations[agent] = {**seen, "action_mask": side.astype(legal.dtype)}
        return observations, infos
