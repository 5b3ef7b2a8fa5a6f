"""The path of a step from all states at once: it settles a value by assuming a condition."""

import operator
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from shieldc import limits
from shieldc.interpret import Enclosure, Forms
from shieldc.interpret.splitting import MAX_PIECES, hidden_in
from shieldc.program import Condition, Conditions, Constant, Equation, Value, constant, equation
from shieldc.program.branches import Fork
from shieldc.program.primitives import Ends, Function, Number, comparisons, find, is_float, is_truth
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.run import Options, Rules
from shieldc.tracing.paths.stops import Untraceable, place_now

T = TypeVar("T")
Candidates = list[tuple[Number, Condition]]  # each number that a value may be, and when it is

_MAX_DEPTH, _MAX_VALUES = 200, 256


class Enclosures(dict[Conditions, Enclosure | None]):
    """What is known over the whole range of the inputs under some conditions; None if they fail."""

    def __init__(self, forms: Forms) -> None:
        self[()] = Enclosure(forms)

    def __missing__(self, conditions: Conditions) -> Enclosure | None:
        before = self[conditions[:-1]]
        found = self[conditions] = before and before.assuming(conditions[-1])
        return found


class SymbolicPath(Path):
    """Forks at each test, unless bounds show that no input can go one of the two ways."""

    is_symbolic = True
    conditions: Conditions
    forks: list[Fork]

    def __init__(self, rules: Rules, enclosures: Enclosures, given: Conditions) -> None:
        """Every run assumes the `given` conditions."""
        super().__init__(rules, _MAX_DEPTH, limits.GRID_PATHS)
        self._enclosures, self._given = enclosures, given

    def begin_run(self) -> None:
        """Forget the conditions too."""
        super().begin_run()
        self.conditions, self.forks = self._given, []

    @property
    def enclosure(self) -> Enclosure:
        """What is known under this run's conditions so far."""
        found = self._enclosures[self.conditions]
        assert found is not None
        return found

    def choose(self, options: Callable[[], Options[T]]) -> T:
        """Fork over the results of a draw, and note it for whoever reads the program."""
        before, choice = self.chance, super().choose(options)
        if self.chance < before:
            self.forks.append(
                Fork(place_now(), f"{choice}, with chance {self.chance / before:.4g}")
            )
        return choice

    def settle(self, value: Value, max_pieces: int = MAX_PIECES) -> Number:
        """Assume that a truth, or a whole number, has one of the values that it can have."""
        if type(value) is Constant:
            return value.number
        if is_float(value.kind):
            raise Untraceable("it needs the exact value of a continuous number")
        if type(value) is not Equation or not is_truth(value.kind):
            return value.kind(self._assume(partial(self._whole_numbers, value)))
        if value.primitive.takes_truths:
            return self._settle_logic(value)
        if _tests_for_zero(value):  # No interval can leave out a zero in its middle.
            for order in (operator.lt, operator.gt):
                if self.settle(_test(order, *value.operands)):
                    return value.kind(value.primitive is comparisons.NOT_EQUAL)
        both = [(truth, Condition(value, truth)) for truth in (True, False)]
        return value.kind(self._assume(both.copy))

    def ends(self, value: Value) -> Ends | None:
        """Bound a value under the conditions."""
        low, high = self.enclosure.bounds(value)
        return None if np.isnan(low) else (float(low), float(high))

    def _settle_logic(self, value: Equation) -> Number:
        first, *others = value.operands
        known = self.settle(first)
        if len(others) == 1 and value.function(known, False) == value.function(known, True):
            return value.function(known, others[0].kind(False))
        return value.function(known, *map(self.settle, others))

    def _whole_numbers(self, value: Value) -> Candidates:
        low, high = self.ends(value) or (-np.inf, np.inf)
        if not high - low < _MAX_VALUES:
            reason = "it needs the exact value of a whole number that can have too many"
            raise Untraceable(reason, hidden_in(value))
        numbers = range(int(np.floor(low)), int(np.ceil(high)) + 1)
        return [(n, Condition(_test(operator.eq, value, constant(n)), True)) for n in numbers]

    def _assume(self, candidates: Callable[[], Candidates]) -> Number:
        def options() -> Options[tuple[Number, Condition | None]]:
            every, taken = candidates(), self.conditions
            for number, condition in every:
                if condition in taken:
                    return [(1.0, (number, None))]
            possible = [each for each in every if self._enclosures[(*taken, each[1])]]
            if len(possible) < 2:  # It says nothing new. If there is none, no input comes here.
                return [(1.0, ((possible or every)[0][0], None))]
            return [(1.0, each) for each in possible]

        number, condition = self.fork(options)
        if condition is not None:
            self.conditions += (condition,)
            self.forks.append(Fork(place_now(), condition))
        return number


def _tests_for_zero(test: Equation) -> bool:
    if test.primitive not in (comparisons.EQUAL, comparisons.NOT_EQUAL):
        return False
    number, other = test.operands
    return is_float(number.kind) and type(other) is Constant and other.number == 0


def _test(function: Function, first: Value, second: Value) -> Equation:
    primitive = find(function, 2)
    assert primitive is not None
    return equation(primitive, function, first, second)
