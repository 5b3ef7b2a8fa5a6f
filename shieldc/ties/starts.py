"""Work out with which values an episode may start, where a tracer has followed its steps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Bound, StartTie
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.starts import Tokens

_FEW_TOKENS = 64  # If a state has no more than these, any that was explored can be a start.


class Followed(NamedTuple):
    """One way of standing from which a tracer has followed the simulator's steps."""

    state: int | None  # None on a grid, where it stands for every cell
    tokens: Tokens


def followed_starts(
    from_resets: Iterable[Followed], from_steps: Iterable[Followed], unchecked: frozenset[str]
) -> StartTie | None:
    """Cover what resets gave and, where that is cheap, what `reset(options=...)` could."""
    patterns, known = dict[tuple[Bound, ...], None](), set[int]()
    by_state, largest = False, 0

    def add(followed: Followed) -> None:
        pattern = starts.pattern_in(followed.tokens)
        whole, parts = starts.signatures(followed.tokens, pattern, followed.state)
        patterns[pattern] = None
        known.update([whole, *parts])

    for each in from_resets:
        add(each)
        by_state = each.state is not None
        largest = max(largest, sum(map(len, each.tokens.values())))
    if not largest:
        return None
    for each in from_steps if largest <= _FEW_TOKENS else ():
        add(each)
    signatures = np.array(sorted(known), np.uint64)
    return StartTie("by state" if by_state else "together", unchecked, tuple(patterns), signatures)
