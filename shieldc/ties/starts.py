"""Work out with which values an episode may start, in the places that change in play."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Bound, StartTie
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.starts import Tokens

_FEW_TOKENS = 64  # If a state has no more than these, any that was explored can be a start.
_ENOUGH_REPEATS = 10  # of a start state, to show that it decides a value


class Followed(NamedTuple):
    """One way of standing from which a tracer has followed the simulator's steps."""

    state: int | None  # None on a grid, where it stands for every cell
    tokens: Tokens


def followed_starts(
    from_resets: Iterable[Followed], from_steps: Iterable[Followed], unchecked: frozenset[str]
) -> StartTie | None:
    """Cover what resets gave and, where that is cheap, what `reset(options=...)` could also give."""
    patterns, known = dict[tuple[Bound, ...], None](), set[int]()
    by_state, largest = False, 0

    def add(followed: Followed) -> None:
        pattern = starts.pattern_in(followed.tokens)
        whole, parts = starts.signatures(followed.tokens, pattern, followed.state)
        patterns[pattern] = None
        known.update([whole, *parts])

    for each in from_resets:
        add(each)
        by_state, largest = (
            each.state is not None,
            max(largest, sum(map(len, each.tokens.values()))),
        )
    if not largest:
        return None
    for each in from_steps if largest <= _FEW_TOKENS else ():
        add(each)
    signatures = np.array(sorted(known), np.uint64)
    return StartTie("by state" if by_state else "together", unchecked, tuple(patterns), signatures)


class Sampled(NamedTuple):
    """What sampled resets show of a simulator whose model was written, or is its table."""

    tie: StartTie | None
    unshown: list[str]  # paths that have one value an episode, of more than a sample can show


def sampled_starts(
    samples: Sequence[tuple[int, Tokens]], lasts_an_episode: Callable[[str], bool]
) -> Sampled:
    """Pin what every reset set alike, and list the values of what resets draw and steps keep."""
    values = defaultdict[str, list[tuple[int, int]]](list)
    for state, tokens in samples:
        for path, signature in zip(tokens, starts.signatures(tokens, (), None)[1], strict=True):
            values[path].append((state, signature))
    pinned, listed, unshown = set[str](), set[str](), []
    for path, seen in values.items():
        counts = Counter(signature for _, signature in seen)
        if len(counts) == 1:
            pinned.add(path)
        elif lasts_an_episode(path) and not _is_decided_by_state(seen):
            # While some value has been seen only once, others are likely not to have been seen.
            if min(counts.values()) == 1:
                unshown.append(path)
            else:
                listed.add(path)
    if not pinned | listed:
        return Sampled(None, unshown)
    known = {signature for path in pinned | listed for _, signature in values[path]}
    states = {state for state, _ in samples}
    tie = StartTie(
        "each",
        frozenset(pinned | listed),
        ((),),
        np.array(sorted(known), np.uint64),
        frozenset(pinned),
        min(states) if len(states) == 1 else None,
    )
    return Sampled(tie, unshown)


def _is_decided_by_state(seen: list[tuple[int, int]]) -> bool:
    n_states = len({state for state, _ in seen})
    return len(set(seen)) == n_states <= len(seen) - _ENOUGH_REPEATS
