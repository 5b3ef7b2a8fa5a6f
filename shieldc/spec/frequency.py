"""Compile a bound on the share of unsafe steps to an automaton that counts credit exactly."""

from fractions import Fraction
from math import lcm

import numpy as np

from shieldc.errors import Place, Problems
from shieldc.spec import schema
from shieldc.spec.automata import Alphabet, Automaton, Property, too_many_states
from shieldc.spec.syntax import parse_guard


class FrequencyProperty(Property):
    """The property in a `frequency` section: a step earns `alpha`, and an unsafe one costs 1."""

    ends_freely = True

    def __init__(self, rule: schema.Frequency, place: Place, name: str, problems: Problems) -> None:
        super().__init__(place, name, problems)
        self.alpha, self.burst = rule.alpha, Fraction(rule.burst)
        self.read(parse_guard, rule.unsafe, (*place, "unsafe"))
        if self.alpha > 1:
            problems.add(
                (*place, "alpha"),
                f"alpha is a share of the steps, from 0 to 1, not {self.alpha}. 5% is 0.05.",
            )

    def sign(self, number: int) -> int:
        """Say that the guard of unsafe steps hurts."""
        return -1

    def automaton(self, alphabet: Alphabet) -> Automaton:
        """Build a counter whose state `k` is a credit of `k / unit`. The last state violates."""
        unit = lcm(self.alpha.denominator, self.burst.denominator)
        cap = int(self.burst * unit)
        if max(cap + 2, unit) > alphabet.max_states:
            remedy = (
                f"Credit counts in steps of 1/{unit:,} up to burst. Round alpha, or write it as a "
                "fraction such as 1/3, or lower burst."
            )
            raise self.problems.fatal(self.place, too_many_states(alphabet, remedy))
        violated = cap + 1
        is_unsafe = self.formulas[0][1].holds(alphabet.letters)
        gain = min(int(self.alpha * unit), unit) - unit * is_unsafe
        credit = np.arange(violated + 1)[:, None] + gain
        transitions = np.where(credit < 0, violated, np.minimum(credit, cap))
        transitions[violated] = violated
        names = [f"credit {Fraction(level, unit)}" for level in range(violated)]
        return Automaton(transitions, np.arange(violated + 1) == violated, 0, [*names, "violated"])
