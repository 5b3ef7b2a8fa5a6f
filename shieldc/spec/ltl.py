"""Compile a property that is written in the safety fragment of LTL."""

import numpy as np

from shieldc.errors import Place, Problems
from shieldc.spec.automata import Alphabet, Automaton, Property, search, too_many_states
from shieldc.spec.deadlines import NEVER, first_violations
from shieldc.spec.formula import Formula, FormulaError, parse_ltl
from shieldc.spec.obligations import FALSE, Obligations
from shieldc_runtime.core.monitor import Monitor

_REMEDY = "Use smaller bounds. A delay of n steps, as in X[n] or F[n:m], can take 2^n states."


class LtlProperty(Property):
    """The property in an `ltl` section."""

    keeps_states = False

    def __init__(self, text: str, place: Place, name: str, problems: Problems) -> None:
        super().__init__(place, name, problems)
        self.formula = self.parsed(parse_ltl, text, place)
        try:
            Obligations(self.formula, [])
        except FormulaError as error:
            problems.add(place, f"ltl: {error}")
            self.formula = Formula("false")

    def due(self, monitor: Monitor, alphabet: Alphabet) -> int:
        """Find the latest deadline from the bounds in the formula."""
        obligations = Obligations(self.formula, alphabet.letters)
        due = obligations.latest_deadline()
        # A label of transitions cannot start a clock before step 1.
        soonest = int(first_violations(monitor, alphabet.resting).min()) if due else NEVER
        return due if soonest == NEVER else max(due, soonest)

    def automaton(self, alphabet: Alphabet) -> Automaton:
        """Build an automaton whose states are what the formula still asks of the future."""
        obligations = Obligations(self.formula, alphabet.letters)
        letters = range(len(alphabet.letters))
        longest = max((node.bounds[1] for node in self.formula.walk() if node.bounds), default=0)
        try:
            found = longest < alphabet.max_states and search(
                obligations.initial,
                lambda state: [obligations.step(state, letter) for letter in letters],
                alphabet.max_states,
            )
        except FormulaError as error:
            raise self.problems.fatal(self.place, f"ltl: {error}") from None
        if not found:
            raise self.problems.fatal(self.place, too_many_states(alphabet, _REMEDY))
        states, transitions = found
        accepting = np.array([state == FALSE for state in states])
        return Automaton(transitions, accepting, 0, list(map(obligations.describe, states)))
