"""Run an inner loop as plain Python, or compiled by numba, whichever is done sooner.

Such a loop is a kernel: a function of flat arrays, numbers and named tuples of them, which calls
no other function of ours. It unpacks its tuples first, since local names are faster either way.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Protocol, TypeVar, TypeVarTuple

import numpy as np
from numpy.typing import DTypeLike

from shieldc_runtime.core.records import Array, Ints

# About this many steps of plain Python take as long as loading numba and a cached kernel.
# A process that has spent them compiles from then on.
_interpreted_steps_left = 1_000_000
_STEPS_WORTH_A_THREAD = 400_000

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
    return interpret if _interpreted_steps_left > 0 else run_compiled


def interpret(kernel: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a kernel as plain Python, with a memory view in place of each array."""
    return kernel(*_with_views(arguments))


def run_compiled(kernel: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a kernel as machine code, which is compiled or loaded at its first use."""
    try:
        result: _Result = _compiled(kernel)(*arguments)
    except (AttributeError, ImportError):  # An old cache names a tuple that has since been moved.
        _compiled(kernel).recompile()
        result = _compiled(kernel)(*arguments)
    return result


def on_both_cores(work: Callable[[Ints], None], items: Ints, steps: int) -> None:
    """Call `work` on both halves of `items` at once, or on them all if `steps` are too few."""
    if steps < _STEPS_WORTH_A_THREAD:
        work(items)
        return
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work, items[: len(items) // 2])
        work(items[len(items) // 2 :])
        other.result()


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


@cache
def _compiled(kernel: Callable[..., object]) -> Any:
    """Wrap a kernel in numba's dispatcher, which has no type that can be named here."""
    import numba

    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(kernel)
    except RuntimeError:  # no folder to keep the cache in
        return numba.njit(nogil=True, error_model="numpy")(kernel)
