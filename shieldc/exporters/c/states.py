"""Write the C function that finds a state from the values of its variables."""

from ast import literal_eval
from math import prod

import numpy as np

from shieldc.exporters.c.tables import array, number
from shieldc_runtime.core.states import Axis, ByCells, ByVariables, StateMap

_BY_KEY = """{keys}{states}
int32_t NAME_state_of(const double *values) {{
    int32_t low = 0, high = {count};
    while (low < high) {{
        int32_t middle = low + (high - low) / 2, at = 0;
        const double *key = keys + (size_t)middle * NAME_N_VARIABLES;
        while (at < NAME_N_VARIABLES && key[at] == values[at]) at++;
        if (at == NAME_N_VARIABLES) return (int32_t)key_states[middle];
        if (key[at] < values[at]) low = middle + 1;
        else high = middle;
    }}
    return -1;
}}
"""
_CELLS = """
/* `volatile` has each product rounded, as it was when the shield was compiled. */
static double plus_product(double start, double times, double step) {
    volatile double product = times * step;
    volatile double sum = start + product;
    return sum;
}

/* How many inner edges of `cells` equal cells are at most `x`. */
static int32_t even_cell(double x, double low, double step, int32_t cells) {
    double guess = (x - low) / step;
    int32_t cell = guess < 0 ? 0 : guess >= cells - 1 ? cells - 1 : (int32_t)guess;
    while (cell > 0 && x < plus_product(low, cell, step)) cell--;
    while (cell < cells - 1 && x >= plus_product(low, cell + 1, step)) cell++;
    return cell;
}

int32_t NAME_state_of(const double *values) {
    int32_t state = 0, cell;
    double x;
"""
_TURNING = """    if (!(x >= {low} && x < {high})) {{
        double turns = (x - {low}) / {period};
        if (!(turns > -{turns} && turns < {turns})) return -1;
        x = plus_product(x, (int32_t)turns - (turns < (int32_t)turns), -{period});
        x = x < {low} ? {low} : x > {last} ? {last} : x;
    }}
"""


def state_finder(states: StateMap) -> str | None:
    """Return the definition of `NAME_state_of`, or None unless the variables are all numbers."""
    if isinstance(states, ByVariables):
        return _by_key(states)
    if not isinstance(states, ByCells) or not all(_are_numbers(a.values) for a in states.axes):
        return None
    strides = (prod(states.shape[at + 1 :]) for at in range(len(states.axes)))
    parts = (
        f"    x = values[{at}];\n{_on_axis(axis)}    state += cell * {stride};\n"
        for at, (axis, stride) in enumerate(zip(states.axes, strides, strict=True))
    )
    return f"{_CELLS}{''.join(parts)}    return state;\n}}\n"


def _are_numbers(values: tuple[object, ...]) -> bool:
    return all(isinstance(value, int | float) and abs(value) < 2**53 for value in values)


def _by_key(states: ByVariables) -> str | None:
    try:
        keys = list(map(literal_eval, states.keys))
    except ValueError:  # An infinity is no literal.
        return None
    if not all(map(_are_numbers, keys)):
        return None
    order = np.lexsort((table := np.array(keys, float)).T[::-1])
    return _BY_KEY.format(
        keys=array("keys", table[order]), states=array("key_states", order), count=len(keys)
    )


def _on_axis(axis: Axis) -> str:
    if axis.values:
        tests = "".join(f"x == {number(value)} ? {at} : " for at, value in enumerate(axis.values))
        return f"    cell = {tests}-1;\n    if (cell < 0) return -1;\n"
    low, high, last = (
        f"({number(x)})" for x in (axis.edges[0], axis.edges[-1], axis.span(axis.size - 1)[1])
    )
    text = (
        _TURNING.format(low=low, high=high, last=last, period=number(axis.period), turns=axis.turns)
        if axis.turns
        else ""
    )
    start, step, count = axis.even
    even, inner = set((np.arange(1, count) * step + start).tolist()), set(axis.edges[1:-1])
    changes = [f" + (x >= {number(edge)})" for edge in sorted(inner - even)]
    changes += [f" - (x >= {number(edge)})" for edge in sorted(even - inner)]
    return (
        f"{text}    if (!(x >= {low} && x < {high})) return -1;\n"
        f"    cell = even_cell(x, {number(start)}, {number(step)}, {count}){''.join(changes)};\n"
    )
