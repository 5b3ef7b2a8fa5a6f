"""Notice a `reset` that seeds a generator with a seed of its own, each time the same.

Every episode then has the same draws, so a probability says nothing of how often one violates.
"""

import random
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.ties.code.reach import GLOBAL_GENERATORS
from shieldc_runtime.ties.values import is_standard_generator

T = TypeVar("T")

_CHECKED, _OF_EVERY = 4, 64  # resets in a row


class Reseeding:
    """Compares the generators that a step draws from, around resets that are given no seed."""

    def __init__(self, layers: list[Any], names: Collection[str], draws_globally: bool) -> None:
        """`names` are those of the attributes that a step reads."""
        self._layers, self._names = layers, {*names, "_np_random"}
        self._draws_globally, self._resets = draws_globally, 0
        self._last: dict[str, tuple[object, object]] = {}

    def around(self, reset: Callable[[], T]) -> T:
        """Run a reset. Raise `ModelMismatchError` if it left a generator as the last one did."""
        self._resets += 1
        if (self._resets - 1) % _OF_EVERY >= _CHECKED:
            return reset()
        before, result, last = self._states(), reset(), self._last
        self._last = {name: (before.get(name), after) for name, after in self._states().items()}
        for name, (was, now) in self._last.items():
            # It may also stand still, or have been seeded by the caller.
            if name in last and now == last[name][1] and was not in (now, last[name][0]):
                raise ModelMismatchError(
                    f"`reset` seeds `{name}` with a seed of its own, so every episode has the same "
                    "draws, and a `risk` does not hold. Seed it only when `reset` is given a seed."
                )
        return result

    def _states(self) -> dict[str, object]:
        found = {
            name.replace("_np_random", "np_random") + "'" * position: generator
            for position, layer in enumerate(self._layers)
            for name, generator in vars(layer).items()
            if name in self._names and is_standard_generator(generator)
        }
        if self._draws_globally:
            found |= dict(zip(("random", "np.random"), GLOBAL_GENERATORS, strict=True))
        return {name: _state(generator) for name, generator in found.items()}


def _state(generator: Any) -> object:
    if isinstance(generator, random.SystemRandom):
        return object()
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    return [
        np.asarray(part).tolist() for part in (*state["state"].values(), state.get("buffer_pos"))
    ]
