"""Compile a property that the spec writes out as an automaton."""

from collections import Counter

import numpy as np

from shieldc.errors import Place, Problems
from shieldc.spec import schema
from shieldc.spec.automata import Alphabet, Automaton, Property, too_many_states
from shieldc.spec.deadlines import due_in_automaton
from shieldc.spec.syntax import parse_guard
from shieldc.text import unknown
from shieldc_runtime.core.model import Monitor


class DfaProperty(Property):
    """The property in a `dfa` section."""

    def __init__(self, dfa: schema.Dfa, place: Place, name: str, problems: Problems) -> None:
        super().__init__(place, name, problems)
        self.dfa = dfa
        self.index = {state: position for position, state in enumerate(dfa.states)}
        for number, transition in enumerate(dfa.transitions):
            self.read(parse_guard, transition.when, (*place, "transitions", number, "when"))
        for state, count in Counter(dfa.states).items():
            if count > 1:
                problems.add((*place, "states"), f"the state {state!r} is repeated. Keep one.")
        self._require_declared(dfa.initial, "initial")
        for number, state in enumerate(dfa.accepting):
            self._require_declared(state, "accepting", number)
        for number, transition in enumerate(dfa.transitions):
            self._require_declared(transition.source, "transitions", number, "from")
            self._require_declared(transition.to, "transitions", number, "to")
        if dfa.initial in dfa.accepting:
            problems.add(
                (*place, "initial"),
                f"the initial state {dfa.initial!r} is accepting, so every episode would begin "
                "in violation. List under `accepting` the states that mean a violation.",
            )

    def automaton(self, alphabet: Alphabet) -> Automaton:
        """Tabulate the guards, and note any two that send one letter to different states."""
        size = len(self.dfa.states)
        if size > alphabet.max_states:
            raise self.problems.fatal(self.place, too_many_states(alphabet, "Use fewer states."))
        transitions = np.repeat(np.arange(size)[:, None], len(alphabet), axis=1)
        taken_by = np.full_like(transitions, -1)
        for number, transition in enumerate(self.dfa.transitions):
            if transition.source not in self.index or transition.to not in self.index:
                continue
            source, target = self.index[transition.source], self.index[transition.to]
            matches = self.formulas[number][1].holds(alphabet.letters)
            clash = matches & (taken_by[source] >= 0) & (transitions[source] != target)
            if clash.any():
                letter = clash.argmax()
                self._report_clash(number, taken_by[source, letter], alphabet.letters.sets[letter])
            transitions[source, matches], taken_by[source, matches] = target, number
        accepting = np.isin(self.dfa.states, self.dfa.accepting)
        transitions[accepting] = np.flatnonzero(accepting)[:, None]
        initial = self.index.get(self.dfa.initial, 0)
        return Automaton(transitions, accepting, initial, self.dfa.states)

    def sign(self, number: int) -> int:
        """Say that a guard hurts if it leads to a violation."""
        return -1 if self.dfa.transitions[number].to in self.dfa.accepting else 0

    def due(self, monitor: Monitor, alphabet: Alphabet) -> int:
        """Find the latest deadline from the states in which the monitor cannot wait."""
        return due_in_automaton(monitor, alphabet.resting)

    def _require_declared(self, state: str, *keys: str | int) -> None:
        if state not in self.index:
            self.problems.add((*self.place, *keys), unknown("state", state, self.dfa.states))

    def _report_clash(self, number: int, earlier: int, letter: frozenset[str]) -> None:
        this, other = self.dfa.transitions[number], self.dfa.transitions[earlier]
        self.problems.add(
            (*self.place, "transitions", number),
            f"two transitions from {this.source!r} both match the letter "
            f"{{{', '.join(sorted(letter))}}}: {other.when!r} goes to {other.to!r}, and "
            f"{this.when!r} to {this.to!r}. Order never decides; make the guards exclusive.",
        )
