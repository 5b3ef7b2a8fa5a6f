"""The first step at which a property's deadlines can fall due. Step 0 is the reset."""

from collections.abc import Sequence

import numpy as np

from shieldc.spec.obligations import Term
from shieldc_runtime.core.monitor import Monitor
from shieldc_runtime.core.records import Array

NEVER = 2**31 - 1


def first_violations(monitor: Monitor, start_letters: Array) -> Array:
    """Return int[L]: the earliest step at which each letter can violate, or `NEVER`."""
    arrival = np.full(monitor.n_states, NEVER)
    first = monitor.transitions[monitor.initial, start_letters]
    states = sorted(set(first.tolist()))
    steps = dict.fromkeys(states, 0)
    for state in states:
        for target in set(monitor.transitions[state].tolist()).difference(steps):
            steps[target] = steps[state] + 1
            states.append(target)
    arrival[list(steps)] = list(steps.values())
    violates = monitor.accepting[monitor.transitions] & ~monitor.accepting[:, None]
    earliest: Array = np.where(violates, np.minimum(arrival + 1, NEVER)[:, None], NEVER).min(axis=0)
    earliest[start_letters[monitor.accepting[first]]] = 0
    return earliest


def due_in_automaton(monitor: Monitor, start_letters: Array) -> int:
    """Find the latest deadline of a DFA: a violation out of a state in which it cannot wait."""
    states = np.arange(monitor.n_states)
    ticking = (monitor.transitions != states[:, None]).all(axis=1)
    overdue = monitor.accepting[monitor.transitions[ticking]].any(axis=0)
    earliest = first_violations(monitor, start_letters)
    return int(earliest[overdue & (earliest < NEVER)].max(initial=0))


def due_in_formula(terms: Sequence[Term], root: int) -> int:
    """Find the latest deadline of a formula, in whichever conjunct. Operands precede their term."""
    due: list[int] = []
    for term in terms:
        if term.window is None:
            due.append(max((due[operand] for operand in term.operands), default=0))
        else:  # F may put its operand off until its last step. G asks for it from its first.
            operator, inner, first, last = term.window
            due.append(due[inner] + (int(last) if operator == "F" else first))
    return due[root]
