"""Say how large a big export will be before it is written, and refuse one that cannot fit."""

import logging
import pathlib
import shutil

from shieldc_runtime import ArtifactError
from shieldc_runtime.shield import Path

_BIG = 100_000_000  # bytes


def announce(path: Path, size: int, copies: int = 1) -> None:
    """Log the size of a big file. Writing it takes room for this many `copies`."""
    if size < _BIG:
        return
    folder = next(folder for folder in pathlib.Path(path).resolve().parents if folder.exists())
    free, text = shutil.disk_usage(folder).free, f"{path} will be about {_shown(size)}"
    if copies * size > free:
        raise ArtifactError(
            f"{text}, and writing it takes {_shown(copies * size)}. Only {_shown(free)} is free."
        )
    logging.getLogger("shieldc").warning("%s.", text)


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
