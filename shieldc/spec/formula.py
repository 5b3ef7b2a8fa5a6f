"""Parse guards and LTL formulas, with one grammar in Spot's syntax."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from shieldc import limits
from shieldc.text import shortened
from shieldc_runtime.core.records import Bools

_GRAMMAR = r"""
?start: implication
?implication: disjunction | disjunction (IMPLIES | IFF) implication -> infix
?disjunction: conjunction (_OR conjunction)*
?conjunction: binary (_AND binary)*
?binary: unary | unary BINARY binary -> infix
?unary: (NOT | UNARY | BOUNDED) unary -> prefix
      | (NAME | QUOTED) -> label
      | (NAME | QUOTED | NUMBER) COMPARE (NAME | QUOTED | NUMBER | CONSTANT) -> comparison
      | CONSTANT -> constant
      | "(" implication ")"

COMPARE.2: /==|!=|<=|>=|<(?!->)|>/
NUMBER.2: /(-|(?=\.)|(?=[0-9.]+[eE]\+))([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
IMPLIES: "->"
IFF: "<->"
_OR: /\|\|?/
_AND: /&&?/
NOT: "!"
BOUNDED.2: /[FGX]\s*\[[^\]]*\]/
NAME: /([^\s!-,\-.\/:-@\[-^`{-~]|(?<=\w)[-.](?=\w))+/
QUOTED: /"[^"]+"/
%declare CONSTANT UNARY BINARY
%ignore /\s+/
"""
_WORDS = {"not": "NOT", "and": "_AND", "or": "_OR"}
_TEMPORAL_WORD = re.compile(r"(?P<UNARY>[FGX]+)|(?P<BINARY>[UWRM])")
_BOUNDS = re.compile(r"(X)\[([0-9]{1,12})\]|([FG])\[([0-9]{1,12})(?::|\.\.)([0-9]{1,12})\]")
_CONNECTIVES: dict[str, Callable[[list[Bools]], Bools]] = {
    "!": lambda values: ~values[0],
    "&": np.logical_and.reduce,
    "|": np.logical_or.reduce,
    "->": lambda values: ~values[0] | values[1],
    "<->": lambda values: values[0] == values[1],
}


class FormulaError(ValueError):
    """A guard or formula that cannot be used. The caller adds where it stands."""


class Comparison(NamedTuple):
    """A test of state variables. A side that is text names a variable."""

    left: str | float
    operator: str
    right: str | float


@dataclass(frozen=True, eq=False)
class Formula:
    """A node in the syntax tree of a guard or an LTL formula."""

    operator: str  # label, true, false, a connective, or F G U W R M; X[n] is G[n:n]
    operands: tuple["Formula", ...] = ()
    label: str = ""
    bounds: tuple[int, int] | None = None
    comparison: Comparison | None = None  # for a label that is one
    depth: int = field(init=False)
    is_temporal: bool = field(init=False)

    def __post_init__(self) -> None:
        vars(self)["depth"] = 1 + max((operand.depth for operand in self.operands), default=0)
        vars(self)["is_temporal"] = self.operator in "FGUWRM" or any(
            operand.is_temporal for operand in self.operands
        )
        if self.depth > limits.FORMULA_DEPTH:
            raise FormulaError(
                f"it is nested deeper than the limit of {limits.FORMULA_DEPTH} levels. "
                "X[n], F[a:b] and G[a:b] say the same as long chains of X."
            )

    def walk(self) -> Iterator["Formula"]:
        """Yield this node and every node below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def labels(self) -> list[str]:
        """Return the names of the labels in the formula, sorted."""
        return sorted({node.label for node in self.walk() if node.operator == "label"})

    def text(self, nested: bool = False) -> str:
        """Write the formula out. With `nested`, an infix formula gets parentheses."""
        operands = [operand.text(nested=True) for operand in self.operands]
        if len(operands) > 1:
            joined = f" {self.operator} ".join(operands)
            return f"({joined})" if nested else joined
        if not operands:
            return self.label or self.operator
        if self.bounds is None:
            return f"{self.operator}{'' if self.operator == '!' else ' '}{operands[0]}"
        first, last = self.bounds
        prefix = f"X[{first}]" if first == last else f"{self.operator}[{first}:{last}]"
        return f"{prefix.replace('X[1]', 'X')} {operands[0]}"

    def holds(self, letters: Sequence[frozenset[str]]) -> Bools:
        """Tell for each letter, a set of labels, whether this guard is true of it."""
        if self.operator == "label":
            return np.array([self.label in letter for letter in letters], bool)
        if not self.operands:
            return np.full(len(letters), self.operator == "true")
        values = [operand.holds(letters) for operand in self.operands]
        return _CONNECTIVES[self.operator](values)


def parse_guard(text: str) -> Formula:
    """Parse a formula about one step, in which G and its like are ordinary names."""
    only_in_ltl = " A guard speaks of one step; temporal operators belong in `ltl`."
    try:
        guard = _parse(text, temporal=False)
    except FormulaError as error:
        if any(map(_TEMPORAL_WORD.fullmatch, re.findall(r"\w+", text))):
            raise FormulaError(f"{error}{only_in_ltl}") from None
        raise
    if guard.is_temporal:
        raise FormulaError(f"cannot read {shortened(text)!r}.{only_in_ltl}")
    return guard


def parse_ltl(text: str) -> Formula:
    """Parse an LTL formula, or raise `FormulaError`."""
    return _parse(text, temporal=True)


def _parse(text: str, temporal: bool) -> Formula:
    if len(text) > limits.FORMULA_CHARACTERS:
        raise FormulaError(f"it is over the limit of {limits.FORMULA_CHARACTERS:,} characters.")
    try:
        return cast(Formula, _parser(temporal).parse(text))  # `_Builder` has transformed it.
    except UnexpectedCharacters as error:
        cause = f"unexpected {error.char!r} at character {(error.pos_in_stream or 0) + 1}"
    except UnexpectedToken as error:
        cause = f"unexpected {error.token.value!r} at character {(error.token.start_pos or 0) + 1}"
        if error.token.type == "$END":
            cause = "it ends too soon, or a parenthesis is not closed"
    operators = "! & | -> <-> == != < <= > >=" + (" G X X[n] W R F[a:b] G[a:b]" if temporal else "")
    raise FormulaError(
        f"cannot read {shortened(text)!r}: {cause}. Operators: {operators}. A label that has "
        "spaces, or an operator's name, goes in double quotes."
    )


@cache
def _parser(temporal: bool) -> Lark:
    def classify(word: Token) -> Token:
        if word.lower() in ("true", "false"):
            return word.update("CONSTANT", word.lower())
        if temporal and (operator := _TEMPORAL_WORD.fullmatch(word)):
            return word.update(operator.lastgroup)
        return word.update(_WORDS.get(word.value))

    return Lark(
        _GRAMMAR,
        parser="lalr",
        lexer="basic",
        transformer=_Builder(),
        lexer_callbacks={"NAME": classify},
    )


class _Builder(Transformer[Token, Formula]):
    def label(self, children: list[Token]) -> Formula:
        return Formula("label", label=children[0].value.strip('"'))

    def comparison(self, children: list[Token]) -> Formula:
        left, operator, right = children
        test = Comparison(_side(left), operator.value, _side(right))
        if not any(isinstance(side, str) for side in test[::2]):
            raise FormulaError(f"{' '.join(children)} compares no variable.")
        return Formula("label", label=" ".join(map(str, test)), comparison=test)

    def constant(self, children: list[Token]) -> Formula:
        return Formula(children[0].value)

    def conjunction(self, operands: list[Formula]) -> Formula:
        return Formula("&", tuple(operands))

    def disjunction(self, operands: list[Formula]) -> Formula:
        return Formula("|", tuple(operands))

    def infix(self, children: tuple[Formula, Token, Formula]) -> Formula:
        left, operator, right = children
        return Formula(operator.value, (left, right))

    def prefix(self, children: tuple[Token, Formula]) -> Formula:
        token, formula = children
        if token.type == "NOT":
            return Formula("!", (formula,))
        if token.type == "BOUNDED":
            return _bounded(token.value, formula)
        for letter in reversed(token.value):  # Operators may be chained, as in GX.
            formula = _bounded("X[1]", formula) if letter == "X" else Formula(letter, (formula,))
        return formula


def _side(token: Token) -> str | float:
    if token.type == "CONSTANT":
        return int(token.value == "true")
    if token.type == "QUOTED" or not re.fullmatch(r"-?[0-9.]+([eE][-+]?[0-9]+)?", token):
        return str(token.value.strip('"'))
    try:
        return int(token.value) if token.value.lstrip("-").isdecimal() else float(token.value)
    except ValueError:
        raise FormulaError(f"{token.value!r} is not a number.") from None


def _bounded(operator: str, operand: Formula) -> Formula:
    found = _BOUNDS.fullmatch("".join(operator.split()))
    if found is None:
        raise FormulaError(f"cannot read {operator!r}. Write X[n], F[a:b] or G[a:b].")
    first, last = (int(found[2]), int(found[2])) if found[1] else (int(found[4]), int(found[5]))
    if first > last:
        raise FormulaError(f"{operator} is an empty range. Put the smaller bound first.")
    return Formula(found[3] or "G", (operand,), bounds=(first, last))
