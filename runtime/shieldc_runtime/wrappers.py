"""Gymnasium wrappers that enforce a shield."""

import os
from functools import partial
from operator import index
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import DTypeLike

from shieldc_runtime import attach, observations
from shieldc_runtime.envs.attachment import Attachment
from shieldc_runtime.envs.gate import Passage
from shieldc_runtime.episode import Episode, as_action, unsafe_action
from shieldc_runtime.errors import ArgumentError, ResetNeededError
from shieldc_runtime.keys import KeyFn
from shieldc_runtime.labelling import LabelFn
from shieldc_runtime.observations import ObservationMode, StateFn, observe
from shieldc_runtime.records import Array
from shieldc_runtime.replacements import Replacement, check_replacement, replace_action
from shieldc_runtime.risk import RiskEpisode
from shieldc_runtime.shield import Path, Shield, Shielded, as_shield

_INT64 = np.int64

Info = dict[str, Any]
Step = tuple[Any, SupportsFloat, bool, bool, Info]


class MonitoredEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs, Shielded):
    """An environment with a shield attached: what enforcing and watching have in common."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        shield: Shield | Path,
        *,
        observation: ObservationMode | None = None,
        state_fn: StateFn | None = None,
        key_fn: KeyFn | None = None,
        label_fn: LabelFn | None = None,
        check_model: bool = True,
    ) -> None:
        gym.Wrapper.__init__(self, env)
        self.shield = as_shield(shield)
        gym.utils.RecordConstructorArgs.__init__(
            self,
            _disable_deepcopy=True,
            shield=shield if isinstance(shield, Shield) else os.fspath(shield),
            observation=observation,
            state_fn=state_fn,
            key_fn=key_fn,
            label_fn=label_fn,
            check_model=check_model,
        )
        self._read_state = observations.state_reader(self.shield, env, state_fn, key_fn)
        is_state = self._read_state is None
        self._mode = observations.choose_mode(observation, is_state)
        attach.check_spaces(
            self.shield, env.action_space, env.observation_space if is_state else None
        )
        self._attachment = Attachment(self.shield, env, label_fn) if check_model else None
        passage = Passage(self.shield, env, self._state, self._attachment)
        self._passage = passage if passage.is_needed else None
        self.observation_space = observations.observation_space(
            self._mode, self.shield, env.observation_space
        )
        self._n_actions = self.shield.n_actions
        self._label_sets = self.shield.model.labelling.sets
        self._episode: Episode | None = None

    @property
    def episode(self) -> Episode:
        """The running episode, to read its `state`, `automaton_state` and `product_state`."""
        if self._episode is None:
            raise ResetNeededError
        return self._episode

    def _reset_inner(
        self, seed: int | None, options: dict[str, Any] | None
    ) -> tuple[Any, Any, Info]:
        """Reset the environment and check it. Return its state, observation and info."""
        self._episode = None
        reset = partial(self.env.reset, seed=seed, options=options)
        observation, info = reset() if self._passage is None else self._passage.reset(reset)
        state = self._state(observation)
        if self._attachment is not None:
            self._attachment.check_reset(options)
        return state, observation, info

    def _state(self, observation: Any) -> Any:
        return observation if self._read_state is None else self._read_state(observation)


class _EnforcedEnv(MonitoredEnv):
    def __init__(
        self,
        env: gym.Env[Any, Any],
        shield: Shield | Path,
        *,
        mask_dtype: DTypeLike | None = None,
        **options: Any,
    ) -> None:
        if "replacement" in options:
            raise ArgumentError("Only PostposedLTLShield takes a replacement.")
        super().__init__(env, shield, **options)
        self._saved_kwargs["mask_dtype"] = None if mask_dtype is None else np.dtype(mask_dtype).name
        self._mask_dtype = None if mask_dtype is None else np.dtype(mask_dtype)

    def action_masks(self) -> Array:
        """A fresh bool array: which actions are safe now."""
        return self.episode.allowed.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        state, observation, info = self._reset_inner(seed, options)
        self._episode = episode = self.shield.start(state)
        return self._report(episode, observation, info, -1, -1)

    def step(self, action: Any) -> Step:
        episode = self._episode
        if episode is None:
            raise ResetNeededError
        if type(action) is _INT64:  # what most learners give, and worth a short cut
            action = index(action)
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = as_action(action, self._n_actions)
        executed = action if episode.allowed[action] else self._intervene(episode, action)
        self._episode = None  # If anything below raises, the state is no longer known.
        if self._passage is None:
            observation, reward, terminated, truncated, info = self.env.step(executed)
            read = self._read_state
            episode.follow(
                executed, observation if read is None else read(observation), reward, terminated
            )
        else:
            result = self._passage.step(self.env.step, episode, executed)
            observation, reward, terminated, truncated, info = result
        if episode.over:
            truncated = truncated or not terminated
        elif not truncated:
            self._episode = episode
        observation, info = self._report(episode, observation, info, action, executed)
        return observation, reward, terminated, truncated, info

    def _intervene(self, episode: Episode, proposed: int) -> int:
        raise unsafe_action(self.shield, episode.product_state, proposed, episode.allowed)

    def _report(
        self, episode: Episode, observation: Any, inner: Info, proposed: int, executed: int
    ) -> tuple[Any, Info]:
        allowed, dtype = episode.allowed, self._mask_dtype
        info = {
            "action_mask": allowed.copy() if dtype is None else allowed.astype(dtype),
            "labels": self._label_sets[episode.letter],
            "automaton_state": episode.automaton_state,
            "shield_intervened": executed != proposed,
            "shield_proposed_action": proposed,
            "shield_executed_action": executed,
        }
        if type(episode) is RiskEpisode:
            info["shield_violated"] = episode.violated
            info["shield_risk_allowance"] = episode.allowance
        if inner:
            info = {**inner, **info}
            if "action_mask" in inner:
                info["env_action_mask"] = inner["action_mask"]
        if self._mode == "product":
            return episode.product_state, info
        return observe(self._mode, observation, None, episode.automaton_state, allowed), info


class PreemptiveLTLShield(_EnforcedEnv):
    """Offers a mask of the safe actions, and raises on any other before the environment moves.

    Args:
        env: The plain environment.
        shield: A shield, or the path of its artifact.
        observation: "product", "dict" or "unchanged".
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, only the spaces are checked here. Steps are always checked.
        mask_dtype: The type of `info["action_mask"]`, if not bool.
    """


class PostposedLTLShield(_EnforcedEnv):
    """Runs a safe action in place of an unsafe one.

    `replacement(product_state, proposed, mask)` chooses it; by default it is the lowest safe
    action. The other arguments are those of `PreemptiveLTLShield`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        shield: Shield | Path,
        replacement: Replacement | None = None,
        **options: Any,
    ) -> None:
        check_replacement(replacement)
        super().__init__(env, shield, **options)
        self._saved_kwargs["replacement"] = self._replacement = replacement

    def _intervene(self, episode: Episode, proposed: int) -> int:
        if self._replacement is None:
            return episode.allowed.tobytes().index(1)
        return replace_action(
            self._replacement, self.shield, episode.product_state, proposed, episode.allowed
        )
