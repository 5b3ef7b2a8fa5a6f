"""Long stages report their progress here: to a display if one is installed, and else to a log."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from time import monotonic

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

log = logging.getLogger("shieldc")

_SECONDS_BETWEEN_LINES = 10
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def stage(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Report a stage of `total` units. The context gives a function that adds finished units."""
    return (_display.get() or _logged)(description, total)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Show the stages that run inside the block on this display."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def _logged(description: str, total: int | None) -> Iterator[Advance]:
    began, finished, lines = monotonic(), 0, 0

    def advance(done: int) -> None:
        nonlocal finished, lines
        finished += done
        if (seconds := monotonic() - began) > _SECONDS_BETWEEN_LINES * (lines + 1):
            lines = int(seconds // _SECONDS_BETWEEN_LINES)
            of_all = "" if total is None else f" of {total:,}"
            log.info(f"{description}: {finished:,}{of_all} after {seconds:.0f} s")

    yield advance
