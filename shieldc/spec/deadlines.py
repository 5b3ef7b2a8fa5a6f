"""Find the first step at which a property's deadlines can fall due. Step 0 is the reset."""

import numpy as np

from shieldc_runtime.core.model import Monitor
from shieldc_runtime.core.records import Ints

NEVER = 2**31 - 1


def first_arrivals(monitor: Monitor, starts: Ints) -> Ints:
    """Return int[Q]: the fewest steps from one of `starts` to each monitor state, or `NEVER`."""
    states = sorted(set(starts.tolist()))
    steps = dict.fromkeys(states, 0)
    for state in states:
        for target in set(monitor.transitions[state].tolist()).difference(steps):
            steps[target] = steps[state] + 1
            states.append(target)
    return np.array([steps.get(state, NEVER) for state in range(monitor.n_states)])


def first_violations(monitor: Monitor, start_letters: Ints) -> Ints:
    """Return int[L]: the earliest step at which each letter can violate, or `NEVER`."""
    first = monitor.transitions[monitor.initial, start_letters]
    arrival = first_arrivals(monitor, first)
    violates = monitor.accepting[monitor.transitions] & ~monitor.accepting[:, None]
    earliest: Ints = np.where(violates, np.minimum(arrival + 1, NEVER)[:, None], NEVER).min(axis=0)
    earliest[start_letters[monitor.accepting[first]]] = 0
    return earliest


def due_in_automaton(monitor: Monitor, start_letters: Ints) -> int:
    """Find the latest deadline of a DFA: a violation out of a state in which it cannot wait."""
    states = np.arange(monitor.n_states)
    cannot_wait = (monitor.transitions != states[:, None]).all(axis=1)
    overdue = monitor.accepting[monitor.transitions[cannot_wait]].any(axis=0)
    earliest = first_violations(monitor, start_letters)
    return int(earliest[overdue & (earliest < NEVER)].max(initial=0))
