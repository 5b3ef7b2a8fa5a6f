"""Sets of monitor states, as machine words."""

import numpy as np

from shieldc_runtime.core.records import Array


class BitSets:
    """Word `w` of a set covers monitor states `w * bits` onwards.

    Words leave their sign bit alone, so that Python's integers and the machine's agree.
    """

    def __init__(self, n_monitor_states: int) -> None:
        self.size = n_monitor_states
        self.dtype = np.dtype("<i1" if self.size < 8 else "<i4" if self.size < 32 else "<i8")
        self.bits = self.dtype.itemsize * 8 - 1
        self.count = -(-self.size // self.bits)
        self.word_of, position = np.divmod(np.arange(self.size), self.bits)
        self.bit_of = (1 << position).astype(self.dtype)

    def pack(self, members: Array) -> Array:
        """bool[Q, ...] as word[W, ...]."""
        firsts = np.arange(0, self.size, self.bits)
        packed: Array = np.bitwise_or.reduceat((members.T * self.bit_of).T, firsts)
        return packed

    def clear_bits(self, sets: Array) -> Array:
        """word[W, n] as bool[Q * n], true where the bit is not set."""
        result = np.empty((self.size, sets.shape[1]), np.uint8)
        for state, row in enumerate(result):
            word, position = divmod(state, self.bits)
            if position % 8 == 0:
                plane = sets[word].view(np.uint8)[position // 8 :: self.dtype.itemsize]
                plane = np.ascontiguousarray(plane)
            np.bitwise_and(plane, 1 << position % 8, out=row)
            np.equal(row, 0, out=row.view(bool))
        return result.view(bool).reshape(-1)
