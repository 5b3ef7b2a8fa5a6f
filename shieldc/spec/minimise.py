"""Find the smallest monitor that gives the same verdicts as another."""

from collections import Counter, defaultdict

import numpy as np

from shieldc.spec.automata import search
from shieldc_runtime.core.model import Monitor
from shieldc_runtime.core.records import Ints


def minimised(monitor: Monitor) -> Monitor:
    """Merge equivalent states, and number them breadth first with the violation last."""
    block_of = _equivalence(monitor)
    first_member = np.unique(block_of, return_index=True)[1]
    moves = block_of[monitor.transitions[first_member]].tolist()
    found = search(int(block_of[monitor.initial]), moves.__getitem__, len(moves))
    assert found is not None
    blocks = sorted(found[0], key=lambda block: bool(monitor.accepting[first_member[block]]))
    number = np.full(len(moves), -1, np.int32)
    number[blocks] = range(len(blocks))
    kept, merged_into = first_member[blocks], number[block_of]
    blame, culprits = _merged_blame(monitor, kept, merged_into)
    return Monitor(
        transitions=merged_into[monitor.transitions[kept]],
        accepting=monitor.accepting[kept],
        initial=0,
        safe_endings=monitor.safe_endings[kept],
        names=_distinct([monitor.names[state] for state in kept]),
        blame=blame,
        culprits=culprits,
    )


def _equivalence(monitor: Monitor) -> Ints:
    """Return each state's equivalence class, by Hopcroft's refinement in O(L * Q * log Q)."""
    verdicts = np.column_stack([monitor.accepting, monitor.safe_endings])
    numbers: dict[bytes, int] = {}
    block_of = [numbers.setdefault(row.tobytes(), len(numbers)) for row in verdicts]
    blocks: list[set[int]] = [set() for _ in numbers]
    for state, block in enumerate(block_of):
        blocks[block].add(state)
    origins_by_letter = []
    for column in {column.tobytes(): column for column in monitor.transitions.T}.values():
        origins = defaultdict(list)
        for state, target in enumerate(column.tolist()):
            origins[target].append(state)
        origins_by_letter.append(origins)

    splitters = list(range(len(blocks)))
    while splitters:
        splitter = list(blocks[splitters.pop()])
        for origins in origins_by_letter:
            entering = defaultdict(set)
            for target in splitter:
                for state in origins.get(target, ()):
                    entering[block_of[state]].add(state)
            for block, part in entering.items():
                if len(part) == len(blocks[block]):
                    continue
                # The smaller half is the one that moves, and the one that must split others.
                smaller = part if 2 * len(part) <= len(blocks[block]) else blocks[block] - part
                blocks[block] -= smaller
                for state in smaller:
                    block_of[state] = len(blocks)
                splitters.append(len(blocks))
                blocks.append(smaller)
    return np.array(block_of)


def _merged_blame(monitor: Monitor, kept: Ints, merged_into: Ints) -> tuple[Ints, tuple[str, ...]]:
    """Return the merged monitor's blame and culprits, naming every property that may fail."""
    blame, culprits = monitor.blame[kept], list(monitor.culprits)
    differs = (blame[merged_into] != monitor.blame) & (merged_into >= 0)[:, None]
    for state, letter in np.argwhere(differs).tolist():
        at = merged_into[state], letter
        either = f"{culprits[blame[at]]} or {culprits[monitor.blame[state, letter]]}"
        text = " or ".join(sorted(set(either.split(" or "))))
        if text not in culprits:
            culprits.append(text)
        blame[at] = culprits.index(text)
    return blame, tuple(culprits)


def _distinct(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(result)
