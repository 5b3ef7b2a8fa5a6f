"""Watch an environment's attributes and wrappers while its model is built and played."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from shieldc.sources.attributes import AttributeWatch, Phase
from shieldc.sources.environment import Environment
from shieldc.sources.wrappers import GameWrappers, WrapperWatch
from shieldc.spec.document import Spec
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.gate import Step

_EPISODES_LOOKED_AT, _THEN_EVERY = 60, 20


class Observer:
    """Stands between the compiler and the environment, and notes what the user's code does."""

    def __init__(self, environment: Environment, spec: Spec) -> None:
        self._env, functions = environment.env, environment.functions
        relied_on = effects.relied_on(spec.reads_observation, spec.reads_reward)
        kind = GameWrappers if environment.team else WrapperWatch
        self.wrappers = kind(self._env, relied_on | {"endings", "info"}, spec.info_keys)
        self.simulator = AttributeWatch(self._env.unwrapped, functions.given_simulator)
        self.watches = [*(AttributeWatch(w, []) for w in self.wrappers.candidates), self.simulator]
        self._episodes = 0
        for watch in self.watches:
            watch.exempt.update(spec.fields.may_vary or ())  # so that they are never hashed

    @contextmanager
    def watching(self, phase: Phase) -> Iterator[None]:
        """Note which attributes are used inside the block."""
        with ExitStack() as stack:
            for watch in self.watches:
                stack.enter_context(watch.spying())
            self._enter(phase)
            stack.callback(self._enter, "idle")
            yield

    def reset(self, seed: int) -> object:
        """Reset the environment under watch, and return its observation."""
        looks = self._episodes < _EPISODES_LOOKED_AT or self._episodes % _THEN_EVERY == 0
        if looks and self._episodes:
            self._look()
        self._episodes += 1
        self._enter("reset")
        observation = self.wrappers.run(lambda: self._env.reset(seed=seed))[0]
        if looks:
            self._look()
        self._enter("step")
        return observation

    def step(self, action: object) -> Step:
        """Step the environment under watch."""
        return self.wrappers.run(lambda: self._env.step(action))  # `run` replaces `step` first.

    def finish(self) -> None:
        """Take a last look, or assume the worst if there has been no play."""
        if self._episodes:
            self._look(thoroughly=True)
        else:
            self.wrappers.assume_the_worst()

    def _enter(self, phase: Phase) -> None:
        for watch in self.watches:
            watch.enter(phase)

    def _look(self, *, thoroughly: bool = False) -> None:
        self._enter("idle")
        for watch in self.watches:
            watch.look(thoroughly=thoroughly)
