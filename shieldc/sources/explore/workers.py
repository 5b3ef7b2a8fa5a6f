"""Where snapshots are expanded: here, in local processes or on a Dask cluster."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import pairwise
from threading import Thread
from time import monotonic
from types import ModuleType
from typing import Any

import cloudpickle

from shieldc.simulator.user_code import describe
from shieldc.sources.explore.expansion import Expander, Expansion
from shieldc.sources.explore.search import ExpandAll
from shieldc.sources.source import Workers
from shieldc.tracing import InertCopy, Retry, Snapshot, Snapshotter, Survey, Tracer, swapping
from shieldc_runtime import ModelError

_BATCH = 200  # snapshots
_WORTH_SENDING = 8  # to local processes
_SLOW = 0.003  # seconds for a state. A quicker one costs as much to send as to expand.
_PATIENCE = 10  # seconds without a worker

Batch = list[Snapshot]
_Result = tuple[list[Expansion], Exception | None]


class Pool:
    """Expands snapshots in this process. It is the base of the pools that send them elsewhere."""

    width = 1

    @contextmanager
    def expanding(self, expander: Expander, example: Snapshot) -> Iterator[ExpandAll]:
        """Give a function that expands snapshots, and yields the expansions in their order."""
        with self._running(expander, example) as run:

            def expand_all(snapshots: Batch) -> Iterator[Expansion]:
                count = min(
                    len(snapshots), self.width * -(-len(snapshots) // (self.width * _BATCH))
                )
                cuts = [len(snapshots) * part // count for part in range(count + 1)]
                for expansions, error in run([snapshots[a:b] for a, b in pairwise(cuts)]):
                    yield from expansions
                    if error is not None:
                        raise error

            yield expand_all

    @contextmanager
    def _running(
        self, expander: Expander, example: Snapshot
    ) -> Iterator[Callable[[list[Batch]], Iterator[_Result]]]:
        with expander.tracer.swapped():
            yield partial(map, expander.expand_all)


class _Processes(Pool):
    """Starts its processes only once states have turned out to be slow to expand."""

    def __init__(self, jobs: int) -> None:
        self.width = jobs

    @contextmanager
    def _running(
        self, expander: Expander, example: Snapshot
    ) -> Iterator[Callable[[list[Batch]], Iterator[_Result]]]:
        is_slow = False

        def run(batches: list[Batch]) -> Iterator[_Result]:
            nonlocal is_slow
            if (count := sum(map(len, batches))) < _WORTH_SENDING or not is_slow:
                began, results = monotonic(), list(map(expander.expand_all, batches))
                is_slow |= count >= _WORTH_SENDING and monotonic() - began > count * _SLOW
                return iter(results)
            return map(
                cloudpickle.loads, executor.map(_expand_here, map(cloudpickle.dumps, batches))
            )

        setup = _packed(expander, example)
        executor = ProcessPoolExecutor(self.width, initializer=_begin_work, initargs=(setup,))
        try:
            yield run
        except BrokenExecutor as error:
            raise ModelError("a worker process died. It may have run out of memory.") from error
        finally:
            executor.shutdown(cancel_futures=True)


class _Cluster(Pool):
    def __init__(self, address: str, stack: ExitStack) -> None:
        if find_spec("distributed") is None:
            raise ModelError("--scheduler needs Dask. Install it with: pip install distributed")
        from distributed import Client

        logger = logging.getLogger("distributed.client")  # It would repeat each error at length.
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        self._address = address
        try:
            self._client = stack.enter_context(
                Client(address, set_as_default=False, timeout=_PATIENCE)
            )
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot reach the Dask scheduler at {address} ({error}).") from error
        self.width = self._count_threads()

    @contextmanager
    def _running(
        self, expander: Expander, example: Snapshot
    ) -> Iterator[Callable[[list[Batch]], Iterator[_Result]]]:
        def run(batches: list[Batch]) -> Iterator[_Result]:
            packed = list(map(cloudpickle.dumps, batches))
            with self._while_open():
                futures = [self._client.submit(_expand, setup, each, pure=False) for each in packed]
            return (cloudpickle.loads(self._result(future)) for future in futures)

        # A task can be run again if its worker dies. Scattered data cannot.
        with self._while_open():
            setup = self._client.submit(bytes, _packed(expander, example), pure=False)
        yield run

    def _result(self, future: Any) -> bytes:
        with self._while_open():
            while True:
                try:
                    return bytes(future.result(timeout=_PATIENCE))
                except TimeoutError:
                    self._count_threads()

    def _count_threads(self) -> int:
        with self._while_open():
            try:
                self._client.wait_for_workers(1, timeout=_PATIENCE)
            except TimeoutError:
                raise ModelError(f"the Dask cluster at {self._address} has no workers.") from None
            return max(sum(self._client.nthreads().values()), 1)

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise ModelError(
                f"the Dask cluster at {self._address} closed during the search."
            ) from None


@contextmanager
def open_pool(workers: Workers, modules: list[ModuleType]) -> Iterator[Pool]:
    """Connect to the workers. `modules` are the user's own, which travel to them."""
    with ExitStack() as stack:
        by_value = cloudpickle.list_registry_pickle_by_value()
        for module in modules:
            if module.__name__ not in by_value:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        if workers.scheduler is not None:
            yield _Cluster(workers.scheduler, stack)
        else:
            yield _Processes(workers.jobs) if workers.jobs > 1 else Pool()


def _packed(expander: Expander, example: Snapshot) -> bytes:
    tracer, snapshotter = expander.tracer, expander.tracer.snapshotter
    options = expander.reader, expander.moves, expander.reads_observation
    return bytes(
        cloudpickle.dumps(
            (tracer.settings, snapshotter.constants, snapshotter.ignored, example, options)
        )
    )


@lru_cache(1)
def _unpacked(setup: bytes) -> Expander:
    settings, constants, ignored, example, options = cloudpickle.loads(setup)
    root = InertCopy(example, Snapshotter(settings, constants, frozenset(), ignored), {}).root
    return Expander(Tracer(Survey(root, (), ignored), settings, constants), *options)


def _expand(setup: bytes, batch: bytes) -> bytes:
    with swapping:  # The threads of a worker share one expander, and its copies of the simulator.
        expander = _unpacked(setup)
        expansions, error = expander.expand_all(cloudpickle.loads(batch))
        try:
            expander.tracer.check_shared()
        except (Retry, ModelError) as changed:
            error = error or changed
    if error is not None and not isinstance(error, Retry | ModelError | MemoryError):
        error = ModelError(f"a step raised {describe(error)}")  # Its traceback would not travel.
    return bytes(cloudpickle.dumps((expansions, error)))


_setup = b""


def _begin_work(setup: bytes) -> None:
    global _setup
    _setup = setup
    Thread(target=_end_with_parent, daemon=True).start()


def _expand_here(batch: bytes) -> bytes:
    return _expand(_setup, batch)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
