"""A shield, lowered to the tables that decide one step.

The step is written four times, each for the speed of its own setting: `Episode`, the array step,
`Functional` and C. Which tables a step reads, and when one does not apply, is settled here alone.
A step goes like this, where a table that is None is left out:

    outcome = the first of its choice that leads to `state`, and fits `ends` and `signals`
    letter = state_letters[state], outcome_letters[outcome], or `joined_letters` at those two
    after = transitions[before, letter]
    mask = masks[after * n_states + state], or else what the guarantee allows
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shieldc_runtime.core.guarantees import Guarantee
from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.records import Array, Bools, Floats, Ints, Record
from shieldc_runtime.core.successors import SuccessorSets


@dataclass(frozen=True, eq=False, repr=False)
class StepTables(Record):
    """The arrays are the shield's own, not copies."""

    successors: SuccessorSets
    ends: Bools | None  # [E]
    signals: Floats | None  # [E]
    terminal: Bools | None  # [S]. With it, an episode may also end where `ends` is false.
    unlabelled_states: Bools | None  # [S]: as in `Model`
    state_letters: Ints  # [S]
    outcome_letters: Ints | None  # [E]
    joined_letters: Ints | None  # [L, L]
    transitions: Ints  # [Q, L]
    accepting: Bools  # [Q]
    safe_endings: Bools  # [Q, L]
    masks: Bools | None  # [Q * S, A]; None if masks depend on what the guarantee remembers

    @classmethod
    def of(cls, solution: Solution, guarantee: Guarantee) -> Self:
        """Gather the tables of a shield."""
        model, monitor = solution.model, solution.monitor
        return cls(
            successors=model.dynamics,
            ends=model.ends,
            signals=model.compared_signals,
            terminal=model.terminal,
            unlabelled_states=model.unlabelled_states,
            state_letters=model.labelling.of_state,
            outcome_letters=model.labelling.of_outcome,
            joined_letters=model.joined_letters,
            transitions=monitor.transitions,
            accepting=monitor.accepting,
            safe_endings=monitor.safe_endings,
            masks=None if guarantee.ends_episodes else solution.safe_actions,
        )

    @property
    def n_letters(self) -> int:
        """The number of letters, L."""
        return int(self.transitions.shape[1])

    def arrays(self) -> dict[str, Array]:
        """Return each table that applies by its name, and those of the successor sets."""
        own = {name: table for name, table in vars(self).items() if isinstance(table, np.ndarray)}
        return own | self.successors.arrays | {"indptr": self.successors.indptr}
