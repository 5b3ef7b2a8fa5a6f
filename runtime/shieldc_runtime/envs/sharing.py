"""Notice shielded environments that keep some of their state in one and the same object.

That is harmless if they take turns by whole episodes, or only read the object. So it is not
refused. Instead, each step of such an environment checks that its state is as it last left it.
"""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

from shieldc_runtime.envs.diverting import divert

State = dict[str, object]

# By the id of an object that holds some state: the watch of the first environment to show it.
_owners = WeakValueDictionary[int, "SharingWatch"]()


class SharingWatch:
    """Watches the steps of one environment, from the moment that it is seen to share an object."""

    def __init__(
        self, env: Any, state_now: Callable[[], State], check: Callable[[State], None]
    ) -> None:
        """`check` raises unless the state is still one that `state_now` gave."""
        self._env, self._state_now, self._check = env, state_now, check
        self._holders: list[object] | None = None  # kept alive, so that their ids stay theirs
        self._left_as: State | None = None
        self._is_watching = False

    def after_reset(self, holders: Callable[[], Iterable[object]]) -> None:
        """Note the state. At the first reset, also compare its `holders` with those of others."""
        if self._holders is None:
            self._holders = list(holders())
            self._left_as = self._state_now() if self._holders else None
            for other in {_owners.setdefault(id(holder), self) for holder in self._holders}:
                if other._env.unwrapped is not self._env.unwrapped:
                    self._watch()
                    other._watch()
        elif self._is_watching:
            self._left_as = self._state_now()
        else:
            self._left_as = None

    def __getstate__(self) -> dict[str, object]:
        """Have a copy of the environment, which has other objects, start afresh."""
        return vars(self) | {"_holders": None, "_left_as": None, "_is_watching": False}

    def _watch(self) -> None:
        if self._is_watching:
            return
        self._is_watching, step, reset = True, self._env.step, self._env.reset

        def checked_step(*arguments: object, **options: object) -> object:
            if self._left_as is not None:
                self._check(self._left_as)
            result = step(*arguments, **options)
            self._left_as = self._state_now()
            return result

        def noted_reset(*arguments: object, **options: object) -> object:
            self._left_as = None
            return reset(*arguments, **options)

        divert(self._env, "step", checked_step)
        divert(self._env, "reset", noted_reset)
