"""Path replay: run a function again and again, taking each fork in turn, depth first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import isclose
from typing import Any, Generic, TypeVar

from shieldc import limits
from shieldc.tracing.signals import Dependence, Merged, TooDeep, Untraceable, active

T = TypeVar("T")
Options = Sequence[tuple[float, T]]  # each with its weight
Audit = Callable[[Callable[[], Any]], Any]

# Every possible outcome keeps at least this probability, so that none is lost to rounding.
LEAST = 1e-300
_ROOT = 0


@dataclass(slots=True)
class _Fork:
    options: Options[Any]
    hidden: frozenset[str]  # the hidden numbers that decide it; none if chance does
    firsts: list[int]  # for each option taken so far, where its edges begin
    taken: int = 0


@dataclass(slots=True)
class _Edge:
    """A stretch of a run: from its start or a point in a loop, to its result or another point."""

    source: int
    chance: float
    result: Any = None
    target: int | None = None


@dataclass(slots=True)
class Path(Generic[T]):
    """The run that is under way, and what is known of the others."""

    max_depth: int
    max_runs: int
    decide: Callable[[Any], Any] | None = None  # settles expressions, in place of splitting
    ranges: dict[Any, tuple[int, int]] = field(default_factory=dict)  # what forks have narrowed
    n_draws: int = 0  # unknown numbers drawn in this run
    n_settled: int = 0  # times that the code needed the value of an unknown number
    chance: float = 1.0  # of this run, since the last point in a loop
    _forks: list[_Fork] = field(default_factory=list)
    _depth: int = 0
    _runs: int = 0
    _point: int = _ROOT
    _edges: list[_Edge] = field(default_factory=list)
    _points: dict[Hashable, int] = field(default_factory=dict)
    _first_passes: dict[Hashable, int] = field(default_factory=dict)

    def fork(
        self, options: Callable[[], Options[Any]], hidden: frozenset[str] = frozenset()
    ) -> Any:
        """Return one of the options. They are worked out when a run first comes this way."""
        if self._depth == len(self._forks):
            if self._depth >= self.max_depth:
                raise TooDeep("it keeps forking, in a loop that cannot be solved")
            found = options()
            if len(found) > 1 and self._runs >= self.max_runs:
                raise too_many(self.max_runs)
            self._forks.append(_Fork(found, hidden, [len(self._edges)]))
        fork = self._forks[self._depth]
        self._depth += 1
        weight, value = fork.options[fork.taken]
        self.chance *= weight
        return value

    def position(self) -> tuple[int, ...]:
        """Return the options taken so far, which say all about where the run is."""
        return tuple(fork.taken for fork in self._forks[: self._depth])

    def pass_point(self, visit: Hashable, state: Callable[[], Hashable]) -> None:
        """Pass the head of a loop. If a run has been there in the same `state`, this one ends."""
        point = self._first_passes.get(visit)
        if point is None:
            count = len(self._points)
            point = self._points.setdefault(state(), count + 1)
            self._edges.append(_Edge(self._point, max(self.chance, LEAST), None, point))
            if point <= count:
                raise Merged
            self._first_passes[visit] = point
        self._point, self.chance = point, 1.0

    def follow_all(
        self, run: Callable[[], T], observe: Callable[[T], Hashable] | None, audit: Audit
    ) -> list[tuple[float, T]]:
        """Return the result of every run, with its probability.

        Both sides of a fork on a hidden number must look alike to `observe`, if it is given. Each
        run is made through `audit`, which may repeat it.
        """
        outer = getattr(active, "path", None)
        active.path = self
        try:
            while True:
                self._runs += 1
                self._edges.append(audit(partial(self._run_once, run)))
                if not self._turn(observe):
                    break
        finally:
            active.path = outer
        visits = _expected_visits(self._edges, len(self._points)) if self._points else [1.0]
        return [
            (max(visits[edge.source] * edge.chance, LEAST), edge.result)
            for edge in self._edges
            if edge.target is None
        ]

    def _run_once(self, run: Callable[[], T]) -> _Edge:
        self.ranges, self.chance, self._point, active.stop = {}, 1.0, _ROOT, None
        self._depth = self.n_draws = 0
        try:
            result = run()
            if active.stop is not None:
                raise active.stop
        except Merged:
            return self._edges.pop()
        if self._depth < len(self._forks):
            raise Untraceable("it goes another way when it is run again with the same draws")
        return _Edge(self._point, max(self.chance, LEAST), result)

    def _turn(self, observe: Callable[[T], Hashable] | None) -> bool:
        """Move on to the next path. Return False if there is none."""
        while self._forks:
            fork = self._forks[-1]
            if fork.taken + 1 < len(fork.options):
                fork.taken += 1
                fork.firsts.append(len(self._edges))
                return True
            if fork.hidden and observe is not None:
                self._require_alike(fork, observe)
            self._forks.pop()
        return False

    def _require_alike(self, fork: _Fork, observe: Callable[[T], Hashable]) -> None:
        edges = self._edges[fork.firsts[0] :]
        if len(edges) == len(fork.firsts) == 2 and not self._points:  # the usual case, made quick
            if observe(edges[0].result) != observe(edges[1].result):
                raise Dependence(names=fork.hidden)
            return
        sides = []
        for first, stop in zip(fork.firsts, [*fork.firsts[1:], len(self._edges)], strict=True):
            side: dict[Hashable, float] = {}
            for edge in self._edges[first:stop]:
                seen = observe(edge.result) if edge.target is None else object()
                side[seen] = side.get(seen, 0.0) + edge.chance
            sides.append(side)
        if not all(side == sides[0] or alike(side, sides[0]) for side in sides):
            raise Dependence(names=fork.hidden)


def current() -> Path[Any]:
    """Return the run that this thread is tracing."""
    path: Path[Any] = active.path
    return path


def too_many(limit: int = limits.TRACED_RUNS) -> Untraceable:
    """Return the signal for draws that can fall in more ways than are followed."""
    return Untraceable(f"it can go in more than {limit:,} ways")


def alike(first: dict[Any, float], second: dict[Any, float]) -> bool:
    """Tell whether two distributions are the same, but for rounding."""
    return first.keys() == second.keys() and all(
        isclose(chance, second[key], rel_tol=1e-9, abs_tol=1e-15) for key, chance in first.items()
    )


def _expected_visits(edges: list[_Edge], n_points: int) -> list[float]:
    """Solve the Markov chain of the points in loops, by eliminating them from last to first.

    Nothing is subtracted, so the result is accurate however rarely a loop is left.
    """
    onward: list[dict[int, float]] = [defaultdict(float) for _ in range(n_points + 1)]
    sources: list[set[int]] = [set() for _ in onward]
    done = [0.0] * len(onward)  # the chance of a result before any point that is left
    for edge in edges:
        if edge.target is None:
            done[edge.source] += edge.chance
        else:
            onward[edge.source][edge.target] += edge.chance
            sources[edge.target].add(edge.source)
    shares: list[dict[int, float]] = [{} for _ in onward]
    for point in range(n_points, _ROOT, -1):
        exits = {target: chance for target, chance in onward[point].items() if target < point}
        leaving = done[point] + sum(exits.values())
        if not leaving:
            raise Untraceable("it has a loop that no draw can end")
        for source in sorted(source for source in sources[point] if source < point):
            shares[point][source] = share = onward[source][point] / leaving
            done[source] += share * done[point]
            for target, chance in exits.items():
                onward[source][target] += share * chance
                sources[target].add(source)
    visits = [1.0]
    for point in range(1, n_points + 1):
        visits.append(sum(visits[source] * share for source, share in shares[point].items()))
    return visits
