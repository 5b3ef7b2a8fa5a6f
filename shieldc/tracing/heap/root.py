"""The objects from which a snapshot starts."""

from collections.abc import Callable
from typing import Any, NamedTuple

Function = Callable[..., Any]


class Root(NamedTuple):
    """An environment, and the spec's functions. They may hold it, and so are copied with it."""

    env: Any  # a Gymnasium environment, inside its wrappers
    key_fn: Function | None = None
    simulator_label_fn: Function | None = None
    label_fn: Function | None = None
    state_fn: Function | None = None
    other_functions: tuple[Function, ...] = ()

    @property
    def functions(self) -> list[Function]:
        """All the functions."""
        every = (
            self.key_fn,
            self.simulator_label_fn,
            self.label_fn,
            self.state_fn,
            *self.other_functions,
        )
        return [function for function in every if function is not None]
