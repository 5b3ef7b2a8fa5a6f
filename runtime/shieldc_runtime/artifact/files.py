"""Replace a file whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from shieldc_runtime.core.errors import ArtifactError

drafts = set[Path]()  # being written now, for a process that must end without unwinding


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` if the block ends without an error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ArtifactError(f"{path}: cannot write there, as it is not a regular file.")
    draft = target.with_name(f".shieldc-{os.urandom(8).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        drafts.add(draft)
        try:
            with draft.open("xb+") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            drafts.discard(draft)
    except OSError as error:
        raise ArtifactError(f"{path}: cannot write it ({error.strerror or error}).") from error
