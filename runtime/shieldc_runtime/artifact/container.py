"""Datasets in an HDF5 file, written reproducibly and read with distrust."""

import mmap
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, Self

import h5py
import numpy as np

from shieldc_runtime.artifact.datasets import DATASETS, Datasets
from shieldc_runtime.artifact.files import replacing
from shieldc_runtime.artifact.hashing import digest_of, part_hashes
from shieldc_runtime.core.compiled import FORMAT_VERSION
from shieldc_runtime.core.errors import ArtifactError

_FORMAT_NAME, _SIGNATURE = b"shieldc", b"\x89HDF\r\n\x1a\n"
_MAPPED = 1 << 16  # bytes; a smaller dataset is always copied
_GROUPS = {name.split("/")[0] for name in DATASETS if "/" in name}


def is_hdf5(path: Path) -> bool:
    """Tell whether a file is in HDF5, as every artifact is."""
    return bool(h5py.is_hdf5(path))


def write(
    path: str | os.PathLike[str], datasets: Datasets, hashes: Mapping[str, str], version: int
) -> None:
    """Write datasets and their hashes to a file. Equal contents give equal bytes."""
    # From 1.10 on HDF5 checksums its own structures, so it does not follow damaged ones.
    # Strings have a fixed length, because the heap of the other kind has no checksum.
    layout = {"libver": ("v110", "v110"), "alignment_threshold": _MAPPED, "alignment_interval": 64}
    with (
        replacing(path) as stream,
        _DelayingErrors(stream) as guarded,
        h5py.File(guarded, "w", **layout) as file,
    ):
        file.attrs["format"] = np.bytes_(_FORMAT_NAME)
        file.attrs["format_version"] = version
        file.attrs["digest"] = np.bytes_(digest_of(hashes))
        for part, value in hashes.items():
            file.attrs[f"sha256_{part}"] = np.bytes_(value)
        for name in sorted(datasets):
            file.create_dataset(name, data=datasets[name], track_times=False)


class _DelayingErrors:
    """A stream that keeps its first error until HDF5 is done, which recovers badly from one."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._errors = stream, list[BaseException]()

    def __getattr__(self, name: str) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            try:
                return 0 if self._errors else getattr(self._stream, name)(*arguments)
            except BaseException as error:
                self._errors.append(error)
                return 0

        return call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for error in self._errors:
            raise error


def read(path: str | os.PathLike[str], mapped: bool) -> tuple[Datasets, dict[str, str], int]:
    """Return a file's datasets, the checked hashes of their parts, and its format version."""
    try:
        stream = Path(path).open("rb")  # noqa: SIM115
        beginning = stream.peek()
    except OSError as error:
        raise ArtifactError(f"{path}: cannot read it ({error.strerror}).") from error
    try:
        with stream, h5py.File(stream, "r") as file:
            version = _format_version(file)
            pages = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if mapped else None
            datasets = _read_datasets(file, os.fstat(stream.fileno()).st_size, pages)
            hashes = part_hashes(datasets)
            for part, value in hashes.items():
                if _attribute(file, f"sha256_{part}") != value.encode():
                    raise ArtifactError(f"damaged or edited: the {part} hash does not match.")
            if _attribute(file, "digest") != digest_of(hashes).encode():
                raise ArtifactError("damaged or edited: the digest does not match.")
    except ArtifactError as error:
        raise ArtifactError(f"{path}: {error}") from None
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise ArtifactError(f"{path}: {_not_hdf5(beginning, error)}") from error
    return datasets, hashes, version


def _not_hdf5(beginning: bytes, error: Exception) -> str:
    if beginning.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the shield itself. Run `git lfs pull`."
    # HDF5's signature has line endings and a high byte, so that such damage shows.
    if b"HDF" in beginning[:6] and len(beginning) > 8 and not beginning.startswith(_SIGNATURE):
        return (
            "it was handled as text, which changed its line endings or its encoding. Add "
            "`*.h5 binary` to .gitattributes, and commit it again from a good copy."
        )
    return f"not an HDF5 file, or a damaged one ({error}). `shieldc synth` compiles a spec to one."


def _attribute(file: h5py.File, name: str) -> object:
    if name not in file.attrs:
        return None
    attribute = file.attrs.get_id(name)
    return file.attrs[name] if attribute.shape == () and attribute.dtype.kind in "iuS" else None


def _format_version(file: h5py.File) -> int:
    version = _attribute(file, "format_version")
    if _attribute(file, "format") != _FORMAT_NAME or not isinstance(version, np.integer):
        raise ArtifactError("an HDF5 file, but not a shield.")
    if not 1 <= version <= FORMAT_VERSION:
        raise ArtifactError(
            f"it has format version {version}, and this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade shieldc."
        )
    return int(version)


def _members(group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, h5py.Dataset]]:
    for key in group:
        name = prefix + key
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            raise ArtifactError(f"{name!r} is a link. A shield has no external or soft links.")
        member = group[key]
        if name in _GROUPS and isinstance(member, h5py.Group):
            yield from _members(member, f"{name}/")
        elif name in DATASETS and isinstance(member, h5py.Dataset):
            yield name, member
        else:
            raise ArtifactError(f"{name!r} is no part of a shield.")


def _read_datasets(file: h5py.File, bytes_left: int, pages: mmap.mmap | None) -> Datasets:
    datasets = {}
    for name, dataset in _members(file):
        storage, dtype = dataset.id.get_create_plist(), dataset.dtype
        if storage.get_layout() != h5py.h5d.CONTIGUOUS or storage.get_external_count():
            raise ArtifactError(f"{name} has external, virtual, chunked or compressed storage.")
        code = "S" if dtype.kind == "S" else dtype.str.lstrip("<|")
        if code not in DATASETS[name].types.split():
            raise ArtifactError(f"{name} has the wrong type, {dtype}.")
        bytes_left -= np.prod(dataset.shape, dtype=object) * dtype.itemsize
        if bytes_left < 0:
            raise ArtifactError(f"{name} declares more data than the file holds.")
        offset = dataset.id.get_offset() if pages and dataset.nbytes >= _MAPPED else None
        if pages is None or offset is None or offset % dtype.alignment:
            datasets[name] = np.asarray(dataset[()], dtype.str)
        else:
            datasets[name] = np.frombuffer(pages, dtype.str, dataset.size, offset).reshape(
                dataset.shape
            )
    return datasets
