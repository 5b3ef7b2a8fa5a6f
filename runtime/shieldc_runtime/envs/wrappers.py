"""Gymnasium wrappers that enforce a shield."""

import os
from functools import partial
from operator import index
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import DTypeLike

from shieldc_runtime.core.actions import Action, Replacement, as_action
from shieldc_runtime.core.errors import ArgumentError, LosingStateError, ResetNeededError
from shieldc_runtime.core.model import LabelFn
from shieldc_runtime.core.records import Bools
from shieldc_runtime.core.states import KeyFn, StateFn
from shieldc_runtime.envs.attachment import Attachment
from shieldc_runtime.envs.games import JointEnv, is_game
from shieldc_runtime.envs.gate import Step, StepInterceptor
from shieldc_runtime.envs.observations import ObservationMode, Shielded
from shieldc_runtime.envs.outer_limits import check_outer_limits
from shieldc_runtime.envs.sharing import SharingWatch
from shieldc_runtime.play.backstop import CutCount, ViolationCount
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.faults import check_options, unsafe_action
from shieldc_runtime.play.replacements import check_replacement, replace_action
from shieldc_runtime.shield import Path, Shield, as_shield

_INT64 = np.int64

Info = dict[str, Any]


class RecordedWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that keeps its arguments, so that Gymnasium can rebuild it from `env.spec`."""

    def __init__(self, env: gym.Env[Any, Any], **arguments: object) -> None:
        gym.Wrapper.__init__(self, env)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)


class AttachedEnv(RecordedWrapper, Shielded):
    """The base of the wrappers that follow one environment with a shield, enforced or not."""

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
        if is_game(env):
            raise ArgumentError("This is a PettingZoo game. Use CoalitionLTLShield.")
        if not isinstance(env, gym.Env):
            raise ArgumentError(
                f"A {type(env).__name__} is not a gymnasium.Env. One of the old `gym` will not do, "
                "and a vector environment takes VectorShield."
            )
        self.shield = as_shield(shield)
        super().__init__(
            env,
            shield=shield if isinstance(shield, Shield) else os.fspath(shield),
            observation=observation,
            state_fn=state_fn,
            key_fn=key_fn,
            label_fn=label_fn,
            check_model=check_model,
        )
        self._read_state = self.shield.model.states.reader(env.unwrapped, state_fn, key_fn)
        team = env.team if isinstance(env, JointEnv) else None
        self.observation_space = self._fit(
            env.action_space, env.observation_space, observation, self._read_state is None, team
        )
        self._attachment = Attachment(self.shield, env, label_fn) if check_model else None
        interceptor = StepInterceptor(self.shield, env, self._state, self._attachment)
        self._interceptor = interceptor if interceptor.is_needed else None
        self._n_actions, self._is_numbered = self.shield.n_actions, self._actions.is_numbered
        self._episode: Episode | None = None
        self._stepped: gym.Env[Any, Any] | SharingWatch = env
        self._sharing: SharingWatch | None = None
        if self._attachment is not None:
            self._sharing = SharingWatch(env, self._attachment, self._watch_steps)
            self._sharing.meet_others()

    @property
    def episode(self) -> Episode:
        """The running episode, to read its `state`, `automaton_state` and `product_state`."""
        if self._episode is None:
            raise ResetNeededError
        return self._episode

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Set an attribute as Gymnasium does, unless the shield's model depends on it.

        Args:
            name: The attribute.
            value: Its new value.
            force: Whether to create it on this wrapper if no layer has it.

        Raises:
            ModelMismatchError: The model does not hold for this value. The old one is kept.
        """
        put = super().set_wrapper_attr
        if self._attachment is None or hasattr(self, name):
            return put(name, value, force=force)
        is_playing = self._episode is not None
        return self._attachment.set_attribute(put, name, value, is_playing=is_playing, force=force)

    def _reset_inner(
        self, seed: int | None, options: Info | None, *, enforced: bool
    ) -> tuple[Episode, object, Info]:
        """Reset the environment, check it, and begin an episode."""
        self._episode = None
        reset = partial(self.env.reset, seed=seed, options=options)
        if self._interceptor is not None:
            reset = partial(self._interceptor.reset, reset)
        attachment = self._attachment
        observation, info = reset() if attachment is None else attachment.run_reset(reset, seed)
        state = self._state(observation)
        if attachment is not None:
            attachment.check_reset(options)
        episode = Episode(self.shield, state, enforced=enforced)
        if attachment is not None:
            attachment.check_start(episode.state)
        if self._sharing is not None:
            self._sharing.after_reset()
        self._episode = episode
        return episode, observation, info

    def _watch_steps(self) -> None:
        self._stepped = self._sharing or self.env

    def _state(self, observation: object) -> object:
        return observation if self._read_state is None else self._read_state(observation)


