"""Run compiled code in other threads: to use every core, and to leave this one free for Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread, current_thread, main_thread
from typing import TypeVar

T = TypeVar("T")


def side_by_side(calls: Sequence[Callable[[], T]]) -> list[T]:
    """Make the first call here, and each other in a thread of its own."""
    others = list(map(_started, calls[1:]))
    return [calls[0](), *(other.result() for other in others)]


def interruptibly(call: Callable[[], T]) -> T:
    """Make a call that Python could not interrupt. After an interrupt it runs on, ignored."""
    return _started(call).result() if current_thread() is main_thread() else call()


def _started(call: Callable[[], T]) -> Future[T]:
    future = Future[T]()
    Thread(target=_fulfil, args=(call, future), daemon=True).start()
    return future


def _fulfil(call: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
