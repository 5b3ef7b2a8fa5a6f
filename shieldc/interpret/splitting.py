"""Cut the range of a draw into the pieces on which a value is constant, each with its probability.

For `int(u * 3)` of a uniform `u`, those are its thirds, to the last bit. Each piece is found by
bisection, with bounds that come from the simulator's own functions. Where a value depends on
several draws, one is split at a time.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shieldc import limits
from shieldc.interpret.concrete import evaluate
from shieldc.program import Constant, Equation, Input, Value, in_order
from shieldc.program.distributions import Distribution
from shieldc.program.primitives import LOOK_UP, Ends, Number, is_float, is_truth

Range = tuple[int, int]  # of indices
Ranges = Mapping[Input, Range]  # for the inputs that have been narrowed

MAX_PIECES = 4096
# Every possible outcome keeps at least this probability, so that none is lost to rounding.
LEAST = 1e-300
_MAX_HIDDEN_PIECES = 5
# A value that lasts for fewer doubles than this is a point on a slope, and not a step.
_SLIVER, _MAX_SLIVERS = 1 << 12, 4


class Split(NamedTuple):
    """The pieces of one input's range, each with its share of that range's probability."""

    input: Input
    pieces: list[tuple[float, Range]]


def range_of(given: Input, ranges: Ranges) -> Range:
    """Return the first and the last index that an input can still have."""
    return ranges.get(given) or (given.distribution.first, given.distribution.last)


def hidden_in(value: Value) -> frozenset[str]:
    """Name the attributes whose hidden numbers a value depends on."""
    return frozenset(each.attribute for each in value.inputs if each.role == "hidden")


def is_hidden_test(value: Value) -> bool:
    """Tell whether a value is a truth that only hidden numbers decide."""
    return is_truth(value.kind) and all(each.role == "hidden" for each in value.inputs)


def is_sliver(distribution: Distribution, low: int, high: int) -> bool:
    """Tell whether a piece is so thin that only rounding can have made it."""
    width = abs(distribution.value(high) - distribution.value(low))
    is_thin = high - low < _SLIVER or (distribution.has_chances and width < 1e-9)
    return distribution.is_dense and is_thin


def ends_of(value: Value, ranges: Ranges) -> Ends | None:
    """Return the least and the greatest number that a value can be, or None if it is not known."""
    known: dict[Value, Ends | None] = {}
    with np.errstate(all="ignore"):
        for each in _schedule(value):
            try:
                known[each] = _ends(each, ranges, known)
            except (ArithmeticError, ValueError):
                known[each] = None
            if known[each] is None and is_truth(each.kind):
                known[each] = each.kind(False), each.kind(True)
    return known[value]


def only_number(value: Value, ranges: Ranges) -> Number | None:
    """Return the one number that a value can still be, if there is just one."""
    return _only_number(value, tuple(map(ranges.get, value.inputs)))


def next_split(value: Value, ranges: Ranges, max_pieces: int) -> tuple[Number | None, Split | None]:
    """Return a value's only number, or else a way to split one of its inputs, or neither."""
    return _next_split(value, tuple(map(ranges.get, value.inputs)), max_pieces)


@lru_cache(1 << 12)
def _schedule(value: Value) -> list[Value]:
    return in_order([value])


def _ends(value: Value, ranges: Ranges, known: Mapping[Value, Ends | None]) -> Ends | None:
    if type(value) is Constant:
        return value.number, value.number
    if type(value) is Input:
        low, high = (value.kind(value.distribution.value(i)) for i in range_of(value, ranges))
        return low, high
    assert type(value) is Equation
    parts = [ends for operand in value.operands if (ends := known[operand]) is not None]
    if len(parts) < len(value.operands):
        return None
    # NumPy's searches ask whether `x < x`.
    is_self_test = value.primitive.narrow is not None and value.operands[0] is value.operands[1]
    if is_self_test or all(low == high != 0 or low is high for low, high in parts):
        number = value.function(*(low for low, _ in parts))
        return (number, number) if type(number) is value.kind else None
    are_points = is_float(value.operands[0].kind) and all(low == high for low, high in parts)
    if are_points or value.primitive.ends is None or any(low != low for low, _ in parts):
        return _at_zeros(value, parts)
    if issubclass(value.kind, np.integer) and _may_wrap(value, parts):
        return None
    return value.primitive.ends(value.function, *parts) or _at_zeros(value, parts)


def _at_zeros(value: Equation, parts: list[Ends]) -> Ends | None:
    """Evaluate where each operand has one value, and some are zeros, of a sign that is unknown."""
    if any(low != high for low, high in parts):
        return None
    numbers = {
        value.function(*(low * sign if low == 0 else low for low, _ in parts)) for sign in (1, -1)
    }
    return (*numbers, *numbers) if len(numbers) == 1 else None


