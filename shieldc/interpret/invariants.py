"""Find a range for each hidden number that no step can take it out of.

A gust that a simulator keeps, `u' = u + 0.5 * (uniform(-1, 1) - u)`, stays within 1 of zero. The
search starts from the values that resets give, and widens each end that a step can pass, in ever
larger jumps, until none can. Steps from inside that range then show a narrower one that holds too.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from math import inf, isnan

import numpy as np

from shieldc.interpret.intervals import Enclosure, leaves
from shieldc.interpret.linear import Forms
from shieldc.program import Branch, Input, Program, Value
from shieldc.program.distributions import LARGEST_COUNT, anything
from shieldc.program.primitives import Interval, is_float

Range = tuple[float, float]  # From infinity to infinity includes NaN.

ANYTHING: Range = -inf, inf
# Adding a small step to one of the large ones changes nothing, so a clock stays below it.
_JUMPS = [*(4.0**power for power in range(-5, 7)), 2.0**31, LARGEST_COUNT, 1e36, 1e72, 1e150, inf]
_NARROWINGS, _LITTLE = 40, 1e-3


def hidden_ranges(
    program: Program, forms: Forms, first: Iterable[tuple[str, float]]
) -> dict[str, Range]:
    """Return a range, by attribute, for the hidden numbers that bear on the variables or on errors.

    `first` are the values that they had in the real simulator.
    """
    branches = list(dict.fromkeys(program.branches()))
    wanted = _that_bear(branches)
    inputs = [each for each in program.inputs if _is_open(each) and each.attribute in wanted]
    counts = wanted - {each.attribute for each in inputs if is_float(each.kind)}
    known = [(name, (number, number)) for name, number in first if name in wanted]

    def stepped(ranges: Mapping[str, Range]) -> dict[str, Range]:
        found, whole = list(known), Enclosure(forms, given_ranges(inputs, ranges))
        can_run = [b for b in branches if all(name in ranges for name in _needed(b, wanted))]
        for enclosure, branch in leaves(whole, can_run):
            carried = [each for each in branch.carried if each.attribute in wanted]
            bounds = enclosure.all_bounds([each.value for each in carried])
            found += [(each.attribute, ends) for each, ends in zip(carried, bounds, strict=True)]
        return _hulls(found, counts)

    ranges = dict[str, Range]()
    while wanted and (wider := _widened(ranges, stepped(ranges))) != ranges:
        ranges = wider
    for _ in range(_NARROWINGS if wanted else 0):
        before, found = ranges, stepped(ranges)
        ranges = {name: _common(span, found.get(name, span)) for name, span in before.items()}
        if all(np.allclose(before[name], ranges[name], _LITTLE, 0) for name in ranges):
            break
    return ranges


def given_ranges(inputs: Iterable[Input], ranges: Mapping[str, Range]) -> dict[Value, Interval]:
    """Return the interval of each hidden input that `ranges` says something of."""
    return {
        each: (np.float64(ranges[each.attribute][0]), np.float64(ranges[each.attribute][1]))
        for each in inputs
        if _is_open(each) and ranges.get(each.attribute, ANYTHING) != ANYTHING
    }


def _is_open(given: Input) -> bool:
    """Tell whether an input is a hidden number that tracing took to be anything."""
    return given.role == "hidden" and given.distribution == anything(not is_float(given.kind))


def _attributes_in(values: Iterable[Value]) -> set[str]:
    return {each.attribute for value in values for each in value.inputs if _is_open(each)}


def _that_bear(branches: Sequence[Branch]) -> set[str]:
    found = _attributes_in(v for b in branches for v in (b.results if b.error else b.successors))
    while True:
        carried = (each for b in branches for each in b.carried if each.attribute in found)
        if (more := _attributes_in(each.value for each in carried)) <= found:
            return found
        found |= more


def _needed(branch: Branch, wanted: set[str]) -> set[str]:
    """Name the hidden numbers that must have a range before a branch can give others one."""
    return _attributes_in(each.value for each in branch.carried if each.attribute in wanted)


def _hulls(found: Iterable[tuple[str, Interval]], counts: set[str]) -> dict[str, Range]:
    hulls: dict[str, Range] = {}
    for name, (low, high) in found:
        low, high = ANYTHING if isnan(low) or isnan(high) else (float(low), float(high))
        if name in counts and max(-low, high) < LARGEST_COUNT * (1 + 1e-12):  # by small steps
            low, high = max(low, -LARGEST_COUNT), min(high, LARGEST_COUNT)
        least, most = hulls.get(name, (low, high))
        hulls[name] = min(least, low), max(most, high)
    return hulls


def _widened(ranges: Mapping[str, Range], found: Mapping[str, Range]) -> dict[str, Range]:
    wider = dict(ranges)
    for name, (low, high) in found.items():
        least, most = ranges.get(name, (low, high))
        wider[name] = -_jump(-low) if low < least else least, _jump(high) if high > most else most
    return wider


def _jump(end: float) -> float:
    return 0.0 if end <= 0 else _JUMPS[bisect_left(_JUMPS, end)]


def _common(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])
