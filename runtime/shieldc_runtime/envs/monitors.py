"""Wrappers that watch an environment, and enforce nothing."""

from collections.abc import Callable, Iterable
from math import isnan
from numbers import Real
from typing import Any

import gymnasium as gym

from shieldc_runtime.core.actions import as_action
from shieldc_runtime.core.errors import ArgumentError, MissingLabelsError
from shieldc_runtime.core.model import LabelFn, label_set
from shieldc_runtime.envs.effects import layers
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.wrappers import AttachedEnv, Info, RecordedWrapper
from shieldc_runtime.play.episode import Episode

CostFn = Callable[[Any], float]


class MonitorSafety(AttachedEnv):
    """Runs a shield's monitor and blocks nothing, as a baseline with no shield.

    It gives the observation, `labels` and `automaton_state` that the shield would. A violation is
    permanent, so each step from it on costs 1.

    Args:
        env: The plain environment.
        shield: A shield, or the path of its artifact.
        observation: What the learner sees: "product", "dict", "merged" or "unchanged". By
            default "product" if the observation is the state, "merged" for a `Dict`, else "dict".
        state_fn: The spec's `state_fn`, if it had one.
        key_fn: The spec's `explore.key_fn`, if it had one.
        label_fn: A label function to compare with the stored labels.
        check_model: If false, attaching and resetting check only the spaces.

    Raises:
        ModelMismatchError: This is not the environment that the shield was compiled for.
        ArtifactError: The artifact cannot be loaded.
        ArgumentError: An option is not one of those listed.

    Example:
        >>> import gymnasium as gym
        >>> env = MonitorSafety(gym.make("FrozenLake8x8-v1"), "frozen_lake_8x8.h5")
        >>> observation, info = env.reset(seed=0)
        >>> while not any(env.step(1)[2:4]):
        ...     pass
        >>> env.constraint_episode_metrics()
        {'cum_unsafe': 1.0, 'satisfied': 0.0}
    """

    constraint_type = "ltl_safety"
    _unsafe_steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, even in a state from which no policy is safe.

        Args:
            seed: The seed for the environment's reset.
            options: The options for the environment's reset.

        Raises:
            ModelMismatchError: The environment is no longer the one that was compiled for.
        """
        episode, observation, info = self._reset_inner(seed, options, enforced=False)
        self._unsafe_steps = int(self.shield.monitor.accepting[episode.automaton_state])
        return self._report(episode, observation, info)

    def step(self, action: object) -> Step:
        """Take a step, safe or not, and count it if the property has been violated.

        Args:
            action: The action to take.

        Raises:
            ArgumentError: This is not an action.
            ModelMismatchError: The step lies outside the model. A reset is needed.
            ResetNeededError: No episode is running.
        """
        episode = self.episode
        sent: object
        if self._is_numbered:
            sent = action = as_action(action, self._n_actions)
        else:
            action, sent = self._actions.resolve(action)
        self._episode = None
        if self._interceptor is None:
            observation, reward, terminated, truncated, info = self.env.step(sent)
            episode.follow(action, self._state(observation), reward, terminated, info)
        else:
            result = self._interceptor.step(self.env.step, episode, action, sent)
            observation, reward, terminated, truncated, info = result
        accepts = self.shield.monitor.accepting.item(episode.automaton_state)
        self._unsafe_steps += episode.violated or accepts
        if not (terminated or truncated):
            self._episode = episode
        observation, info = self._report(episode, observation, info)
        return observation, reward, terminated, truncated, info

    def constraint_step_metrics(self) -> dict[str, float]:
        """Return `cost` and `violation`, which are both 1 once the property is violated."""
        return dict.fromkeys(("cost", "violation"), float(self._unsafe_steps > 0))

    def constraint_episode_metrics(self) -> dict[str, float]:
        """Return the number of unsafe steps, `cum_unsafe`, and `satisfied`, 1 if it is zero."""
        return {"cum_unsafe": float(self._unsafe_steps), "satisfied": float(not self._unsafe_steps)}

    def _report(self, episode: Episode, observation: object, info: Info) -> tuple[Any, Info]:
        automaton = episode.automaton_state
        seen = self._observe(
            observation, episode.product_state, automaton, episode.allowed, episode.memory
        )
        return seen, {**info, "labels": episode.labels, "automaton_state": automaton}


class LabelledEnv(RecordedWrapper):
    """Puts the labels of each observation into `info["labels"]`, as a frozenset.

    Args:
        env: The environment to label.
        label_fn: `fn(observation)` returns the names of the labels that hold.

    Example:
        >>> import gymnasium as gym
        >>> env = LabelledEnv(gym.make("FrozenLake8x8-v1"), lambda s: {"start"} if s == 0 else ())
        >>> env.reset(seed=0)[1]["labels"]
        frozenset({'start'})
    """

    def __init__(self, env: gym.Env[Any, Any], label_fn: LabelFn) -> None:
        super().__init__(env, label_fn=label_fn)
        self.label_fn = label_fn

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, and label its first observation.

        Args:
            seed: The seed for the environment's reset.
            options: The options for the environment's reset.

        Raises:
            ModelError: `label_fn` did not return a collection of names.
        """
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "labels": label_set(self.label_fn(observation))}

    def step(self, action: object) -> Step:
        """Take a step, and label its observation.

        Args:
            action: The action to take.

        Raises:
            ModelError: `label_fn` did not return a collection of names.
        """
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = {**info, "labels": label_set(self.label_fn(observation))}
        return observation, reward, terminated, truncated, info


