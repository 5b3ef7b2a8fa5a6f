"""Solve the Markov chain of the points in loops that draw until they are satisfied."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shieldc.tracing.paths.stops import Untraceable

T = TypeVar("T")

START = 0  # the point at which a run begins


@dataclass(slots=True)
class Edge(Generic[T]):
    """A stretch of a run: from its start or a point in a loop, to its result or another point."""

    source: int
    chance: float
    result: T
    target: int | None = None


def expected_visits(edges: Iterable[Edge[T]], n_points: int) -> list[float]:
    """Return how often a run passes each point, by eliminating them from last to first.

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
    for point in range(n_points, START, -1):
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
