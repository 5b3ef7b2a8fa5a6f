"""The automaton that watches for violations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shieldc_runtime.core.records import Bools, Ints, Record


class Deadline(NamedTuple):
    """The property's deadline that takes the longest to fall due for the first time."""

    step: int
    culprit: str

    def refusal(self, limit: int, cause: str) -> str:
        """Say why episodes that `cause` cuts short after `limit` steps are too short."""
        return (
            f"A deadline of {self.culprit} cannot fall due before step {self.step:,}, but {cause} "
            f"ends every episode after {limit:,} steps, so it would not be kept. Shorten the "
            f"deadline, or raise {cause} to {self.step:,} or more."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Monitor(Record):
    """A DFA over a model's letters. Accepting states mean a violation, and are never left."""

    transitions: Ints  # [Q, L]
    accepting: Bools  # [Q]
    initial: int
    safe_endings: Bools  # [Q, L]: whether an episode may end with this letter
    names: tuple[str, ...]  # of the Q states
    # Who is at fault where a letter violates, or is an unsafe ending.
    blame: Ints  # [Q, L], into `culprits`
    culprits: tuple[str, ...]
    deadline: Deadline | None = None

    @property
    def n_states(self) -> int:
        """The number of the monitor's states."""
        return len(self.accepting)

    def marked_transitions(self) -> Ints:
        """Return the transitions with -1 in place of each that violates."""
        return np.where(self.accepting[self.transitions], -1, self.transitions)
