"""Check every lane of a vector environment where it lives, as a single wrapper checks its one."""

import sys
from functools import partial
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper
from numpy.typing import ArrayLike

from shieldc_runtime.core.errors import LosingStateError, ShieldError
from shieldc_runtime.core.states import KeyFn, StateFn
from shieldc_runtime.envs.attachment import Attachment
from shieldc_runtime.envs.gate import Step, StepInterceptor
from shieldc_runtime.envs.sharing import SharingWatch
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.faults import as_state, in_lane
from shieldc_runtime.shield import Shield
from shieldc_runtime.ties.libraries import StandIn
from shieldc_runtime.ties.values import ABSENT

# In a lane's info: it was reset. Without shared memory, Gymnasium's worker forgets to clear its
# autoreset flag at a reset, and so answers the next step with another reset.
WAS_RESET = "shield_lane_was_reset"
# In a lane's info: its state and its signal, where those cannot be told from outside the lane.
READING = "shield_lane_reading"
_HOOK, _SETTER = "_shieldc_hook", "_shieldc_setter"


class LaneSetup(NamedTuple):
    """What each lane's guard is made from."""

    shield: Shield
    state_fn: StateFn | None
    key_fn: KeyFn | None
    check_model: bool
    labels_are_compared: bool
    must_truncate: bool  # whether a wrapper around the lanes counts their episodes
    marks_resets: bool
    retry_resets: int


class _Guarded(partial[Any], StandIn):
    """A guard's method, in the place of the lane's own."""

    stands_for = ABSENT


