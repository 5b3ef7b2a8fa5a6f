"""Notice a draw from a real generator during a traced run, wherever that generator is kept.

Comparing each generator's state before and after some runs shows that someone has drawn, but it may
have been another thread. A run is deterministic, so if the draw was its own, it draws each time
that it is repeated, and at the same place. Another thread's draws come at any time.
"""

import _random
import gc
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from shieldc.tracing.paths.stops import Untraceable, place_of
from shieldc.tracing.values.generators import EXAMPLE_BITS, FORKING

T = TypeVar("T")
StateReader = Callable[[], object]

_RANDOM = random.Random  # The module's own name for it is swapped while tracing.
_REPEATS = 8
_WAITING = frozenset({"time", "_thread", "_io", "io", "posix", "select", "_socket", "_queue"})


class GeneratorWatch:
    """Watches every generator that exists in this process when it is made."""

    def __init__(self) -> None:
        own = {*map(id, EXAMPLE_BITS), id(FORKING[_RANDOM])}
        wanted = {*_subclasses(np.random.BitGenerator), *_subclasses(_RANDOM)} - {
            random.SystemRandom
        }
        objects = gc.get_objects()
        found = compress(objects, map(wanted.__contains__, map(type, objects)))
        generators = [each for each in found if id(each) not in own]
        self._quiet: list[StateReader] = [partial(_state, g) for g in generators]
        self._quiet += [_torch_state, _numba_state]
        self._suspects: list[StateReader] = []  # Someone has drawn from these.

    def during(self, work: Callable[[], T]) -> T:
        """Do some runs. If any generator has moved, do them again, for `audit` to judge each."""
        while True:
            before = _read(self._quiet)
            try:
                result = work()
            except Exception:
                if not self._suspect_those_that_moved(before):
                    raise
            else:
                if not self._suspect_those_that_moved(before):
                    return result

    @contextmanager
    def noticing(self) -> Iterator[None]:
        """Have `audit` suspect each generator that moves inside the block."""
        before = _read(self._quiet)
        yield
        self._suspect_those_that_moved(before)

    def audit(self, run: Callable[[], T]) -> T:
        """Do one run, which can be repeated. Raise `Untraceable` if it draws for real."""
        if not self._suspects:
            return run()

        def twice() -> None:  # Normal numbers are made in pairs, so only every other draw shows.
            run()
            run()

        moving = self._suspects
        for _ in range(_REPEATS):
            before = _read(moving)
            twice()
            if not (moving := _moved(moving, before)):
                return run()
        places = _where_they_move(moving, twice)
        for _ in range(_REPEATS):
            again = _where_they_move(moving, twice)
            if not (places := {call: place for call, place in places.items() if call in again}):
                return run()
        stop = Untraceable("it draws from a generator that shieldc cannot reach")
        stop.place = next(iter(places.values()))
        raise stop

    def is_drawn_from(self, run: Callable[[], object]) -> bool:
        """Tell whether some code, which is not traced, draws from a generator that is watched."""
        try:
            self.during(partial(self.audit, run))
        except Untraceable:
            return True
        return False

    def _suspect_those_that_moved(self, before: list[object]) -> bool:
        moved = _moved(self._quiet, before)
        self._suspects += moved
        self._quiet = [reader for reader in self._quiet if reader not in moved]
        return bool(moved)


def _where_they_move(readers: list[StateReader], run: Callable[[], object]) -> dict[object, str]:
    """Run some code, and return the calls before which a generator moved, with the user's line."""
    found: dict[object, str] = {}
    states, counts = _read(readers), dict[object, int]()

    def on_event(frame: FrameType, event: str, function: Any) -> None:
        nonlocal states
        call = frame.f_code, frame.f_lasti, event
        counts[call] = counts.get(call, 0) + 1
        if (now := _read(readers)) != states:
            owner = getattr(function, "__self__", None) if event == "c_return" else None
            waited = getattr(owner, "__name__", type(owner).__module__) in _WAITING
            if not waited:
                found[call, counts[call]] = _line_of(frame)
            states = now

    before = sys.getprofile()
    sys.setprofile(on_event)
    try:
        run()
    finally:
        sys.setprofile(before)
    return found


def _line_of(frame: FrameType | None) -> str:
    frames = []
    while frame is not None and frame.f_code is not _where_they_move.__code__:
        frames.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return place_of(frames)


def _read(readers: list[StateReader]) -> list[object]:
    return [read() for read in readers]


def _moved(readers: list[StateReader], before: list[object]) -> list[StateReader]:
    return [read for read, state in zip(readers, before, strict=True) if read() != state]


def _state(generator: Any) -> object:
    if isinstance(generator, _RANDOM):
        return _random.Random.getstate(generator)  # A subclass may lack what `random` adds.
    state = generator.state
    parts = (*state["state"].values(), state.get("has_uint32"), state.get("buffer_pos"))
    return [part.tobytes() if type(part) is np.ndarray else part for part in parts]


def _torch_state() -> object:
    read = getattr(sys.modules.get("torch"), "get_rng_state", None)
    return read and read().numpy().tobytes()


def _numba_state() -> object:
    numba: Any = sys.modules.get("numba._helperlib")
    pointers = (numba.rnd_get_np_state_ptr(), numba.rnd_get_py_state_ptr()) if numba else ()
    return [numba.rnd_get_state(pointer) for pointer in pointers]


def _subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield from _subclasses(subclass)