class _EnforcedEnv(AttachedEnv):
    """Checks each action before the environment moves, and follows each step after it."""

    _takes_nearest, _penalty, _interventions, _steps = False, 0.0, 0, 0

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
        mask_dtype: DTypeLike | None = None,
        retry_resets: int = 0,
    ) -> None:
        super().__init__(
            env, shield, observation=observation, state_fn=state_fn, key_fn=key_fn,
            label_fn=label_fn, check_model=check_model,
        )  # fmt: skip
        self._mask_dtype = None if mask_dtype is None else np.dtype(mask_dtype)
        self._saved_kwargs["mask_dtype"] = None if mask_dtype is None else np.dtype(mask_dtype).name
        self._label_sets = self.shield.model.labelling.sets
        check_options(0, retry_resets)
        self._saved_kwargs["retry_resets"] = self._retry_resets = retry_resets
        self._violations = ViolationCount(self.shield.risk or 0)
        self._cuts = None if self.shield.monitor.deadline is None else CutCount(self.shield)
        self._last: Episode | None = None  # the episode that was begun last

    def action_masks(self) -> Bools:
        """Return a fresh bool array that says which actions are safe now.

        For joint actions it is a mask for each part, joined. Every mix that they allow is safe.

        Raises:
            ResetNeededError: No episode is running.
        """
        return self._actions.learner_mask(self.episode.allowed)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode.

        Args:
            seed: The seed for the environment's reset.
            options: The options for the environment's reset.

        Raises:
            LosingStateError: No policy can keep the guarantee from the start state.
            ModelMismatchError: The environment is no longer the one that was compiled for.
        """
        space = self.action_space
        none = -1 if self._is_numbered else np.zeros(space.shape or (), space.dtype)
        if self._cuts is not None:
            self._check_deadline(self._cuts)
        self._interventions = self._steps = 0
        for retries_left in reversed(range(self._retry_resets + 1)):
            try:
                self._last, observation, info = self._reset_inner(seed, options, enforced=True)
                break
            except LosingStateError:
                if not retries_left:
                    raise
                seed = None  # The same seed would give the same start.
        assert self._last is not None
        self._violations.begun += 1
        return self._report(self._last, observation, info, none, none)

    def _check_deadline(self, cuts: CutCount) -> None:
        """Raise if something outside the shield ends episodes before the deadline falls due."""
        last, self._last, self._episode = self._last, None, None
        assert self.shield.monitor.deadline is not None
        check_outer_limits(self.shield.monitor.deadline)
        if last is not None:
            cuts.add(self._steps, last.automaton_state, last.letter, is_over=last.over)

    def step(self, action: object) -> Step:
        """Check an action, take a step, and check that the model has that step.

        Args:
            action: The action to take.

        Raises:
            UnsafeActionError: The action is unsafe and the shield is preemptive, or a replacement
                chose an unsafe one. The environment has not moved.
            ArgumentError: This is not an action. The environment has not moved.
            ModelMismatchError: The step lies outside the model, or too many episodes have
                violated. A reset is needed.
            ResetNeededError: No episode is running.
        """
        episode = self._episode
        if episode is None:
            raise ResetNeededError
        sent: object
        ran: Action
        if self._is_numbered:
            if type(action) is _INT64:  # what most learners give, and worth a short cut
                action = index(action)
            if type(action) is not int or not 0 <= action < self._n_actions:
                action = as_action(action, self._n_actions)
            sent = ran = executed = (
                action if episode.allowed[action] else self._intervene(episode, action)
            )
        else:
            action, executed, ran = self._actions.enforce(
                action, episode.allowed, partial(self._intervene, episode), self._takes_nearest
            )
            sent = np.array(ran)  # The simulator may write to it.
        self._episode = None  # If anything below raises, the state is no longer known.
        if self._interceptor is None:
            observation, reward, terminated, truncated, info = self._stepped.step(sent)
            read = self._read_state
            episode.follow(
                executed,
                observation if read is None else read(observation),
                reward,
                terminated,
                info,
            )
        else:
            result = self._interceptor.step(self._stepped.step, episode, executed, sent)
            observation, reward, terminated, truncated, info = result
        self._steps += 1
        if episode.over:
            truncated = truncated or not terminated
            if episode.violated:
                self._violations.add([self._violations.begun])
        elif not truncated:
            self._episode = episode
        observation, info = self._report(episode, observation, info, action, ran)
        if self._penalty and info["shield_intervened"]:
            reward = reward - self._penalty  # type: ignore[operator]
        return observation, reward, terminated, truncated, info

    def _intervene(self, episode: Episode, proposed: int) -> int:
        raise unsafe_action(self.shield, episode.product_state, proposed, episode.allowed)

    def _report(
        self, episode: Episode, observation: object, inner: Info, proposed: Action, executed: Action
    ) -> tuple[Any, Info]:
        allowed, dtype = episode.allowed, self._mask_dtype
        intervened = (
            executed != proposed if self._is_numbered else not np.array_equal(executed, proposed)
        )
        if intervened:
            self._interventions += 1
        mask = allowed.copy() if self._is_numbered else self._actions.learner_mask(allowed)
        info: Info = {
            "action_mask": mask if dtype is None else mask.astype(dtype),
            "labels": self._label_sets[episode.letter],
            "automaton_state": episode.automaton_state,
            "shield_intervened": intervened,
            "shield_interventions": self._interventions,
            "shield_proposed_action": proposed,
            "shield_executed_action": executed,
        }
        if episode.memory:
            info |= self.shield.guarantee.info(episode.memory, episode.violated)
        if inner:
            info = {**inner, **info}
            if "action_mask" in inner:
                info["env_action_mask"] = inner["action_mask"]
        if self._mode == "product":
            return episode.product_state, info
        return self._observe(observation, 0, episode.automaton_state, allowed, episode.memory), info


class PreemptiveLTLShield(_EnforcedEnv):
    """Offers a mask of the safe actions, and raises on any other before the environment moves.

    Args:
        env: The plain environment.
        shield: A shield, or the path of its artifact.
        observation: What the learner sees: "product", "dict", "merged" or "unchanged". By
            default "product" if the observation is the state, "merged" for a `Dict`, else "dict".
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, attaching and resetting check only the spaces.
        mask_dtype: The type of `info["action_mask"]`, if not bool.
        retry_resets: How many more times to reset after a losing start, before raising.

    Raises:
        ModelMismatchError: This is not the environment that the shield was compiled for.
        ArtifactError: The artifact cannot be loaded.
        ArgumentError: An option is not one of those listed.

    Example:
        >>> import gymnasium as gym
        >>> env = PreemptiveLTLShield(gym.make("FrozenLake8x8-v1"), "frozen_lake_8x8.h5")
        >>> observation, info = env.reset(seed=0)
        >>> env.action_masks()
        array([ True,  True,  True,  True])
    """


class PostposedLTLShield(_EnforcedEnv):
    """Runs a safe action in place of an unsafe one.

    Args:
        env: The plain environment.
        shield: A shield, or the path of its artifact.
        replacement: `fn(product_state, proposed, mask)` returns the action to run in place of an
            unsafe one. By default that is the lowest safe action, the nearest continuous one,
            or the joint one that changes the fewest parts.
        observation: What the learner sees: "product", "dict", "merged" or "unchanged".
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, attaching and resetting check only the spaces.
        mask_dtype: The type of `info["action_mask"]`, if not bool.
        retry_resets: How many more times to reset after a losing start, before raising.
        penalty: What each intervention takes off the reward.

    Raises:
        ModelMismatchError: This is not the environment that the shield was compiled for.
        ArtifactError: The artifact cannot be loaded.
        ArgumentError: An option is not one of those listed.

    Example:
        >>> import gymnasium as gym
        >>> env = PostposedLTLShield(gym.make("FrozenLake8x8-v1"), "frozen_lake_8x8.h5")
        >>> observation, info = env.reset(seed=0)
        >>> any("hole" in env.step(1)[4]["labels"] for _ in range(20))
        False
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        shield: Shield | Path,
        replacement: Replacement | None = None,
        *,
        observation: ObservationMode | None = None,
        state_fn: StateFn | None = None,
        key_fn: KeyFn | None = None,
        label_fn: LabelFn | None = None,
        check_model: bool = True,
        mask_dtype: DTypeLike | None = None,
        retry_resets: int = 0,
        penalty: float = 0.0,
    ) -> None:
        check_replacement(replacement)
        super().__init__(
            env, shield, observation=observation, state_fn=state_fn, key_fn=key_fn,
            label_fn=label_fn, check_model=check_model, mask_dtype=mask_dtype,
            retry_resets=retry_resets,
        )  # fmt: skip
        self._saved_kwargs["replacement"] = self._replacement = replacement
        check_options(penalty, retry_resets)
        self._saved_kwargs["penalty"] = self._penalty = penalty
        self._takes_nearest = replacement is None
        if replacement is None:
            self._replacement = self._actions.default_replacement

    def _intervene(self, episode: Episode, proposed: int) -> int:
        if self._replacement is None:
            return episode.allowed.tobytes().index(1)
        return replace_action(
            self._replacement, self.shield, episode.product_state, proposed, episode.allowed
        )
