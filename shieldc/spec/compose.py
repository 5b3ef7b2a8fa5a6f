"""Join several monitors into one that violates as soon as any of them does."""

import numpy as np

from shieldc.spec.automata import search
from shieldc.spec.minimise import minimised
from shieldc.text import shortened
from shieldc_runtime.core.model import Monitor
from shieldc_runtime.core.records import Ints

_VIOLATED = (-1,)

# A minimal monitor over letters of its own, and which of those each shared letter is.
Part = tuple[Monitor, Ints]


def composed(names: list[str], parts: list[Part], max_states: int) -> Monitor | None:
    """Join monitors into a minimal one, or return None if it has too many states."""
    n_letters = len(parts[0][1])
    # A part that remembers nothing only forbids some letters, and takes no place in a state.
    remembering, forbidden = [], np.zeros(n_letters, bool)
    for number, (part, columns) in enumerate(parts):
        if np.count_nonzero(~part.accepting) > 1:
            remembering.append(number)
        else:
            forbidden |= part.accepting[part.transitions[0]][columns]
    tables = [
        part.marked_transitions()[:, columns].tolist()
        for part, columns in map(parts.__getitem__, remembering)
    ]
    tables.append([np.where(forbidden, -1, 0).tolist()])

    def successors(state: tuple[int, ...]) -> list[tuple[int, ...]]:
        if state == _VIOLATED:
            return [state] * n_letters
        by_letter = zip(*map(list.__getitem__, tables, state), strict=True)
        return [_VIOLATED if -1 in target else target for target in by_letter]

    found = search((0,) * len(tables), successors, max_states)
    if found is None:
        return None
    states, transitions = found
    accepting = np.array([state == _VIOLATED for state in states])
    places = np.array([(0,) * len(tables) if state == _VIOLATED else state for state in states]).T
    members = dict(zip(remembering, places, strict=False))

    # Blame the first property that violates, or else the first for which the ending is unsafe.
    safe_endings, violator = ~accepting[transitions], np.full_like(transitions, -1)
    blame = np.zeros_like(transitions)
    for number, (part, columns) in reversed(list(enumerate(parts))):
        own = members.get(number, places[-1][:1])
        is_safe = part.safe_endings[own][:, columns]
        safe_endings &= is_safe
        np.copyto(blame, number, where=~is_safe)
        np.copyto(violator, number, where=part.accepting[part.transitions[own]][:, columns])
    blame = np.where(violator < 0, blame, violator)

    def name(state: tuple[int, ...]) -> str:
        named = zip(remembering, state, strict=False)
        busy = (f"{names[number]}: {parts[number][0].names[q]}" for number, q in named if q)
        return "violated" if state == _VIOLATED else shortened(", ".join(busy), 100) or "ok"

    culprits = tuple(part.culprits[0] for part, _ in parts)
    shown = tuple(map(name, states))
    return minimised(Monitor(transitions, accepting, 0, safe_endings, shown, blame, culprits))
