"""The run that a thread is tracing, which answers whatever a traced number cannot by itself."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple, TypeVar

from shieldc import limits
from shieldc.interpret.splitting import MAX_PIECES
from shieldc.program import Input, Value, input_of
from shieldc.program.distributions import Distribution
from shieldc.program.primitives import Ends, Number
from shieldc.tracing.paths.stops import Untraceable

T = TypeVar("T")
Options = Sequence[tuple[float, T]]  # each with its probability


class Rules(NamedTuple):
    """What is known of the simulator's code, and of how it is being traced."""

    has_stand_ins: bool = False  # for `int`, `float`, `math` and `np`
    tests_identity: bool = False  # as in `is True`, which no traced number can pass
    has_handlers: bool = False  # of exceptions
    needs_chances: bool = False
    # Whether what a frame is about to do with a set's members cannot tell their order.
    is_blind_in: Callable[[FrameType, Sequence[object]], bool] = lambda frame, members: False


class Run(ABC):
    """One run of the simulator's code."""

    is_symbolic = False  # whether the spec's variables are traced numbers too
    is_guided = False  # whether it follows one real state, and so can settle any value

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.draws: list[Input] = []
        self.n_settled = 0  # times that the code has needed the number that a value is
        self.chance = 1.0
        self.has_skipped_orders = False  # whether it has gone through a set in just one order

    def draw(self, distribution: Distribution, kind: type) -> Input:
        """Return a new random input."""
        if len(self.draws) == limits.DRAWS:
            raise Untraceable(f"it draws over {limits.DRAWS:,} times, as in a loop with no end")
        self.draws.append(input_of("draw", f"draw{len(self.draws) + 1}", kind, distribution))
        return self.draws[-1]

    @abstractmethod
    def choose(self, options: Callable[[], Options[T]]) -> T:
        """Return the result of a draw among a few. They are worked out only if need be."""

    def choose_number(self, options: Callable[[], Options[Number]]) -> Number | Value:
        """Do as `choose` does, or return a value of the program that stands for the result."""
        return self.choose(options)

    def in_any_order(self, members: Sequence[T]) -> T:
        """Return whichever of these members of a set comes next."""
        return self.choose(lambda: [(1 / len(members), member) for member in members])

    @abstractmethod
    def settle(self, value: Value, max_pieces: int = MAX_PIECES) -> Number:
        """Return the number that a value is in this run, forking for each that it can be."""

    def given(self, value: Value) -> Number | None:
        """Return the number to compute with in place of a traced one, if the run has one."""
        return None

    def known(self, value: Value) -> Number | None:
        """Return a value's number if the forks so far have settled it."""
        return None

    def ends(self, value: Value) -> Ends | None:
        """Return bounds on a value in this run, or None if it may be anything, or NaN."""
        return None

    def settles_at_once(self, test: Value) -> bool:
        """Tell whether to fork on a test as it is made, rather than when it is needed."""
        return self.rules.tests_identity


class _Context(threading.local):
    run: Run | None = None


context = _Context()


def current() -> Run:
    """Return the run that this thread is tracing."""
    assert context.run is not None
    return context.run


def is_tracing() -> bool:
    """Tell whether this thread is inside a traced run."""
    return context.run is not None


@contextmanager
def running(run: Run | None) -> Iterator[None]:
    """Make a run this thread's current one, inside the block."""
    outer, context.run = context.run, run
    try:
        yield
    finally:
        context.run = outer
