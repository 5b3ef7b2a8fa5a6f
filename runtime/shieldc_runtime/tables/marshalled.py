"""Read the commonest form of Gymnasium's `P` quickly, from the bytes that `marshal` makes of it.

Nothing walks Python's objects faster. Every byte is accounted for, so a table in any other form, or
a change of `marshal`'s own, is noticed and left to the general reader.
"""

import marshal
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shieldc_runtime.core.records import Array, Ints

# In version 2, each value is a letter for its type and then a fixed number of bytes. This is
# `(float, int, int or float, bool)`, a reward being read both ways.
_ENTRY = np.dtype({
    "names": ["chance", "i", "target", "kind", "whole", "end_of_whole", "real", "end_of_real"],
    "formats": ["<f8", "S1", "<i4", "S1", "<i4", "u1", "<f8", "u1"],
    "offsets": [6, 14, 15, 19, 20, 24, 20, 28],
})  # fmt: skip
_ENTRY_BEGINS = int.from_bytes(b"(\4\0\0\0g", "little")
# What comes before a list: its key and its length, and for the first key, a new dictionary.
_HEAD = np.dtype([("row", "S2"), ("i", "S1"), ("action", "<i4"), ("list", "S1"), ("length", "<i4")])
_BEFORE_ENTRIES = 21  # bytes: two sequences, a dictionary, a key and a list
_PADDING = bytes(32)


def unmarshalled(states: list[Any], n_actions: int) -> tuple[Ints, list[Array]] | None:
    """Return the choices' lengths, and the targets, probabilities, rewards and terminations."""
    try:
        data = marshal.dumps((states, _PADDING), 2)
    except ValueError:
        return None

    def at(offsets: Ints, dtype: DTypeLike) -> Array:
        size = np.dtype(dtype).itemsize
        everywhere = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=1)
        found: Array = everywhere[offsets].view(dtype)
        return found

    starts = np.flatnonzero(np.frombuffer(data, np.uint8)[: -len(_PADDING)] == ord("("))
    starts = starts[at(starts, "<u8") & (1 << 48) - 1 == _ENTRY_BEGINS]
    if not len(starts) or starts[0] != _BEFORE_ENTRIES:
        return None
    entries = at(starts, _ENTRY)
    is_real = entries["kind"].view(np.uint8) == ord("g")
    ends = np.where(is_real, entries["end_of_real"], entries["end_of_whole"])
    stops = starts + np.where(is_real, 29, 25)
    gaps = np.append(_HEAD.itemsize, starts[1:] - stops[:-1])
    firsts = np.flatnonzero(gaps)
    if len(firsts) != len(states) * n_actions or stops[-1] + 6 + len(_PADDING) != len(data):
        return None
    heads, lengths = at(starts[firsts] - _HEAD.itemsize, _HEAD), np.diff(firsts, append=len(starts))
    actions = np.arange(n_actions)
    checks = (
        entries["i"].view(np.uint8) == ord("i"),
        is_real | (entries["kind"].view(np.uint8) == ord("i")),
        (ends == ord("T")) | (ends == ord("F")),
        gaps[firsts].reshape(-1, n_actions) == np.where(actions, 10, _HEAD.itemsize),
        heads["row"][n_actions::n_actions] == b"0{",
        heads["i"].view(np.uint8) == ord("i"),
        heads["action"].reshape(-1, n_actions) == actions,
        heads["list"].view(np.uint8) == ord("["),
        heads["length"] == lengths,
    )
    if not all(check.all() for check in checks):
        return None
    rewards = np.where(is_real, entries["real"], entries["whole"])
    return lengths, [entries["target"].copy(), entries["chance"].copy(), rewards, ends == ord("T")]
