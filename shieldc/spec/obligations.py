"""Track what an LTL formula still asks of the future, after each letter.

The state of the monitor is a disjunction of clauses, and a clause is a conjunction of windows.
A prefix violates when the formula fails even if everything past its end is taken as true.
"""

from collections.abc import Iterable
from itertools import product
from math import inf
from typing import NamedTuple

from shieldc import limits
from shieldc.spec.formula import Formula, FormulaError, Letters
from shieldc.text import shortened


class Window(NamedTuple):
    """A term holds at every step (G), or at some step (F), from `first` to `last` steps ahead.

    The operator `PUT_OFF` marks a U or an M that was not met at this step, and is due at the next.
    """

    operator: str
    term: int
    first: int
    last: float


class Term(NamedTuple):
    """A formula whose negations are all inside its guards."""

    operator: str  # guard & | W R U M, or window
    operands: tuple[int, ...] = ()
    window: Window | None = None
    holds: tuple[bool, ...] = ()  # for a guard, on each letter


Clause = tuple[Window, ...]
State = frozenset[Clause]

TRUE: State = frozenset({()})
FALSE: State = frozenset()

PUT_OFF = "P"
_DUALS = {"&": "|", "|": "&", "G": "F", "F": "G", "U": "R", "R": "U", "W": "M", "M": "W"}