def _may_wrap(value: Equation, parts: list[Ends]) -> bool:
    if value.primitive.enclose is None:
        return value.primitive is not LOOK_UP
    operands = [(np.float64(low), np.float64(high)) for low, high in parts]
    low, high = value.primitive.enclose(*operands)
    limits = np.iinfo(value.kind)
    return not max(limits.min, -1e18) <= low <= high <= min(limits.max, 1e18)


@lru_cache(1 << 16)
def _only_number(value: Value, narrowed: tuple[Range | None, ...]) -> Number | None:
    return _number_within(value, _ranges(value, narrowed))


def _number_within(value: Value, ranges: Ranges) -> Number | None:
    ends = ends_of(value, ranges)
    if ends is None or not (ends[0] == ends[1] or ends[0] is ends[1]):
        return None
    if ends[0] != 0 or not is_float(value.kind):
        return value.kind(ends[0])
    # Bounds do not tell the two zeros apart, which `copysign` does.
    points = [
        {
            each: each.kind(each.distribution.value(range_of(each, ranges)[end]))
            for each in value.inputs
        }
        for end in (0, 1)
    ]
    (first,), (last,) = (evaluate([value], point) for point in points)
    return first if np.signbit(first) == np.signbit(last) else None


def _ranges(value: Value, narrowed: tuple[Range | None, ...]) -> dict[Input, Range]:
    return {each: found for each, found in zip(value.inputs, narrowed, strict=True) if found}


@lru_cache(1 << 16)
def _next_split(
    value: Value, narrowed: tuple[Range | None, ...], max_pieces: int
) -> tuple[Number | None, Split | None]:
    if (number := _only_number(value, narrowed)) is not None:
        return number, None
    if hidden_in(value) and not is_hidden_test(value):
        return None, None
    ranges = _ranges(value, narrowed)
    widths = {each: np.ptp(np.array(range_of(each, ranges), float)) for each in value.inputs}
    open_inputs = [each for each in value.inputs if len(set(range_of(each, ranges))) > 1]
    for given in sorted(open_inputs, key=widths.__getitem__):
        distribution, most = given.distribution, max_pieces
        if given.role == "hidden":
            most = _MAX_HIDDEN_PIECES
        elif not distribution.has_chances:
            continue
        elif type(distribution) is Distribution and most == MAX_PIECES:
            most = limits.TRACED_RUNS
        if pieces := _pieces(value, given, ranges, most):
            return None, Split(given, _with_shares(distribution, pieces))
    return None, None


def _with_shares(distribution: Distribution, pieces: list[Range]) -> list[tuple[float, Range]]:
    has_chances = distribution.has_chances
    masses = [max(distribution.mass(*piece), LEAST) if has_chances else 1.0 for piece in pieces]
    total = sum(masses)
    return [(mass / total, piece) for mass, piece in zip(masses, pieces, strict=True)]


def _pieces(value: Value, given: Input, ranges: Ranges, most: int) -> list[Range] | None:
    """Cut an input's range into runs on which a value is constant.

    Where that depends on other inputs too, a piece is a single number of this one.
    """
    distribution, (low, high) = given.distribution, range_of(given, ranges)
    pieces: list[Range] = []
    guesses = _guesses(value, given)

    def is_constant(last: int) -> bool:
        number = _number_within(value, {**ranges, given: (low, last)})
        return number is not None and bool(number == number)

    slivers = 0
    while low <= high:
        if len(pieces) == most or slivers > _MAX_SLIVERS:
            return None
        good, bad = (high, high + 1) if is_constant(high) else (low, high)
        if distribution.is_dense and good == low and not is_constant(low):
            return None
        stride = 1 << 64 if distribution.is_dense else 1
        while bad - good > 1:
            guess = next(
                (g for g in guesses if good < g < bad), min(good + stride, (good + bad) // 2)
            )
            good, bad = (guess, bad) if is_constant(guess) else (good, guess)
            stride *= 2
        pieces.append((low, good))
        slivers = slivers + 1 if is_sliver(distribution, low, good) else 0
        low = good + 1
    return pieces


def _guesses(value: Value, given: Input) -> list[int]:
    """Return where `u < 0.1` is likely to change, which spares the search for it."""
    match [operand for operand in value.operands if operand is not given]:
        case [Constant(number=number)] if len(value.operands) == 2 and abs(number) < 1e15:
            near = given.distribution.index_near(float(number))
            return [near, near - 1, near + 1]
    return []