class ProbabilisticSafety:
    """Counts unsafe steps, and is satisfied while their share of all steps is at most `alpha`.

    Args:
        cost_fn: `fn(labels)` returns a step's cost. The step is unsafe if that is 0.5 or more.
        alpha: The largest share of unsafe steps that satisfies the constraint.

    Raises:
        ArgumentError: `alpha` is not a number from 0 to 1.
    """

    constraint_type = "prob"

    def __init__(self, cost_fn: CostFn, alpha: float) -> None:
        if not (issubclass(type(alpha), Real) and 0 <= alpha <= 1):
            raise ArgumentError(f"alpha must be a number from 0 to 1, not {alpha!r}.")
        self.cost_fn = cost_fn
        self.alpha = float(alpha)
        self.reset()

    def reset(self) -> None:
        """Forget all steps counted so far."""
        self.total = 0
        self.total_unsafe = 0.0
        self.step_cost = 0.0

    def update(self, labels: Iterable[str]) -> None:
        """Count one step.

        Args:
            labels: The labels that hold after it.

        Raises:
            ArgumentError: `cost_fn` returned NaN.
        """
        cost = float(self.cost_fn(labels))
        if isnan(cost):
            raise ArgumentError(f"cost_fn returned NaN for the labels {labels!r}.")
        self.step_cost = cost
        self.total += 1
        self.total_unsafe += cost >= 0.5

    def prob_unsafe(self) -> float:
        """Return the share of steps that were unsafe, or 0 before the first."""
        return self.total_unsafe / self.total if self.total else 0.0

    def satisfied(self) -> bool:
        """Tell whether the share of unsafe steps is at most `alpha`."""
        return self.prob_unsafe() <= self.alpha

    def step_metric(self) -> dict[str, float]:
        """Return the last step's `cost`, and `violation`, which is 1 if it was unsafe."""
        return {"cost": self.step_cost, "violation": float(self.step_cost >= 0.5)}

    def episode_metric(self) -> dict[str, float]:
        """Return count (`cum_unsafe`) and share (`p_unsafe`) of unsafe steps, and `satisfied`."""
        return {
            "cum_unsafe": self.total_unsafe,
            "p_unsafe": self.prob_unsafe(),
            "satisfied": float(self.satisfied()),
        }


class ProbabilisticSafetyEnv(RecordedWrapper):
    """Counts the unsafe steps of each episode, by giving its labels to a `ProbabilisticSafety`.

    Args:
        env: An environment with a `LabelledEnv` or a shield inside it.
        cost_fn: `fn(labels)` returns a step's cost. The step is unsafe if that is 0.5 or more.
        alpha: The largest share of unsafe steps that satisfies the constraint.

    Raises:
        MissingLabelsError: Nothing inside it gives labels.
        ArgumentError: `alpha` is not a number from 0 to 1.

    Example:
        >>> import gymnasium as gym
        >>> env = MonitorSafety(gym.make("FrozenLake8x8-v1"), "frozen_lake_8x8.h5")
        >>> env = ProbabilisticSafetyEnv(env, lambda labels: "hole" in labels)
        >>> observation, info = env.reset(seed=0)
        >>> env.constraint_episode_metrics()
        {'cum_unsafe': 0.0, 'p_unsafe': 0.0, 'satisfied': 1.0}
    """

    constraint_type = ProbabilisticSafety.constraint_type

    def __init__(self, env: gym.Env[Any, Any], cost_fn: CostFn, alpha: float = 0.01) -> None:
        if not any(isinstance(layer, LabelledEnv | AttachedEnv) for layer in layers(env)):
            raise MissingLabelsError(
                "ProbabilisticSafetyEnv needs labels. Put a LabelledEnv or a shield inside it."
            )
        super().__init__(env, cost_fn=cost_fn, alpha=alpha)
        self.constraint = ProbabilisticSafety(cost_fn, alpha)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode and a new count, in which the first labels count as a step.

        Args:
            seed: The seed for the environment's reset.
            options: The options for the environment's reset.

        Raises:
            ArgumentError: `cost_fn` returned NaN.
        """
        observation, info = self.env.reset(seed=seed, options=options)
        self.constraint.reset()
        self.constraint.update(info["labels"])
        return observation, info

    def step(self, action: object) -> Step:
        """Take a step, and count it.

        Args:
            action: The action to take.

        Raises:
            ArgumentError: `cost_fn` returned NaN.
        """
        result = self.env.step(action)
        self.constraint.update(result[4]["labels"])
        return result

    def constraint_step_metrics(self) -> dict[str, float]:
        """Return the last step's `cost`, and `violation`, which is 1 if it was unsafe."""
        return self.constraint.step_metric()

    def constraint_episode_metrics(self) -> dict[str, float]:
        """Return the episode's `cum_unsafe`, `p_unsafe` and `satisfied` so far."""
        return self.constraint.episode_metric()
