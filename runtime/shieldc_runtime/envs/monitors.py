"""Wrappers that watch an environment, and enforce nothing."""

from collections.abc import Callable, Iterable
from math import isnan
from numbers import Real
from typing import Any

import gymnasium as gym

from shieldc_runtime.core.errors import ArgumentError, MissingLabelsError
from shieldc_runtime.core.labelling import LabelFn, label_set
from shieldc_runtime.envs.effects import layers
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.wrappers import AttachedEnv, Info
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.faults import as_action

CostFn = Callable[[Any], float]


class MonitorSafety(AttachedEnv):
    """Runs a shield's monitor and blocks nothing: the unshielded baseline.

    It gives the observation, `labels` and `automaton_state` that the shield would, and takes the
    arguments of `PreemptiveLTLShield`, less `mask_dtype`. A violation is permanent, so each step
    from it on costs 1.
    """

    constraint_type = "ltl_safety"
    _unsafe_steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        episode, observation, info = self._reset_inner(seed, options, enforced=False)
        self._unsafe_steps = int(self.shield.monitor.accepting[episode.automaton_state])
        return self._report(episode, observation, info)

    def step(self, action: Any) -> Step:
        episode = self.episode
        action = as_action(action, self._n_actions)
        self._episode = None
        if self._passage is None:
            observation, reward, terminated, truncated, info = self.env.step(action)
            episode.follow(action, self._state(observation), reward, terminated)
        else:
            result = self._passage.step(self.env.step, episode, action)
            observation, reward, terminated, truncated, info = result
        self._unsafe_steps += episode.violated or self.shield.monitor.accepting.item(
            episode.automaton_state
        )
        if not (terminated or truncated):
            self._episode = episode
        observation, info = self._report(episode, observation, info)
        return observation, reward, terminated, truncated, info

    def constraint_step_metrics(self) -> dict[str, float]:
        return dict.fromkeys(("cost", "violation"), float(self._unsafe_steps > 0))

    def constraint_episode_metrics(self) -> dict[str, float]:
        return {"cum_unsafe": float(self._unsafe_steps), "satisfied": float(not self._unsafe_steps)}

    def _report(self, episode: Episode, observation: Any, info: Info) -> tuple[Any, Info]:
        automaton = episode.automaton_state
        return (
            self._observe(observation, episode.product_state, automaton, episode.allowed),
            {**info, "labels": episode.labels, "automaton_state": automaton},
        )


class LabelledEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Puts `label_fn(observation)` into `info["labels"]`."""

    def __init__(self, env: gym.Env[Any, Any], label_fn: LabelFn) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, label_fn=label_fn)
        gym.Wrapper.__init__(self, env)
        self.label_fn = label_fn

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "labels": label_set(self.label_fn(observation))}

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = {**info, "labels": label_set(self.label_fn(observation))}
        return observation, reward, terminated, truncated, info


class ProbabilisticSafety:
    """Counts unsafe steps: those for which `cost_fn(labels) >= 0.5`.

    It is satisfied while their share of all steps is at most `alpha`.
    """

    constraint_type = "prob"

    def __init__(self, cost_fn: CostFn, alpha: float) -> None:
        if not (issubclass(type(alpha), Real) and 0 <= alpha <= 1):
            raise ArgumentError(f"alpha must be a number from 0 to 1, not {alpha!r}.")
        self.cost_fn = cost_fn
        self.alpha = float(alpha)
        self.reset()

    def reset(self) -> None:
        self.total = 0
        self.total_unsafe = 0.0
        self.step_cost = 0.0

    def update(self, labels: Iterable[str]) -> None:
        cost = float(self.cost_fn(labels))
        if isnan(cost):
            raise ArgumentError(f"cost_fn returned NaN for the labels {labels!r}.")
        self.step_cost = cost
        self.total += 1
        self.total_unsafe += cost >= 0.5

    def prob_unsafe(self) -> float:
        return self.total_unsafe / self.total if self.total else 0.0

    def satisfied(self) -> bool:
        return self.prob_unsafe() <= self.alpha

    def step_metric(self) -> dict[str, float]:
        return {"cost": self.step_cost, "violation": float(self.step_cost >= 0.5)}

    def episode_metric(self) -> dict[str, float]:
        return {
            "cum_unsafe": self.total_unsafe,
            "p_unsafe": self.prob_unsafe(),
            "satisfied": float(self.satisfied()),
        }


class ProbabilisticSafetyEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Feeds `info["labels"]` to a `ProbabilisticSafety`, at reset and at each step."""

    constraint_type = ProbabilisticSafety.constraint_type

    def __init__(self, env: gym.Env[Any, Any], cost_fn: CostFn, alpha: float = 0.01) -> None:
        if not any(isinstance(layer, LabelledEnv | AttachedEnv) for layer in layers(env)):
            raise MissingLabelsError(
                "ProbabilisticSafetyEnv needs labels. Put a LabelledEnv or a shield inside it."
            )
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, cost_fn=cost_fn, alpha=alpha
        )
        gym.Wrapper.__init__(self, env)
        self.constraint = ProbabilisticSafety(cost_fn, alpha)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.constraint.reset()
        self.constraint.update(info["labels"])
        return observation, info

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self.constraint.update(result[4]["labels"])
        return result

    def constraint_step_metrics(self) -> dict[str, float]:
        return self.constraint.step_metric()

    def constraint_episode_metrics(self) -> dict[str, float]:
        return self.constraint.episode_metric()
