"""End the process well, whatever happens: exit code 1 means "no", and nothing else."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Timer
from typing import NoReturn

YES, NO, TROUBLE, FAULT = 0, 1, 2, 3
_GRACE = 1.0  # seconds


@contextmanager
def guarded() -> Iterator[None]:
    """Turn a signal, a stream that fails and an unexpected error into their own exit codes."""
    _open_closed_streams()
    received, own = list[int](), os.getpid()

    def interrupt(number: int, frame: object) -> None:
        if os.getpid() != own:  # a forked worker, which has nothing to tidy
            os._exit(128 + number)
        received.append(number)
        last_resort = Timer(_GRACE, _leave, [128 + number])  # in case the user's code catches all
        last_resort.daemon = True
        last_resort.start()
        raise KeyboardInterrupt  # It unwinds, and so removes a file that is half written.

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
            signal.signal(signal.Signals[name], interrupt)
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BaseException as error:
        # Typer exits with 1 at a broken pipe.
        cause = error.__context__ if isinstance(error, SystemExit) else error
        if received or isinstance(error, KeyboardInterrupt):
            _leave(128 + (received or [signal.SIGINT])[0])
        if isinstance(cause, OSError | MemoryError):
            _leave(
                TROUBLE, "" if isinstance(cause, BrokenPipeError) else f"cannot go on: {cause!r}\n"
            )
        if isinstance(error, SystemExit):
            raise
        _leave(FAULT, f"{traceback.format_exc()}This is a fault in shieldc, not an answer.\n")


def _leave(code: int, message: str = "") -> NoReturn:
    """Exit at once, since a kernel may still be running, or a stream may refuse to be flushed."""
    if files := sys.modules.get("shieldc_runtime.artifact.files"):
        for draft in list(files.drafts):
            draft.unlink(missing_ok=True)
    with suppress(OSError, ValueError):
        sys.stderr.write(message)
        sys.stderr.flush()
    os._exit(code)


def _open_closed_streams() -> None:
    """Discard what goes to a closed stream. A file that is opened later must not take its place."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))
