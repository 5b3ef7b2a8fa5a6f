"""Provide the `shieldc` command, a thin layer over the Python API."""

import gc


def main() -> None:
    """Run the command that the process's arguments name."""
    # Imports and transition tables make many objects that live on, and searching them for
    # cycles again and again would take much of the run.
    gc.set_threshold(200_000, 20, 20)
    try:
        from shieldc.cli.app import app

        app(prog_name="shieldc")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        gc.freeze()
