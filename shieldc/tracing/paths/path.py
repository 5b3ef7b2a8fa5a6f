"""Path replay: run a function again and again, taking each fork in turn, depth first.

No state is saved at a fork. The next run simply starts afresh, and repeats the choices up to it.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isclose, prod
from random import Random
from typing import Any, TypeVar

from shieldc import limits
from shieldc.interpret.splitting import LEAST
from shieldc.tracing.paths.chains import START, Edge, expected_visits
from shieldc.tracing.paths.run import Options, Rules, Run, context
from shieldc.tracing.paths.stops import (
    Merged,
    Stop,
    TooDeep,
    Untraceable,
    as_a_run,
    noted,
    place_now,
)

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Audit = Callable[[Callable[[], Edge[Any]]], Edge[Any]]
Objection = Callable[[], Stop]

_RUNS_BEFORE_SCOUTING, _SCOUTS = 100, 30
_SORT_IT = "which no copy of it would share. Go through `sorted(...)` of it"


@dataclass(slots=True)
class _Fork:
    options: Options[Any]
    if_unlike: Objection | None  # what to raise if its sides differ; None if chance decides it
    firsts: list[int]  # for each option taken so far, where its edges begin
    taken: int = 0


class Path(Run):
    """The run that is under way, and what is known of the others. Subclasses settle values."""

    def __init__(self, rules: Rules, max_depth: int, max_runs: int) -> None:
        super().__init__(rules)
        self._max_depth, self._max_runs = max_depth, max_runs
        self.choices: list[object] = []  # what `choose` has returned in this run
        self._forks: list[_Fork] = []
        self._depth = self._runs = 0
        self._point = START
        self._scout: Random | None = None  # while it takes forks at random
        self._edges: list[Edge[Any]] = []
        self._points: dict[Hashable, int] = {}
        self._first_passes: dict[Hashable, int] = {}

    def choose(self, options: Callable[[], Options[T]]) -> T:
        """Fork over the results of a draw."""
        self.choices.append(choice := self.fork(options))
        return choice

    def in_any_order(self, members: Sequence[T]) -> T:
        """Fork over the members of a set that may come next. All must come to the same."""
        self._orders *= len(members)
        if self._orders > limits.SET_ORDERS:
            raise Untraceable(f"it may depend on the order of a large set, {_SORT_IT}")
        objection = partial(Untraceable, f"it depends on the order of a set, {_SORT_IT}")
        options = [(1 / len(members), member) for member in members]
        self.choices.append(
            member := self.fork(options.copy, partial(objection, place=place_now()))
        )
        return member

    def fork(self, options: Callable[[], Options[T]], if_unlike: Objection | None = None) -> T:
        """Return one of the options. They are worked out when a run first comes this way."""
        if self._depth == len(self._forks):
            if self._depth >= self._max_depth:
                raise TooDeep("it keeps forking, in a loop that cannot be solved")
            found = options()
            if len(found) > 1 and self._runs >= self._max_runs:
                raise too_many(self._max_runs)
            taken = self._scout.randrange(len(found)) if self._scout else 0
            self._forks.append(_Fork(found, if_unlike, [len(self._edges)], taken))
        fork = self._forks[self._depth]
        self._depth += 1
        weight, option = fork.options[fork.taken]
        self.chance *= weight
        return option  # type: ignore[no-any-return]

    def position(self) -> tuple[int, ...]:
        """Return the options taken so far, which say all about where the run is."""
        return tuple(fork.taken for fork in self._forks[: self._depth])

    def pass_point(self, visit: Hashable, state: Callable[[], Hashable]) -> None:
        """Pass a loop's checkpoint. If a run has been there in the same `state`, this one ends."""
        point = self._first_passes.get(visit)
        if point is None:
            count = len(self._points)
            point = self._points.setdefault(state(), count + 1)
            self._edges.append(Edge(self._point, max(self.chance, LEAST), None, point))
            if point <= count:
                raise Merged
            self._first_passes[visit] = point
        self._point, self.chance = point, 1.0
        self.has_skipped_orders = True  # Runs whose sets differ in order alone have met here.

    def follow_all(
        self, run: Callable[[], T], observe: Callable[[T], Hashable] | None, audit: Audit
    ) -> list[tuple[float, T]]:
        """Return the result of every run, with its probability.

        Both sides of a fork on a hidden number must look alike to `observe`, if it is given. Each
        run is made through `audit`, which may repeat it.
        """
        outer, context.run = context.run, self
        try:
            while True:
                self._runs += 1
                self._edges.append(audit(partial(self._run_once, run)))
                if not self._turn(observe):
                    break
                if (
                    self._runs == _RUNS_BEFORE_SCOUTING
                    and not self._points
                    and self._is_one_of_many()
                ):
                    self._scout_for_size(run)
        finally:
            context.run = outer
        visits = expected_visits(self._edges, len(self._points)) if self._points else [1.0]
        return [
            (max(visits[edge.source] * edge.chance, LEAST), edge.result)
            for edge in self._edges
            if edge.target is None
        ]

    def _is_one_of_many(self) -> bool:
        return prod(len(fork.options) for fork in self._forks) > _SCOUTS * self._max_runs

    def _scout_for_size(self, run: Callable[[], T]) -> None:
        """Take some paths at random, and stop at once if most are one of very many."""
        saved, n_many = (self._forks, self._edges, self._first_passes), 0
        self._scout = Random(0)
        for _ in range(_SCOUTS):
            self._forks, self._edges, self._points, self._first_passes = [], [], {}, {}
            self._run_once(run)
            n_many += self._is_one_of_many()
        (self._forks, self._edges, self._first_passes), self._points, self._scout = saved, {}, None
        if 2 * n_many > _SCOUTS:
            raise too_many(self._max_runs)

    def begin_run(self) -> None:
        """Forget what the last run has drawn and assumed."""
        self.draws, self.choices, self._orders, self.has_skipped_orders = [], [], 1, False
        self.chance, self._point, self._depth, noted.stop = 1.0, START, 0, None

    def _run_once(self, run: Callable[[], T]) -> Edge[T]:
        self.begin_run()
        try:
            result = as_a_run(run)
            if noted.stop is not None:
                raise noted.stop
        except Merged:
            noted.stop = None
            return self._edges.pop()
        if self._depth < len(self._forks):
            raise Untraceable("it goes another way when it is run again with the same draws")
        return Edge(self._point, max(self.chance, LEAST), result)

    def _turn(self, observe: Callable[[T], Hashable] | None) -> bool:
        """Move on to the next path. Return False if there is none."""
        while self._forks:
            fork = self._forks[-1]
            if fork.taken + 1 < len(fork.options):
                fork.taken += 1
                fork.firsts.append(len(self._edges))
                return True
            if fork.if_unlike and observe is not None and not self._sides_agree(fork, observe):
                raise fork.if_unlike()
            self._forks.pop()
        return False

    def _sides_agree(self, fork: _Fork, observe: Callable[[T], Hashable]) -> bool:
        edges = self._edges[fork.firsts[0] :]
        if len(edges) == len(fork.firsts) == 2 and not self._points:  # the usual case, made quick
            return observe(edges[0].result) == observe(edges[1].result)
        sides = []
        for first, stop in zip(fork.firsts, [*fork.firsts[1:], len(self._edges)], strict=True):
            side: dict[Hashable, float] = {}
            for edge in self._edges[first:stop]:
                seen = observe(edge.result) if edge.target is None else object()
                side[seen] = side.get(seen, 0.0) + edge.chance
            sides.append(side)
        return all(side == sides[0] or alike(side, sides[0]) for side in sides)


def too_many(limit: int = limits.TRACED_RUNS) -> Untraceable:
    """Return the stop for draws that can fall in more ways than are followed."""
    return Untraceable(f"it can go in more than {limit:,} ways")


def alike(first: dict[K, float], second: dict[K, float]) -> bool:
    """Tell whether two distributions are the same, but for rounding."""
    return first.keys() == second.keys() and all(
        isclose(chance, second[key], rel_tol=1e-9, abs_tol=1e-15) for key, chance in first.items()
    )
