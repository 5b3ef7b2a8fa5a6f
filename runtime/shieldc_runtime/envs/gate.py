"""Watch the calls that reach the simulator through wrappers whose effects are unknown."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from math import isclose
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.attachment import Attachment
from shieldc_runtime.envs.effects import Environment
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.shield import Shield
from shieldc_runtime.ties.code.touching import Touch
from shieldc_runtime.ties.libraries import StandIn, real
from shieldc_runtime.ties.values import ABSENT

T = TypeVar("T")
Step = tuple[Any, Any, Any, Any, dict[str, Any]]


class _StandIn(partial[Any], StandIn):
    """Takes a method's place on one object. A copy of that object gets the method itself."""

    layer: object
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (getattr(type(self.layer), self.name), self.layer)


def diverted(layer: object, methods: Mapping[str, Callable[..., Any]], run: Callable[[], T]) -> T:
    """Call `run` while these functions take the place of the layer's methods."""
    own = vars(layer)
    before = {name: own[name] for name in methods if name in own}
    for name, method in methods.items():
        own[name] = stand_in = _StandIn(method)
        stand_in.layer, stand_in.name = layer, name
        stand_in.stands_for = real(before.get(name, ABSENT))
    try:
        return run()
    finally:
        for name in methods:
            del own[name]
        own.update(before)


def same_action(first: object, second: object) -> bool:
    """Tell whether two actions are equal, whatever type or shape each was cast to."""
    return first is second or np.array_equal(np.asarray(first).ravel(), np.asarray(second).ravel())


class ActionGate:
    """Lets one call of `step` reach `target`, with the approved action, and nothing else."""

    def __init__(
        self, target: Environment, suspects: list[Environment], *, undoes_casts: bool
    ) -> None:
        """With `undoes_casts`, `target` is given the action in the type that it was approved in."""
        self._target, self._undoes_casts = target, undoes_casts
        names = " or ".join(dict.fromkeys(map(effects.name_of, suspects)))
        self.refusal = partial(effects.refusal, names)

    def watch(self, run: Callable[[], T], approved: object = None) -> T:
        """Run the wrappers' step with an `approved` action, or without one their reset.

        A call that is not approved raises before `target` moves. In a reset, no step is approved.
        """
        step, reset, calls, inside = self._target.step, self._target.reset, 0, False

        def checked_step(*arguments: object, **kwargs: object) -> object:
            nonlocal calls, inside
            if inside:  # The simulator may call its own methods.
                return step(*arguments, **kwargs)
            if approved is None:
                raise self.refusal("takes a step during reset, which the shield has not approved")
            action = arguments[0] if arguments else next(iter(kwargs.values()))
            if calls:
                raise self.refusal("takes a second step, which the shield has not approved")
            if not same_action(action, approved):
                raise self.refusal(f"changes actions: it passes on {action}, not {approved}")
            calls, inside = 1, True
            try:
                return step(approved) if self._undoes_casts else step(*arguments, **kwargs)
            finally:
                inside = False

        def checked_reset(*arguments: Any, **kwargs: Any) -> object:
            nonlocal inside
            if approved is not None and not inside:
                raise self.refusal("resets by itself")
            was_inside, inside = inside, True
            try:
                return reset(*arguments, **kwargs)
            finally:
                inside = was_inside

        result = diverted(self._target, {"step": checked_step, "reset": checked_reset}, run)
        if approved is not None and not calls:
            raise self.refusal("does not pass the step on where the shield can see it")
        return result


