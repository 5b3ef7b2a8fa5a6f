"""Spread array work over the cores that this process may use."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


@cache  # Work that is cut up twice must be cut alike.
def n_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(work: Callable[[T], U], items: Iterable[T], *, is_large: bool) -> Iterator[U]:
    """Do as `map` does, in threads if the job `is_large`. Few results are held at a time."""
    if not is_large or (width := n_cores()) == 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor  # Small jobs are spared the import.

    with ThreadPoolExecutor(width) as pool:
        pending = deque[Future[U]]()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * width:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
