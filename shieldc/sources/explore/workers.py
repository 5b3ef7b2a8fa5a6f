"""Where expansions run: here, in local processes or on a Dask cluster. All are executors."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from types import ModuleType
from typing import Any

import cloudpickle

from shieldc.sources.explore.simulator import Expansion, Simulator, Visit, expand
from shieldc.sources.source import Workers
from shieldc_runtime import ModelError

_BATCH = 200  # states

ExpandAll = Callable[[list[Visit]], Iterator[Expansion]]


@contextmanager
def expanding(
    workers: Workers, simulator: Simulator, modules: list[ModuleType]
) -> Iterator[ExpandAll]:
    """`modules` are the user's own, which another machine may lack, so they travel too."""
    with ExitStack() as stack:
        work, width = partial(expand, simulator), workers.jobs
        mapper: Any = map
        if workers.scheduler is not None:
            client = stack.enter_context(_connect(workers.scheduler))
            mapper = stack.enter_context(client.get_executor(pure=False)).map
            width = max(sum(client.nthreads().values()), 1)
        elif workers.jobs > 1:
            mapper = stack.enter_context(ProcessPoolExecutor(workers.jobs)).map
        if mapper is not map:
            work = partial(_expand_packed, _packed(simulator, modules))

        def expand_all(visits: list[Visit]) -> Iterator[Expansion]:
            count = min(len(visits), width * -(-len(visits) // (width * _BATCH)))
            cuts = [len(visits) * part // count for part in range(count + 1)]
            for batch in mapper(work, [visits[a:b] for a, b in pairwise(cuts)]):
                yield from batch

        try:
            yield expand_all
        except BrokenExecutor as error:
            raise ModelError("a worker process died. It may have run out of memory.") from error


def _connect(address: str) -> Any:
    if find_spec("distributed") is None:
        raise ModelError("--scheduler needs Dask. Install it with: pip install distributed")
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot reach the Dask scheduler at {address} ({error}).") from error


def _packed(simulator: Simulator, modules: list[ModuleType]) -> bytes:
    by_value = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in by_value:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(simulator))


def _expand_packed(packed: bytes, visits: list[Visit]) -> list[Expansion]:
    return expand(cloudpickle.loads(packed), visits)
