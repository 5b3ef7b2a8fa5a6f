"""Define what every kind of property shares: its alphabet, and how it becomes a monitor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from shieldc import limits
from shieldc.errors import Place, Problems
from shieldc.spec.formula import Formula, FormulaError, Letters
from shieldc.spec.syntax import parse_ltl, resolved
from shieldc_runtime.core.model import Labelling, Letter, Monitor
from shieldc_runtime.core.records import Bools, Ints

T = TypeVar("T")


@dataclass(frozen=True)
class Alphabet:
    """A model's letters, told apart only by the labels that the properties use."""

    letters: Letters
    resting: Ints  # by letter: each without its transition labels
    of_model_letter: Ints  # int[L]

    def __len__(self) -> int:
        return len(self.resting)

    @classmethod
    def project(cls, labelling: Labelling, used: Collection[str]) -> "Alphabet":
        """Merge the letters of a model that agree on all the `used` labels."""

        def keep(labels: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(label for label in labels if label in used)

        projected = [Letter(*map(keep, letter)) for letter in labelling.letters]
        index = {letter: position for position, letter in enumerate(sorted(set(projected)))}
        return cls(
            Letters([frozenset(letter.state + letter.transition) for letter in index]),
            np.array([index[Letter(letter.state)] for letter in index]),
            np.array([index[letter] for letter in projected]),
        )

    def seen_by(self, guards: Iterable[Formula]) -> tuple["Alphabet", Ints]:
        """Merge the letters on which these guards agree. Also return what each letter became."""
        kinds: Ints = np.zeros(len(self), np.intp)
        for guard in guards:
            kinds = _renumbered(2 * kinds + guard.holds(self.letters))
        kinds = _renumbered(kinds * len(self) + kinds[self.resting])
        firsts = np.unique(kinds, return_index=True)[1]
        kinds, firsts = firsts.argsort().argsort()[kinds], np.sort(firsts)
        letters = Letters([self.letters.sets[first] for first in firsts])
        return Alphabet(letters, kinds[self.resting[firsts]], kinds[self.of_model_letter]), kinds

    @property
    def max_states(self) -> int:
        """Return the most states that a monitor for this model may have."""
        return min(limits.MONITOR_STATES, limits.MONITOR_ENTRIES // len(self.of_model_letter))


def _renumbered(codes: Ints) -> Ints:
    """Number the distinct codes from 0."""
    if codes.max() > 2 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


class Automaton(NamedTuple):
    """A deterministic automaton whose accepting states mean a violation."""

    transitions: Ints  # int[Q, len(alphabet)]
    accepting: Bools  # bool[Q]
    initial: int
    names: Sequence[str]


class Property(ABC):
    """One property of a spec. Mistakes in it go to `problems`."""

    keeps_states = True  # whether its own states' numbers stay, where it is the only property
    ends_freely = False  # whether any ending that has not violated is safe

    def __init__(self, place: Place, name: str, problems: Problems) -> None:
        self.place = place
        self.name = name
        self.problems = problems
        self.formulas: list[tuple[Place, Formula]] = []
        self.written: list[tuple[str, Formula, bool]] = []  # each as text, parsed, and if LTL

    @abstractmethod
    def automaton(self, alphabet: Alphabet) -> Automaton:
        """Build the property's automaton over these letters."""

    def monitor(self, alphabet: Alphabet, absorb: bool) -> Monitor:
        """Compile the property. With `absorb`, an episode's last state labels hold for ever."""
        transitions, accepting, initial, names = self.automaton(alphabet)
        transitions = transitions.astype(np.int32)
        safe_endings = ~accepting[transitions]
        if absorb and not self.ends_freely:
            # After Q repeats of a letter the monitor has been everywhere it will ever be.
            eventually = transitions
            for _ in range(len(accepting).bit_length()):
                eventually = np.take_along_axis(eventually, eventually, axis=0)
            safe_endings = ~accepting[eventually[transitions, alphabet.resting]]
        blame = np.zeros_like(transitions)
        return Monitor(
            transitions, accepting, initial, safe_endings, tuple(names), blame, (self.name,)
        )

    def sign(self, number: int) -> int:
        """Return 1 if the truth of one of its formulas helps to keep it, -1 if it hurts, else 0."""
        return 1

    def due(self, monitor: Monitor, alphabet: Alphabet) -> int:
        """Return the step before which one of its deadlines cannot fall due; 0 if it has none."""
        return 0

    def read(self, parse: Callable[[str], Formula], text: str, place: Place) -> None:
        """Add a formula. If it cannot be parsed, note the mistake and add `false` in its place."""
        try:
            formula = parse(text)
        except FormulaError as error:
            self.problems.add(place, f"{place[-1]}: {error}")
            formula = Formula("false")
        self.formulas.append((place, formula))
        self.written.append((text, formula, parse is parse_ltl))

    def resolve(self, names: Collection[str]) -> None:
        """Read the formulas again, now that these are known to be labels or variables."""
        for at, (_, formula, is_ltl) in enumerate(self.written):
            place = self.formulas[at][0]
            try:
                self.formulas[at] = place, resolved(formula, names, is_ltl)
            except FormulaError as error:
                self.problems.add(place, f"{place[-1]}: {error}")

    def check(self, names: Collection[str]) -> None:  # noqa: B027
        """Note the mistakes that show before there is a model."""


def search(
    initial: T, successors: Callable[[T], list[T]], max_states: int
) -> tuple[list[T], Ints] | None:
    """Return the states in reach, breadth first, and their transitions; None if too many."""
    number, states, rows = {initial: 0}, [initial], []
    for state in states:
        targets = successors(state)
        for target in targets:
            if target not in number:
                number[target] = len(states)
                states.append(target)
        if len(states) > max_states:
            return None
        rows.append([number[target] for target in targets])
    return states, np.array(rows, np.int32)


def too_many_states(alphabet: Alphabet, remedy: str) -> str:
    """Return the message for a monitor that is over its size limit."""
    limit = f"{alphabet.max_states:,} states"
    if alphabet.max_states < limits.MONITOR_STATES:
        limit += f" for a model with {len(alphabet.of_model_letter):,} letters"
    return f"the monitor is over the limit of {limit}. {remedy}"
