"""The interface to where a model's actions can lead.

A *choice* is an action in a state, numbered `state * n_actions + action`. It has some *outcomes*,
and each outcome has a set of states that it can lead to. In a table that set is one state, and on
a grid it is a box of cells. A shield is sound if it holds for every state of every outcome, so a
set may have states that never occur, but must lack none that does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Bools, Floats, Ints, Record

Tensor = Any  # an array of NumPy, JAX or torch
# Tells whether outcomes have the reward and the ending of the observed steps at these positions.
Agree = Callable[[Ints, Ints | slice], Bools]


class Block(NamedTuple):
    """A run of a model's outcomes that is short enough to stay in the processor's cache."""

    outcomes: slice
    choices: Ints  # of each outcome


class Search(NamedTuple):
    """Bounds the work of finding a state among a choice's outcomes, for code that cannot loop."""

    halvings: int  # of a binary search over `first_targets`
    tries: int  # outcomes to test, from where that search stops


@dataclass(frozen=True, eq=False, repr=False, init=False)
class SuccessorSets(Record, ABC):
    """Choice `c` has the outcomes `indptr[c]:indptr[c + 1]`. One that has none is never safe."""

    # Whether each outcome is one state, and those of a choice are sorted by it.
    has_single_targets: ClassVar[bool]
    # Whether the real system can leave the model's states. A choice that may has no outcome.
    can_be_left: ClassVar[bool]

    n_states: int
    n_actions: int
    indptr: Ints  # [S * A + 1]
    probabilities: Floats | None  # [E]
    rewards: Floats | None  # [E]
    terminated: Bools | None  # [E]

    @property
    def n_outcomes(self) -> int:
        """The number of outcomes, E."""
        return len(self.first_targets)

    @property
    @abstractmethod
    def first_targets(self) -> Ints:
        """The lowest state that each outcome can lead to. There may be others."""

    @abstractmethod
    def listed(self, outcomes: Ints) -> tuple[Ints | None, Ints]:
        """Return how many states each outcome can lead to (None if one each), and all those."""

    @abstractmethod
    def sizes(self) -> Ints:
        """Return how many states `listed` gives for all the outcomes of each state."""

    @abstractmethod
    def leads_to(self, outcome: int, state: int) -> bool:
        """Tell whether one outcome can lead to one state, which may be no state of the model."""

    @abstractmethod
    def find(self, choices: Ints, targets: Ints, agree: Agree) -> Ints:
        """Return the first outcome of each choice that can lead to its target and agrees, or -1."""

    @abstractmethod
    def search(self) -> Search:
        """Bound the work of `find`."""

    @property
    def arrays(self) -> dict[str, Ints]:
        """What `contain` reads, by name."""
        return {"first_targets": self.first_targets}

    @abstractmethod
    def contain(self, arrays: Mapping[str, Tensor], outcomes: Tensor, states: Tensor) -> Tensor:
        """Do as `leads_to` does for many valid states, with `arrays` in any array library."""

    @abstractmethod
    def why_empty(self, choice: int) -> str:
        """Say why a choice has no outcome, in words that follow the name of its action."""

    def name_targets(self, outcome: int, name: Callable[[int], str]) -> str:
        """Describe where an outcome leads, given a function that describes a state."""
        return name(self.first_targets.item(outcome))

    def enabled(self) -> Bools:
        """Tell, by state and action, which choices have an outcome."""
        return (self.indptr[1:] > self.indptr[:-1]).reshape(self.n_states, self.n_actions)

    def dead_ends(self) -> Bools:
        """Tell which states have no enabled action."""
        stuck: Bools = np.diff(self.indptr[:: self.n_actions]) == 0
        return stuck

    def enabled_in(self, state: int) -> list[int]:
        """List the actions that have an outcome in one state.

        Args:
            state: The number of the state.
        """
        offsets = self.indptr[state * self.n_actions : (state + 1) * self.n_actions + 1].tolist()
        return [action for action in range(self.n_actions) if offsets[action] < offsets[action + 1]]

    def block(self, first: int, stop: int) -> Block:
        """Return the outcomes of a run of choices.

        Args:
            first: The first choice.
            stop: The choice after the last.
        """
        indptr = self.indptr[first : stop + 1]
        return Block(slice(indptr[0], indptr[-1]), first + rows.row_of_each_entry(indptr))

    def blocks(self) -> Iterator[Block]:
        """Walk over all outcomes, a block at a time."""
        return (self.block(first, stop) for first, stop in rows.blocks(self.indptr))

    def name_choice(self, choice: int) -> str:
        """Describe a choice to a person, as in "state 3, action 1".

        Args:
            choice: Its number, `state * n_actions + action`.
        """
        return "state {}, action {}".format(*divmod(choice, self.n_actions))
