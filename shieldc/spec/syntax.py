"""Parse guards and LTL formulas, with one grammar in Spot's syntax."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache, reduce
from math import inf
from typing import cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from shieldc import limits
from shieldc.spec.formula import Comparison, Formula, FormulaError
from shieldc.text import shortened

_SYMBOLS = {
    "!": ["~", "¬"],
    "&": ["&&", "/\\", "∧", "∩"],
    "|": ["||", "\\/", "\N{LOGICAL OR}", "\N{UNION}"],
    "^": ["⊕"],
    "->": ["-->", "=>", "→", "⟶", "⇒", "⟹"],
    "<->": ["<-->", "<=>", "↔", "⇔"],
    "G": ["[]", "□", "⬜", "◻"],
    "F": ["<>", "◇", "⋄", "♢"],
    "X": ["○", "◯", "Ⓧ"],
}
_MEANINGS = {symbol: meant for meant, symbols in _SYMBOLS.items() for symbol in symbols}
_SIGNS = "".join(symbol for symbol in _MEANINGS if not symbol.isascii())


def _any_of(*operators: str) -> str:
    """Return a pattern for all the symbols of these operators, longest first."""
    symbols = [
        s for op in operators for s in (op, *_SYMBOLS[op]) if not (s.isascii() and s.isalpha())
    ]
    return "|".join(map(re.escape, sorted(symbols, key=len, reverse=True))).replace("/", r"\/")


_GRAMMAR = rf"""
?start: implication
?implication: disjunction | disjunction ARROW implication -> infix
?disjunction: exclusion (_OR exclusion)*
?exclusion: conjunction ((_XOR | XOR_WORD) conjunction)*
?conjunction: binary (_AND binary)*
?binary: unary | unary (BINARY | RELEASE_WORD) binary -> infix
?unary: (NOT | UNARY | SYMBOL | BOUNDED) unary -> prefix
      | _name -> label
      | (_name | NUMBER) COMPARE (_name | NUMBER | CONSTANT) -> comparison
      | CONSTANT -> constant
      | "(" implication ")"
_name: NAME | QUOTED | RELEASE_WORD | XOR_WORD

