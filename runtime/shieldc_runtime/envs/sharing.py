"""Notice shielded environments that keep some of their state in one and the same object.

That is harmless if they take turns by whole episodes, or only read the object. So it is not
refused. Instead, each step of such an environment checks that its state is as it last left it.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

from shieldc_runtime.envs.attachment import Attachment

T = TypeVar("T")

_CULPRIT = "Another environment that shares an object"


class _Holder:
    """An object with some state in it, which is kept alive, and the watches that have shown it."""

    def __init__(self, held: object) -> None:
        self.held, self.watches = held, WeakSet["SharingWatch"]()


_holders = WeakValueDictionary[int, _Holder]()  # by the id of the object


class SharingWatch:
    """Watches the steps of one environment, from the moment that it is seen to share an object."""

    def __init__(self, env: Any, attachment: Attachment, on_shared: Callable[[], None]) -> None:
        """`on_shared` must see to it that all further steps go through this watch."""
        self._env, self._attachment, self._on_shared = env, attachment, on_shared
        self._holders: list[_Holder] = []
        self._left_as: dict[str, object] | None = None
        self._resets, self.is_shared = 0, False

    def meet_others(self) -> None:
        """Compare the objects that hold the state with those of all other environments."""
        held = self._attachment.holders_of_state()
        self._holders = [_holders.setdefault(id(each), _Holder(each)) for each in held]
        for holder in self._holders:
            others = (w for w in holder.watches if w._env.unwrapped is not self._env.unwrapped)
            if (other := next(others, None)) is not None:
                self._begin()
                other._begin()
            holder.watches.add(self)

    def after_reset(self) -> None:
        """Note the state. Ever more seldom, since it costs more, also look for others again."""
        self._resets += 1
        if self._resets.bit_count() == 1:
            self.meet_others()
        if self.is_shared:
            self._left_as = self._attachment.state_now()

    def step(self, action: object) -> Any:
        """Step the environment under watch."""
        return self.around(self._env.step, action)

    def around(self, step: Callable[[Any], T], action: object) -> T:
        """Call a function that takes a step, unless the state has changed since the last."""
        self._attachment.check_untouched(self._left_as, _CULPRIT)
        result = step(action)
        self._left_as = self._attachment.state_now()
        return result

    def __getstate__(self) -> dict[str, object]:
        """Have a copy of the environment, which has other objects, start afresh."""
        return vars(self) | {"_holders": [], "_left_as": None, "_resets": 0}

    def _begin(self) -> None:
        if not self.is_shared:
            self.is_shared, self._left_as = True, self._attachment.state_now()
            self._on_shared()