class LaneGuard:
    """Stands in for the `reset`, and if need be the `step`, of one lane's outermost layer."""

    def __init__(self, env: gym.Env[Any, Any], lane: int, setup: LaneSetup) -> None:
        self._env, self._lane, self._setup = env, lane, setup
        self._actions = setup.shield.model.actions
        self._attachment = self._sharing = None
        if setup.check_model:
            self._attachment = Attachment(setup.shield, env, None, setup.labels_are_compared)
            self._sharing = SharingWatch(env, self._attachment, self._take_step)
        reader = setup.shield.model.states.reader(env.unwrapped, setup.state_fn, setup.key_fn)
        self._read_state = reader or int
        self._interceptor = StepInterceptor(setup.shield, env, self._read_state, self._attachment)
        self._follows = self._interceptor.is_needed or setup.must_truncate
        self._reports = is_read_in_lanes(setup.shield)
        self._episode: Episode | None = None
        self._is_stepping = self._has_begun = False

    def install(self) -> None:
        """Take over from the lane's own methods."""
        own = vars(self._env)
        own["reset"] = _Guarded(self.reset)
        if self._follows or self._reports:
            self._take_step()
        if self._attachment is not None:
            own["set_wrapper_attr"] = _Guarded(self.set_wrapper_attr)
        if self._sharing is not None:
            self._sharing.meet_others()

    def _take_step(self) -> None:
        vars(self._env)["step"] = _Guarded(self.step)

    def set_wrapper_attr(self, name: str, value: object, **options: Any) -> object:
        """Set an attribute of the lane, as `set_attr` does, unless the model depends on it."""
        assert self._attachment is not None
        put = partial(type(self._env).set_wrapper_attr, self._env)
        try:
            return self._attachment.set_attribute(
                put, name, value, is_playing=self._has_begun, **options
            )
        except ShieldError as error:
            raise in_lane(self._lane, error) from None

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Reset the lane, and check that it is still the shield's environment."""
        self._episode, self._has_begun = None, True
        try:
            observation, info = self._reset_once(arguments)
            for _ in range(self._setup.retry_resets):
                if self._can_start(observation):
                    break
                observation, info = self._reset_once(arguments | {"seed": None})
            if self._attachment is not None and self._attachment.checks_starts:
                self._attachment.check_start(as_state(self._read_state(observation)))
            if self._sharing is not None:
                self._sharing.after_reset()
            if self._follows:
                self._episode = self._setup.shield.start(self._read_state(observation))
            if self._reports:
                info = {**info, READING: np.array([self._read_state(observation), 0.0])}
        except ShieldError as error:
            raise in_lane(self._lane, error) from None
        return observation, {**info, WAS_RESET: True} if self._setup.marks_resets else info

    def _reset_once(self, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        reset = partial(type(self._env).reset, self._env, **arguments)
        if self._interceptor.is_needed:
            reset = partial(self._interceptor.reset, reset)
        if self._attachment is None:
            return reset()
        result = self._attachment.run_reset(reset, arguments.get("seed"))
        self._attachment.check_reset(arguments.get("options"))
        return result

    def _can_start(self, observation: Any) -> bool:
        try:
            return bool(self._setup.shield.start(self._read_state(observation)))
        except LosingStateError:
            return False

    def step(self, action: ArrayLike) -> Step:
        """Step the lane under watch."""
        step = partial(type(self._env).step, self._env)
        if self._is_stepping:  # This call comes from the interceptor itself.
            return step(action)
        if self._sharing is not None and self._sharing.is_shared:
            step = partial(self._sharing.around, step)
        episode, self._is_stepping = self._episode, True
        try:
            if episode is None:
                result = step(action)
            else:
                number = self._actions.locate(action, episode.allowed)
                sent = number if self._actions.is_numbered else action
                result = self._interceptor.step(step, episode, number, sent)
            if not self._reports:
                return result
            observation, reward, terminated, truncated, info = result
            reading = self._read_state(observation), self._setup.shield.model.signal(reward, info)
        except ShieldError as error:
            raise in_lane(self._lane, error) from None
        finally:
            self._is_stepping = False
        return observation, reward, terminated, truncated, {**info, READING: np.array(reading)}


def is_read_in_lanes(shield: Shield) -> bool:
    """Tell whether a shield needs more of each lane than its observation and reward."""
    return shield.model.states.reads_simulator or shield.model.signals is not None


def guard_lanes(base: VectorEnv[Any, Any, Any], setup: LaneSetup) -> bool:
    """Give each lane a guard, or none of them. Return False if `base` has no separate lanes."""
    hooks = [_Hook(lane) for lane in range(base.num_envs)]
    if isinstance(base, AsyncVectorEnv):
        base.set_attr(_HOOK, hooks)
        call = partial(base.call, _HOOK)
    elif hasattr(base, "envs"):

        def call(message: CloudpickleWrapper | None) -> list[Exception | None]:  # type: ignore[misc]
            return [hook.serve(env, message) for hook, env in zip(hooks, base.envs, strict=True)]
    else:
        return False
    for error in call(CloudpickleWrapper(lambda: setup)):
        if error is not None:
            raise error
    call(None)
    return True


def set_in_lanes(base: VectorEnv[Any, Any, Any], name: str, values: object) -> None:
    """Do as `set_attr` does, but so that a refusal leaves every worker alive."""
    if not isinstance(base, AsyncVectorEnv):
        base.set_attr(name, values)  # type: ignore[attr-defined]
        return
    each = values if isinstance(values, list | tuple) else [values] * base.num_envs
    if len(each) != base.num_envs:
        raise ValueError(f"There are {base.num_envs} lanes, and {len(each)} values.")
    base.set_attr(_SETTER, [_Setter(name, value) for value in each])
    for error in filter(None, base.call(_SETTER)):
        raise error


class _Setter(NamedTuple):
    """Sets an attribute in a lane's own process, and returns any refusal."""

    name: str
    value: object

    def __call__(self) -> Exception | None:
        try:
            _calling_lane().set_wrapper_attr(self.name, self.value)
        except ShieldError as error:
            return error
        return None


def _calling_lane() -> gym.Env[Any, Any]:
    # Gymnasium's worker calls an attribute of its environment without passing that along.
    return next(env for env in sys._getframe(2).f_locals.values() if isinstance(env, gym.Env))


class _Hook:
    """Runs in a lane's own process. Errors are returned, since one that is raised ends a worker."""

    def __init__(self, lane: int) -> None:
        self._lane = lane

    def __call__(self, message: CloudpickleWrapper | None) -> Exception | None:
        return self.serve(_calling_lane(), message)

    def serve(self, env: gym.Env[Any, Any], message: CloudpickleWrapper | None) -> Exception | None:
        """Make a guard from the setup in `message`; with None, install that guard."""
        if message is None:
            self._guard.install()
            return None
        for name in ("step", "reset", "set_wrapper_attr"):
            if isinstance(vars(env).get(name), _Guarded):
                del vars(env)[name]  # An earlier shield's.
        try:
            self._guard: LaneGuard = LaneGuard(env, self._lane, cast(LaneSetup, message()))
        except ShieldError as error:
            return in_lane(self._lane, error)
        return None
