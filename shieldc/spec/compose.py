"""Join several monitors into one that violates as soon as any of them does."""

import numpy as np

from shieldc.spec.automata import search
from shieldc.spec.minimise import minimised
from shieldc.text import shortened
from shieldc_runtime.core.monitor import Monitor

_VIOLATED = ()


def composed(monitors: dict[str, Monitor], max_states: int) -> Monitor | None:
    """Join minimal monitors into a minimal one, or return None if it has too many states."""
    parts = list(monitors.values())
    n_letters = parts[0].transitions.shape[1]
    # In these tables -1 is a violation.
    tables = [np.where(p.accepting[p.transitions], -1, p.transitions).tolist() for p in parts]

    def successors(state: tuple[int, ...]) -> list[tuple[int, ...]]:
        if state == _VIOLATED:
            return [state] * n_letters
        by_letter = zip(*map(list.__getitem__, tables, state), strict=True)
        return [_VIOLATED if -1 in target else target for target in by_letter]

    found = search((0,) * len(parts), successors, max_states)
    if found is None:
        return None
    states, transitions = found
    accepting = np.array([state == _VIOLATED for state in states])
    members = np.array([state or (0,) * len(parts) for state in states]).T

    # Blame the first property that violates, or else the first for which the ending is unsafe.
    safe_endings = ~accepting[transitions]
    blame = np.zeros_like(transitions)
    for number, part in reversed(list(enumerate(parts))):
        safe_endings &= part.safe_endings[members[number]]
        blame[~part.safe_endings[members[number]]] = number
    for number, part in reversed(list(enumerate(parts))):
        blame[part.accepting[part.transitions[members[number]]]] = number

    def name(state: tuple[int, ...]) -> str:
        named = zip(monitors, parts, state, strict=False)
        busy = (f"{key}: {part.names[q]}" for key, part, q in named if q)
        return shortened(", ".join(busy), 100) or ("ok" if state else "violated")

    culprits = tuple(part.culprits[0] for part in parts)
    names = tuple(map(name, states))
    return minimised(Monitor(transitions, accepting, 0, safe_endings, names, blame, culprits))
