"""Provide the `shieldc` command, a thin layer over the Python API."""

import gc

from shieldc.cli.process import guarded


def main() -> None:
    """Run the command that the process's arguments name."""
    # Imports and transition tables make many objects that live on, and searching them for
    # cycles again and again would take much of the run.
    gc.set_threshold(200_000, 20, 20)
    with guarded():
        from shieldc.cli.app import app

        try:
            app(prog_name="shieldc")
        finally:
            gc.freeze()
