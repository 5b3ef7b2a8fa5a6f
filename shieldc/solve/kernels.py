"""Run a kernel as plain Python, or compiled by numba, whichever is done sooner.

A kernel is a function of flat arrays and numbers that calls no other function of ours.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from shieldc_runtime.core.records import Array

# About this many steps of plain Python take as long as loading numba and a cached kernel.
# A process that has spent them compiles from then on.
_interpreted_steps_left = 1_000_000
_STEPS_WORTH_A_THREAD = 400_000

# `index & INDEX` changes no index. It shows the compiler that the index is not negative, which
# spares a check at every access and a fifth of a kernel's time.
INDEX = 2**31 - 1

Runner = Callable[..., Any]


def runner(steps: int) -> Runner:
    """`run(kernel, *arguments)`, for a job of about this many inner-loop steps."""
    global _interpreted_steps_left
    _interpreted_steps_left -= steps
    return interpret if _interpreted_steps_left > 0 else run_compiled


def interpret(kernel: Callable[..., Any], *arguments: Any) -> Any:
    # Memory views give plain numbers, which are several times faster than NumPy's scalars.
    return kernel(*(value.data if isinstance(value, np.ndarray) else value for value in arguments))


def run_compiled(kernel: Callable[..., Any], *arguments: Any) -> Any:
    return _compiled(kernel)(*arguments)


def on_both_cores(work: Callable[..., None], items: Array, steps: int, *arguments: Any) -> None:
    """`work(half, *arguments)` for both halves of `items` at once, if it is worth a thread."""
    if steps < _STEPS_WORTH_A_THREAD:
        work(items, *arguments)
        return
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(work, items[: len(items) // 2], *arguments)
        work(items[len(items) // 2 :], *arguments)
        other.result()


def constant(array: Array | None, dtype: Any = None) -> Array:
    """A flat, read-only view, empty for None: numba compiles anew for each kind of array."""
    view = np.ascontiguousarray(() if array is None else array, dtype).reshape(-1).view()
    view.flags.writeable = False
    return view


@cache
def _compiled(kernel: Callable[..., Any]) -> Any:
    import numba

    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(kernel)
    except RuntimeError:  # no folder to keep the cache in
        return numba.njit(nogil=True, error_model="numpy")(kernel)
