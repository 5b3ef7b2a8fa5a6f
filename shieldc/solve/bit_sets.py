"""Store sets of monitor states as the bits of machine words."""

import numpy as np

from shieldc_runtime.core.records import Bools, Ints


class BitSets:
    """Lays out a set of `size` monitor states in `n_words` integers.

    Word `w` covers the states from `w * bits` onwards. Words leave their sign bit alone, so that
    Python's integers and the machine's agree.
    """

    def __init__(self, n_monitor_states: int) -> None:
        self.size = n_monitor_states
        self.dtype = np.dtype("<i1" if self.size < 8 else "<i4" if self.size < 32 else "<i8")
        self.bits = self.dtype.itemsize * 8 - 1
        self.n_words = -(-self.size // self.bits)
        self.word_of, position = np.divmod(np.arange(self.size), self.bits)
        self.bit_of = (1 << position).astype(self.dtype)
        self.everything = self.pack(np.ones(self.size, bool))  # the set of all states

    def pack(self, members: Bools) -> Ints:
        """Turn flags, bool[Q, ...], into bit sets, int[W, ...]."""
        firsts = np.arange(0, self.size, self.bits)
        return np.bitwise_or.reduceat((members.T * self.bit_of).T, firsts)

    def unpack_complement(self, sets: Ints) -> Bools:
        """Turn bit sets, int[W, n], into flags, bool[Q * n], that are true for the non-members."""
        result = np.empty((self.size, sets.shape[1]), np.uint8)
        for state, row in enumerate(result):
            word, position = divmod(state, self.bits)
            if position % 8 == 0:
                plane = sets[word].view(np.uint8)[position // 8 :: self.dtype.itemsize]
                plane = np.ascontiguousarray(plane)
            np.bitwise_and(plane, 1 << position % 8, out=row)
            np.equal(row, 0, out=row.view(bool))
        return result.view(bool).reshape(-1)