class Obligations:
    """The terms of one formula, and how each letter moves them on."""

    def __init__(self, formula: Formula, letters: Letters) -> None:
        self._letters = letters
        self._terms: list[Term] = []
        self._texts: list[str] = []
        self._numbers: dict[Term, int] = {}
        self._converted: dict[tuple[Formula, bool], int] = {}
        self._after: dict[tuple[int | Window, int], State] = {}
        self._work_left = limits.FORMULA_WORK
        self.unbounded: list[tuple[Formula, bool]] = []  # what awaits something, and if negated
        self._root = self._convert(formula, negated=False)
        self.initial = _next(self._root)

    def step(self, state: State, letter: int) -> State:
        """Return what is still asked after reading a letter in a state."""
        return self._any(
            [self._all([self._advance(window, letter) for window in clause]) for clause in state]
        )

    def latest_deadline(self) -> int:
        """Return the first step at which the formula's latest deadline can fall due."""
        due: list[int] = []
        for term in self._terms:  # Operands precede their term.
            if term.window is None:
                due.append(max((due[operand] for operand in term.operands), default=0))
            else:  # F may put its operand off until its last step. G asks for it from its first.
                operator, inner, first, last = term.window
                due.append(due[inner] + (int(last) if operator == "F" else first))
        return due[self._root]

    def describe(self, state: State) -> str:
        """Name a state by the deadlines that are open in it."""
        if plain := {self.initial: "ok", TRUE: "fulfilled", FALSE: "violated"}.get(state):
            return plain
        # What holds for ever is the formula's standing part, and tells no states apart.
        clauses = sorted(
            " & ".join(self._window_text(w) for w in clause if w.last < inf) for clause in state
        )
        return shortened("owes " + " | ".join(clauses), 60) if all(clauses) else "ok"

    def _window_text(self, window: Window) -> str:
        operator, term, first, last = window
        bounds = f"X[{first + 1}]" if first == last else f"{operator}[{first + 1}:{last + 1}]"
        return f"{bounds} {self._texts[term]}"

    def _convert(self, formula: Formula, negated: bool) -> int:
        if (formula, negated) not in self._converted:
            text = ("!" if negated else "") + formula.text(nested=True)
            self._converted[formula, negated] = self._number(self._term(formula, negated), text)
        return self._converted[formula, negated]

    def _number(self, term: Term, text: str) -> int:
        if term not in self._numbers:
            self._numbers[term] = len(self._terms)
            self._terms.append(term)
            self._texts.append(shortened(text.removeprefix("!!"), 60))
        return self._numbers[term]

    def _term(self, formula: Formula, negated: bool) -> Term:
        operator, operands = formula.operator, formula.operands
        if not formula.is_temporal:
            return Term("guard", holds=tuple((formula.holds(self._letters) != negated).tolist()))
        if operator == "!":
            return self._terms[self._convert(operands[0], not negated)]
        if operator == "->":
            sides = self._convert(operands[0], not negated), self._convert(operands[1], negated)
            return Term("&" if negated else "|", sides)
        if operator == "<->":
            left, right = operands
            cases = (
                Term("&", (self._convert(left, flip), self._convert(right, flip != negated)))
                for flip in (False, True)
            )
            return Term("|", tuple(self._number(case, "...") for case in cases))

        operator = _DUALS[operator] if negated else operator
        if operator in "UM" or (operator == "F" and formula.bounds is None):
            self.unbounded.append((formula, negated))
        terms = tuple(self._convert(operand, negated) for operand in operands)
        if operator == "F" and formula.bounds is None:
            return Term("U", (self._convert(Formula("true"), negated=False), *terms))
        if operator not in "FG":
            return Term(operator, terms)
        first, last = formula.bounds or (0, inf)
        window = Window("G" if first == last else operator, terms[0], first, last)
        return Term("window", window=window)

    def _advance(self, item: int | Window, letter: int) -> State:
        """Return what a term or a window still asks, once `letter` has been read."""
        known = self._after.get((item, letter))
        if known is None:
            self._count_work(4)
            if isinstance(item, Window):
                known = self._advance_window(item, letter)
            else:
                known = self._advance_term(item, letter)
            self._after[item, letter] = known
        return known

    def _advance_window(self, window: Window, letter: int) -> State:
        operator, term, first, last = window
        if last == 0:
            return self._advance(term, letter)
        rest = frozenset({(Window(operator, term, max(first - 1, 0), last - 1),)})
        if first > 0:
            return rest
        return (self._all if operator == "G" else self._any)([self._advance(term, letter), rest])

    def _advance_term(self, number: int, letter: int) -> State:
        term = self._terms[number]
        if term.window is not None:
            return self._advance(term.window, letter)
        parts = [self._advance(operand, letter) for operand in term.operands]
        match term.operator:
            case "guard":
                return TRUE if term.holds[letter] else FALSE
            case "W" | "U":
                return self._any([parts[1], self._all([parts[0], _next(number, term.operator)])])
            case "R" | "M":
                return self._all([parts[1], self._any([parts[0], _next(number, term.operator)])])
        return self._all(parts) if term.operator == "&" else self._any(parts)

    def _all(self, states: list[State]) -> State:
        if FALSE in states:
            return FALSE
        common = [w for state in states if len(state) == 1 for clause in state for w in clause]
        self._count_work(len(states) + len(common))
        result = frozenset({_simplified(common)})
        for state in states:
            if len(state) > 1:
                self._count_work(len(result) * len(state) * (4 + len(common)))
                result = self._without_redundant(
                    {_simplified(a + b) for a, b in product(result, state)}
                )
        return result

    def _any(self, states: list[State]) -> State:
        return states[0] if len(states) == 1 else self._without_redundant(FALSE.union(*states))

    def _without_redundant(self, clauses: Iterable[Clause]) -> State:
        """Drop the clauses that ask more than another one does."""
        distinct = list(clauses)
        self._count_work(len(distinct) * sum(map(len, distinct)))
        return frozenset(
            clause
            for clause in distinct
            if not any(other is not clause and _implies(clause, other) for other in distinct)
        )

    def _count_work(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise FormulaError(
                "its monitor is over the limit on compilation work. It must remember too much at "
                "once: shorten the delays in X[n] and F[a:b], or split it into `properties`."
            )


def _next(term: int, operator: str = "G") -> State:
    return frozenset({(Window(PUT_OFF if operator in "UM" else "G", term, 0, 0),)})


def _simplified(windows: Iterable[Window]) -> Clause:
    """Return a canonical clause, which keeps open deadlines from multiplying.

    G windows that touch are joined, and of nested F windows the inner one stays.
    """
    kept: list[Window] = []
    for window in sorted(windows):
        operator, term, first, last = window
        if not kept or kept[-1].term != term or kept[-1].operator != operator:
            kept.append(window)
        elif operator == "G":
            if first > kept[-1].last + 1:
                kept.append(window)
            elif last > kept[-1].last:
                kept[-1] = Window("G", term, kept[-1].first, last)
        elif first > kept[-1].first:
            while kept and kept[-1][:2] == window[:2] and kept[-1].last >= last:
                kept.pop()
            kept.append(window)
    return tuple(kept)


def _implies(strong: Clause, weak: Clause) -> bool:
    return all(any(_covers(given, wanted) for given in strong) for wanted in weak)


def _covers(given: Window, wanted: Window) -> bool:
    if given[:2] != wanted[:2]:
        return False
    outer, inner = (given, wanted) if given.operator == "G" else (wanted, given)
    return outer.first <= inner.first and inner.last <= outer.last
