"""A safety game together with its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from shieldc_runtime.core.model.model import Model
from shieldc_runtime.core.model.monitor import Monitor
from shieldc_runtime.core.records import Bools, Ints, Record

# One value, or one for each of many episodes.
Numbers = TypeVar("Numbers", int, Ints)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Record):
    """Which actions are safe in each product state, `monitor state * n_states + state`."""

    model: Model
    monitor: Monitor
    winning_region: Bools  # [Q * S]
    safe_actions: Bools  # [Q * S, A]

    @property
    def n_states(self) -> int:
        """The number of the model's states."""
        return self.model.dynamics.n_states

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self.model.dynamics.n_actions

    @property
    def product_starts(self) -> Ints:
        """The product state of each of the model's starts."""
        return self.product_at_start(self.model.starts)

    def product_at_start(self, states: Numbers) -> Numbers:
        """Return the product states in which episodes from `states` begin.

        Args:
            states: One state of the model, or an array of them.
        """
        first = self.monitor.transitions[self.monitor.initial]
        product: Numbers = first[self.model.labelling.of_state[states]] * self.n_states + states
        return product

    def name_product_state(self, product: int, name: Callable[[int], str] | None = None) -> str:
        """Describe a product state to a person.

        Args:
            product: The product state.
            name: A function that describes a state of the model, in place of the default.
        """
        monitor_state, state = divmod(product, self.n_states)
        where = (name or self.model.states.name)(state)
        return f"{where}, monitor {self.monitor.names[monitor_state]!r}"

    def violates(
        self, before: Numbers, letters: Numbers, states: Numbers, ended: bool | Bools
    ) -> Bools:
        """Tell whether steps violate the property, or end an episode while it is unmet.

        Args:
            before: The monitor's state before each step.
            letters: The letter that the monitor reads on each step.
            states: The model's state after each step.
            ended: Whether each step terminated its episode.
        """
        monitor, model = self.monitor, self.model
        counts = ended if model.claims_all_endings else model.absorbs(states, ended)
        accepts = monitor.accepting[monitor.transitions[before, letters]]
        found: Bools = accepts | (counts & ~monitor.safe_endings[before, letters])
        return found

    def leaves_debt(self, before: Numbers, letters: Numbers) -> Bools:
        """Tell whether an ending that the model does not declare would leave the property unmet.

        Args:
            before: The monitor's state before each last step.
            letters: The letter that the monitor reads on that step.
        """
        monitor = self.monitor
        violated = monitor.accepting[monitor.transitions[before, letters]]
        owing: Bools = ~(monitor.safe_endings[before, letters] | violated)
        return owing & self.model.claims_all_endings
