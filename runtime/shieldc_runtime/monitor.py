"""The automaton that watches for violations."""

from dataclasses import dataclass

from shieldc_runtime.records import Array, Record


@dataclass(frozen=True, eq=False, repr=False)
class Monitor(Record):
    """A DFA over a model's letters. Accepting states mean a violation, and are never left."""

    transitions: Array  # int32[Q, L]
    accepting: Array  # bool[Q]
    initial: int
    safe_endings: Array  # bool[Q, L]: whether an episode may end with this letter
    names: tuple[str, ...]  # of the Q states
    # Who is at fault where a letter violates, or is an unsafe ending.
    blame: Array  # int32[Q, L], into `culprits`
    culprits: tuple[str, ...]

    @property
    def n_states(self) -> int:
        return len(self.accepting)
