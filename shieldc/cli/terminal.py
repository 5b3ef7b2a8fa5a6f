"""Print the output, errors and progress of the commands."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from threading import Timer

import typer

from shieldc import progress
from shieldc.cli.process import NO, TROUBLE
from shieldc.text import as_lines
from shieldc_runtime import LosingStateError, ModelMismatchError, ShieldError

FAILURES = (ShieldError, MemoryError, OSError)

_SECONDS_BEFORE_A_BAR = 0.5


def say(text: str, *, error: bool = False) -> None:
    """Print text so that names from a spec never act as markup or as terminal codes."""
    encoding = (sys.stderr if error else sys.stdout).encoding or "utf-8"
    text = as_lines(text.split("\n"))
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=error)


def say_json(data: object) -> None:
    """Print data as JSON on stdout."""
    typer.echo(json.dumps(data, indent=2, allow_nan=False))


def exit_code(error: BaseException) -> int:
    """Return 1 for an error that answers the command with no, and 2 for any other."""
    return NO if isinstance(error, LosingStateError | ModelMismatchError) else TROUBLE


def message(error: BaseException) -> str:
    """Return the text to show for an error."""
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


@contextmanager
def reporting_errors(as_json: bool) -> Iterator[None]:
    """Turn an expected failure inside the block into a message and an exit code."""
    try:
        yield
    except FAILURES as error:
        say(message(error), error=True)
        if as_json:
            say_json({"error": message(error), "exit_code": exit_code(error)})
        raise typer.Exit(exit_code(error)) from None


@contextmanager
def working() -> Iterator[None]:
    """Show progress, as a bar or as lines, and send what an environment prints to stderr."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)  # for compiled code and child processes, which bypass sys.stdout
    progress.log.addHandler(lines := _Lines())
    progress.log.setLevel(logging.INFO)
    try:
        with redirect_stdout(sys.stderr), progress.shown_by(_bar if sys.stderr.isatty() else None):
            yield
    finally:
        progress.log.removeHandler(lines)
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), error=True)


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    count = "{task.completed:,.0f}" if total is None else "{task.percentage:.0f}%"
    bar = Progress(
        description,
        BarColumn(),
        "{task.fields[count]}",
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = bar.add_task(description, total=total, count="")

    def advance(done: int) -> None:
        bar.advance(task, done)
        bar.update(task, count=count.format(task=bar.tasks[0]))

    delay = Timer(_SECONDS_BEFORE_A_BAR, bar.start)
    delay.start()
    try:
        yield advance
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
