"""States that are named by variables, each of which is a path into the simulator or observation."""

from ast import literal_eval
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from shieldc_runtime.core.errors import ArgumentError, ModelMismatchError
from shieldc_runtime.core.states.keys import KeyFn, key_text
from shieldc_runtime.core.states.maps import ByKey, StateFn


class Variable(NamedTuple):
    """A name for the value at the end of a path."""

    name: str
    in_observation: bool  # or else in the unwrapped simulator
    path: tuple[tuple[bool, str | int], ...]  # for each step: whether it is an attribute, and which

    def read(self, simulator: object, observation: object) -> Any:
        """Follow the path. Raise `ModelMismatchError` if it leads nowhere."""
        value: Any = observation if self.in_observation else simulator
        try:
            for is_attribute, key in self.path:
                value = getattr(value, key) if is_attribute else value[key]  # type: ignore[arg-type]
        except (AttributeError, LookupError, TypeError) as error:
            raise ModelMismatchError(
                f"the variable {self.name!r} cannot be read: {error!r}."
            ) from None
        return value


def values_by_name(variables: tuple[Variable, ...], given: object) -> list[Any]:
    """Return a dictionary's value for each variable, in order, or raise `ArgumentError`."""
    names = [variable.name for variable in variables]
    if not isinstance(given, Mapping) or given.keys() != set(names):
        raise ArgumentError(
            f"Give a value for each of the variables {', '.join(names)}, not {given!r}."
        )
    return [given[name] for name in names]


def name_values(variables: tuple[Variable, ...], key: str) -> str:
    """Show the values in a key, as in `charge=8, hour=0`."""
    try:
        values = zip(variables, literal_eval(key), strict=True)
    except ValueError:  # An infinity is no literal.
        return key
    return ", ".join(f"{variable.name}={value!r}" for variable, value in values)


@dataclass(frozen=True, eq=False, repr=False)
class ByVariables(ByKey):
    """A search numbered the states, and the values of the spec's variables find one."""

    kind = "variables"
    variables: tuple[Variable, ...]

    @property
    def reads_observation(self) -> bool:
        """Whether any variable is in the observation."""
        return any(variable.in_observation for variable in self.variables)

    @property
    def reads_simulator(self) -> bool:
        """Whether any variable is in the simulator."""
        return not all(variable.in_observation for variable in self.variables)

    def reader(self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None) -> StateFn:
        """Return a function that follows the variables' paths."""
        super().reader(simulator, state_fn, key_fn)
        return partial(self._read, simulator)

    def state_of(self, key: object) -> int:
        """Look up the state in which the variables have these values, given by name."""
        return self._number(key_text(values_by_name(self.variables, key)))

    def _read(self, simulator: object, observation: object) -> int:
        return self._number(key_text([v.read(simulator, observation) for v in self.variables]))

    def _describe(self, key: str) -> str:
        return name_values(self.variables, key)