class StepInterceptor:
    """Takes resets and steps from a shield, through other wrappers, to the modelled environment.

    The episode follows each step as soon as the modelled environment returns it. So the wrappers
    on the way see an episode end when the shield ends it, and cannot disguise what happened.
    """

    def __init__(
        self,
        shield: Shield,
        env: gym.Env[Any, Any],
        read_state: Callable[[Any], object],
        attachment: Attachment | None,
    ) -> None:
        self._attachment, self._deadline, self._steps = attachment, shield.monitor.deadline, 0
        self._env, self._read_state = env, read_state
        self._signal = shield.model.signal
        wrappers, tie = effects.layers(env), shield.ties.wrappers
        modelled = effects.named(wrappers, tie.names)
        acting = [
            wrapper
            for wrapper in modelled
            if effects.name_of(wrapper) in tie.change_actions
            and effects.effect_of(wrapper) not in ("observations", "rewards")
        ]
        self._modelled = modelled[0] if modelled else env.unwrapped
        target = acting[0] if acting else env.unwrapped
        ends_episodes = shield.guarantee.ends_episodes
        for wrapper in effects.layers(target):
            if effects.is_unknown(wrapper) and wrapper not in modelled:
                raise _misplaced(wrapper, target, "see which actions it passes on")
        strangers = [w for w in wrappers if effects.is_unknown(w) and w not in modelled]
        self._touching = [
            w
            for w in wrappers
            if attachment and w not in modelled and effects.runs_users_code(w)
            if Touch(w, [*effects.layers(w.env), w.unwrapped]).is_possible()
        ]
        self._state_before: dict[str, object] | None = None
        for wrapper in effects.layers(self._modelled):
            if wrapper in strangers and (wrapper in self._touching or shield.ties.is_traced):
                raise _misplaced(wrapper, self._modelled, "see what it changes")
            if ends_episodes and effects.effect_of(wrapper) == "statistics":
                raise _misplaced(wrapper, self._modelled, "tell it when an episode ends")
        between = wrappers[: len(wrappers) - len(effects.layers(target))]
        suspects = [
            w for w in between if effects.is_unknown(w) or effects.effect_of(w) == "actions"
        ]
        self._gate = ActionGate(target, suspects, undoes_casts=shield.ties.is_traced)
        counts_episodes = "statistics" in map(effects.effect_of, wrappers)
        self.is_needed = bool(suspects or self._touching) or (ends_episodes and counts_episodes)

    def reset(self, outer_reset: Callable[[], T]) -> T:
        """Run the environment's reset under watch."""
        self._steps = 0
        result = self._gate.watch(outer_reset)
        if self._attachment is not None and self._touching:
            self._state_before = self._attachment.state_now()
        return result

    def step(
        self, outer_step: Callable[[Any], Step], episode: Episode, action: int, sent: object
    ) -> Step:
        """Run the step under watch, and have `episode` follow it. `sent` is of the action space."""
        modelled, before, seen = self._modelled, episode.automaton_state, []
        attachment = self._attachment if self._touching else None

        def follow(step: Callable[..., Step], *given: object, **named: object) -> Step:
            if attachment is not None:
                culprit = " or ".join(map(effects.name_of, self._touching))
                attachment.check_untouched(self._state_before, f"The wrapper {culprit}")
            observation, reward, terminated, truncated, info = step(*given, **named)
            if attachment is not None:
                self._state_before = attachment.state_now()
            seen.append((observation, self._signal(reward, info), terminated))
            episode.follow(action, self._read_state(observation), reward, terminated, info)
            return observation, reward, terminated, truncated or episode.cut_short, info

        def run() -> Step:
            if modelled is self._env:
                return follow(modelled.step, copy(sent))
            tap = {"step": partial(follow, modelled.step)}
            return diverted(modelled, tap, partial(outer_step, copy(sent)))

        observation, reward, terminated, truncated, info = result = self._gate.watch(run, sent)
        if not seen:
            raise self._gate.refusal(f"goes round {effects.name_of(modelled)}")
        if observation is not seen[0][0] and self._read_state(observation) != episode.state:
            raise self._gate.refusal("changes observations")
        if not isclose(self._signal(reward, info), seen[0][1], rel_tol=1e-6):
            raise self._gate.refusal("changes rewards or `info` that labels read")
        if terminated and not seen[0][2]:
            episode.end(before, declared=False)
        self._steps, due, letter = self._steps + 1, self._deadline, episode.letter
        is_cut = truncated and not episode.over and episode.shield.leaves_debt(before, letter)
        if is_cut and due is not None and self._steps < due.step:
            raise ModelMismatchError(due.refusal(self._steps, "a time limit inside the shield"))
        return result


def _misplaced(wrapper: object, outer: object, need: str) -> ModelMismatchError:
    return ModelMismatchError(
        f"The wrapper {effects.name_of(wrapper)} lies inside {effects.name_of(outer)}, which "
        f"belongs to the model, so the shield cannot {need}. Put it outside that wrapper."
    )
