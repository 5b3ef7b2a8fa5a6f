"""What the machine asks Python: the result of an equation, or the pieces of some draws.

A question is about a **template**: a value whose known parts have been replaced by operands. Equal
templates share their answers, on whichever path they occur.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shieldc.interpret import splitting
from shieldc.interpret.compiled.machine import Sides
from shieldc.interpret.compiled.words import CannotCompile, Words
from shieldc.interpret.concrete import evaluate
from shieldc.interpret.splitting import MAX_PIECES, Range, Ranges
from shieldc.program import Equation, Input, Value, constant, equation, in_order, input_of
from shieldc.program.distributions import anything
from shieldc.program.primitives import Number, any_order_sum, is_float

_GRAIN = 16  # Small multiples of its inverse are added and multiplied with no rounding.
_SMALL = 128


class Template(NamedTuple):
    """A value, as a function of some operands and of the ranges of some draws."""

    value: Value
    operands: tuple[Input, ...]
    draws: tuple[Input, ...]

    def given(self, words: Words, asked: Sequence[int]) -> tuple[Value, Ranges]:
        """Return the value with constants for its operands, and the draws' ranges."""
        numbers = self._numbers(words, asked)
        ranges = zip(self.draws, map(words.value_of, asked[len(numbers) :]), strict=True)
        return replaced(self.value, {o: constant(n) for o, n in numbers.items()}), dict(ranges)

    def answer(self, words: Words, asked: Sequence[int]) -> Sides:
        """List each number that the value can be, with what is then left of the draws."""
        try:
            if not self.draws:
                return [(1.0, [words.word_of(self._result(self._numbers(words, asked)))])]
            return [
                (chance, [words.word_of(number), *(words.word_of(left[d]) for d in self.draws)])
                for chance, number, left in _pieces(*self.given(words, asked))
            ]
        except (ArithmeticError, ValueError) as error:
            raise CannotCompile(f"it raises {error!r}") from None

    def _numbers(self, words: Words, asked: Sequence[int]) -> dict[Input, Number]:
        pairs = zip(self.operands, asked, strict=False)
        return {each: words.value_of(word, each.kind) for each, word in pairs}

    def _result(self, numbers: dict[Input, Number]) -> Number:
        value = self.value
        assert type(value) is Equation
        if value.function is any_order_sum:
            _require_exact(value, numbers)
        (number,) = evaluate([value], numbers)
        if value.kind not in (type(number), object):
            raise CannotCompile(f"`{value.primitive.name}` gives numbers of several types")
        return number


def template_of(value: Value, known: Container[Value]) -> tuple[Template, list[Value]]:
    """Return a value's template, and the `known` values that its operands stand for."""
    unknown = in_order([value], known)
    parts = list({each: None for v in unknown for each in v.operands if each in known})
    operands = tuple(
        input_of("variable", f"operand{at}", part.kind, anything(not is_float(part.kind)))
        for at, part in enumerate(parts)
    )
    draws = tuple(each for each in unknown if type(each) is Input)
    return Template(
        replaced(value, dict(zip(parts, operands, strict=True))), operands, draws
    ), parts


def replaced(value: Value, parts: Mapping[Any, Value]) -> Value:
    """Return a value with others in the place of some of its parts."""
    new: dict[Value, Value] = dict(parts.items())
    for each in in_order([value], new):
        if type(each) is Equation:
            operands = map(new.__getitem__, each.operands)
            new[each] = equation(each.primitive, each.function, *operands, kind=each.kind)
        else:
            new[each] = each
    return new[value]


def whole_range(draw: Input) -> Range:
    """Return the range of a draw of which nothing is known yet."""
    return splitting.range_of(draw, {})


def _pieces(value: Value, ranges: Ranges) -> list[tuple[float, Number, Ranges]]:
    found, pending = [], [(1.0, ranges)]
    while pending:
        chance, left = pending.pop()
        number, split = splitting.next_split(value, left, MAX_PIECES)
        if number is not None:
            found.append((chance, number, left))
        elif split is None:
            raise CannotCompile("it uses a draw in a way that cannot be split into ranges")
        else:
            pieces = reversed(split.pieces)
            pending += [(chance * share, {**left, split.input: piece}) for share, piece in pieces]
    return found


def _require_exact(total: Equation, numbers: dict[Input, Number]) -> None:
    """Raise unless a sum comes to the same in any order, with its products fused or not."""
    is_pair = len(total.operands) == 2 and not any(term.operands for term in total.operands)
    factors = np.array(evaluate(in_order(total.operands), numbers), float)
    is_coarse = (factors * _GRAIN % 1 == 0).all()
    largest = _SMALL**2 if total.kind is np.float32 else _SMALL**5
    if not (is_pair or (is_coarse and np.abs(factors).sum() < largest)):
        raise CannotCompile("it adds up floats in an order that only NumPy knows")
