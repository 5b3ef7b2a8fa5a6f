"""The `shieldc` command: a thin layer over the Python API."""

import gc


def main() -> None:
    # Imports and transition tables make many objects that live on, and searching them for
    # cycles again and again would take much of the run.
    gc.set_threshold(200_000, 20, 20)
    from shieldc.cli.app import app

    try:
        app(prog_name="shieldc")
    finally:
        gc.freeze()
