"""Long stages report their progress here. Nothing is shown unless a display is installed."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

log = logging.getLogger("shieldc")

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def stage(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Report a stage of `total` units. The context gives a function that adds finished units."""
    display = _display.get()
    return nullcontext(lambda done: None) if display is None else display(description, total)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Show the stages that run inside the block on this display."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
