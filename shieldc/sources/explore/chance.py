"""The random generators that copies of a simulator are given, so that their draws can be varied."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

# Words of a Mersenne Twister's state that it turns into its least and its greatest output.
_LOW, _HIGH = 0x102244C9, 0x12DD9BB3
_SEEDS = 8

KINDS = (np.random.Generator, np.random.RandomState, random.Random)


class Chance:
    """One generator of each of the `KINDS`, and a watch on those that copies share anyway."""

    def __init__(self, spaces: list[Any]) -> None:
        self._bits = np.random.MT19937(0)
        self._python = random.Random(0)
        self._spaces = spaces
        self.generators = [kind(self._bits) for kind in KINDS[:2]] + [self._python]

    def fingerprint(self) -> Any:
        """Changes whenever a number is drawn."""
        own, shared = self._bits.state["state"], np.random.get_state()  # noqa: NPY002
        in_spaces = [space.np_random.bit_generator.state for space in self._spaces]
        return (
            (own["pos"], own["key"][0], shared[2], shared[1][0]),  # type: ignore[index]
            (self._python.getstate(), random.getstate(), in_spaces),
        )

    @contextmanager
    def varying(self) -> Iterator[Callable[[Any], None]]:
        """Gives a function that sets every generator. The process's own are restored afterwards."""

        def set_all(variation: Any) -> None:
            numpy_state, python_state = variation
            self._bits.state = numpy_state
            self._python.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)

        before = np.random.get_state(), random.getstate()  # noqa: NPY002
        try:
            yield set_all
        finally:
            np.random.set_state(before[0])  # noqa: NPY002
            random.setstate(before[1])


@cache
def variations() -> list[Any]:
    """Some ordinary states, and two whose first draws are extreme, to bring out rare slips."""
    keys = [np.random.MT19937(seed).state["state"]["key"] for seed in range(_SEEDS)]
    keys[0][:8], keys[1][:8] = (_LOW, _HIGH) * 4, (_HIGH, _LOW) * 4
    return [
        (
            {"bit_generator": "MT19937", "state": {"key": key, "pos": 0}},
            (3, (*key.tolist(), 0), None),
        )
        for key in keys
    ]
