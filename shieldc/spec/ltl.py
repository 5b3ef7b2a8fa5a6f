"""Compile a safety property that is written in LTL."""

from collections.abc import Collection
from itertools import compress, product

import numpy as np

from shieldc.errors import Place, Problems
from shieldc.spec.automata import Alphabet, Automaton, Property, search, too_many_states
from shieldc.spec.deadlines import NEVER, first_violations
from shieldc.spec.eventualities import breaks_unseen, not_safety, satisfiable_clauses
from shieldc.spec.formula import Formula, FormulaError, Letters
from shieldc.spec.obligations import FALSE, Obligations, State
from shieldc.spec.syntax import parse_ltl
from shieldc_runtime.core.model import Monitor

_REMEDY = "Use smaller bounds. A delay of n steps, as in X[n] or F[n:m], can take 2^n states."
_LABELS_TRIED_EARLY = 10


class LtlProperty(Property):
    """The property in an `ltl` section."""

    keeps_states = False

    def __init__(self, text: str, place: Place, name: str, problems: Problems) -> None:
        super().__init__(place, name, problems)
        self.read(parse_ltl, text, place)

    @property
    def formula(self) -> Formula:
        """The formula, as far as its names are known."""
        return self.formulas[0][1]

    def check(self, names: Collection[str]) -> None:
        """Note a formula that is no safety property, before a search that may take minutes."""
        labels = self.formula.labels()
        may_change = any(label[0] in "FGX" for label in labels if label not in names)
        if may_change or len(labels) > _LABELS_TRIED_EARLY:
            return
        if Obligations(self.formula, Letters([])).unbounded:
            sets = [frozenset(compress(labels, c)) for c in product((0, 1), repeat=len(labels))]
            every = Alphabet(Letters(sets), np.arange(len(sets)), np.zeros(1, np.intp))
            try:
                self._compiled(every.seen_by(self.formula.guards())[0])
            except FormulaError as error:
                self.problems.add(self.place, f"ltl: {error}")
                self.formulas[0] = self.place, Formula("false")
                self.written[0] = "", Formula("false"), True

    def due(self, monitor: Monitor, alphabet: Alphabet) -> int:
        """Find the latest deadline from the bounds in the formula."""
        obligations = Obligations(self.formula, alphabet.letters)
        due = obligations.latest_deadline()
        # A label of transitions cannot start a clock before step 1.
        soonest = int(first_violations(monitor, alphabet.resting).min()) if due else NEVER
        return due if soonest == NEVER else max(due, soonest)

    def automaton(self, alphabet: Alphabet) -> Automaton:
        """Build an automaton whose states are what the formula still asks of the future."""
        try:
            return self._compiled(alphabet)
        except FormulaError as error:
            raise self.problems.fatal(self.place, f"ltl: {error}") from None

    def _compiled(self, alphabet: Alphabet) -> Automaton:
        obligations, letters = Obligations(self.formula, alphabet.letters), range(len(alphabet))
        longest = max((node.bounds[1] for node in self.formula.walk() if node.bounds), default=0)
        if longest >= alphabet.max_states:
            raise FormulaError(too_many_states(alphabet, _REMEDY))
        possible = satisfiable_clauses(obligations, len(letters)) if obligations.unbounded else None

        def successors(state: State) -> list[State]:
            after = [obligations.step(state, letter) for letter in letters]
            return after if possible is None else [each & possible for each in after]

        found = search(obligations.initial, successors, alphabet.max_states)
        if found is None:
            raise FormulaError(too_many_states(alphabet, _REMEDY))
        states, transitions = found
        accepting = np.array([state == FALSE for state in states])
        if possible is not None:
            negation = Obligations(Formula("!", (self.formula,)), alphabet.letters)
            if breaks_unseen(negation, transitions, accepting):
                raise FormulaError(not_safety(*obligations.unbounded[-1]))
        return Automaton(transitions, accepting, 0, list(map(obligations.describe, states)))