ARROW.3: /{_any_of("->", "<->")}/
SYMBOL.3: /{_any_of("G", "F", "X")}/
COMPARE.2: /==|!=|<=|>=|<|>/
NUMBER.2: /(-|(?=\.)|(?=[0-9.]+[eE]\+))([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
_XOR: /{_any_of("^")}/
_OR: /{_any_of("|")}/
_AND: /{_any_of("&")}/
NOT: /{_any_of("!")}/
BOUNDED.2: /[FGX]+\s*\[[^\]]+\]/
NAME: /([^\s!-,\-.\/:-@\[-^`{{-~{_SIGNS}]|(?<=\w)[-.](?=\w))+/
QUOTED: /"[^"]+"/
%declare CONSTANT UNARY BINARY RELEASE_WORD XOR_WORD
%ignore /\s+/
"""
_WORDS = {"not": "NOT", "and": "_AND", "or": "_OR", "xor": "XOR_WORD", "V": "RELEASE_WORD"}
_TEMPORAL_WORD = re.compile(r"(?P<UNARY>[FGX]+)|(?P<BINARY>[UWRM])")
_NEXT = re.compile(r"X\[([0-9]{0,12})!?\]")
_WINDOW = re.compile(r"([FG])\[([0-9]{1,12})(?::|\.\.|,|to)(?:([0-9]{1,12})|\$?)\]")
_CONSTANTS = {"0": "false", "1": "true", "true": "true", "false": "false"}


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


def resolved(formula: Formula, names: Collection[str], temporal: bool) -> Formula:
    """Read `0`, `1` and glued forms such as `Xb` as Spot does, unless they are among `names`."""
    if formula.operator != "label":
        operands = tuple(resolved(operand, names, temporal) for operand in formula.operands)
        return replace(formula, operands=operands)
    test = formula.comparison
    word = formula.label if test is None else test.left
    if formula.is_quoted or not isinstance(word, str):
        return formula
    may_split = temporal and not re.match(r"[FGX]+\d", word)  # X1 is a name to Spot too.
    for split in range(1 + (len(word) - len(word.lstrip("FGX"))) * may_split):
        if (rest := word[split:]) in names:
            atom = (
                Formula("label", label=rest) if test is None else _tested(test._replace(left=rest))
            )
            return _prefixed(word[:split], atom)
        # Where other labels are numbers, a 0 or a 1 is more likely one that holds nowhere.
        if (
            test is None
            and rest in _CONSTANTS
            and not (rest.isdecimal() and any(map(str.isdecimal, names)))
        ):
            return _prefixed(word[:split], Formula(_CONSTANTS[rest]))
    return formula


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
    if re.match(r"unexpected '[-+*/%]", cause):
        cause += ". Formulas have no arithmetic: compute it in a label function, or in an attribute"
    operators = "! & | xor -> <-> == != < <= > >=" + (
        " G X X[n] W R F[a:b] G[a:b]" if temporal else ""
    )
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
        (name,) = children
        return Formula("label", label=name.value.strip('"'), is_quoted=name.type == "QUOTED")

    def comparison(self, children: list[Token]) -> Formula:
        left, operator, right = children
        test = Comparison(_side(left), operator.value, _side(right))
        if not any(isinstance(side, str) for side in test[::2]):
            raise FormulaError(f"{' '.join(children)} compares no variable.")
        return replace(_tested(test), is_quoted=left.type == "QUOTED")

    def constant(self, children: list[Token]) -> Formula:
        return Formula(children[0].value)

    def conjunction(self, operands: list[Formula]) -> Formula:
        return Formula("&", tuple(operands))

    def disjunction(self, operands: list[Formula]) -> Formula:
        return Formula("|", tuple(operands))

    def exclusion(self, children: list[Formula | Token]) -> Formula:
        operands = (child for child in children if isinstance(child, Formula))
        return reduce(lambda a, b: Formula("!", (Formula("<->", (a, b)),)), operands)

    def infix(self, children: tuple[Formula, Token, Formula]) -> Formula:
        left, operator, right = children
        return Formula((_MEANINGS | {"V": "R"}).get(operator.value, operator.value), (left, right))

    def prefix(self, children: tuple[Token, Formula]) -> Formula:
        token, formula = children
        if token.type == "NOT":
            return Formula("!", (formula,))
        if token.type == "BOUNDED":
            unspaced = re.sub(r"(?<!\d)\s+|\s+(?![\d\s])", "", token.value)
            letters, bracket, bounds = unspaced.partition("[")
            return _prefixed(letters[:-1], _bounded(letters[-1] + bracket + bounds, formula))
        return _prefixed(_MEANINGS.get(token.value, token.value), formula)


def _tested(test: Comparison) -> Formula:
    return Formula("label", label=" ".join(map(str, test)), comparison=test)


def _prefixed(operators: str, formula: Formula) -> Formula:
    """Apply a chain of operators, such as GX."""
    for letter in reversed(operators):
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
    if found := _NEXT.fullmatch(operator):
        return Formula("G", (operand,), bounds=(int(found[1] or 1),) * 2)
    if (found := _WINDOW.fullmatch(operator)) is None:
        raise FormulaError(f"cannot read {operator!r}. Write X[n], F[a:b] or G[a:b].")
    first, last = int(found[2]), int(found[3]) if found[3] else inf
    if first > last:
        raise FormulaError(f"{operator} is an empty range. Put the smaller bound first.")
    if last == inf:
        return _bounded(f"X[{first}]", Formula(found[1], (operand,)))
    return Formula(found[1], (operand,), bounds=(first, int(last)))
