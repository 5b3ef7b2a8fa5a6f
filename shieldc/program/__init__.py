"""A traced program: what a simulator's step computes, as typed, flat and printable data.

A program has inputs, equations over primitives, and branches that conditions guard:

    x, v        variables          t1 = v + 0.1 * u
    u           a uniform draw     if x > 1: the episode ends; else x' = x + t1

Nothing here runs a simulator. `tracing` makes programs, and `interpret` evaluates them.
"""

from shieldc.program import distributions, primitives
from shieldc.program.branches import Branch, Condition, Conditions, Key, Program
from shieldc.program.values import (
    Constant,
    Equation,
    Input,
    Value,
    constant,
    equation,
    in_order,
    input_of,
)

__all__ = [
    "Branch",
    "Condition",
    "Conditions",
    "Constant",
    "Equation",
    "Input",
    "Key",
    "Program",
    "Value",
    "constant",
    "distributions",
    "equation",
    "in_order",
    "input_of",
    "primitives",
]
