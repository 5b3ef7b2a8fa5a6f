"""State maps: which state of the model an environment is in, and how to show it to a person."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

from shieldc_runtime.core.errors import ArgumentError, ModelMismatchError
from shieldc_runtime.core.records import Record
from shieldc_runtime.core.states.keys import KeyFn, key_text

StateFn = Callable[[Any], int]

_SHOWN = 80  # characters of a key


@dataclass(frozen=True, eq=False, repr=False)
class StateMap(Record):
    """A state map finds the model's state. In this base class, the observation is the state."""

    kind: ClassVar[str] = "observation"
    # Whether the user knows the states by their numbers. If not, shieldc has numbered them.
    has_users_numbers: ClassVar[bool] = True
    # Whether a state's name shows which of its labels hold.
    name_shows_labels: ClassVar[bool] = False

    @property
    def reads_observation(self) -> bool:
        """Whether the state depends on the observation."""
        return True

    @property
    def reads_simulator(self) -> bool:
        """Whether the state must be read from the simulator itself."""
        return False

    @property
    def identities(self) -> tuple[str, ...] | None:
        """The key of each state, if a search found the states one by one."""
        return None

    @property
    def resolution(self) -> dict[str, int] | None:
        """How many cells each variable is cut into, if a state stands for a region."""
        return None

    @property
    def layout(self) -> object:
        """What the regions are, if states stand for such. Two shields must agree to be compared."""
        return None

    def reader(
        self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None
    ) -> StateFn | None:
        """Return a function from an observation to the state, or None if they are the same.

        Raises:
            ModelMismatchError: The caller's functions are not those that the spec had.
        """
        if key_fn is not None:
            raise ModelMismatchError("The shield's spec has no key_fn. Leave out key_fn=.")
        return state_fn

    def state_of(self, key: object) -> int:
        """Return the number of the state that `key` identifies."""
        raise ArgumentError("This shield's states are numbers, and have no keys.")

    def name(self, state: int) -> str:
        """Describe a state to a person."""
        return f"state {state}"


class ByFunction(StateMap):
    """The user's `state_fn` turns an observation into the state."""

    kind = "state_fn"

    def reader(
        self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None
    ) -> StateFn | None:
        """Return the caller's `state_fn`, which is required."""
        if state_fn is None and key_fn is None:
            raise ModelMismatchError(
                "The shield's spec has a state_fn. Pass the same as state_fn=."
            )
        return super().reader(simulator, state_fn, key_fn)


class ByStateId(StateMap):
    """A game gives the number of its state itself, as MASA's `TabularParallelEnv` does."""

    kind = "state_id"

    def reader(self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None) -> StateFn:
        """Return a function that ignores the observation, and calls `get_state_id`."""
        if super().reader(simulator, state_fn, key_fn) is not None:
            raise ModelMismatchError("The game gives its states itself. Leave out state_fn=.")
        if not hasattr(simulator, "get_state_id"):
            raise ModelMismatchError("The shield is for a game that has `get_state_id`.")
        return partial(self._read, simulator)

    def _read(self, simulator: Any, observation: object) -> int:
        return int(simulator.get_state_id())


@dataclass(frozen=True, eq=False, repr=False)
class ByKey(StateMap):
    """A search numbered the states, and the observation is the key that finds one."""

    kind = "key"
    has_users_numbers = False
    keys: tuple[str, ...]
    by_value: bool  # whether keys are written as values; see `plain_key`

    @property
    def identities(self) -> tuple[str, ...]:
        """The key of each state, as text."""
        return self.keys

    def reader(self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None) -> StateFn:
        """Return a function that looks an observation up among the keys."""
        if super().reader(simulator, state_fn, key_fn) is not None:
            raise ModelMismatchError(
                "The shield finds its states by their keys. Leave out state_fn=."
            )
        return self.state_of

    def state_of(self, key: object) -> int:
        """Look a key up, and raise `ModelMismatchError` if its state was not explored."""
        return self._number(key_text(key, self.by_value))

    def name(self, state: int) -> str:
        """Describe a state by its number and its key."""
        if not 0 <= state < len(self.keys):
            return super().name(state)
        return f"state {state} ({self._describe(self.keys[state])})"

    def _describe(self, key: str) -> str:
        return f"key {key if len(key) <= _SHOWN else key[: _SHOWN - 3] + '...'}"

    def _number(self, key: str) -> int:
        if key not in self._numbers:
            raise ModelMismatchError(
                f"The state with {self._describe(key)} was not explored. If a reset gave it, raise "
                "`explore.resets` if the spec has that. Otherwise the simulator is another."
            )
        return self._numbers[key]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {key: state for state, key in enumerate(self.keys)}


class ByKeyFunction(ByKey):
    """A search numbered the states, and the user's `key_fn` reads the key from the simulator."""

    kind = "key_fn"

    @property
    def reads_observation(self) -> bool:
        """Whether the state depends on the observation, which it does not."""
        return False

    @property
    def reads_simulator(self) -> bool:
        """Whether the state must be read from the simulator, which it must."""
        return True

    def reader(self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None) -> StateFn:
        """Return a function that ignores the observation, and looks up `key_fn(simulator)`."""
        if key_fn is None:
            raise ModelMismatchError("The shield's spec has a key_fn. Pass the same as key_fn=.")
        super().reader(simulator, state_fn, None)
        return partial(self._read, key_fn, simulator)

    def _read(self, key_fn: KeyFn, simulator: object, observation: object) -> int:
        return self.state_of(key_fn(simulator))
