"""Run compiled code in other threads: to use every core, and to leave this one free for Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread, current_thread, main_thread
from typing import TypeVar

T = TypeVar("T")


def side_by_side(calls: Sequence[Callable[[], T]]) -> list[T]:
    """Make each call in a thread of its own. After an interrupt they run on, and are ignored."""
    futures = [Future[T]() for _ in calls]
    for call, future in zip(calls, futures, strict=True):
        Thread(target=_fulfil, args=(call, future), daemon=True).start()
    return [future.result() for future in futures]


def interruptibly(call: Callable[[], T]) -> T:
    """Make a call that Python could not interrupt, and wait for it in a way that it can."""
    return side_by_side([call])[0] if current_thread() is main_thread() else call()


def _fulfil(call: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
