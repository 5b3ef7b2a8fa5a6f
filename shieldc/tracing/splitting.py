"""Find the value of an expression, by splitting the range of a variable and forking over it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from shieldc import limits
from shieldc.tracing.domains import Domain
from shieldc.tracing.expressions import Node, bounds, range_of
from shieldc.tracing.paths import LEAST, Options, Path
from shieldc.tracing.signals import Untraceable

Range = tuple[int, int]
_Split = tuple[Node, Callable[[], Options[Range]], frozenset[str]]  # with what is hidden in it

MAX_PIECES = 4096
_MAX_HIDDEN_PIECES = 5
# A value that lasts for fewer doubles than this is a point on a slope, and not a step.
_SLIVER, _MAX_SLIVERS = 1 << 12, 4
_EITHER = [(0.5, False), (0.5, True)]


def settle(path: Path[Any], node: Node, max_pieces: int = MAX_PIECES) -> Any:
    """Return the value of an expression in this run, forking for each value that it can have."""
    path.n_settled += 1
    if path.decide is not None:
        return path.decide(node)
    while True:
        ranges = tuple(map(path.ranges.get, node.variables))
        value, split = _next_split(node, ranges, max_pieces)
        if value is not None:
            return value
        if split is None:
            return _guess(path, node)
        variable, options, hidden = split
        path.ranges[variable] = path.fork(options, hidden)


def _guess(path: Path[Any], node: Node) -> Any:
    """Go both ways on a test of hidden numbers that no range decides. Refuse anything else."""
    hidden, is_truth = _hidden_in(node), isinstance(node.example, bool | np.bool_)
    if _is_hidden_test(node):
        return type(node.example)(path.fork(_EITHER.copy, hidden))
    reason = "it needs the value of a hidden number" if hidden else _why_not(node, is_truth)
    raise Untraceable(reason, hidden, conversion=not is_truth)


def _hidden_in(node: Node) -> frozenset[str]:
    return frozenset(variable.hidden for variable in node.variables if variable.hidden)


def _is_hidden_test(node: Node) -> bool:
    return isinstance(node.example, bool | np.bool_) and all(v.hidden for v in node.variables)


def is_open_draw(path: Path[Any], node: Node) -> bool:
    """Tell whether an expression is of draws alone, and a split of one of them can begin on it."""
    if any(variable.hidden for variable in node.variables):
        return False
    value, split = _next_split(node, tuple(map(path.ranges.get, node.variables)), MAX_PIECES)
    return value is not None or split is not None


def value_if_known(path: Path[Any], node: Node) -> Any:
    """Return the value of an expression if this run has settled it, and else None."""
    return _only_value(node, tuple(map(path.ranges.get, node.variables)))


@lru_cache(1 << 16)
def _only_value(node: Node, narrowed: tuple[Range | None, ...]) -> Any:
    low, high = bounds(node, _ranges(node, narrowed))
    return type(node.example)(low) if low == high else None


def _ranges(node: Node, narrowed: tuple[Range | None, ...]) -> dict[Node, Range]:
    return {v: found for v, found in zip(node.variables, narrowed, strict=True) if found}


@lru_cache(1 << 16)
def _next_split(
    node: Node, narrowed: tuple[Range | None, ...], max_pieces: int
) -> tuple[Any, _Split | None]:
    """Return the expression's value, or else a way to split one of its variables, or neither."""
    if (value := _only_value(node, narrowed)) is not None:
        return value, None
    ranges, hidden = _ranges(node, narrowed), _hidden_in(node)
    if hidden and not _is_hidden_test(node):
        return None, None
    open_ones = [v for v in node.variables if len(set(range_of(v, ranges))) > 1]
    for variable in sorted(open_ones, key=lambda v: np.ptp(np.array(range_of(v, ranges), float))):
        domain = variable.domain
        assert domain is not None
        most = _MAX_HIDDEN_PIECES if variable.hidden else max_pieces
        if type(domain) is Domain and most == MAX_PIECES:
            most = limits.TRACED_RUNS
        if (domain.has_chances or variable.hidden) and (
            pieces := _pieces(node, variable, ranges, most)
        ):
            masses = [max(domain.mass(*p), LEAST) if domain.has_chances else 1.0 for p in pieces]
            total = sum(masses)
            options = [(mass / total, piece) for mass, piece in zip(masses, pieces, strict=True)]
            return None, (variable, options.copy, hidden)
    return None, None


def _pieces(node: Node, variable: Node, ranges: dict[Node, Range], most: int) -> list[Range] | None:
    """Cut a variable's range into runs on which the expression has one value.

    Where that depends on other variables too, a piece is a single value of this one.
    """
    domain, (low, high) = variable.domain, range_of(variable, ranges)
    assert domain is not None
    pieces: list[Range] = []
    guesses = _guesses(node, variable)

    def is_constant(last: int) -> bool:
        least, greatest = bounds(node, ranges | {variable: (low, last)})
        return bool(least == greatest)

    slivers = 0
    while low <= high:
        if len(pieces) == most or slivers > _MAX_SLIVERS:
            return None
        good, bad = (high, high + 1) if is_constant(high) else (low, high)
        if domain.is_dense and good == low and not is_constant(low):
            return None
        stride = 1 << 64 if domain.is_dense else 1
        while bad - good > 1:
            guess = next(
                (g for g in guesses if good < g < bad), min(good + stride, (good + bad) // 2)
            )
            good, bad = (guess, bad) if is_constant(guess) else (good, guess)
            stride *= 2
        pieces.append((low, good))
        slivers = slivers + 1 if domain.is_dense and _is_sliver(domain, low, good) else 0
        low = good + 1
    return pieces


def _is_sliver(domain: Domain, low: int, high: int) -> bool:
    return high - low < _SLIVER or (
        domain.has_chances and abs(domain.value(high) - domain.value(low)) < 1e-9
    )


def _guesses(node: Node, variable: Node) -> list[int]:
    """Return where `u < 0.1` is likely to change, which spares the search for it."""
    assert variable.domain is not None
    others = [operand for operand in node.operands if operand is not variable]
    if len(node.operands) != 2 or len(others) != 1 or others[0].variables:
        return []
    if not abs(others[0].value) < 1e15:
        return []
    near = variable.domain.index_near(float(others[0].value))
    return [near, near - 1, near + 1]


def _why_not(node: Node, is_truth: bool) -> str:
    domains = [variable.domain for variable in node.variables if variable.domain]
    if not all(domain.has_chances for domain in domains):
        return "it uses a draw from a distribution that shieldc cannot split"
    if len(domains) > 1:
        return "it combines several draws in a way that cannot be split into ranges of each"
    if is_truth:
        return "it tests a draw in a way that cannot be split into a few ranges"
    return "it needs the exact value of a continuous or unbounded draw. Clip or round the draw"
