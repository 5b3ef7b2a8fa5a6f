"""Run an inner loop as plain Python, or compiled by numba, whichever is done sooner.

Such a loop is a kernel: a function of flat arrays, numbers and named tuples of them, which calls
no other function of ours. It unpacks its tuples first, since local names are faster either way.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Protocol, TypeVar, TypeVarTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from shieldc.kernels.compilation import Compiled
from shieldc.kernels.threads import interruptibly, side_by_side
from shieldc_runtime.core.cores import n_cores
from shieldc_runtime.core.records import Array

# About this many steps of plain Python take as long as loading numba and a cached kernel.
# A process that has spent them compiles from then on.
_interpreted_steps_left = 1_000_000
_STEPS_WORTH_A_THREAD = 200_000
_BRIEF_STEPS = 10_000_000

# `index & INDEX` changes no index. It shows the compiler that the index is not negative, which
# spares a check at every access and a fifth of a kernel's time.
INDEX = 2**31 - 1

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")


class Runner(Protocol):
    """Calls kernels in one of the two ways: `interpret` or `run_compiled`."""

    def __call__(self, kernel: Callable[[*_Args], _Result], *arguments: *_Args) -> _Result:
        """Return `kernel(*arguments)`."""


def runner(steps: int) -> Runner:
    """Choose how to run the kernels of a job that takes about this many inner-loop steps."""
    global _interpreted_steps_left
    _interpreted_steps_left -= steps
    if _interpreted_steps_left > 0:
        return interpret
    return _run_briefly if steps < _BRIEF_STEPS else run_compiled


def interpret(kernel: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a kernel as plain Python, with a memory view in place of each array."""
    return kernel(*_with_views(arguments))


def run_compiled(kernel: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a kernel as machine code, where Ctrl-C need not wait for it."""
    return interruptibly(lambda: cast(_Result, _compiled(kernel)(*arguments)))


def _run_briefly(kernel: Callable[..., _Result], *arguments: object) -> _Result:
    """Do as `run_compiled` does, for a call that is too short to be worth a thread."""
    if not _compiled(kernel).is_ready:
        return run_compiled(kernel, *arguments)
    return cast(_Result, _compiled(kernel)(*arguments))


def on_all_cores(
    work: Callable[[int, int], _Result], size: int, steps: int, most: int = 256
) -> list[_Result]:
    """Call `work(first, stop)` on parts of a range at once, if it takes enough `steps` in all."""
    count = max(min(n_cores(), most, steps // _STEPS_WORTH_A_THREAD), 1)
    cuts = [size * part // count for part in range(count + 1)]
    return side_by_side([partial(work, *span) for span in pairwise(cuts)])


def read_only(array: Array | None, dtype: DTypeLike | None = None) -> Array:
    """Return a flat, read-only view of an array, or an empty one for None.

    numba compiles a kernel anew for each kind of array, so inputs are all made one kind.
    """
    view = np.ascontiguousarray(() if array is None else array, dtype).reshape(-1).view()
    view.flags.writeable = False
    return view


def _with_views(values: tuple[object, ...]) -> tuple[object, ...]:
    """Copy a tuple, and the tuples in it, with memory views in place of arrays.

    A view gives plain numbers, which are several times faster than NumPy's scalars.
    """
    views = [
        v.data if isinstance(v, np.ndarray) else _with_views(v) if isinstance(v, tuple) else v
        for v in values
    ]
    return tuple.__new__(type(values), views)


_compiled = cache(Compiled)
