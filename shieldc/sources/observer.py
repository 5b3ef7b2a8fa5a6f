"""Watch an environment's attributes and wrappers while its model is built and played."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from shieldc.simulator.environment import Environment
from shieldc.sources.wrappers import GameWrappers, WrapperWatch
from shieldc.spec.document import Spec
from shieldc.ties.spying import Accesses, spying
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.gate import Step

_STEPS_LOOKED_AT = 200  # Later, only the first and the last moment of each episode are.


class Observer:
    """Stands between the compiler and the environment, and notes what the user's code does."""

    def __init__(self, environment: Environment, spec: Spec, *, is_traced: bool) -> None:
        """`is_traced` says that the model will be derived from the code of `step`."""
        self._env, self._is_traced = environment.env, is_traced
        relied_on = effects.relied_on(spec.reads_observation, spec.reads_reward)
        kind = GameWrappers if environment.team else WrapperWatch
        self.wrappers = kind(self._env, relied_on | {"endings", "info"}, spec.info_keys, is_traced)
        self.layers = [self._env.unwrapped, *self.wrappers.candidates]
        self.in_build, self.in_reset, self.in_first_steps = Accesses(), Accesses(), Accesses()
        self.look: Callable[[], None] = lambda: None  # is called between resets and steps
        self.episodes = self.first_seed = self._steps = 0

    def building(self) -> AbstractContextManager[None]:
        """Note which attributes the spec's functions use, inside the block, to build the model."""
        return spying(self.layers, self.in_build)

    def reset(self, seed: int) -> object:
        """Reset the environment under watch, and return its observation."""
        if self.episodes:
            self.look()
        else:
            self.first_seed = seed
        self.episodes += 1
        with spying(self.layers if self.episodes <= 3 else [], self.in_reset):
            observation = self.wrappers.run(lambda: self._env.reset(seed=seed))[0]
        self.look()
        return observation

    def step(self, action: object) -> Step:
        """Step the environment under watch."""
        self._steps += 1
        if self._steps > _STEPS_LOOKED_AT:
            return self._step(action)
        with spying([] if self._is_traced else self.layers, self.in_first_steps):
            result = self._step(action)
        self.look()
        return result

    def _step(self, action: object) -> Step:
        return self.wrappers.run(lambda: self._env.step(action))  # `run` replaces `step` first.
